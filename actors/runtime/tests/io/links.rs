//! Both ends of the link, against each other and against another WebSocket implementation.

use std::sync::mpsc;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use futures::{SinkExt, StreamExt};
use mesolith_runtime::http::Refusal;
use mesolith_runtime::link::{self, Error, Receiver, Sender};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::harness::{Server, block_on, receive};

type End = (Sender<String>, Receiver<String>);

/// `/link` greets, and hands its end to the test.
fn start() -> (Server, mpsc::Receiver<End>) {
    let (report, ends) = mpsc::channel();
    let server = Server::start(move |routes| {
        let accept = async |request: HttpRequest, payload, report: web::Data<mpsc::Sender<End>>| {
            let (response, sender, receiver) = link::accept(&request, payload)?;
            sender.send(&"hello".to_owned());
            report.send((sender, receiver)).unwrap();
            Ok::<_, Refusal>(response)
        };
        let standby = async || Err::<HttpResponse, _>(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "No leader"));
        routes.app_data(web::Data::new(report.clone()));
        routes.route("/link", web::to(accept)).route("/standby", web::to(standby));
    });
    (server, ends)
}

async fn dial(address: std::net::SocketAddr, path: &str) -> Result<End, Error> {
    link::dial(TcpStream::connect(address).await.unwrap().into(), "h", path, None).await
}

async fn dial_with_tungstenite(server: &Server) -> WebSocketStream<TcpStream> {
    let mut request = "ws://h/link".into_client_request().unwrap();
    request.headers_mut().insert("Sec-WebSocket-Protocol", "mesolith".parse().unwrap());
    tokio_tungstenite::client_async(request, TcpStream::connect(server.address).await.unwrap()).await.unwrap().0
}

async fn until_end(receiver: &mut Receiver<String>) -> (Vec<String>, Error) {
    let mut messages = Vec::new();
    loop {
        match receiver.next().await {
            Ok(batch) => messages.extend(batch),
            Err(error) => return (messages, error),
        }
    }
}

#[test]
fn what_has_queued_up_arrives_as_one_batch() {
    let (server, ends) = start();
    block_on(async {
        let (sender, mut receiver) = dial(server.address, "/link").await.unwrap();
        let mut accepted = receive(&ends);
        assert_eq!(receiver.next().await.unwrap(), ["hello"]);
        ["a", "", "c"].iter().for_each(|text| sender.send(&text.to_string()));
        assert_eq!(accepted.1.next().await.unwrap(), ["a", "", "c"]);
    });
}

#[test]
fn dropping_either_sender_delivers_everything_and_ends_both_receivers() {
    let (server, ends) = start();
    let messages: Vec<String> = (0..3000).map(|n| n.to_string().repeat(if n == 7 { 3_000_000 } else { 50 })).collect();
    for dialer_leaves in [true, false] {
        block_on(async {
            let mut dialed = dial(server.address, "/link").await.unwrap();
            dialed.1.next().await.unwrap();
            let (mut leaving, mut staying) = (dialed, receive(&ends));
            if !dialer_leaves {
                std::mem::swap(&mut leaving, &mut staying);
            }
            // Input that the leaving side never reads must not turn its close into a reset.
            messages.iter().for_each(|message| staying.0.send(message));
            messages.iter().for_each(|message| leaving.0.send(message));
            drop(leaving.0);
            let (received, end) = until_end(&mut staying.1).await;
            assert!(received == messages && matches!(end, Error::ClosedByPeer), "{} {end}", received.len());
            assert!(matches!(until_end(&mut leaving.1).await.1, Error::Closed));
        });
    }
}

#[test]
fn a_peer_that_reads_nothing_does_not_hold_a_closed_link_for_ever() {
    let (server, ends) = start();
    block_on(async {
        let _peer = dial_with_tungstenite(&server).await;
        let (sender, mut receiver) = receive(&ends);
        sender.send(&"a".repeat(30_000_000));
        drop(sender);
        assert!(receiver.next().await.unwrap_err().to_string().contains("does not take"));
    });
}

#[test]
fn more_than_256_mib_in_the_queue_cuts_the_link() {
    let (server, ends) = start();
    block_on(async {
        let (sender, mut receiver) =
            link::dial::<String, Vec<u8>>(TcpStream::connect(server.address).await.unwrap().into(), "h", "/link", None)
                .await
                .unwrap();
        let mut accepted = receive(&ends);
        sender.send(&vec![0; 256 << 20]);
        assert!(until_end(&mut receiver).await.1.to_string().contains("256 MiB"));
        assert!(accepted.1.next().await.is_err());
    });
}

#[test]
fn another_implementation_may_ping_and_fragment() {
    let (server, ends) = start();
    block_on(async {
        let mut peer = dial_with_tungstenite(&server).await;
        let (sender, mut receiver) = receive(&ends);
        assert_eq!(peer.next().await.unwrap().unwrap(), Message::binary(&b"\x07\x0a\x05hello"[..]));
        peer.send(Message::Frame(Frame::message(&b"\x03\x0a"[..], OpCode::Data(Data::Binary), false))).await.unwrap();
        peer.send(Message::Ping("p".into())).await.unwrap();
        peer.send(Message::Frame(Frame::message(&b"\x01a"[..], OpCode::Data(Data::Continue), true))).await.unwrap();
        assert_eq!(receiver.next().await.unwrap(), ["a"]);
        assert_eq!(peer.next().await.unwrap().unwrap(), Message::Pong("p".into()));
        drop(sender);
        assert!(peer.next().await.unwrap().unwrap().is_close());
    });
}

#[test]
fn nothing_is_delivered_after_a_frame_that_makes_no_sense() {
    let (server, ends) = start();
    for bad in [Message::text("a"), Message::binary(&b"\x09a"[..]), Message::binary(&b"\x02\x0a\x05"[..])] {
        block_on(async {
            let mut peer = dial_with_tungstenite(&server).await;
            let (_sender, mut receiver) = receive(&ends);
            peer.feed(bad).await.unwrap();
            peer.send(Message::binary(&b"\x03\x0a\x01a"[..])).await.unwrap();
            for _ in 0..2 {
                assert!(matches!(receiver.next().await, Err(Error::Protocol(_))));
            }
        });
    }
}

#[test]
fn stopping_the_server_ends_its_links() {
    let (server, ends) = start();
    block_on(async {
        let (mut dialed, mut accepted) = (dial(server.address, "/link").await.unwrap(), receive(&ends));
        drop(server);
        assert!(matches!(until_end(&mut accepted.1).await.1, Error::Closed));
        assert!(matches!(until_end(&mut dialed.1).await.1, Error::ClosedByPeer));
    });
}

#[test]
fn a_refusal_by_a_master_and_a_plain_get_are_both_explained() {
    let (server, _ends) = start();
    server.connect().get("/link").assert(400, "WebSocket that Mesolith agents dial");
    let error = block_on(dial(server.address, "/standby")).unwrap_err();
    assert_eq!(error.to_string(), "the master refused the link with status 503: No leader");
    assert!(matches!(block_on(dial(server.address, "/nowhere")), Err(Error::NotMesolith(_))));
}

#[test]
fn dialing_something_else_says_that_it_is_no_mesolith_master() {
    let cases = [
        ("HTTP/1.1 400 Bad Request\r\n\r\n", "not a Mesolith master: it answers GET /link with HTTP status 400"),
        ("HTTP/1.1 101 Switching Protocols\r\n\r\n", "not a Mesolith master"),
        ("SSH-2.0\r\n", "not HTTP"),
        ("", "closed"),
    ];
    for (answer, words) in cases {
        block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let stranger = async {
                let mut stream = listener.accept().await.unwrap().0;
                assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                stream.write_all(answer.as_bytes()).await.unwrap();
            };
            let error = futures::join!(dial(listener.local_addr().unwrap(), "/link"), stranger).0.unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        });
    }
}
