use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use super::*;

fn start(listener: &TcpListener, timeout: &str) -> Session {
    let url = format!("http://me:hunter2@{}/hunter2", listener.local_addr().unwrap());
    let hook = json!([{"name": "h", "url": url, "points": [PRE.name()], "timeout": timeout, "parameters": {"k": 1}}]);
    Session::start(load(&hook, &Registry::default(), Daemon::Master).unwrap()).unwrap()
}

/// The outcome of a call that gets this response, and the head and body of its request.
fn exchange(status: &'static str, body: String) -> (Outcome, String, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let session = start(&listener, "1mins");
    let server = thread::spawn(move || {
        let (mut reader, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let request = serde_json::from_reader(reader.by_ref().take(length.parse().unwrap())).unwrap();
        let response = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let _ = reader.get_mut().write_all(response.as_bytes());
        (head, request)
    });
    let (outcome, (head, request)) = (session.run(named("t")).unwrap(), server.join().unwrap());
    (outcome, head, request)
}

#[test]
fn a_webhook_gets_the_request_in_a_post_and_its_reply_counts() {
    let Subject::Task(new) = task(labels(&["k"])) else { unreachable!() };
    let (outcome, head, request) = exchange("200 OK", json!({"id": 1, "task": json::AsJson(&*new)}).to_string());
    assert!(matches!(outcome, Outcome::Passed { subject: Some(Subject::Task(task)), .. } if task.labels == new.labels));
    assert!(head.starts_with("POST /hunter2 ") && head.contains("Authorization: Basic bWU6aHVudGVyMg=="), "{head}");
    assert_eq!((&request["task"]["name"], &request["parameters"]), (&json!("t"), &json!({"k": 1})));
}

#[test]
fn anything_but_a_success_with_the_right_id_is_a_failure() {
    for (status, body, fault) in [
        ("500 Oops", r#"{"id": 1}"#.into(), "the webhook answered 500 Internal Server Error"),
        ("307 Elsewhere\r\nLocation: /other", String::new(), "the webhook answered 307 Temporary Redirect"),
        ("200 OK", String::new(), "bad reply: expected a JSON object"),
        ("200 OK", r#"{"id": 2}"#.into(), "bad reply: its id is 2, not 1"),
        ("200 OK", " ".repeat((16 << 20) + 1), "a reply is longer than 16MB"),
    ] {
        assert_eq!(cause(exchange(status, body).0), fault);
    }
}

#[test]
fn a_silent_webhook_times_out_and_one_that_hangs_up_is_reported_without_its_url() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(cause(start(&listener, "20ms").run(named("t")).unwrap()), "no reply within 20ms");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let session = start(&listener, "1mins");
    thread::spawn(move || drop(listener.accept()));
    let cause = cause(session.run(named("t")).unwrap());
    assert!(cause.starts_with("cannot reach the webhook: ") && !cause.contains("hunter2"), "{cause}");
}
