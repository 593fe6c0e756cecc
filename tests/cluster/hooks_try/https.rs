//! Webhooks over TLS.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::PathBuf,
    process::Command,
    sync::Arc,
    thread,
};

use mesolith_tls::{
    Settings,
    testing::{self, Authority},
};
use rustix::process::Signal;
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::{Value, json};

use crate::harness::{BINARY, Cluster, Scheduler, eventually};

fn configure(own: &Settings) -> ServerConfig {
    let certificate = |path: &Option<PathBuf>| CertificateDer::from_pem_file(path.as_ref().unwrap()).unwrap();
    #[expect(deprecated, reason = "it is the provider that the daemons use")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(certificate(&own.ca_file)).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let clients = if own.require_client_cert { clients } else { clients.allow_unauthenticated() };
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::from_pem_file(own.key_file.as_ref().unwrap()).unwrap();
    let config = config.with_client_cert_verifier(clients.build().unwrap());
    config.with_single_cert(vec![certificate(&own.cert_file)], key).unwrap()
}

/// Vetoes one call, and returns its request if one came.
fn serve(listener: &TcpListener, config: ServerConfig) -> Option<Value> {
    let stream = StreamOwned::new(ServerConnection::new(Arc::new(config)).unwrap(), listener.accept().unwrap().0);
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "))?.parse().unwrap();
    let request: Value = serde_json::from_reader(reader.by_ref().take(length)).unwrap();
    let body = json!({"id": request["id"], "reject": "over TLS"}).to_string();
    write!(reader.get_mut(), "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    Some(request)
}

fn modules(listener: &TcpListener, point: &str) -> String {
    let url = format!("https://{}/hunter2", listener.local_addr().unwrap());
    let hook = json!({"name": "h", "url": url, "points": [point], "timeout": "1mins", "parameters": {"k": 1}});
    format!("--modules={}", json!({"hooks": [hook]}))
}

/// What `hooks try` prints on a machine that trusts one authority, and the request that reaches the server.
fn exchange(server: &Settings, of_machine: &Authority, client: &Settings) -> (String, Option<Value>) {
    let (listener, config) = (TcpListener::bind("127.0.0.1:0").unwrap(), configure(server));
    let mut command = Command::new(BINARY);
    command.args(["hooks", "try", "--hooks=h", &modules(&listener, "post_fetch")]).args(testing::flags(client));
    let server = thread::spawn(move || serve(&listener, config));
    command.env("SSL_CERT_FILE", of_machine.trusted().ca_file.unwrap()).env_remove("SSL_CERT_DIR");
    let output = command.output().unwrap();
    assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), server.join().unwrap())
}

#[test]
fn a_request_goes_only_to_a_server_with_a_trusted_certificate_for_its_name() {
    let cluster = Cluster::new();
    let [public, private] = ["public", "private"].map(|name| Authority::new(&cluster.path(""), name));
    let strict = Settings { require_client_cert: true, ..private.issue("strict") };
    for (server, client) in [
        (public.issue("a"), Settings::default()),
        (public.issue("b"), private.trusted()),
        (strict.clone(), private.issue("client")),
    ] {
        let (stdout, request) = exchange(&server, &public, &client);
        assert_eq!(stdout, "post_fetch: rejected by h: over TLS\n");
        assert_eq!(request.unwrap()["parameters"], json!({"k": 1}));
    }
    for (server, client, fault) in [
        (private.issue("c"), Settings::default(), "not signed by a trusted authority"),
        (public.issue_with("d", |facts| facts.subject_alt_names.truncate(1)), Settings::default(), "not for 127.0.0.1"),
        (strict, private.trusted(), ""),
    ] {
        let (stdout, request) = exchange(&server, &public, &client);
        assert!(stdout.starts_with("post_fetch: h failed: cannot reach the webhook: "), "{stdout}");
        assert!(stdout.contains(fault) && !stdout.contains("hunter2") && request.is_none(), "{stdout}");
    }
}

#[test]
fn a_daemons_webhook_follows_its_reloaded_certificates() {
    let (cluster, listener) = (Cluster::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut flags = testing::flags(&Authority::new(&cluster.path(""), "ca").issue("own"));
    flags.extend(["--tls_support_downgrade".into(), "--hooks=h".into(), modules(&listener, "pre_master_launch_task")]);
    let master = cluster.master(&Vec::from_iter(flags.iter().map(String::as_str)));
    let _agent = cluster.agent(&master, &[]);

    let renewed = Authority::new(&cluster.path(""), "ca").issue("own");
    let config = configure(&Settings { require_client_cert: true, ..renewed });
    thread::spawn(move || serve(&listener, config));
    master.signal(Signal::HUP);
    eventually("the reload", || master.log().contains("reloaded on SIGHUP").then_some(()));
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", "true");
    let status = scheduler.update("t");
    assert!(status["message"].as_str().unwrap().contains("over TLS"), "{status}");
}
