//! Replies that are written on another thread, and compressed.

use std::io::{self, Read, Write};
use std::sync::mpsc;

use actix_web::{HttpRequest, HttpResponse, web};
use flate2::read::GzDecoder;
use mesolith_runtime::http::{self, Fields, Refusal};
use mesolith_wire::v1::master::{Response, response};
use mesolith_wire::v1::{Flag, TaskId};
use mesolith_wire::{Encoding, recordio};

use crate::harness::{Server, post, receive};

fn numbers(count: u32) -> Vec<u8> {
    serde_json::to_vec(&Vec::from_iter(0..count)).unwrap()
}

fn flags(count: usize) -> impl Iterator<Item = Flag> {
    (0..count).map(|number| Flag { name: format!("flag é {number}"), value: None })
}

fn write_flags(fields: &mut Fields, count: usize) -> io::Result<()> {
    fields.merge(&Response::default())?;
    fields.merge(&Response { r#type: Some(response::Type::GetFlags.into()), ..Response::default() })?;
    fields.nest(("get_flags", 3), |fields| fields.list(("flags", 1), flags(count)))
}

fn expected(count: usize, encoding: Encoding) -> Vec<u8> {
    let get_flags = Some(response::GetFlags { flags: flags(count).collect() });
    encoding.encode(&Response { r#type: Some(response::Type::GetFlags.into()), get_flags, ..Response::default() })
}

/// The body of the call is a count.
async fn call(request: HttpRequest, payload: web::Payload) -> Result<HttpResponse, Refusal> {
    let (id, reply) = http::read_call::<TaskId>(&request, payload).await?;
    let count = id.value.parse().unwrap();
    if request.path() == "/call" {
        return reply.stream(move |fields| write_flags(fields, count)).await;
    }
    let (events, response) = reply.events(&request, 1024)?;
    events.send(&id);
    reply.begin_events(&request, response, move |fields| write_flags(fields, count)).await
}

/// Also returns where the writer of `/endless` tells how it ended.
fn start() -> (Server, mpsc::Receiver<io::ErrorKind>) {
    let (report, ends) = mpsc::channel();
    let server = Server::start(move |routes| {
        let page = async |request: HttpRequest, count: web::Path<u32>| {
            http::document(&request, move |out| serde_json::to_writer(out, &Vec::from_iter(0..*count))).await
        };
        let failing = async |request: HttpRequest, size: web::Path<usize>| {
            let fail = || Err(serde_json::Error::io(io::Error::other("out of ink")));
            http::document(&request, move |out| serde_json::to_writer(out, &"x".repeat(*size)).and(fail())).await
        };
        let endless = async |request: HttpRequest, report: web::Data<mpsc::Sender<io::ErrorKind>>| {
            let write = move |out: &mut http::Output| {
                let fault = std::iter::repeat_with(|| out.write_all(&[b' '; 4096])).find_map(Result::err).unwrap();
                report.send(fault.kind()).unwrap();
                Err(serde_json::Error::io(fault))
            };
            http::document(&request, write).await
        };
        routes.app_data(web::Data::new(report.clone())).route("/endless", web::to(endless));
        routes.route("/page/{count}", web::to(page)).route("/failing/{size}", web::to(failing));
        routes.route("/call", web::to(call)).route("/events", web::to(call));
    });
    (server, ends)
}

#[test]
fn a_small_document_has_a_length_and_a_large_one_streams_on_the_same_connection() {
    let (server, _) = start();
    let mut client = server.connect();
    for (count, header) in [(10, "Content-Length"), (100_000, "Transfer-Encoding"), (0, "Content-Length")] {
        let response = client.get(&format!("/page/{count}"));
        assert!(response.headers.contains_key(header) && response.body == numbers(count), "{count}");
    }
    assert!(client.get("/page/100000?jsonp=f").body == [b"f(", &numbers(100_000)[..], b")"].concat());
}

#[test]
fn an_old_client_gets_a_large_document_without_chunks() {
    let (server, _) = start();
    let (mut client, mut body) = (server.connect(), Vec::new());
    let response = client.send("GET /page/100000 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").response();
    client.0.read_to_end(&mut body).unwrap();
    assert!(!response.headers.contains_key("Transfer-Encoding") && body == numbers(100_000));
}

#[test]
fn documents_are_compressed_on_request_unless_they_are_tiny_and_events_never() {
    let (server, _) = start();
    let mut client = server.connect();
    for count in [1000, 15_000, 100_000] {
        let response =
            client.send(format!("GET /page/{count} HTTP/1.1\r\nHost: h\r\nAccept-Encoding: gzip\r\n\r\n")).whole();
        let mut plain = Vec::new();
        GzDecoder::new(&response.body[..]).read_to_end(&mut plain).unwrap();
        assert!(response.headers["Content-Encoding"] == "gzip" && plain == numbers(count), "{count}");
    }
    let tiny = client.send("GET /page/3 HTTP/1.1\r\nHost: h\r\nAccept-Encoding: gzip\r\n\r\n").whole();
    assert_eq!(tiny.text(), "[0,1,2]");
    let headers = "Content-Type: application/json\r\nAccept-Encoding: gzip\r\n";
    let events = client.send(post("/events", headers, r#"{"value":"1000"}"#)).whole();
    assert!(!events.headers.contains_key("Content-Encoding"));
}

#[test]
fn a_message_in_fields_has_the_bytes_of_the_whole_message_also_as_a_first_event() {
    let (server, _) = start();
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let headers = format!("Content-Type: application/json\r\nAccept: {}\r\n", encoding.media_type());
        for count in [0, 1, 2, 20_000] {
            let ask = |path| server.connect().send(post(path, &headers, format!(r#"{{"value":"{count}"}}"#))).whole();
            let (whole, next) = (expected(count, encoding), encoding.encode(&TaskId { value: count.to_string() }));
            assert!(ask("/call").body == whole, "{count} in {encoding:?}");
            assert!(ask("/events").body == [recordio::frame(&whole), recordio::frame(&next)].concat());
        }
    }
}

#[test]
fn an_early_failure_is_a_500_and_a_late_one_never_looks_like_an_end() {
    let (server, _) = start();
    server.connect().get("/failing/10").assert(500, "out of ink");
    let (mut client, mut all) = (server.connect(), Vec::new());
    _ = client.send("GET /failing/1000000 HTTP/1.1\r\nHost: h\r\n\r\n").0.read_to_end(&mut all);
    assert!(!all.ends_with(b"\r\n0\r\n\r\n"));
}

#[test]
fn readers_that_stall_hold_up_nobody_and_their_writers_end_when_they_leave() {
    let (server, ends) = start();
    let stall = |_| {
        let mut client = server.connect();
        assert_eq!(client.send("GET /endless HTTP/1.1\r\nHost: h\r\n\r\n").response().status, 200);
        client
    };
    let stalled: Vec<_> = (0..20).map(stall).collect();
    assert!(server.connect().get("/page/100000").body == numbers(100_000));
    assert!(ends.try_recv().is_err());
    drop(stalled);
    (0..20).for_each(|_| assert_eq!(receive(&ends), io::ErrorKind::BrokenPipe));
}
