//! Webhooks over TLS, with certificates that `openssl` makes for the test.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    process::Command,
    sync::Arc,
    thread,
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};

use crate::harness::{BINARY, Cluster};

/// Writes a certificate that is its own root, and its key beside it.
fn certify(file: &Path, address: &str) {
    let config = file.with_extension("cnf");
    fs::write(&config, format!("[req]\ndistinguished_name=name\n[name]\n[own]\nsubjectAltName=IP:{address}\n"))
        .unwrap();
    let mut command = Command::new("openssl");
    command.args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -extensions own".split(' '));
    command.arg("-subj").arg(format!("/CN={}", file.file_name().unwrap().display())).arg("-config").arg(config);
    let output = command.arg("-out").arg(file).arg("-keyout").arg(file.with_extension("key")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Vetoes one call, and returns its request if one came.
fn serve(listener: &TcpListener, certificate: &Path) -> Option<Value> {
    let key = PrivateKeyDer::from_pem_file(certificate.with_extension("key")).unwrap();
    #[expect(deprecated, reason = "it is the provider that the daemons use")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![CertificateDer::from_pem_file(certificate).unwrap()], key).unwrap();
    let stream = StreamOwned::new(ServerConnection::new(Arc::new(config)).unwrap(), listener.accept().unwrap().0);
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "))?.parse().unwrap();
    let request: Value = serde_json::from_reader(reader.by_ref().take(length)).unwrap();
    let body = json!({"id": request["id"], "reject": "over TLS"}).to_string();
    write!(reader.get_mut(), "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    Some(request)
}

/// What `hooks try` prints if it trusts one root, and the request that reaches the server.
fn exchange(certificate: &Path, root: &Path) -> (String, Option<Value>) {
    let (listener, certificate) = (TcpListener::bind("127.0.0.1:0").unwrap(), certificate.to_owned());
    let url = format!("https://{}/hunter2", listener.local_addr().unwrap());
    let hook = json!({"name": "h", "url": url, "points": ["post_fetch"], "timeout": "1mins", "parameters": {"k": 1}});
    let server = thread::spawn(move || serve(&listener, &certificate));
    let mut command = Command::new(BINARY);
    command.args(["hooks", "try", "--hooks=h", "--modules", &json!({"hooks": [hook]}).to_string()]);
    let output = command.env("SSL_CERT_FILE", root).env_remove("SSL_CERT_DIR").output().unwrap();
    assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), server.join().unwrap())
}

#[test]
fn a_request_goes_only_to_a_server_with_a_trusted_certificate_for_its_name() {
    if Command::new("openssl").arg("version").output().is_err() {
        assert!(env::var_os("MESOLITH_TEST_ALL").is_none_or(|all| all != "1"), "openssl is not installed");
        return eprintln!("skipped: openssl is not installed");
    }
    let cluster = Cluster::new();
    let (good, other) = (cluster.path("good"), cluster.path("other"));
    certify(&good, "127.0.0.1");
    certify(&other, "127.0.0.2");

    let (stdout, request) = exchange(&good, &good);
    assert_eq!(stdout, "post_fetch: rejected by h: over TLS\n");
    assert_eq!(request.unwrap()["parameters"], json!({"k": 1}));
    for (certificate, fault) in [(&good, "UnknownIssuer"), (&other, "not valid for name")] {
        let (stdout, request) = exchange(certificate, &other);
        assert!(
            stdout.starts_with("post_fetch: h failed: cannot reach the webhook: invalid peer certificate"),
            "{stdout}"
        );
        assert!(stdout.contains(fault) && !stdout.contains("hunter2") && request.is_none(), "{stdout}");
    }
}
