use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    time::Duration,
};

use mesolith_model::check::{Check, Endpoint, Probe, Purpose, Request};
use mesolith_runtime::Time;
use mesolith_wire::v1;
use proptest::{prelude::*, test_runner::RngSeed};
use prost::Message;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn at(seconds: u32) -> Time {
    Time::default() + SECOND * (1000 + seconds)
}

fn http(address: SocketAddr, path: &str) -> Endpoint {
    Endpoint { address, request: Some(Request { is_https: false, path: path.into() }) }
}

fn check(purpose: Purpose) -> Check {
    let probe = Probe::Endpoint(http("127.0.0.1:80".parse().unwrap(), "/ping?token=secret"));
    Check { probe, purpose, delay: SECOND * 5, interval: SECOND * 2, timeout: Some(SECOND * 3) }
}

fn health(grace: u32, consecutive_failures: u32) -> Check {
    check(Purpose::Health { grace_period: SECOND * grace, consecutive_failures })
}

/// Runs the next probe when it is due, in no time.
fn probe_once(checker: &mut Checker, outcome: Outcome) -> Option<Report> {
    let now = checker.deadline().unwrap();
    let Some(Step::Probe(attempt)) = checker.wake(now) else { panic!("no probe is due") };
    checker.finish(attempt, outcome, now)
}

fn described(checker: &Checker) -> v1::TaskStatus {
    let mut status = v1::TaskStatus::default();
    checker.describe(&mut status);
    status
}

#[test]
fn failures_count_after_the_grace_period_and_enough_in_a_row_kill() {
    let mut checker = Checker::start(health(8, 2), at(0));
    assert_eq!((checker.wake(at(4)), checker.deadline()), (None, Some(at(5))));
    assert_eq!([(); 2].map(|()| probe_once(&mut checker, Outcome::Answered(503))), [None, None]);
    assert_eq!(described(&checker).healthy, None);
    let first = probe_once(&mut checker, Outcome::Answered(503)).unwrap();
    let message = "Health check failed (1 of 2 in a row): GET \"/ping\" on port 80 was answered with status 503";
    assert_eq!((&*first.message, first.kills), (message, false));
    assert!(probe_once(&mut checker, Outcome::Answered(400)).unwrap().kills);
    assert_eq!((checker.deadline(), described(&checker).healthy), (None, Some(false)));
}

#[test]
fn the_first_success_ends_the_grace_period_and_later_ones_are_no_news() {
    let mut checker = Checker::start(health(1000, 2), at(0));
    let reported = [200, 399, 500, 200, 200, 500].map(|code| probe_once(&mut checker, Outcome::Answered(code)));
    let kills = reported.map(|report| report.map(|report| report.kills));
    assert_eq!(kills, [Some(false), None, Some(false), Some(false), None, Some(false)]);
}

#[test]
fn a_probe_that_times_out_fails_and_its_late_result_is_ignored() {
    let mut checker = Checker::start(health(0, 3), at(0));
    assert_eq!(checker.wake(at(5)), Some(Step::Probe(1)));
    let Some(Step::TimedOut(1, Some(report))) = checker.wake(at(8)) else { panic!("it has not timed out") };
    assert!(report.message.ends_with("it timed out after 3s"), "{}", report.message);
    assert_eq!(checker.finish(1, Outcome::Answered(200), at(9)), None);
    assert_eq!(checker.wake(at(10)), Some(Step::Probe(2)));
    assert_eq!(checker.finish(1, Outcome::Answered(200), at(11)), None);
}

#[test]
fn a_general_check_reports_changes_and_is_empty_while_it_has_no_result() {
    let mut checker = Checker::start(check(Purpose::General), at(0));
    let code = |checker: &Checker| described(checker).check_status.unwrap().http.unwrap().status_code;
    let failed = || Outcome::Failed("connection refused".into());
    let steps = [
        (failed(), false, None),
        (Outcome::Answered(404), true, Some(404)),
        (Outcome::Answered(404), false, Some(404)),
        (Outcome::Unknown, false, Some(404)),
        (failed(), true, None),
    ];
    for (outcome, is_news, expected) in steps {
        assert_eq!((probe_once(&mut checker, outcome).is_some(), code(&checker)), (is_news, expected));
    }
}

#[test]
fn a_restart_renews_neither_the_delay_nor_the_grace_period() {
    let progress = *Checker::start(health(20, 3), at(0)).progress();
    assert_eq!(Checker::resume(health(20, 3), progress, at(2)).deadline(), Some(at(5)));
    let mut late = Checker::resume(health(20, 3), progress, at(30));
    assert_eq!(late.deadline(), Some(at(30)));
    assert!(probe_once(&mut late, Outcome::Answered(500)).is_some());
}

fn outcomes() -> impl Strategy<Value = Outcome> {
    let all = [Outcome::Answered(200), Outcome::Answered(500), Outcome::Failed("no".into()), Outcome::Unknown];
    prop::sample::select(all.to_vec())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_task_is_killed_at_its_first_long_enough_run_of_failures(
        limit in 1..4u32,
        outcomes in prop::collection::vec(outcomes(), 0..30),
    ) {
        let (mut checker, mut run) = (Checker::start(health(0, limit), at(0)), 0);
        for outcome in outcomes {
            run = if outcome.is_good() { 0 } else { run + u32::from(outcome != Outcome::Unknown) };
            let due = checker.deadline().unwrap();
            prop_assert_eq!(probe_once(&mut checker, outcome).is_some_and(|report| report.kills), run == limit);
            prop_assert_eq!(checker.deadline(), (run < limit).then_some(due + SECOND * 2));
            if run == limit {
                break;
            }
        }
    }

    #[test]
    fn a_checker_that_resumes_from_its_last_report_reports_what_an_unbroken_one_does(
        check in prop_oneof![Just(check(Purpose::General)), (0..20u32).prop_map(|grace| health(grace, 100))],
        steps in prop::collection::vec((outcomes(), any::<bool>()), 0..30),
    ) {
        let mut unbroken = Checker::start(check.clone(), at(0));
        let (mut resumed, mut stored) = (unbroken.clone(), unbroken.progress().encode_to_vec());
        for (outcome, restarts) in steps {
            if restarts {
                let progress = Progress::decode(&*stored).unwrap();
                resumed = Checker::resume(check.clone(), progress, unbroken.deadline().unwrap());
            }
            let report = probe_once(&mut resumed, outcome.clone());
            if report.is_some() {
                stored = resumed.progress().encode_to_vec();
            }
            prop_assert_eq!(report, probe_once(&mut unbroken, outcome));
            prop_assert_eq!(described(&resumed), described(&unbroken));
        }
    }
}

fn serve() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
            let reply = match path {
                "/caf%C3%A9?a=b" | "/endless" => "200 OK".into(),
                "/moved" => "302 Found\r\nLocation: /gone".into(),
                "/loop" => "302 Found\r\nLocation: /loop".into(),
                "/away" => format!("302 Found\r\nLocation: http://127.0.0.2:{}/", address.port()),
                "/short" => "200 OK\r\nContent-Length: 10".into(),
                _ => "404 Not Found".into(),
            };
            let _ = write!(stream, "HTTP/1.1 {reply}\r\nConnection: close\r\n\r\n");
            while path == "/endless" && stream.write_all(&[0; 4096]).is_ok() {}
        }
    });
    address
}

fn here() -> Network {
    Network { pid: std::process::id(), address: None }
}

#[tokio::test]
async fn an_http_probe_follows_redirects_on_its_host_and_reads_only_so_much() {
    let address = serve();
    for (path, code) in [("/café?a=b", 200), ("/endless", 200), ("/moved", 404), ("/away", 302)] {
        assert_eq!(probe(http(address, path), here()).await, Outcome::Answered(code), "{path}");
    }
    assert_eq!(probe(http(address, "/loop"), here()).await, Outcome::Failed("too many redirects".into()));
    assert!(matches!(probe(http(address, "/short"), here()).await, Outcome::Failed(_)));
}

#[tokio::test]
async fn a_port_on_which_nothing_listens_refuses_both_kinds_of_probe() {
    assert_eq!(probe(Endpoint { address: serve(), request: None }, here()).await, Outcome::Connected);
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (address, refused) = (closed.local_addr().unwrap(), || "connection refused".to_owned());
    assert_eq!(probe(Endpoint { address, request: None }, here()).await, Outcome::Refused(refused()));
    assert_eq!(probe(http(address, "/"), here()).await, Outcome::Failed(refused()));
}
