//! Daemons that speak TLS, and agents that authenticate on their link.

use std::{fs, io::Write, net::TcpListener};

use mesolith_tls::{
    Settings,
    testing::{self, Authority},
};
use rustix::process::Signal;
use serde_json::json;

use super::{credentials_file, private_file, secret};
use crate::harness::{BINARY, Cluster, Daemon, Scheduler, eventually, request, speak_tls};

fn flags(settings: &Settings, more: &[&str]) -> Vec<String> {
    testing::flags(settings).into_iter().chain(more.iter().map(ToString::to_string)).collect()
}

fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

#[track_caller]
fn await_line(daemon: &Daemon, words: &str) {
    eventually(words, || daemon.log().contains(words).then_some(()));
}

/// What the client of this thread makes of a daemon.
fn health(daemon: &Daemon) -> String {
    match request(&daemon.address, "GET", "/health", &[], b"") {
        Ok(reply) => format!("{} {}", reply.status, reply.text()),
        Err(fault) => mesolith_tls::explain(&fault).unwrap_or_else(|| fault.to_string()),
    }
}

fn credential_flag(cluster: &Cluster, secret: &str) -> String {
    format!("--credential={}", private_file(cluster, "credential", format!("node {secret}")))
}

#[test]
fn a_task_runs_and_exports_over_tls_and_gets_the_authority_but_no_key() {
    let cluster = Cluster::new();
    let authority = Authority::new(&cluster.path(""), "ca");
    speak_tls(Some(&authority.issue("client")));
    let credentials = format!("--credentials={}", credentials_file(&cluster));
    let closed = [&credentials, "--authenticate_agents", "--tls_require_client_cert"];
    let master = cluster.master(&words(&flags(&authority.issue("master"), &closed)));
    let credential = credential_flag(&cluster, &secret("node"));
    let agent = cluster.agent(&master, &words(&flags(&authority.issue("agent"), &[&credential])));

    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer(1.0);
    assert_eq!(offer["url"]["scheme"], "https");
    scheduler.accept(&offer, json!([]));
    scheduler.launch("t", &format!(r#"env >env; cp "$LIBPROCESS_SSL_CA_FILE" ca; {BINARY} export '{{"rows": 42}}'"#));
    scheduler.until("t", "TASK_FINISHED");
    let read = |name| fs::read_to_string(agent.sandbox(&scheduler.id, "t").join(name)).unwrap();
    assert_eq!(read("ca"), fs::read_to_string(cluster.path("ca.pem")).unwrap());
    assert!(read("env").contains(&format!("MESOS_EXPORT_URL=https://{}/", agent.address)));
    assert!(!read("env").contains("KEY_FILE") && !read("env").contains("agent.key"));
    // The master gathers this over the agent's channel.
    let gathered = master.get("/executors/exported.json").json().to_string();
    assert!(gathered.contains("\"rows\":42"), "{gathered}");

    speak_tls(Some(&authority.trusted()));
    assert!(health(&master).contains("requires a TLS client certificate") && health(&agent).starts_with("200"));
    await_line(&master, "has presented no TLS certificate");
    speak_tls(None);
    assert!([&master, &agent].iter().all(|daemon| health(daemon).starts_with("400 This port speaks only TLS")));
}

#[test]
fn an_agent_says_why_it_cannot_verify_its_master() {
    let cluster = Cluster::new();
    let (authority, stranger) = (Authority::new(&cluster.path(""), "ca"), Authority::new(&cluster.path(""), "other"));
    let by_name = authority.issue_with("master", |facts| facts.subject_alt_names.truncate(1));
    let (master, plain) = (cluster.master(&words(&flags(&by_name, &[]))), cluster.master(&[]));
    await_line(&master, "the TLS certificate is not for 127.0.0.1");
    for (master, own, cause) in [
        (&master, stranger.issue("a"), "is not signed by a trusted authority"),
        (&master, authority.issue("b"), "is not for 127.0.0.1, but for localhost"),
        (&master, Settings::default(), "This port speaks only TLS"),
        (&plain, authority.issue("c"), "does not speak TLS"),
    ] {
        await_line(&cluster.unregistered_agent(master, &words(&flags(&own, &[]))), cause);
    }
}

#[test]
fn with_downgrade_plain_and_secure_daemons_make_one_cluster() {
    let cluster = Cluster::new();
    let own = Authority::new(&cluster.path(""), "ca").issue("own");
    let mixed = flags(&own, &["--tls_support_downgrade"]);
    for (of_master, of_agent, scheme) in [(words(&mixed), Vec::new(), "http"), (Vec::new(), words(&mixed), "https")] {
        let master = cluster.master(&of_master);
        let _agent = cluster.agent(&master, &of_agent);
        assert_eq!(Scheduler::subscribe(&master, json!({})).offer(1.0)["url"]["scheme"], scheme);
    }
}

#[test]
fn sighup_replaces_the_certificates_and_a_bad_file_changes_nothing() {
    let cluster = Cluster::new();
    let own = Authority::new(&cluster.path(""), "ca").issue("own");
    speak_tls(Some(&own));
    let mut master = cluster.master(&words(&flags(&own, &[])));
    let agent = cluster.agent(&master, &words(&flags(&own, &[])));
    fs::write(cluster.path("own.key"), "").unwrap();
    master.signal(Signal::HUP);
    await_line(&master, "the old settings stay in force: the TLS key");
    assert!(health(&master).starts_with("200"));

    Authority::new(&cluster.path(""), "ca").issue("own");
    for daemon in [&master, &agent] {
        daemon.signal(Signal::HUP);
        await_line(daemon, "reloaded on SIGHUP");
        assert!(health(daemon).contains("not signed by a trusted authority"));
    }
    speak_tls(Some(&own));
    assert_eq!(fs::read(agent.work_dir.join("tls/ca.pem")).unwrap(), fs::read(cluster.path("ca.pem")).unwrap());
    assert_eq!((master.metric("master/slaves_connected"), agent.metric("slave/registered")), (1.0, 1.0));
    master.stop(Signal::KILL);
    master.start(&[]);
    eventually("the agent's return", || (master.metric("master/slaves_connected") == 1.0).then_some(()));
}

#[test]
fn an_agent_waits_without_a_credential_and_exits_with_a_wrong_one() {
    let cluster = Cluster::new();
    let master = cluster.master(&[&format!("--credentials={}", credentials_file(&cluster)), "--authenticate_agents"]);
    let nameless = cluster.unregistered_agent(&master, &[]);
    await_line(&nameless, "start this one with --credential");
    assert_eq!(nameless.metric("slave/registered"), 0.0);

    let mut wrong = cluster.unregistered_agent(&master, &[&credential_flag(&cluster, "hunter2")]);
    assert_eq!(wrong.wait().code(), Some(1));
    assert!(wrong.log().contains("has refused the authentication of \"node\""));
    assert!(!wrong.log().contains("hunter2") && !master.log().contains("hunter2"));
    assert_eq!(master.metric("master/slaves_connected"), 0.0);
}

#[test]
fn the_credential_follows_a_standbys_redirect() {
    let (cluster, standby) = (Cluster::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let master = cluster.master(&[&format!("--credentials={}", credentials_file(&cluster)), "--authenticate_agents"]);
    let flags = [format!("--master={}", standby.local_addr().unwrap()), credential_flag(&cluster, &secret("node"))];
    let agent = cluster.unregistered_agent(&master, &words(&flags));
    let answer = format!("HTTP/1.1 307 Moved\r\nServer: Mesolith\r\nLocation: //{}/link\r\n\r\n", master.address);
    let (mut socket, _) = standby.accept().unwrap();
    socket.write_all(answer.as_bytes()).unwrap();
    await_line(&agent, "registered with the master");
}

#[test]
fn tasks_dial_the_agent_by_name_if_its_certificate_lacks_its_address() {
    let cluster = Cluster::new();
    let own = Authority::new(&cluster.path(""), "ca").issue_with("own", |facts| facts.subject_alt_names.truncate(1));
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &words(&flags(&own, &["--tls_support_downgrade"])));
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", &format!(r#"echo $MESOS_AGENT_ENDPOINT; {BINARY} export '{{}}'"#));
    scheduler.until("t", "TASK_FINISHED");
    let output = fs::read_to_string(agent.sandbox(&scheduler.id, "t").join("stdout")).unwrap();
    assert_eq!(output.trim(), agent.address.replace("127.0.0.1", "localhost"));
}
