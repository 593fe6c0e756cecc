//! The dispatcher, driven by hand with a made-up clock.

use std::collections::VecDeque;

use mesolith_runtime::Time;

use super::*;

pub struct Bench {
    pub state: Dispatcher,
    pub now: Time,
    pub asked: VecDeque<(usize, Request)>,
    pub cancelled: Vec<u64>,
    pub answers: Vec<Answer>,
}

impl Bench {
    pub fn new(hooks: &[Value], daemon: Daemon) -> Self {
        let state = Dispatcher::new(&idle(hooks, daemon));
        Self { state, now: Time::default(), asked: VecDeque::new(), cancelled: Vec::new(), answers: Vec::new() }
    }

    pub fn collect(&mut self) {
        for effect in self.state.effects() {
            match effect {
                Effect::Ask(hook, request) => self.asked.push_back((hook, request)),
                Effect::Cancel(id) => self.cancelled.push(id),
                Effect::Answer(answer) => self.answers.push(answer),
            }
        }
        assert_eq!(self.state.check(), Ok(()));
    }

    pub fn call(&mut self, calls: impl IntoIterator<Item = Call>) {
        calls.into_iter().for_each(|call| self.state.call(call, self.now));
        self.collect();
    }

    /// Replies to the oldest request, and returns it.
    pub fn reply(&mut self, reply: Reply) -> (usize, Request) {
        let asked = self.asked.pop_front().unwrap();
        self.state.reply(asked.1.context.id, reply, self.now);
        self.collect();
        asked
    }

    pub fn pass(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(deadline) = self.state.next_deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            self.state.wake(self.now);
            self.collect();
        }
        self.now = end;
    }

    pub fn outcome(&mut self) -> Outcome {
        assert_eq!(self.answers.len(), 1, "{:?}", self.answers);
        self.answers.remove(0).outcome
    }

    fn metric(&self, name: &str) -> f64 {
        self.state.metrics().get(&format!("hooks/{name}")).unwrap()
    }
}

fn master(hooks: &[Value]) -> Bench {
    Bench::new(hooks, Daemon::Master)
}

#[test]
fn hooks_run_in_order_at_their_points_and_each_sees_the_last_result() {
    let elsewhere = json!({"name": "x", "points": ["agent_lost"]});
    let mut bench = master(&[json!({"name": "b"}), elsewhere, json!({"name": "a"}), json!({"name": "c"})]);
    bench.call([call(7, PRE)]);
    assert_eq!(bench.reply(Ok(Some(task(labels(&["b"]))))).0, 0);
    let (hook, request) = bench.reply(Ok(Some(task(labels(&["b"])))));
    assert_eq!((hook, &*request.subject), (2, &task(labels(&["b"]))));
    bench.reply(Ok(Some(task(labels(&["b", "c"])))));
    assert_eq!(bench.answers, [Answer { ticket: 7, outcome: changed(task(labels(&["b", "c"])), &["b", "c"]) }]);
    assert_eq!((bench.metric("a/calls"), bench.metric("x/calls"), bench.state.next_deadline()), (1.0, 0.0, None));
}

#[test]
fn a_veto_ends_the_chain_whatever_the_failure_policy_and_its_reason_is_bounded() {
    let mut bench = master(&[json!({"name": "a", "on_failure": "ignore"}), json!({"name": "b"})]);
    for (given, kept) in [("é".repeat(600), "é".repeat(500) + "..."), (" ".into(), "no reason given".into())] {
        bench.call([call(0, PRE)]);
        bench.reply(Err(Stop::Reject(given)));
        assert_eq!(bench.outcome(), Outcome::Rejected { hook: "a".into(), reason: kept });
    }
    assert_eq!([bench.metric("a/rejections"), bench.metric("a/failures"), bench.metric("b/calls")], [2.0, 0.0, 0.0]);
}

#[test]
fn a_timeout_follows_the_policy_and_the_late_reply_is_dropped() {
    let mut bench = master(&[json!({"name": "a", "on_failure": "ignore", "timeout": "1secs"}), json!({"name": "b"})]);
    bench.call([call(0, PRE)]);
    bench.pass(1000);
    bench.reply(Err(Stop::Reject("too late".into())));
    bench.pass(4999);
    assert_eq!((bench.answers.len(), bench.cancelled.len()), (0, 1));
    bench.pass(1);
    assert_eq!(bench.outcome(), Outcome::Failed { hook: "b".into(), cause: "no reply within 5secs".into() });
    assert_eq!([bench.metric("a/failures"), bench.metric("a/rejections"), bench.metric("b/failures")], [1.0, 0.0, 1.0]);
}

#[test]
fn where_nothing_can_be_stopped_vetoes_and_failures_are_only_counted() {
    for point in Point::ALL.into_iter().filter(|point| !point.can_veto()) {
        let mut bench = Bench::new(&[json!({"name": "a"}), json!({"name": "b"})], point.daemon());
        bench.call([call(0, point)]);
        bench.reply(Err(Stop::Reject("no".into())));
        bench.reply(Err(Stop::Fail("broken".into())));
        assert_eq!(
            (bench.outcome(), bench.metric("a/rejections"), bench.metric("b/failures")),
            (unchanged(), 1.0, 1.0)
        );
    }
}

#[test]
fn a_healthy_hook_works_off_a_burst_that_takes_many_timeouts() {
    let mut bench = master(&[json!({"name": "a"})]);
    bench.call(burst(10_000));
    assert_eq!((bench.metric("a/in_flight"), bench.metric("a/queued")), (64.0, 9936.0));
    while !bench.asked.is_empty() {
        bench.pass(20);
        bench.reply(Ok(None));
    }
    assert!(bench.answers.iter().map(|answer| answer.ticket).eq(0..10_000));
    assert!(bench.answers.iter().all(|answer| answer.outcome == unchanged()));
}

#[test]
fn a_stuck_hook_fails_a_whole_burst_in_one_timeout() {
    let mut bench = master(&[json!({"name": "a"})]);
    bench.call(burst(10_000));
    bench.pass(4999);
    assert_eq!(bench.answers.len(), 0);
    bench.pass(1);
    assert_eq!((bench.answers.len(), bench.asked.len(), bench.metric("a/failures")), (10_000, 64, 10_000.0));
    assert_eq!(bench.state.page()["hooks"][0]["latest_failures"].as_array().unwrap().len(), 10);
}

#[test]
fn failures_do_not_buy_the_queue_time() {
    let mut bench = master(&[json!({"name": "a", "max_in_flight": 1})]);
    bench.call(burst(100));
    bench.pass(4000);
    bench.reply(Err(Stop::Fail("crashed".into())));
    bench.pass(1000);
    assert_eq!(bench.answers.len(), 100);
}

#[test]
fn a_queue_that_only_trickles_is_given_up() {
    let mut bench = master(&[json!({"name": "a", "max_in_flight": 1})]);
    bench.call(burst(100));
    for _ in 0..75 {
        bench.pass(4000);
        bench.reply(Ok(None));
    }
    assert_eq!(bench.answers.len(), 100);
    assert_eq!(cause(bench.answers.remove(90).outcome), "the call was queued for 60 times the timeout");
}

#[test]
fn a_full_queue_fails_further_calls_at_once() {
    let mut bench = master(&[json!({"name": "a", "max_in_flight": 1})]);
    let lost = call(0, Point::AgentLost);
    bench.call(std::iter::repeat_n(lost, 100_002));
    assert_eq!((bench.outcome(), bench.metric("a/failures")), (unchanged(), 1.0));

    let mut large = call(0, PRE);
    let Subject::Task(task) = &mut large.subject else { unreachable!() };
    task.data = Some(vec![0; 128 << 20]);
    bench.call([call(0, PRE), large.clone(), large, call(0, PRE)]);
    assert_eq!(cause(bench.outcome()), "its queue is full, at 100000 calls or 256MB");
}

#[test]
fn neither_another_point_nor_another_framework_waits_for_a_burst() {
    let mut bench = master(&[json!({"name": "a", "max_in_flight": 1})]);
    bench.call(burst(50).into_iter().chain([Call { framework: framework("g"), ..call(99, PRE) }, call(98, POST)]));
    while !bench.asked.is_empty() {
        bench.reply(Ok(None));
    }
    assert_eq!(bench.answers[..5].iter().map(|answer| answer.ticket).collect::<Vec<_>>(), [0, 98, 1, 99, 2]);
}

#[test]
fn a_stop_answers_open_calls_and_later_ones() {
    let mut bench = master(&[json!({"name": "a", "max_in_flight": 1})]);
    bench.call(burst(2));
    bench.state.stop(bench.now);
    bench.call([call(2, PRE), call(3, POST)]);
    assert_eq!((bench.answers.pop().unwrap().outcome, bench.cancelled.len()), (unchanged(), 1));
    let causes: Vec<_> = bench.answers.drain(..).map(|answer| cause(answer.outcome)).collect();
    assert_eq!(causes, ["the daemon is stopping"; 3]);
}

#[test]
fn the_metrics_and_the_page_tell_the_latency() {
    let mut bench = master(&[json!({"name": "a.b"})]);
    for millis in [10, 30, 20] {
        bench.call([call(0, PRE)]);
        bench.pass(millis);
        bench.reply(Ok(None));
    }
    assert_eq!(bench.state.page()["hooks"][0]["latency_ms"], json!({"p50": 20.0, "p99": 30.0, "max": 30.0}));
    let text = bench.state.metrics().to_prometheus();
    for line in [
        r#"mesos_hook_calls_total{hook="a.b"} 3"#,
        r#"mesos_hook_time_seconds_total{hook="a.b"} 0.06"#,
        r#"mesos_hook_latency_seconds{hook="a.b",statistic="p50"} 0.02"#,
    ] {
        assert!(text.lines().any(|own| own == line), "{text}");
    }
}
