//! The server and the link over TLS.

use std::sync::mpsc;

use actix_web::{HttpRequest, web};
use mesolith_access::Credential;
use mesolith_runtime::http::{self, PeerBounds, Refusal};
use mesolith_runtime::link::{self, Receiver, Sender};
use mesolith_tls::{Client, Stream, testing::Authority};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Server, block_on, post, receive};

/// More than the sockets hold, so that the last bytes wait within TLS.
const LARGE: usize = 12 << 20;

type End = (Sender<String>, Receiver<String>);

fn start() -> (Server, Client, mpsc::Receiver<End>) {
    let (folder, (report, ends)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let tls = mesolith_tls::Server::new(&Authority::new(folder.path(), "ca").issue("own")).unwrap();
    let accept = async |request: HttpRequest, payload, report: web::Data<mpsc::Sender<End>>| {
        let (response, sender, receiver) = link::accept(&request, payload)?;
        sender.send(&request.headers().get("Authorization").unwrap().to_str().unwrap().to_owned());
        report.send((sender, receiver)).unwrap();
        Ok::<_, Refusal>(response)
    };
    let size = async |request: HttpRequest, payload| {
        http::read_body(&request, payload).await.map(|body| format!("<{}>", body.len()))
    };
    let server = Server::start_with(PeerBounds::default(), Some(tls.clone()), move |routes| {
        routes.app_data(web::Data::new(report.clone())).route("/link", web::to(accept)).route("/", web::to(size));
        routes.route("/large", web::to(async || "a".repeat(LARGE) + "!"));
    });
    (server, tls.client().clone(), ends)
}

async fn dial(server: &Server, client: &Client) -> Stream {
    client.secure(TcpStream::connect(server.address).await.unwrap(), "localhost").await.unwrap()
}

#[test]
fn pipelined_calls_are_all_answered_even_if_the_client_closes_after_them() {
    let (server, client, _) = start();
    let sizes = [0, 1, 20_000, 3, 900_000, 5];
    let text = block_on(async {
        let (mut stream, mut text) = (dial(&server, &client).await, String::new());
        stream.write_all(&sizes.map(|size| post("/", "", vec![0; size])).concat()).await.unwrap();
        stream.shutdown().await.unwrap();
        stream.read_to_string(&mut text).await.map(|_| text).unwrap()
    });
    let answers: Vec<usize> = text.split(['<', '>']).filter_map(|part| part.parse().ok()).collect();
    assert_eq!(answers, sizes);
}

#[test]
fn the_end_of_a_large_reply_arrives_on_a_connection_that_stays_open() {
    let (server, client, _) = start();
    block_on(async {
        let (mut stream, mut reply) = (dial(&server, &client).await, Vec::new());
        stream.write_all(b"GET /large HTTP/1.1\r\n\r\n").await.unwrap();
        while reply.last() != Some(&b'!') {
            assert!(stream.read_buf(&mut reply).await.unwrap() > 0);
        }
        assert!(reply.len() > LARGE);
    });
}

#[test]
fn a_link_shows_its_credential_and_carries_large_messages_both_ways() {
    let (server, client, ends) = start();
    let (credential, large) = (Credential::new("node", "hush").unwrap(), "a".repeat(LARGE));
    block_on(async {
        let mut near: End = link::dial(dial(&server, &client).await, "h", "/link", Some(&credential)).await.unwrap();
        let mut far = receive(&ends);
        assert_eq!(near.1.next().await.unwrap(), [credential.to_basic()]);
        near.0.send(&large);
        far.0.send(&large);
        assert!(near.1.next().await.unwrap()[0] == large && far.1.next().await.unwrap()[0] == large);
        drop(near.0);
        assert!(matches!(far.1.next().await, Err(link::Error::ClosedByPeer)));
    });
}

#[test]
fn each_side_is_told_if_only_the_other_speaks_tls() {
    let (server, client, _) = start();
    server.connect().get("/").assert(400, "This port speaks only TLS");
    let plain = Server::start(|_| {});
    block_on(async {
        let socket = TcpStream::connect(server.address).await.unwrap();
        let error = link::dial::<String, String>(socket.into(), "h", "/link", None).await.unwrap_err();
        assert!(error.to_string().contains("refused the link with status 400: This port speaks only TLS"), "{error}");
        let error = client.secure(TcpStream::connect(plain.address).await.unwrap(), "localhost").await.unwrap_err();
        assert!(error.to_string().contains("does not speak TLS"), "{error}");
    });
}
