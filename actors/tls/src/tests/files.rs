use std::fs;

use super::{assert_says, authority, meet, outcome};
use crate::{
    Client, Server, Settings,
    testing::{Authority, rcgen},
};

fn fault(settings: &Settings) -> String {
    Server::new(settings).unwrap_err().to_string()
}

#[tokio::test]
async fn files_read_the_same_whatever_an_editor_has_added() {
    let (_folder, authority) = authority();
    let settings = authority.issue("server");
    for path in [&settings.cert_file, &settings.key_file, &settings.ca_file].into_iter().flatten() {
        let text = fs::read_to_string(path).unwrap().replace('\n', " \t\r\n\r\n  ");
        fs::write(path, format!("\u{feff}{text}")).unwrap();
    }
    assert_eq!(outcome(&settings, &settings).await, ["ok", "ok"]);
}

#[tokio::test]
async fn one_file_may_hold_both_key_and_certificate() {
    let (_folder, authority) = authority();
    let mut settings = authority.issue("server");
    let both = [&settings.key_file, &settings.cert_file].map(|path| fs::read(path.as_ref().unwrap()).unwrap());
    fs::write(settings.cert_file.as_ref().unwrap(), both.concat()).unwrap();
    settings.key_file = settings.cert_file.clone();
    assert_eq!(outcome(&authority.trusted(), &settings).await, ["ok", "ok"]);
}

#[tokio::test]
async fn a_folder_of_authorities_may_hold_other_files() {
    let (folder, authority) = authority();
    let trusted = folder.path().join("trusted");
    fs::create_dir(&trusted).unwrap();
    fs::write(trusted.join("README"), "notes").unwrap();
    let client = Settings { ca_dir: Some(trusted.clone()), ..Settings::default() };
    assert_says(&Client::new(&client).unwrap_err().to_string(), "none of its files holds a PEM certificate");
    fs::copy(folder.path().join("ca.pem"), trusted.join("0a1b2c3d.0")).unwrap();
    assert_eq!(outcome(&client, &authority.issue("server")).await, ["ok", "ok"]);
}

#[test]
fn each_fault_of_a_file_is_named() {
    let (folder, authority) = authority();
    let (good, other) = (authority.issue("server"), authority.issue("other"));
    let file = |text: &str| {
        fs::write(folder.path().join("given"), text).unwrap();
        Some(folder.path().join("given"))
    };
    let with_key = |key_file| fault(&Settings { key_file, ..good.clone() });
    let with_cert = |cert_file| fault(&Settings { cert_file, ..good.clone() });
    let section = |kind: &str| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
    assert_says(&with_key(other.key_file), "other.key: it is not that of the first certificate in");
    assert_says(&with_key(None), "server.pem: it needs its key");
    assert_says(&with_key(Some("/no/such".into())), "the TLS key /no/such: cannot read it");
    assert_says(&with_key(good.cert_file.clone()), "no PEM section \"BEGIN PRIVATE KEY\"");
    assert_says(&with_key(file(&section("ENCRYPTED PRIVATE KEY"))), "passphrase");
    assert_says(&with_key(file(&section("PRIVATE KEY"))), "expected an RSA key");
    assert_says(&with_cert(None), "it needs its certificate");
    assert_says(&with_cert(good.key_file.clone()), "no PEM section \"BEGIN CERTIFICATE\"");
    assert_says(&with_cert(file(&section("CERTIFICATE"))), "is not well formed");
    assert_says(&with_cert(file("-----BEGIN CERTIFICATE-----\nAAAA")), "cut off");
    assert_says(&with_cert(Some("/dev/zero".into())), "larger than 4 MiB");
    assert_says(&fault(&Settings { ca_file: file(&section("CERTIFICATE")), ..good.clone() }), "is well formed");
    assert_says(&fault(&authority.trusted()), "TLS needs a certificate and its key");
    assert_says(&fault(&Settings { require_client_cert: true, ca_file: None, ..good }), "name their authority");
    let old = authority.issue_with("old", |facts| facts.not_after = rcgen::date_time_ymd(2001, 2, 3));
    assert_says(&fault(&old), "old.pem: it expired on 2001-02-03 at 00:00 UTC");
}

#[test]
fn no_error_quotes_a_damaged_key() {
    let (_folder, authority) = authority();
    let (settings, mut random) = (authority.issue("server"), fastrand::Rng::with_seed(4));
    let path = settings.key_file.clone().unwrap();
    let key = fs::read_to_string(&path).unwrap();
    for _ in 0..200 {
        let mut damaged = key.clone().into_bytes();
        let at = random.usize(..damaged.len());
        match random.u8(..3) {
            0 => damaged.truncate(at),
            1 => damaged[at] = random.u8(..),
            _ => damaged.retain(|byte| *byte != b'\n' || random.bool()),
        }
        fs::write(&path, damaged).unwrap();
        let told = format!("{:?}", Client::new(&settings));
        assert!(key.lines().filter(|line| !line.starts_with('-')).all(|line| !told.contains(&line[..12])), "{told}");
    }
}

#[tokio::test]
async fn a_reload_takes_all_of_the_new_files_or_none() {
    let (folder, old) = authority();
    let settings = old.issue("server");
    let (server, client) = (Server::new(&settings).unwrap(), Client::new(&old.trusted()).unwrap());
    let new = Authority::new(folder.path(), "ca");
    fs::write(settings.key_file.as_ref().unwrap(), "").unwrap();
    assert!(server.clone().reload().is_err());
    assert_eq!(meet(&client, "localhost", &server).await, ["ok", "ok"]);
    assert_eq!(meet(server.client(), "localhost", &server).await, ["ok", "ok"]);

    new.issue("server");
    server.clone().reload().unwrap();
    assert_eq!(meet(server.client(), "localhost", &server).await, ["ok", "ok"]);
    assert_says(&meet(&client, "localhost", &server).await[0], "not signed by a trusted authority");
    client.reload().unwrap();
    assert_eq!(meet(&client, "localhost", &server).await, ["ok", "ok"]);
}

#[tokio::test]
async fn a_server_knows_its_names_and_hands_out_its_authorities_without_a_key() {
    let (folder, authority) = authority();
    let settings = authority.issue("server");
    let (ca_file, key) = (settings.ca_file.clone().unwrap(), fs::read(settings.key_file.as_ref().unwrap()).unwrap());
    fs::write(&ca_file, [key, fs::read(&ca_file).unwrap()].concat()).unwrap();
    let server = Server::new(&settings).unwrap();
    assert_eq!(["localhost", "127.0.0.1", "::1", "a b"].map(|host| server.is_for(host)), [true, true, false, false]);
    assert!(!server.authorities().contains("KEY"));
    fs::write(folder.path().join("copy"), server.authorities()).unwrap();
    let client = Client::public(&Settings { ca_file: Some(folder.path().join("copy")), ..Settings::default() });
    assert_eq!(meet(&client.unwrap(), "localhost", &server).await, ["ok", "ok"]);
}
