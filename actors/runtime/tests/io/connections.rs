//! What clients assume of the connection itself.

use std::io::Write;
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, web};
use futures::{FutureExt, StreamExt};
use mesolith_runtime::http::{self, Refusal};

use crate::harness::{MAX_BODY, Server, post, receive};

const CHUNKED: &str = "POST /echo HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n";

/// `/echo` returns its body. `/slow` takes a while, reports its body and accepts it. `/held` never answers.
fn start() -> (Server, mpsc::Receiver<web::Bytes>) {
    let (report, reports) = mpsc::channel();
    let server = Server::start(move |routes| {
        let report = report.clone();
        let slow = move |request: HttpRequest, payload| {
            let report = report.clone();
            async move {
                let body = http::read_body(&request, payload).await?;
                tokio::time::sleep(Duration::from_millis(20)).await;
                let _ = report.send(body);
                Ok::<_, Refusal>(HttpResponse::Accepted().finish())
            }
        };
        routes.route("/slow", web::to(slow));
        routes.route("/echo", web::to(async |request: HttpRequest, payload| http::read_body(&request, payload).await));
        routes.route("/held", web::to(std::future::pending::<HttpResponse>));
    });
    (server, reports)
}

#[test]
fn a_pipelined_call_survives_when_its_body_comes_after_the_previous_reply() {
    let (server, _) = start();
    let (mut client, calls) = (server.connect(), post("/slow", "", "x").repeat(2));
    assert_eq!(client.send(&calls[..calls.len() - 1]).response().status, 202);
    assert_eq!(client.send("x").response().status, 202);
}

#[test]
fn thousands_of_pipelined_calls_are_answered_in_order_to_a_late_reader() {
    let (server, _) = start();
    let body = |n: usize| n.to_string().repeat(if n % 200 == 199 { 200_000 } else { 1 });
    let mut client = server.connect();
    let mut socket = client.0.get_ref().try_clone().unwrap();
    let calls = (0..5000).map(|n| post("/echo", "", body(n))).collect::<Vec<_>>().concat();
    let writer = thread::spawn(move || socket.write_all(&calls).unwrap());
    thread::sleep(Duration::from_millis(500));
    (0..5000).for_each(|n| assert!(client.response().text() == body(n)));
    writer.join().unwrap();
}

#[test]
fn a_reply_does_not_wait_for_the_pipelined_call_behind_it() {
    let (server, _) = start();
    server.connect().send([post("/echo", "", "a"), post("/held", "", "")].concat()).response().assert(200, "a");
}

#[test]
fn calls_sent_just_before_a_close_are_all_carried_out() {
    let (server, reports) = start();
    server.connect().send(["a", "b", "c", "d"].map(|body| post("/slow", "", body)).concat());
    assert_eq!([(); 4].map(|()| receive(&reports)), ["a", "b", "c", "d"]);
}

#[test]
fn a_client_that_closes_its_half_still_gets_its_replies() {
    let (server, _) = start();
    let mut client = server.connect();
    client.send([post("/slow", "", "a"), post("/echo", "", vec![b'b'; MAX_BODY])].concat());
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!((client.response().status, client.response().body.len()), (202, MAX_BODY));
    assert!(client.is_closed());
}

#[test]
fn connection_close_is_honoured() {
    let (server, _) = start();
    let mut client = server.connect();
    client.send(post("/echo", "Connection: close\r\n", "a").repeat(2)).response().assert(200, "a");
    assert!(client.is_closed());
}

#[test]
fn idle_connections_stay_open_whether_used_before_or_not() {
    let (server, _) = start();
    let (mut used, mut unused) = (server.connect(), server.connect());
    assert_eq!(used.get("/echo").status, 200);
    thread::sleep(Duration::from_secs(6));
    assert_eq!((used.get("/echo").status, unused.get("/echo").status), (200, 200));
}

#[test]
fn a_body_may_be_chunked_or_wait_for_100_continue() {
    let (server, _) = start();
    let mut client = server.connect();
    client.send(format!("{CHUNKED}1\r\na\r\n2;x=y\r\nbc\r\n0\r\nA: b\r\n\r\n")).response().assert(200, "abc");
    let call = post("/echo", "Expect: 100-continue\r\n", "z");
    assert_eq!(client.send(&call[..call.len() - 1]).response().status, 100);
    client.send("z").response().assert(200, "z");
}

#[test]
fn an_empty_host_is_accepted() {
    let (server, _) = start();
    assert_eq!(server.connect().send("GET /echo HTTP/1.1\r\nHost: \r\n\r\n").response().status, 200);
}

#[test]
fn paths_are_served_under_the_process_name_and_an_unknown_one_is_named() {
    let (server, _) = start();
    let mut client = server.connect();
    for path in ["/echo/", "/slave(1)/echo", "/slave%281%29/echo//?a=b"] {
        assert_eq!(client.get(path).status, 200, "{path}");
    }
    let response = client.get("/master/echo");
    response.assert(404, "GET /master/echo");
    assert_eq!(response.headers["X-Content-Type-Options"], "nosniff");
}

#[test]
fn a_body_that_its_route_does_not_read_leaves_the_connection_usable() {
    let (server, _) = start();
    let mut client = server.connect();
    for size in [1, MAX_BODY] {
        assert_eq!(client.send(post("/nowhere", "", vec![0; size])).response().status, 404);
    }
    assert_eq!(client.get("/echo").status, 200);
}

#[test]
fn a_refusal_does_not_wait_for_ever_for_a_body() {
    let (server, _) = start();
    let (mut client, call) = (server.connect(), post("/nowhere", "", "ab"));
    let response = client.send(&call[..call.len() - 1]).response();
    assert!(response.status == 404 && response.headers["Connection"] == "close" && client.is_closed());
}

#[test]
fn an_oversized_body_gets_a_413_whether_it_is_announced_sent_whole_or_chunked() {
    let (server, _) = start();
    let large = "a".repeat(20 * MAX_BODY);
    let announced = b"POST /echo HTTP/1.1\r\nHost: h\r\nContent-Length: 4000000000\r\n\r\n{".to_vec();
    let chunked = format!("{CHUNKED}{:x}\r\n{large}\r\n0\r\n\r\n", large.len()).into_bytes();
    for request in [announced, post("/echo", "", &large), chunked] {
        let mut client = server.connect();
        client.send(request).response().assert(413, "1048576 bytes (--max_request_size)");
        assert!(client.is_closed());
    }
}

#[test]
fn a_malformed_request_is_refused_with_its_reason_after_the_calls_before_it() {
    let (server, _) = start();
    let cases = [
        (format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(500_000)), 431, "65536 bytes"),
        ("\x16\x03\x01\n".into(), 400, "not plain HTTP"),
        ("POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n".into(), 400, "more than one"),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n".into(), 400, "headers is not valid"),
        (format!("{CHUNKED}1\r\nabc\r\n"), 400, "chunks are invalid"),
    ];
    for (request, status, words) in cases {
        let mut client = server.connect();
        assert_eq!(client.send([post("/slow", "", "a"), request.into()].concat()).response().status, 202);
        client.response().assert(status, words);
        assert!(client.is_closed());
    }
}

#[test]
fn a_body_that_is_cut_off_is_not_taken_for_a_whole_one() {
    let (server, _) = start();
    let (mut client, call) = (server.connect(), post("/echo", "", "ab"));
    client.send(&call[..call.len() - 1]).0.get_ref().shutdown(Shutdown::Write).unwrap();
    client.response().assert(400, "cut off");
}

#[test]
fn a_body_stays_in_the_socket_until_its_route_reads_it() {
    let late = async |mut payload: web::Payload| {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let mut sizes = [0, 0];
        while let Some(Some(part)) = payload.next().now_or_never() {
            sizes[0] += part.unwrap().len();
        }
        while let Some(part) = payload.next().await {
            sizes[1] += part.unwrap().len();
        }
        format!("{} {}", sizes[0] <= 16 * 1024, sizes[0] + sizes[1])
    };
    let server = Server::start(move |routes| _ = routes.route("/late", web::to(late)));
    server.connect().send(post("/late", "", "x".repeat(MAX_BODY))).response().assert(200, "true 1048576");
}
