use mesolith_tls::{Server, testing::Authority};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    sync::mpsc,
};

use super::*;

/// A master that gives one answer, and the requests that it gets.
async fn master(settings: Option<&Settings>, answer: &str) -> (String, mpsc::UnboundedReceiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, answer) = (listener.local_addr().unwrap().to_string(), format!("HTTP/1.1 {answer}\r\n\r\n"));
    let (server, (sender, requests)) = (settings.map(|own| Server::new(own).unwrap()), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let stream = match &server {
                Some(server) => server.accept(socket).await.ok(),
                None => Some(socket.into()),
            };
            let (Some(mut stream), mut request) = (stream, Vec::with_capacity(4096)) else { continue };
            let _ = stream.read_buf(&mut request).await;
            let _ = sender.send(String::from_utf8_lossy(&request).into_owned());
            let _ = stream.write_all(answer.as_bytes()).await;
            let _ = stream.flush().await;
        }
    });
    (address, requests)
}

fn with_credential(text: &str) -> Detector {
    text.parse::<Detector>().unwrap().with_credential(Credential::new("alice", "hunter2").unwrap())
}

#[test]
fn in_plain_text_only_the_hosts_that_were_given_hear_the_credential() {
    let detector = with_credential("Own.test:1,127.0.0.1:2");
    for (address, hears) in [("own.test:7", true), ("localhost:9", true), ("other.test:1", false), ("a b", false)] {
        assert_eq!(detector.authorization(address).is_some(), hears, "{address}");
    }
    let wider = detector.clone().with_trusted_hosts(&"other.test".parse().unwrap());
    assert!(wider.trusts("other.test:1") && wider.trusts("own.test:7") && !wider.trusts("third.test:1"));
    assert!(with_credential("https://own.test").authorization("other.test:1").is_some());
    assert!(with_credential("zk://own.test/mesos").authorization("own.test:5050").is_none());
    assert!(!format!("{detector} {detector:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_list_is_asked_over_tls_and_only_mesos_with_the_credential() {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new(folder.path(), "ca");
    let own = authority.issue("master");
    let (leader, mut requests) = master(Some(&own), "200 OK").await;
    let (standby, _requests) = master(Some(&own), &format!("307 Go\r\nLocation: //{leader}/api/v1")).await;
    let (_socket, down) = crate::tests::bound_socket();
    let detector = with_credential(&format!("{down},{standby}")).with_tls(Client::new(&authority.trusted()).unwrap());
    let (stream, address) = detector.open().await.unwrap();
    assert!(stream.is_tls() && address == leader);
    assert_eq!(requests.recv().await.unwrap(), format!("GET /leading HTTP/1.1\r\nHost: {leader}\r\n\r\n"));

    let (mesos, mut requests) = master(Some(&own), "404 What").await;
    let other = with_credential(&format!("{down},{mesos}")).with_tls(Client::new(&authority.trusted()).unwrap());
    assert!(other.leader().await.is_err() && requests.recv().await.is_some());
    assert!(requests.recv().await.unwrap().contains("\r\nAuthorization: Basic YWxpY2U6aHVudGVyMg==\r\n"));

    let stranger = Client::new(&Authority::new(folder.path(), "other").trusted()).unwrap();
    let error = detector.with_tls(stranger).open().await.unwrap_err().to_string();
    assert!(error.contains(&format!("{standby}: the peer's TLS certificate is not signed")), "{error}");
}

#[tokio::test]
async fn https_never_falls_back_to_plain_text() {
    let folder = tempfile::tempdir().unwrap();
    let lenient = Settings { support_downgrade: true, ..Authority::new(folder.path(), "ca").trusted() };
    let (address, _requests) = master(None, "400 Bad").await;
    let detector = |text: &str| with_credential(text).with_tls(Client::new(&lenient).unwrap());
    assert!(!detector(&address).open().await.unwrap().0.is_tls());
    assert!(!detector(&address).trusts("other.test:1"));
    let error = detector(&format!("https://{address}")).open().await.unwrap_err().to_string();
    assert!(error.contains("speak TLS"), "{error}");
}

#[tokio::test]
async fn a_certificate_may_have_the_name_or_the_address() {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new(folder.path(), "ca");
    let tls = Client::new(&authority.trusted()).unwrap();
    for (kept, expected) in [(0..1, "localhost:"), (1..2, "127.0.0.1:"), (0..0, "is not for 127.0.0.1")] {
        let own = authority.issue_with("own", |facts| facts.subject_alt_names = facts.subject_alt_names[kept].into());
        let (by_ip, _requests) = master(Some(&own), "200 OK").await;
        let by_name = by_ip.replace("127.0.0.1", "localhost");
        let outcome = dial_either([&by_ip, &by_name], Some(&tls)).await;
        let outcome = outcome.map_or_else(|fault| fault.to_string(), |(_, address)| address.into());
        assert!(outcome.contains(expected), "{outcome}");
    }
}

#[test]
fn the_client_of_an_https_address_follows_a_reload() {
    let folder = tempfile::tempdir().unwrap();
    let lenient = Settings { support_downgrade: true, ..Authority::new(folder.path(), "ca").trusted() };
    let client = Client::new(&lenient).unwrap();
    let detector = with_credential("https://own.test").with_tls(client.clone());
    client.reload().unwrap();
    let own = detector.tls().unwrap().unwrap();
    assert!(!own.may_downgrade() && std::sync::Arc::ptr_eq(&own.current(), &client.current()));
}
