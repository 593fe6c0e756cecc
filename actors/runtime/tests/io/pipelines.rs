//! Calls that a route takes from behind its own.

use std::io::Write;
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;

use actix_web::{HttpRequest, web};
use mesolith_model::CallError;
use mesolith_runtime::http::{self, Outcome, Pipeline, Refusal};
use mesolith_wire::v1::TaskId;

use crate::harness::{Server, post, receive};

const JSON: &str = "Content-Type: application/json\r\n";

fn outcome(id: &str) -> Outcome {
    match id.split_once(' ') {
        Some(("refuse", _)) => Err(CallError::invalid(id)),
        Some(("remark", _)) => Ok(Some(id.into())),
        _ => Ok(None),
    }
}

/// The route reports each run of task IDs, and answers as they say. It takes none that is "alone".
fn start() -> (Server, mpsc::Receiver<Vec<String>>) {
    let (report, runs) = mpsc::channel();
    let server = Server::start(move |routes| {
        let report = report.clone();
        let call = move |request: HttpRequest, payload| {
            let report = report.clone();
            async move {
                let (first, reply) = http::read_call::<TaskId>(&request, payload).await?;
                let mut ids = vec![first.value];
                let pipeline =
                    Pipeline::take(&request, &mut ids, |id: TaskId| Some(id.value).filter(|id| id != "alone"));
                tokio::task::yield_now().await;
                let outcomes = ids.iter().take_while(|id| *id != "stop").map(|id| outcome(id)).collect();
                _ = report.send(ids);
                Ok::<_, Refusal>(pipeline.answer(&reply, outcomes))
            }
        };
        routes.route("/call", web::to(call));
    });
    (server, runs)
}

fn call(id: &str) -> Vec<u8> {
    post("/call", JSON, format!(r#"{{"value":"{id}"}}"#))
}

#[test]
fn a_call_in_a_run_gets_the_answer_that_it_would_get_alone() {
    let (server, runs) = start();
    let misspelt = |id: &str| post("/call", JSON, format!(r#"{{"value":"{id}","vale":1}}"#));
    let calls =
        [call("a"), call("remark é"), misspelt("b"), call("refuse c"), misspelt("refuse d"), call("e"), call("stop")];
    let mut client = server.connect();
    client.send(calls.concat());
    assert_eq!(receive(&runs).len(), calls.len());
    for (call, status) in calls.iter().zip([202, 202, 202, 400, 400, 202, 503]) {
        let [together, alone] = [client.response(), server.connect().send(call).response()].map(|mut response| {
            assert!(response.headers.remove("Date").unwrap().ends_with(" GMT"));
            (response.status, response.headers, response.body)
        });
        assert_eq!((together.0, &together), (status, &alone));
    }
}

#[test]
fn a_run_ends_before_a_call_that_differs_is_faulty_or_is_incomplete() {
    let (server, runs) = start();
    let (mut client, last) = (server.connect(), call("last"));
    let other = post("/call", &format!("{JSON}A: b\r\n"), r#"{"value":"other"}"#);
    let faulty = post("/call", JSON, "{");
    let calls =
        [call("a"), call("b"), call("alone"), other, call("c"), faulty, call("d"), post("/x", JSON, "{}"), call("e")];
    client.send([&calls.concat(), &last[..last.len() - 1]].concat());
    assert_eq!(calls.map(|_| client.response().status), [202, 202, 202, 202, 202, 400, 202, 404, 202]);
    assert_eq!(client.send("}").response().status, 202);
    assert_eq!(
        runs.try_iter().map(|run| run.join("+")).collect::<Vec<_>>(),
        ["a+b", "alone", "other", "c", "d", "e", "last"]
    );
}

#[test]
fn nothing_is_taken_behind_a_call_that_closes_the_connection() {
    let (server, runs) = start();
    let mut client = server.connect();
    client.send(post("/call", &format!("{JSON}Connection: close\r\n"), r#"{"value":"a"}"#).repeat(2));
    assert!(client.response().status == 202 && client.is_closed());
    assert_eq!(receive(&runs), ["a"]);
}

#[test]
fn megabytes_of_answers_keep_their_order_in_bounded_runs_up_to_a_half_close() {
    let (server, runs) = start();
    let (mut client, id) = (server.connect(), |n: usize| format!("refuse {n:0>width$}", width = n % 7 * (n % 300)));
    let mut socket = client.0.get_ref().try_clone().unwrap();
    let writer = thread::spawn(move || {
        socket.write_all(&(0..10_000).map(|n| call(&id(n))).collect::<Vec<_>>().concat()).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
    });
    // The server stops once the socket is full of answers.
    while let Ok(run) = runs.recv_timeout(std::time::Duration::from_millis(200)) {
        assert!(run.len() <= 128);
    }
    (0..10_000).for_each(|n| assert_eq!(client.response().text(), id(n)));
    assert!(client.is_closed());
    writer.join().unwrap();
}
