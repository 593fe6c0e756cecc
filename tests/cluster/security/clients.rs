//! The command line on closed clusters of other kinds than that of `secure init`.

use std::process::Command;

use mesolith_tls::testing::{Authority, flags};

use super::{closed_agent, closed_master, private_file, secret};
use crate::{
    harness::{BINARY, Cluster, eventually},
    run::Run,
    zookeeper,
};

#[test]
fn an_agent_hears_the_credential_only_on_a_host_that_the_user_has_named() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let _agent = closed_agent(&cluster, &master, &[]);
    let credential = private_file(&cluster, "alice", format!("\u{feff}alice {} \r\n\r\n", secret("alice")));
    let start = |master: &str, hosts: &str, words: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(words).env_clear().env("MESOS_MASTER", master).env("MESOLITH_CREDENTIAL", &credential);
        Run::of(command.env("MESOLITH_TRUSTED_HOSTS", hosts), None)
    };
    let nap = start(&master.address, "", &["run", "--name", "nap", "echo asleep; sleep 600"]);
    nap.until("stdout", "asleep");

    // The kernel takes this for loopback, and the commands for a host other than the agent's.
    let elsewhere = master.address.replace("127.0.0.1", "0.0.0.0");
    for words in [&["run", "echo hi"][..], &["exec", "nap", "echo hi"]] {
        let (code, _, stderr) = start(&elsewhere, "", words).end();
        assert!(code == 1 && stderr.contains("the agent needs a principal"), "{stderr}");
        assert!(stderr.contains("MESOLITH_TRUSTED_HOSTS") && !stderr.contains(&secret("alice")), "{stderr}");
        assert_eq!(start(&elsewhere, "localhost", words).end(), (0, "hi\n".into(), String::new()));
    }
    assert_eq!(start(&elsewhere, "", &["logs", "nap"]).end().1, "asleep\n");
}

#[test]
fn the_leader_is_found_by_zookeeper_a_list_or_a_redirect_when_certificates_have_only_names() {
    let Some((cluster, zookeeper)) = zookeeper::start() else { return };
    let own = Authority::new(&cluster.path(""), "ca").issue_with("own", |facts| facts.subject_alt_names.truncate(1));
    let (tls, url) = (flags(&own), zookeeper.url());
    let with_tls = |flag| Vec::from_iter(tls.iter().map(String::as_str).chain([flag]));
    let credential = private_file(&cluster, "alice", format!("alice {}", secret("alice")));
    let start = |master: &str, words: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(words).env_clear().env("MESOS_MASTER", master).env("MESOLITH_CREDENTIAL", &credential);
        command.env("LIBPROCESS_SSL_ENABLED", "1").env("LIBPROCESS_SSL_CA_FILE", own.ca_file.as_ref().unwrap());
        Run::of(&mut command, None)
    };
    let (zk, by_zk) = (format!("--zk={url}"), format!("--master={url}"));
    let leader = closed_master(&cluster, &with_tls(&zk));
    let _agent = cluster.unregistered_agent(&leader, &with_tls(&by_zk));
    eventually("the agent", || start(&url, &["agents"]).end().1.contains("active").then_some(()));
    let standby = closed_master(&cluster, &with_tls(&zk));
    let [first, second] = [&leader, &standby].map(|master| master.address.replace("127.0.0.1", "localhost"));

    for master in [&url, &second, &format!("{second},{first}")] {
        eventually(master, || start(master, &["status"]).end().1.contains(&format!("https://{first}/")).then_some(()));
        assert_eq!(start(master, &["run", "echo hi"]).end(), (0, "hi\n".into(), String::new()));
    }
    let nap = start(&url, &["run", "--name", "nap", "echo asleep; sleep 600"]);
    nap.until("stdout", "asleep");
    assert_eq!(start(&url, &["exec", "nap", "echo hi"]).end().1, "hi\n");
    let (code, _, stderr) = start(&leader.address, &["status"]).end();
    assert!(code == 1 && stderr.contains("is not for 127.0.0.1, but for localhost"), "{stderr}");
}
