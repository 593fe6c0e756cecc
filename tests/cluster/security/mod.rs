//! Clusters with authentication, ACLs and TLS.

mod agent;
mod agent_machine;
mod agent_tokens;
mod clients;
mod init;
mod libprocess;
mod master;
mod master_reads;
mod routes;
mod tls;
mod web_ui;

use std::{fs, os::unix::fs::PermissionsExt};

use mesolith_access::Credential;
use serde_json::{Value, json};

use crate::harness::{Cluster, Daemon, Reply, request};

/// The principals of every closed daemon here. A daemon's own `get` and `post` are those of `ops`.
const PRINCIPALS: [&str; 4] = ["ops", "alice", "bob", "node"];

fn secret(principal: &str) -> String {
    format!("hush:{principal}")
}

/// The value of a principal's `Authorization` header.
fn login(principal: &str) -> String {
    Credential::new(principal, secret(principal)).unwrap().to_basic()
}

/// Writes a file that only its owner may read, and returns its path.
fn private_file(cluster: &Cluster, name: &str, text: impl ToString) -> String {
    let path = cluster.path(name);
    fs::write(&path, text.to_string()).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    path.display().to_string()
}

fn credentials_file(cluster: &Cluster) -> String {
    let lines = PRINCIPALS.map(|principal| format!("{principal} {}\n", secret(principal)));
    private_file(cluster, "credentials", lines.concat())
}

/// One rule. Each entity is `"ANY"`, `"NONE"` or an array of values.
fn rule(principals: Value, field: &str, objects: Value) -> Value {
    let entity = |own: Value| if own.is_array() { json!({"values": own}) } else { json!({"type": own}) };
    json!({"principals": entity(principals), field: entity(objects)})
}

/// A master that authenticates operators and frameworks.
fn closed_master(cluster: &Cluster, flags: &[&str]) -> Daemon {
    let credentials = format!("--credentials={}", credentials_file(cluster));
    let own = [
        &credentials,
        "--authenticate_http_readonly",
        "--authenticate_http_readwrite",
        "--authenticate_http_frameworks",
    ];
    cluster.log_in(login("ops"));
    cluster.master(&[&own, flags].concat())
}

/// An agent that authenticates operators.
fn closed_agent(cluster: &Cluster, master: &Daemon, flags: &[&str]) -> Daemon {
    let credentials = format!("--http_credentials={}", credentials_file(cluster));
    let own = [&credentials, "--authenticate_http_readonly", "--authenticate_http_readwrite"];
    cluster.log_in(login("ops"));
    cluster.agent(master, &[&own, flags].concat())
}

fn get_as(principal: &str, daemon: &Daemon, path: &str) -> Reply {
    request(&daemon.address, "GET", path, &[("Authorization", &login(principal))], b"").unwrap()
}

fn post_as(principal: &str, daemon: &Daemon, path: &str, body: &Value) -> Reply {
    let headers = [("Authorization", &*login(principal)), ("Content-Type", "application/json")];
    request(&daemon.address, "POST", path, &headers, body.to_string().as_bytes()).unwrap()
}
