//! Event streams, and subscribers that read slowly or not at all.

use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use actix_web::{HttpRequest, web};
use futures::FutureExt;
use mesolith_runtime::http::{self, EventSender, Refusal};
use mesolith_wire::v1::TaskId;

use crate::harness::{Client, PATIENCE, Response, Server, block_on, post, receive};

const LIMIT: usize = 1 << 20;

struct Subscription {
    client: Client,
    response: Response,
    sender: EventSender<TaskId>,
}

fn subscribe(headers: &str) -> (Server, Subscription) {
    let (report, senders) = mpsc::channel();
    let server = Server::start(move |routes| {
        let subscribe = async |request: HttpRequest, payload, report: web::Data<mpsc::Sender<EventSender<TaskId>>>| {
            let (_, reply) = http::read_call::<TaskId>(&request, payload).await?;
            let (sender, response) = reply.events(&request, LIMIT)?;
            report.send(sender).unwrap();
            Ok::<_, Refusal>(response)
        };
        routes.app_data(web::Data::new(report.clone())).route("/", web::to(subscribe));
    });
    let mut client = server.connect();
    let headers = format!("Content-Type: application/json\r\n{headers}");
    let response = client.send(post("/", &headers, r#"{"value":"s"}"#)).response();
    (server, Subscription { client, response, sender: receive(&senders) })
}

/// Queues about `bytes` bytes.
fn fill(sender: &EventSender<TaskId>, bytes: usize) {
    (0..bytes / 1000).for_each(|_| sender.send(&TaskId { value: "e".repeat(994) }));
}

/// Waits without reading, which would be progress.
fn assert_reset(client: &mut Client) {
    for _ in 0..PATIENCE.as_millis() / 20 {
        if let Some(error) = client.0.get_ref().take_error().unwrap() {
            return assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        thread::sleep(Duration::from_millis(20));
    }
    panic!("the connection is still open");
}

#[test]
fn each_event_is_one_record_in_one_chunk_and_dropping_the_sender_ends_the_stream() {
    let cases: [(_, _, [&[u8]; 2]); 2] = [
        ("Connection: close\r\n", "application/json", [b"13\n{\"value\":\"a\"}", b"13\n{\"value\":\"b\"}"]),
        ("Accept: application/x-protobuf\r\n", "application/x-protobuf", [b"3\n\x0a\x01a", b"3\n\x0a\x01b"]),
    ];
    for (headers, media_type, records) in cases {
        let (_server, Subscription { mut client, response, sender }) = subscribe(headers);
        assert_eq!(response.headers["Content-Type"], media_type);
        assert_eq!(response.headers["Transfer-Encoding"], "chunked");
        ["a", "b"].iter().for_each(|value| sender.send(&TaskId { value: value.to_string() }));
        let mut closed = Box::pin(sender.closed());
        assert!(closed.as_mut().now_or_never().is_none());
        drop(sender);
        assert!(closed.now_or_never().is_some());
        assert_eq!([client.chunk(), client.chunk(), client.chunk()], [records[0], records[1], b""]);
    }
}

#[test]
fn a_call_pipelined_behind_a_stream_is_answered_when_the_stream_ends() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("");
    client.send("GET /next HTTP/1.1\r\nHost: h\r\n\r\n");
    drop(sender);
    assert_eq!(client.chunk(), b"");
    client.response().assert(404, "/next");
}

#[test]
fn the_close_of_a_subscriber_is_seen_without_a_write_whatever_it_sent_before() {
    for noise in [0, 10, 1_000_000] {
        let (_server, Subscription { mut client, sender, .. }) = subscribe("");
        sender.set_owed(2 * LIMIT);
        client.send(vec![b'x'; noise]);
        drop(client);
        block_on(async { futures::join!(sender.closed(), sender.drained(), sender.relieved()) });
        assert!(sender.is_closed() && !sender.is_congested());
    }
}

#[test]
fn a_congested_subscriber_that_takes_nothing_is_cut_off() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("");
    fill(&sender, 6 * LIMIT);
    assert!(sender.is_congested());
    assert_reset(&mut client);
    block_on(sender.closed());
}

#[test]
fn a_subscriber_that_does_not_take_the_end_of_its_stream_is_cut_off() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("");
    fill(&sender, LIMIT * 9 / 10);
    drop(sender);
    assert_reset(&mut client);
}

#[test]
fn eight_times_the_limit_cuts_a_stream_off_at_once() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("");
    sender.send(&TaskId { value: "e".repeat(8 * LIMIT) });
    assert!(sender.is_closed());
    assert_reset(&mut client);
}

#[test]
fn a_slow_reader_is_kept_although_it_is_congested_for_long() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("");
    fill(&sender, 6_000_000);
    for _ in 0..70 {
        (0..30).for_each(|_| drop(client.chunk()));
        thread::sleep(Duration::from_millis(100));
    }
    assert!(sender.is_congested());
    (70 * 30..6000).for_each(|_| drop(client.chunk()));
    block_on(sender.relieved());
    assert!(!sender.is_closed());
}

#[test]
fn a_subscriber_below_the_limit_may_pause() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("");
    fill(&sender, 900_000);
    thread::sleep(Duration::from_secs(6));
    (0..900).for_each(|_| drop(client.chunk()));
    assert!(!sender.is_closed());
}

#[test]
fn an_answer_far_past_the_limit_gets_through_when_it_is_produced_as_the_queue_drains() {
    let (_server, Subscription { mut client, sender, .. }) = subscribe("Accept: application/x-protobuf\r\n");
    let reader = thread::spawn(move || std::iter::repeat_with(|| client.chunk()).take_while(|c| !c.is_empty()).count());
    block_on(async {
        for left in (0..100).rev() {
            fill(&sender, 200_000);
            sender.set_owed(left * 200_000);
            sender.drained().await;
        }
    });
    drop(sender);
    assert_eq!(reader.join().unwrap(), 100 * 200);
}

#[test]
fn stopping_the_server_does_not_wait_for_a_stream() {
    let (server, Subscription { mut client, sender, .. }) = subscribe("");
    drop(server);
    block_on(sender.closed());
    assert_eq!(io::copy(&mut client.0, &mut io::sink()).unwrap(), 0);
}
