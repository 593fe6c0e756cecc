use std::time::Duration;

use actix::{Arbiter, System};
use actix_web::{
    App, HttpRequest, HttpResponse, dev,
    http::header::HeaderMap,
    test::{self, TestRequest},
    web::{self, Bytes},
};
use futures::{StreamExt, channel::mpsc, future::join};
use mesolith_runtime::{
    Clock,
    http::{Refusal, read_body},
};
use serde_json::Value;

use super::*;
use crate::{Change, Config, Exporter};

const MAX_SIZE: usize = 200_000;

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

/// Runs `test` with the executors `a`, `b` and `c`, whose token is `secret`. The first has the task `t`.
fn with_stats(test: impl AsyncFnOnce(Stats)) {
    System::new().block_on(async {
        let (max_rate, retention) = (u32::MAX.try_into().unwrap(), Duration::from_millis(20));
        let config = Config { max_size: MAX_SIZE, max_rate, memory: 1 << 20, retention };
        let stats = Stats::start(config, Clock::new(), &Arbiter::current());
        let started = ["a", "b", "c"].map(|id| {
            let (agent, framework, executor) = ("s".parse().unwrap(), "f".parse().unwrap(), id.parse().unwrap());
            let exporter = Exporter {
                agent,
                framework,
                executor,
                is_command: false,
                token: Token::new("secret"),
                users: Default::default(),
            };
            Change::Started(id.parse().unwrap(), exporter)
        });
        stats.apply(started.into());
        stats.apply(vec![Change::TaskStarted("a".parse().unwrap(), "t".parse().unwrap())]);
        test(stats).await;
    });
}

/// Stands for the executor API: it answers with the size of the call, and whether that took a turn.
async fn call(request: HttpRequest, payload: web::Payload, stats: web::Data<Stats>) -> Result<String, Refusal> {
    let (payload, turn) = admit_call(&stats, &request, payload, 16 << 20).await?;
    Ok(format!("{} {}", read_body(&request, payload).await?.len(), turn.is_some()))
}

async fn scrape(stats: web::Data<Stats>) -> Result<HttpResponse, Refusal> {
    prometheus(&stats, &stats.metrics().await?, Default::default()).await
}

async fn send_with(stats: &Stats, request: TestRequest, body: Option<dev::Payload>) -> Answer {
    let app = App::new().configure(|routes| add_routes(routes, stats));
    let app = test::init_service(app.route("/call", web::to(call)).route("/metrics", web::to(scrape))).await;
    let mut request = request.to_request();
    body.into_iter().for_each(|body| *request.payload() = body);
    let response = test::call_service(&app, request).await;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Answer { status, headers, text: String::from_utf8(test::read_body(response).await.into()).unwrap() }
}

async fn send(stats: &Stats, request: TestRequest) -> Answer {
    send_with(stats, request, None).await
}

/// Posts without a `Content-Length`, what is given to the sender.
fn trickle(stats: &Stats, path: &str) -> (mpsc::UnboundedSender<Bytes>, impl Future<Output = Answer>) {
    let (sender, parts) = mpsc::unbounded();
    let body = dev::Payload::Stream { payload: parts.map(Ok).boxed_local() };
    (sender, send_with(stats, TestRequest::post().uri(path), Some(body)))
}

fn post(path: &str, body: &str) -> TestRequest {
    let request = TestRequest::post().uri(path).insert_header((header::CONTENT_TYPE, "application/json"));
    request.insert_header((header::CONTENT_LENGTH, body.len())).set_payload(body.to_owned())
}

fn get(query: &str) -> TestRequest {
    TestRequest::get().uri(&format!("{LIST_PATH}{query}"))
}

fn url(container: &str) -> String {
    export_path(&container.parse().unwrap(), &Token::new("secret"))
}

fn padded(size: usize) -> String {
    format!("{{\"n\":1,\"p\":\"{}\"}}", "x".repeat(size - 14))
}

#[test]
fn each_fault_of_a_request_has_its_status_and_reason() {
    with_stats(async |stats| {
        for (request, status, reason) in [
            (post(&url("a"), &padded(MAX_SIZE)), 202, ""),
            (post(&url("a"), &padded(MAX_SIZE + 1)), 413, "--executor_stats_max_size"),
            (post(&(url("a") + "?task_id=t"), "{}"), 413, "at least 200002 bytes"),
            (post(&(url("b") + "?task_id=t"), "{}"), 400, "\"t\" is not one of"),
            (post(&(url("a") + "?task=t"), "{}"), 400, "unknown field `task`"),
            (post(&url("a"), ""), 400, "one JSON object"),
            (post(&(url("a") + "0"), "{}"), 403, "No running executor"),
            (post("/executors/export/%0A/secret", "{}"), 403, "No running executor"),
            (TestRequest::get().uri(&url("a")), 405, "only POST"),
            (post(LIST_PATH, "{}"), 405, "only GET"),
            (get("?executor=a"), 400, "unknown field `executor`"),
        ] {
            let answer = send(&stats, request).await;
            assert!(answer.status == status && answer.text.contains(reason), "{} {}", answer.status, answer.text);
            assert!(!answer.text.contains("secret"));
        }
        assert_eq!(stats.metrics().await.unwrap().get("slave/executor_stats/rejected_size"), Some(2.0));
    });
}

#[test]
fn a_reader_that_has_the_current_list_gets_a_304() {
    with_stats(async |stats| {
        let tag = send(&stats, get("")).await.headers.get(header::ETAG).unwrap().to_str().unwrap().to_owned();
        let again = |known: &str| send(&stats, get("").insert_header((header::IF_NONE_MATCH, known.to_owned())));
        for known in [&tag, &tag[2..], &format!("\"other\", {tag}"), "*"] {
            let answer = again(known).await;
            assert_eq!((answer.status, answer.text.as_str()), (304, ""));
            assert_eq!(answer.headers.get(header::ETAG).unwrap(), &tag);
        }
        send(&stats, post(&url("a"), "{}")).await;
        assert_eq!(again(&tag).await.status, 200);
    });
}

#[test]
fn answers_of_many_pages_are_whole() {
    with_stats(async |stats| {
        for container in ["a", "b", "c"] {
            send(&stats, post(&url(container), &padded(MAX_SIZE))).await;
        }
        assert_eq!(serde_json::from_str::<Vec<Value>>(&send(&stats, get("")).await.text).unwrap().len(), 3);
        let page = send(&stats, TestRequest::get().uri("/metrics")).await;
        assert!(page.text.contains("\nmesos_slave_executor_stats_accepted_total 3\n"));
        assert_eq!(page.text.matches("\nmesos_executor_exported{").count(), 3);
        assert!(page.headers.get(header::CONTENT_TYPE).unwrap().to_str().unwrap().starts_with("text/plain"));
    });
}

#[test]
fn the_actor_wakes_to_drop_what_has_expired() {
    with_stats(async |stats| {
        send(&stats, post(&url("a"), "{}")).await;
        stats.apply(vec![Change::Ended("a".parse().unwrap())]);
        while send(&stats, get("")).await.text != "[]\n" {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
}

#[test]
fn only_large_exports_among_the_calls_take_a_turn() {
    with_stats(async |stats| {
        let body = |kind: &str, size: usize| format!("{{\"type\":\"{kind}\",\"x\":\"{}\"}}", "x".repeat(size - 24));
        assert_eq!(send(&stats, post("/call", &body("EXPORT", 5000))).await.text, "5000 true");
        assert_eq!(send(&stats, post("/call", &body("EXPORT", 7 * MAX_SIZE))).await.status, 413);
        let (_silent, parts) = mpsc::unbounded();
        let never = dev::Payload::Stream { payload: parts.map(Ok).boxed_local() };
        let huge = TestRequest::post().uri("/call").insert_header((header::CONTENT_LENGTH, 1 << 30));
        assert_eq!(send_with(&stats, huge, Some(never)).await.status, 413);
        let _all = stats.gate.enter(usize::MAX).await.unwrap();
        assert_eq!(send(&stats, post("/call", &body("EXPORT", 4096))).await.text, "4096 false");
        assert_eq!(send(&stats, post("/call", &body("UPDATE", 7 * MAX_SIZE))).await.text, "1400000 false");
    });
}

#[test]
fn slow_senders_lose_their_turns_and_are_still_heard() {
    with_stats(async |stats| {
        let path = url("a");
        let (senders, slow): (Vec<_>, Vec<_>) = (0..8).map(|_| trickle(&stats, &path)).unzip();
        let quick = async {
            assert_eq!(send(&stats, post(&url("b"), &padded(MAX_SIZE))).await.status, 202);
            senders.into_iter().for_each(|sender| sender.unbounded_send("{}".into()).unwrap());
        };
        let (answers, ()) = join(futures::future::join_all(slow), quick).await;
        assert!(answers.iter().all(|answer| answer.status == 202));
    });
}

#[test]
fn a_body_without_a_length_is_refused_once_it_is_too_large() {
    with_stats(async |stats| {
        let path = url("a");
        let (sender, answer) = trickle(&stats, &path);
        sender.unbounded_send(padded(MAX_SIZE + 1).into()).unwrap();
        assert_eq!(answer.await.status, 413);
    });
}

#[test]
fn a_sender_that_stalls_is_given_up_on() {
    with_stats(async |stats| {
        let path = url("a");
        let (_sender, answer) = trickle(&stats, &path);
        assert_eq!(answer.await.status, 408);
    });
}
