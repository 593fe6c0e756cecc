use std::{fs, time::Duration};

use rustls::{
    client::danger::ServerCertVerifier,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{assert_says, authority, meet, outcome, pair};
use crate::{
    Client, Rejected, Server, Settings, Versions, explain, files,
    testing::{Authority, rcgen},
    trust::Trust,
};

#[tokio::test]
async fn a_server_is_verified_by_name_or_address() {
    let (_folder, authority) = authority();
    let (client, server) = (Client::new(&authority.trusted()).unwrap(), Server::new(&authority.issue("s")).unwrap());
    for host in ["localhost", "LocalHost", "127.0.0.1"] {
        assert_eq!(meet(&client, host, &server).await, ["ok", "ok"]);
    }
    for (host, shown) in [("other", "other"), ("127.0.0.2", "127.0.0.2"), ("[::1]", "::1")] {
        let [told, heard] = meet(&client, host, &server).await;
        assert_eq!(told, format!("the peer's TLS certificate is not for {shown}, but for localhost, 127.0.0.1"));
        assert_says(&heard, "has refused our TLS certificate");
    }
    assert_says(&client.secure(pair().await.0, "a b").await.unwrap_err().to_string(), "for the name \"a b\"");
    let nameless = authority.issue_with("localhost", |facts| facts.subject_alt_names.clear());
    assert_says(&outcome(&authority.trusted(), &nameless).await[0], "it has no subject alternative name");
}

#[tokio::test]
async fn a_stranger_or_a_certificate_of_the_future_is_refused() {
    let (folder, authority) = authority();
    let stranger = Authority::new(folder.path(), "stranger").issue("server");
    for client in
        [authority.trusted(), Settings::default(), Settings { support_downgrade: true, ..authority.trusted() }]
    {
        let [told, heard] = outcome(&client, &stranger).await;
        assert_says(&told, "is not signed by a trusted authority");
        assert_says(&heard, "does not trust the authority");
    }
    let early = authority.issue_with("early", |facts| facts.not_before = rcgen::date_time_ymd(3000, 1, 1));
    assert_says(&outcome(&authority.trusted(), &early).await[0], "is not valid before 3000-01-01");
}

#[tokio::test]
async fn a_server_may_require_client_certificates() {
    let (folder, authority) = authority();
    let stranger = Settings { ca_file: authority.trusted().ca_file, ..Authority::new(folder.path(), "x").issue("y") };
    let one_sided = authority.issue_with("z", |facts| {
        facts.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    });
    for versions in [Versions::Only12, Versions::Only13] {
        let server = Settings { require_client_cert: true, versions, ..authority.issue("server") };
        assert_eq!(outcome(&authority.issue("client"), &server).await, ["ok", "ok"]);
        let [told, heard] = outcome(&authority.trusted(), &server).await;
        assert_says(&told, "requires a TLS client certificate");
        assert_says(&heard, "has presented no TLS certificate");
        assert_says(&outcome(&stranger, &server).await[0], "does not trust the authority");
        assert_says(&outcome(&one_sided, &server).await[1], "lacks the extended key usage for client authentication");
    }
    assert_eq!(outcome(&stranger, &authority.issue("server")).await, ["ok", "ok"]);
}

#[tokio::test]
async fn a_self_signed_authority_serves_only_where_it_is_itself_trusted_and_until_it_expires() {
    let folder = tempfile::tempdir().unwrap();
    let [own, twin] = ["own", "twin"].map(|name| {
        let mut facts = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        facts.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let (key, file) = (rcgen::KeyPair::generate().unwrap(), folder.path().join(name));
        fs::write(&file, facts.self_signed(&key).unwrap().pem() + &key.serialize_pem()).unwrap();
        let [cert_file, key_file, ca_file] = [(); 3].map(|()| Some(file.clone()));
        Settings { cert_file, key_file, ca_file, require_client_cert: true, ..Settings::default() }
    });
    assert_eq!(outcome(&own, &own).await, ["ok", "ok"]);
    assert_says(&outcome(&twin, &own).await[0], "not signed by a trusted authority");
    let intruder = Settings { ca_file: own.ca_file.clone(), ..twin };
    assert_says(&outcome(&intruder, &own).await[1], "not signed by a trusted authority");
    let server = Server::new(&own).unwrap();
    assert_says(&meet(server.client(), "other", &server).await[0], "is not for other");

    let trust = Trust::new(files::authorities(&own).unwrap());
    let certificate = CertificateDer::from_pem_file(own.cert_file.unwrap()).unwrap();
    let (name, late) = ("localhost".try_into().unwrap(), UnixTime::since_unix_epoch(Duration::from_secs(1 << 37)));
    let error = trust.verify_server_cert(&certificate, &[], &name, &[], late).unwrap_err();
    assert_says(&explain(&error).unwrap(), "expired on 4096-01-01");
    assert!(trust.of_clients().unwrap().verify_client_cert(&certificate, &[], late).is_err());
}

#[tokio::test]
async fn sides_without_a_common_version_say_so() {
    let (_folder, authority) = authority();
    let client = Settings { versions: Versions::Only12, ..authority.trusted() };
    let [told, heard] = outcome(&client, &Settings { versions: Versions::Only13, ..authority.issue("s") }).await;
    assert_says(&told, "none of our versions");
    assert_says(&heard, "shares no version");
}

#[tokio::test]
async fn a_plain_client_is_admitted_only_with_downgrade() {
    let (_folder, authority) = authority();
    for support_downgrade in [false, true] {
        let server = Server::new(&Settings { support_downgrade, ..authority.issue("server") }).unwrap();
        let (mut near, far) = pair().await;
        near.write_all(b"GET").await.unwrap();
        match server.accept(far).await {
            Ok(mut stream) => assert!(support_downgrade && !stream.is_tls() && stream.read_u8().await.unwrap() == b'G'),
            Err(rejected) => assert!(!support_downgrade && matches!(rejected, Rejected::Plain(_))),
        }
    }
}

#[tokio::test]
async fn a_plain_server_is_dialled_again_only_with_downgrade() {
    let (_folder, authority) = authority();
    for (answer, words) in [("HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak TLS"), ("", "may not speak TLS")] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                _ = socket.read(&mut [0; 4096]).await;
                _ = socket.write_all(answer.as_bytes()).await;
            }
        });
        for support_downgrade in [false, true] {
            let client = Client::new(&Settings { support_downgrade, ..authority.trusted() }).unwrap();
            match client.secure(TcpStream::connect(address).await.unwrap(), "localhost").await {
                Ok(stream) => assert!(support_downgrade && !stream.is_tls()),
                Err(error) => assert!(!support_downgrade && error.to_string().contains(words), "{error}"),
            }
        }
    }
}

#[tokio::test]
async fn a_stream_carries_much_and_ends_plainly_without_a_farewell() {
    let (_folder, authority) = authority();
    let (server, (near, far)) = (Server::new(&authority.issue("server")).unwrap(), pair().await);
    let (near, far) = tokio::join!(server.client().secure(near, "localhost"), server.accept(far));
    let (mut near, mut far, mut random) = (near.unwrap(), far.unwrap(), fastrand::Rng::with_seed(1));
    let (sent, mut received) = ((0..=250).collect::<Vec<u8>>().repeat(8000), Vec::new());
    let send = async {
        let mut rest = &sent[..];
        while let Some(part @ [_, ..]) = rest.split_off(..random.usize(1..40_000).min(rest.len())) {
            near.write_all(part).await.unwrap();
        }
        near.flush().await.unwrap();
        assert!(near.is_tls() && !near.needs_flush());
        drop(near);
    };
    tokio::join!(send, far.read_to_end(&mut received)).1.unwrap();
    assert!(sent == received);
}
