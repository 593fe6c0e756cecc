use std::net::Ipv4Addr;

use mesolith_runtime::http::EventSender;
use mesolith_tls::{Client, Server, testing::Authority};
use mesolith_wire::v1::scheduler::Event;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::*;
use crate::messages::FrameworkErrorMessage;

const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn run(test: impl Future<Output = ()>) {
    actix::System::new().block_on(test);
}

fn own() -> Pid {
    "master@127.0.0.1:5050".parse().unwrap()
}

async fn listen() -> (TcpListener, Pid) {
    let listener = TcpListener::bind((HERE, 0)).await.unwrap();
    let pid = format!("s(1)@{}", listener.local_addr().unwrap()).parse().unwrap();
    (listener, pid)
}

fn text(message: &str) -> FrameworkErrorMessage {
    FrameworkErrorMessage { message: message.into() }
}

async fn all_of(mut socket: impl AsyncRead + Unpin) -> String {
    let mut all = String::new();
    socket.read_to_string(&mut all).await.unwrap();
    all
}

#[test]
fn peers_of_one_pid_share_a_connection_which_closes_after_the_last_message() {
    run(async {
        let ((listener, pid), post) = (listen().await, Post::new(Settings::default(), 1024));
        let peers = [post.peer(&own(), &pid, HERE), post.peer(&own(), &pid, HERE)];
        peers.into_iter().zip(["a", "b"]).for_each(|(peer, word)| peer.send(&text(word)));
        let head = format!(
            "POST /s(1)/mesos.internal.FrameworkErrorMessage HTTP/1.1\r\nUser-Agent: libprocess/{0}\r\n\
             Libprocess-From: {0}\r\nConnection: Keep-Alive\r\nHost: {1}\r\nContent-Length: 3\r\n\r\n\x12\x01",
            own(),
            pid.address()
        );
        assert_eq!(all_of(listener.accept().await.unwrap().0).await, format!("{head}a{head}b"));
    });
}

#[test]
fn a_peer_says_why_it_is_broken() {
    run(async {
        let ((listener, pid), post) = (listen().await, Post::with_places(Settings::default(), 1024, 1));
        let source = [192, 0, 2, 7].into();
        assert_eq!(post.peer(&own(), &pid, source).connected().await, Err(Break::Elsewhere(source)));
        let peer = post.peer(&own(), &pid, HERE);
        assert_eq!(post.peer(&own(), &listen().await.1, HERE).broken(), Some(Break::TooMany));

        let mut socket = listener.accept().await.unwrap().0;
        socket.write_all(b"HTTP/1.1 404 Not Found\r\n").await.unwrap();
        assert!(matches!(peer.closed().await, Break::Stranger(answer) if answer.contains("404")));
        let peer = Post::new(Settings::default(), 1024).peer(&own(), &pid, HERE);
        drop(listener.accept().await.unwrap());
        assert_eq!(peer.closed().await, Break::Closed);
    });
}

#[test]
fn a_peer_that_does_not_read_is_cut_off_whichever_queue_fills() {
    run(async {
        let ((_listener, pid), post) = (listen().await, Post::new(Settings::default(), 1024));
        let peer = post.peer(&own(), &pid, HERE);
        (0..300).for_each(|_| peer.send(&text(&"x".repeat(1024))));
        assert_eq!(peer.broken(), Some(Break::Behind));

        let (peer, (sender, mut events)) = (post.peer(&own(), &pid, HERE), EventSender::channel(16));
        (0..200).for_each(|_| sender.send(&Event::default()));
        assert_eq!(peer.forward(&mut events, drop).await, Err(Break::Behind));
    });
}

#[test]
fn with_tls_only_a_peer_with_a_trusted_certificate_gets_messages() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, theirs] = ["ours", "theirs"].map(|name| Authority::new(folder.path(), name));
    let settings = Settings { tls: Some(Client::new(&ours.trusted()).unwrap()), ..Settings::default() };
    run(async {
        let ((listener, pid), post) = (listen().await, Post::new(settings, 1024));
        let accept = async |files| Server::new(&files).unwrap().accept(listener.accept().await.unwrap().0).await;
        let peer = post.peer(&own(), &pid, HERE);
        assert!(accept(theirs.issue("stranger")).await.is_err());
        assert!(matches!(peer.connected().await, Err(Break::Unreachable(cause)) if cause.starts_with("TLS is on")));

        post.peer(&own(), &pid, HERE).send(&text("secret"));
        let Ok(stream) = accept(ours.issue("driver")).await else { panic!("no handshake") };
        assert!(stream.is_tls() && all_of(stream).await.ends_with("secret"));
    });
}

#[test]
fn one_address_is_told_only_so_much_at_once_and_leaves_the_other_places_free() {
    run(async {
        let ((listener, pid), post) = (listen().await, Post::with_places(Settings::default(), 1024, MOST_TOLD + 1));
        for number in 0..2 * MOST_TOLD {
            post.tell(&own(), &format!("s({number}0)@{}", pid.address()).parse().unwrap(), HERE, &text("no"));
        }
        assert_eq!(post.lock().len(), MOST_TOLD);
        assert!(post.peer(&own(), &pid, HERE).connected().await.is_ok());
        drop(listener);
        while !post.0.told.lock().unwrap().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    });
}
