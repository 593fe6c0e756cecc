//! Peers that send slowly or not at all. The bounds are tiny, and the tests wait for the server's verdict.

use std::io::Read;
use std::time::Duration;

use actix_web::{HttpRequest, web};
use mesolith_runtime::http::{self, EventSender, PeerBounds, RecordReader, Refusal};
use mesolith_tls::testing::Authority;
use mesolith_wire::v1::TaskId;

use crate::harness::{Client, PATIENCE, Server, post};

const SOON: Duration = Duration::from_millis(20);
const JSON: &str = "Content-Type: application/json\r\n";
const LAX: PeerBounds = PeerBounds { connections: 100, places: 100, grace: PATIENCE, patience: PATIENCE };

fn start(bounds: PeerBounds, tls: Option<mesolith_tls::Server>) -> Server {
    let size = async |request: HttpRequest, payload| {
        http::read_body(&request, payload).await.map(|body| body.len().to_string())
    };
    let record = async |request: HttpRequest, payload| {
        let task = RecordReader::open(&request, payload, 100)?.next::<TaskId>().await?;
        Ok::<_, Refusal>(task.unwrap_or_default().value)
    };
    let subscribe = async |request: HttpRequest, payload| {
        let (_, reply) = http::read_call::<TaskId>(&request, payload).await?;
        let (sender, response): (EventSender<TaskId>, _) = reply.events(&request, 1 << 20)?;
        actix::spawn(async move {
            std::future::pending::<()>().await;
            drop(sender)
        });
        Ok::<_, Refusal>(response)
    };
    Server::start_with(bounds, tls, move |routes| {
        routes.route("/", web::to(size)).route("/record", web::to(record)).route("/events", web::to(subscribe));
    })
}

#[track_caller]
fn assert_dropped(client: &mut Client) {
    match client.0.read(&mut [0]) {
        Err(fault) => assert_eq!(fault.kind(), std::io::ErrorKind::ConnectionReset),
        Ok(size) => assert_eq!(size, 0),
    }
}

#[test]
fn a_request_that_stalls_gets_a_408_and_an_idle_connection_or_a_stream_of_records_stays() {
    let server = start(PeerBounds { patience: SOON, grace: SOON, ..LAX }, None);
    let (mut silent, mut used, mut streaming) = (server.connect(), server.connect(), server.connect());
    used.get("/").assert(200, "0");
    let headers = "Content-Type: application/recordio\r\nMessage-Content-Type: application/json\r\n";
    let records = post("/record", headers, "13\n{\"value\":\"a\"}");
    let (first, last) = records.split_at(records.len() - 1);
    streaming.send(first);

    let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1";
    for part in ["G", "GET / HTTP/1.1\r\n", "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc", chunked] {
        let mut slow = server.connect();
        slow.send(part).response().assert(408, "took over 20ms");
        assert!(slow.is_closed());
    }
    silent.get("/").assert(200, "0");
    used.get("/").assert(200, "0");
    streaming.send(last).response().assert(200, "a");
}

#[test]
fn an_idle_connection_without_a_place_goes_and_one_with_a_place_stays() {
    let server = start(PeerBounds { places: 1, grace: SOON, ..LAX }, None);
    let mut both = [server.connect(), server.connect()];
    let gone = (0..PATIENCE.as_millis() as usize).find(|turn| {
        std::thread::sleep(Duration::from_millis(1));
        both[turn % 2].0.get_ref().take_error().unwrap().is_some()
    });
    let placed = &mut both[(gone.unwrap() + 1) % 2];
    placed.get("/").assert(200, "0");
    assert_dropped(&mut server.connect());
    placed.get("/").assert(200, "0");
}

#[test]
fn a_connection_that_a_route_keeps_needs_no_place_until_it_is_let_go() {
    let (keeps, kept) = std::sync::mpsc::channel();
    let bounds = PeerBounds { places: 0, grace: 10 * SOON, ..LAX };
    let server = Server::start_with(bounds, None, move |routes| {
        let keeps = keeps.clone();
        let keep = move |request: HttpRequest| {
            keeps.send(http::Line::of(&request).keep()).unwrap();
            async { "kept" }
        };
        routes.route("/", web::to(keep));
    });
    let mut client = server.connect();
    client.get("/").assert(200, "kept");
    (0..3).for_each(|_| assert_dropped(&mut server.connect()));
    client.get("/").assert(200, "kept");
    drop(kept);
    assert_dropped(&mut client);
}

#[test]
fn a_peer_with_too_many_connections_is_turned_away_but_streams_do_not_count() {
    let server = start(PeerBounds { connections: 2, ..LAX }, None);
    let subscribe = || {
        let mut client = server.connect();
        assert_eq!(client.send(post("/events", JSON, r#"{"value":"s"}"#)).response().status, 200);
        client
    };
    let _streams = [(); 5].map(|()| subscribe());
    let mut held = [server.connect(), server.connect()];
    held.iter_mut().for_each(|client| client.get("/").assert(200, "0"));
    assert_dropped(&mut server.connect());
    held[0].get("/").assert(200, "0");
}

#[test]
fn a_handshake_that_stalls_is_dropped_and_only_a_downgrade_allows_silence() {
    let folder = tempfile::tempdir().unwrap();
    let own = Authority::new(folder.path(), "ca").issue("own");
    for support_downgrade in [false, true] {
        let tls = mesolith_tls::Server::new(&mesolith_tls::Settings { support_downgrade, ..own.clone() }).unwrap();
        let server = start(PeerBounds { patience: SOON, grace: SOON, ..LAX }, Some(tls));
        let mut silent = server.connect();
        assert_dropped(server.connect().send([0x16, 3, 1]));
        if support_downgrade { silent.get("/").assert(200, "0") } else { assert_dropped(&mut silent) }
    }
}
