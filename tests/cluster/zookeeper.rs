//! Several masters, and a real ZooKeeper.

mod journal;
pub mod server;

use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value, json};
use zookeeper_client::Client;

use self::server::ZooKeeper;
use crate::harness::{Cluster, Daemon, Reply, Scheduler, command_task, eventually, request};

/// Longer than any test waits, so whatever passes with it has not waited for a session to expire.
const LONG: &str = "--zk_session_timeout=10mins";
const SHORT: &str = "--zk_session_timeout=4secs";

/// Says so if a test must be skipped, unless MESOLITH_TEST_ALL forbids that.
pub fn has(what: &str, is_there: bool) -> Option<()> {
    if !is_there {
        assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none_or(|all| all != "1"), "this test needs {what}");
        eprintln!("skipped: this test needs {what}");
    }
    is_there.then_some(())
}

pub fn start() -> Option<(Cluster, ZooKeeper)> {
    has("Debian's package zookeeper", ZooKeeper::is_installed())?;
    let cluster = Cluster::new();
    let zookeeper = ZooKeeper::on_loopback(&cluster.path("zookeeper"));
    Some((cluster, zookeeper))
}

/// Does something in a session without credentials.
pub fn inspect<T>(zookeeper: &ZooKeeper, work: impl AsyncFnOnce(Client) -> T) -> T {
    let address = zookeeper.address.to_string();
    actix::System::new().block_on(async { work(Client::connect(&address).await.unwrap()).await })
}

/// Asks so that a connection may break, as it does when a master changes its role.
fn try_get(master: &Daemon, path: &str) -> Option<Reply> {
    request(&master.address, "GET", path, &[], b"").ok()
}

/// Returns its id.
pub fn await_lead(master: &Daemon) -> Value {
    eventually("a master to lead", || try_get(master, "/state").filter(|reply| reply.status == 200)).json()["id"].take()
}

fn await_redirect(standby: &Daemon, leader: &Daemon) {
    let expected = format!("//{}", leader.address.replace("127.0.0.1", "localhost"));
    eventually("a redirect", || (try_get(standby, "/redirect")?.header("Location")? == expected).then_some(()));
}

/// A leader and a standby.
pub fn pair(cluster: &Cluster, flags: &[&str]) -> (Daemon, Daemon) {
    let leader = cluster.master(flags);
    await_lead(&leader);
    let standby = cluster.master(flags);
    await_redirect(&standby, &leader);
    (leader, standby)
}

pub fn set_weight(address: &str, role: &str) -> Option<u16> {
    let call = json!({"type": "UPDATE_WEIGHTS", "update_weights": {"weight_infos": [{"role": role, "weight": 2}]}});
    let reply =
        request(address, "POST", "/api/v1", &[("Content-Type", "application/json")], call.to_string().as_bytes());
    reply.ok().map(|reply| reply.status)
}

pub fn weighted_roles(address: &str) -> Vec<String> {
    let weights = request(address, "GET", "/weights", &[], b"").unwrap().json();
    weights.as_array().unwrap().iter().map(|own| own["role"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_standby_redirects_and_takes_over_at_once_from_a_leader_that_stops_or_restarts() {
    let Some((cluster, zookeeper)) = start() else { return };
    let (mut first, mut second) = pair(&cluster, &[&format!("--zk={}", zookeeper.url()), LONG]);
    let reply = second.get("/master/state?jsonp=f");
    assert_eq!(reply.status, 307);
    assert_eq!(
        reply.header("Location").unwrap(),
        format!("//{}/state?jsonp=f", first.address.replace("127.0.0.1", "localhost"))
    );
    assert_eq!(["/health", "/version", "/flags", "/metrics"].map(|path| second.get(path).status), [200; 4]);
    assert_eq!([&first, &second].map(|master| master.metric("master/elected")), [1.0, 0.0]);
    let mut children = inspect(&zookeeper, async |client| client.list_children("/mesos").await.unwrap());
    children.sort();
    assert_eq!(children, ["json.info_0000000001", "json.info_0000000002", "log_replicas"]);

    assert_eq!(set_weight(&first.address, "a"), Some(200));
    assert!(first.stop(Signal::TERM).success());
    await_lead(&second);
    assert_eq!(set_weight(&second.address, "b"), Some(200));
    second.stop(Signal::KILL);
    second.start(&[]);
    await_lead(&second);
    assert_eq!(weighted_roles(&second.address), ["a", "b"]);
}

#[test]
fn a_frozen_leader_that_wakes_launches_nothing_stores_nothing_and_stands_again() {
    let Some((cluster, zookeeper)) = start() else { return };
    let (old, mut new) = pair(&cluster, &[&format!("--zk={}", zookeeper.url()), SHORT]);
    let old_id = await_lead(&old);
    // This agent knows of no other master, so only the leader's own restraint keeps the task from it.
    let loyal = cluster.agent(&old, &[]);
    let mut scheduler = Scheduler::subscribe(&old, json!({"failover_timeout": 600}));
    let offer = scheduler.offer(1.0);
    let finders = [zookeeper.url(), format!("{},{}", old.address, new.address)];
    let _agents = finders.map(|finder| cluster.agent(&old, &[&format!("--master={finder}")]));

    old.signal(Signal::STOP);
    let task = command_task(&offer, "late", &format!("touch {}", cluster.path("ran").display()));
    let accept =
        json!({"offer_ids": [offer["id"]], "operations": [{"type": "LAUNCH", "launch": {"task_infos": [task]}}]});
    let accept = json!({"type": "ACCEPT", "framework_id": {"value": scheduler.id}, "accept": accept}).to_string();
    let headers = [
        ("Content-Type", "application/json"),
        ("Mesos-Stream-Id", scheduler.events.head.header("Mesos-Stream-Id").unwrap()),
    ];
    thread::scope(|scope| {
        let launch = scope.spawn(|| request(&old.address, "POST", "/api/v1/scheduler", &headers, accept.as_bytes()));
        let change = scope.spawn(|| set_weight(&old.address, "late"));
        await_lead(&new);
        eventually("the agents to follow", || (new.metric("master/slaves_active") == 2.0).then_some(()));
        old.signal(Signal::CONT);
        assert!(!launch.join().unwrap().is_ok_and(|reply| reply.status == 202));
        assert_ne!(change.join().unwrap(), Some(200));
    });
    while let Some(event) = scheduler.events.read() {
        assert_ne!(event["type"], "UPDATE");
    }

    await_redirect(&old, &new);
    new.stop(Signal::TERM);
    assert_ne!(await_lead(&old), old_id);
    eventually("all agents", || (old.metric("master/slaves_active") == 3.0).then_some(()));
    assert_eq!((weighted_roles(&old.address), cluster.path("ran").exists()), (vec![], false));
    assert_eq!(loyal.get("/state").json()["frameworks"], json!([]));
}

#[test]
fn a_leader_outlasts_a_short_outage_of_zookeeper_and_steps_down_in_a_long_one() {
    let Some((cluster, mut zookeeper)) = start() else { return };
    let patient =
        cluster.master(&[&format!("--zk={}/patient", zookeeper.url()), LONG, "--registry_store_timeout=10mins"]);
    let hasty = cluster.master(&[&format!("--zk={}/hasty", zookeeper.url()), SHORT]);
    let strict = cluster.master(&[&format!("--zk={}/strict", zookeeper.url()), LONG, "--registry_store_timeout=2secs"]);
    let ids = [&patient, &hasty, &strict].map(await_lead);
    assert_eq!(set_weight(&hasty.address, "before"), Some(200));

    zookeeper.kill();
    thread::scope(|scope| {
        let change = scope.spawn(|| set_weight(&patient.address, "during"));
        assert_ne!(set_weight(&strict.address, "during"), Some(200));
        for master in [&hasty, &strict] {
            eventually("a 503", || {
                try_get(master, "/state").filter(|reply| reply.text().starts_with("No master leads"))
            });
            assert_eq!((master.get("/health").status, master.metric("master/elected")), (200, 0.0));
        }
        assert!(strict.log().contains("--registry_store_timeout") && !change.is_finished());
        zookeeper.restart();
        assert_eq!(change.join().unwrap(), Some(200));
    });
    let now = [&patient, &hasty, &strict].map(await_lead);
    assert_eq!([0, 1, 2].map(|index| now[index] == ids[index]), [true, false, false]);
    assert_eq!([&patient, &hasty].map(|master| weighted_roles(&master.address)), [["during"], ["before"]]);
}

#[test]
fn a_leader_whose_node_is_deleted_makes_way() {
    let Some((cluster, zookeeper)) = start() else { return };
    let (old, new) = pair(&cluster, &[&format!("--zk={}", zookeeper.url()), LONG, "--registry=in_memory"]);
    assert_eq!(set_weight(&old.address, "a"), Some(200));
    inspect(&zookeeper, async |client| {
        let first = client.list_children("/mesos").await.unwrap().into_iter().min().unwrap();
        client.delete(&format!("/mesos/{first}"), None).await.unwrap();
    });
    await_lead(&new);
    await_redirect(&old, &new);
    assert_eq!(weighted_roles(&new.address), [""; 0]);
}

#[test]
fn with_credentials_all_may_read_the_election_and_nobody_else_may_join_it_or_read_the_registry() {
    let Some((cluster, zookeeper)) = start() else { return };
    let with = |credentials: &str| zookeeper.url().replace("://", &format!("://{credentials}@"));
    fs::write(cluster.path("zk"), with("mesos:s3cret") + "\r\n").unwrap();
    let mut master = cluster.master(&[&format!("--zk=file://{}", cluster.path("zk").display()), LONG]);
    await_lead(&master);
    let agents =
        [zookeeper.url(), with("mesos:s3cret")].map(|url| cluster.agent(&master, &[&format!("--master={url}")]));
    for daemon in [&master, &agents[1]] {
        assert!(!(daemon.log() + &daemon.get("/state").text()).contains("s3cret"));
    }
    inspect(&zookeeper, async |client| {
        let first = client.list_children("/mesos").await.unwrap().into_iter().min().unwrap();
        assert_eq!(client.delete(&format!("/mesos/{first}"), None).await, Err(zookeeper_client::Error::NoAuth));
        assert_eq!(client.get_data("/mesos/log_replicas/registry").await, Err(zookeeper_client::Error::NoAuth));
    });

    master.stop(Signal::TERM);
    let complaint = master.complaint(&[&format!("--zk={}", with("mesos:wr0ng"))]);
    assert!(complaint.contains("ZooKeeper denies access") && !complaint.contains("wr0ng"), "{complaint}");
}
