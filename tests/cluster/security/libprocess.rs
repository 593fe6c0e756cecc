//! Schedulers on the v0 protocol, under the credentials and ACLs of the v1 API.

use md5::{Digest, Md5};
use mesolith_libprocess::messages::*;
use mesolith_tls::testing::{self, Authority};
use mesolith_wire::v1::{self, TaskState};
use rustix::process::Signal;
use serde_json::json;

use super::{closed_master, get_as, private_file, rule, secret};
use crate::{
    cli::closed_port,
    harness::{Cluster, eventually, speak_tls},
    libprocess::{
        driver::{Driver, await_flag, frameworks},
        party::Party,
    },
};

fn response(principal: &str, secret: &str, challenge: &[u8]) -> Vec<u8> {
    let key = |pad: u8| Vec::from_iter(secret.bytes().chain([0; 64]).take(64).map(|byte| byte ^ pad));
    let inner = Md5::digest([&key(0x36), challenge].concat());
    let proof: String = Md5::digest([&key(0x5c), &inner[..]].concat()).iter().map(|own| format!("{own:02x}")).collect();
    format!("{principal} {proof}").into()
}

/// Runs an exchange for the driver at `pid`, up to the verdict.
fn prove(client: &mut Party, leader: &str, pid: &str, principal: &str, secret: &str) {
    client.send(leader, &AuthenticateMessage { pid: pid.into() });
    assert_eq!(client.next::<AuthenticationMechanismsMessage>().mechanisms, ["CRAM-MD5"]);
    client.send(leader, &AuthenticationStartMessage { mechanism: "CRAM-MD5".into(), data: None });
    let data = response(principal, secret, &client.next::<AuthenticationStepMessage>().data);
    client.send(leader, &AuthenticationStepMessage { data });
}

/// From a pid of its own, as in Go.
fn authenticate(driver: &Driver, principal: &str) {
    let mut client = Party::new("sasl_authenticatee(1)");
    prove(&mut client, &driver.leader, &driver.party.pid, principal, &secret(principal));
    client.next::<AuthenticationCompletedMessage>();
}

fn join(mut driver: Driver, principal: &str) -> Driver {
    authenticate(&driver, principal);
    driver.register();
    driver.welcome();
    driver
}

#[test]
fn closing_the_v1_api_closes_v0_and_only_the_right_secret_opens_it() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let mut driver = Driver::new(&master);
    for (principal, guess) in [("alice", "guess"), ("hush:alice", "")] {
        let mut client = Party::new("client");
        prove(&mut client, &driver.leader, &driver.party.pid, principal, guess);
        client.next::<AuthenticationFailedMessage>();
        assert!(driver.dropped(&driver.registration()).contains("not authenticated"));
        assert!(driver.error().starts_with("Framework is not authenticated"));
    }
    authenticate(&driver, "alice");
    driver.info.principal = Some("bob".into());
    driver.register();
    assert!(driver.error().contains("is not the framework's"));
    assert!(frameworks(&master).is_empty());

    driver.info.principal = None;
    join(driver, "alice");
    assert_eq!(frameworks(&master)[0]["principal"], "alice");
    assert_eq!(master.metric("master/messages_authenticate"), 4.0);
    assert!(!master.log().contains("hush"));
}

#[test]
fn an_exchange_out_of_order_or_on_a_lasting_connection_and_another_grants_nothing() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let mut driver = Driver::new(&master);
    let begin = AuthenticateMessage { pid: driver.party.pid.clone() };
    let start = |mechanism: &str| AuthenticationStartMessage { mechanism: mechanism.into(), data: None };
    assert!(driver.dropped(&start("CRAM-MD5")).contains("no authentication awaits"));
    driver.send(&begin);
    driver.send(&AuthenticationStepMessage { data: response("alice", &secret("alice"), b"") });
    driver.party.next::<AuthenticationErrorMessage>();
    driver.send(&begin);
    driver.send(&start("PLAIN"));
    driver.party.next::<AuthenticationFailedMessage>();
    driver.send(&begin);
    driver.party.close_outbound();
    driver.send(&start("CRAM-MD5"));
    let data = response("alice", &secret("alice"), &driver.party.next::<AuthenticationStepMessage>().data);
    driver.send(&AuthenticationStepMessage { data });
    assert!(driver.party.next::<AuthenticationErrorMessage>().error.unwrap().contains("changed its connection"));
    driver.dropped(&driver.registration());
}

/// As libmesos does, from the driver's own port.
fn join_alone(driver: &mut Driver) {
    let pid = driver.party.pid.clone();
    prove(&mut driver.party, &driver.leader, &pid, "alice", &secret("alice"));
    driver.party.next::<AuthenticationCompletedMessage>();
    driver.register();
    driver.welcome();
}

fn run_a_task_and_leave(driver: &mut Driver, master: &crate::harness::Daemon) {
    join_alone(driver);
    driver.launch(driver.offer(), "web", "true");
    driver.until(TaskState::TaskFinished);
    driver.send(&driver.teardown());
    assert!(frameworks(master).is_empty());
}

#[test]
fn a_driver_with_a_new_connection_for_each_message_authenticates_and_runs_a_task() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let _agent = cluster.agent(&master, &[]);
    let mut driver = Driver::new(&master);
    (driver.party.is_adrift, driver.party.is_chunked) = (true, true);
    run_a_task_and_leave(&mut driver, &master);
}

#[test]
fn a_driver_authenticates_and_runs_a_task_over_tls() {
    let cluster = Cluster::new();
    let own = Authority::new(&cluster.path(""), "ca").issue("all");
    speak_tls(Some(&own));
    let flags = testing::flags(&own);
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let master = closed_master(&cluster, &[&flags[..], &["--tls_require_client_cert"]].concat());
    let _agent = cluster.agent(&master, &flags);
    let mut driver = Driver { party: Party::with_tls("scheduler(1)", &own), ..Driver::new(&master) };
    run_a_task_and_leave(&mut driver, &master);
}

#[test]
fn a_large_message_is_read_only_from_a_driver_that_has_authenticated() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let mut driver = Driver::new(&master);
    driver.info.webui_url = Some("x".repeat(100_000));
    let registration = driver.registration();
    assert_eq!(driver.party.post(&driver.leader, &registration).0, 413);
    assert_eq!(driver.party.post(&driver.leader, &AuthenticationStepMessage { data: vec![0; 5000] }).0, 413);
    join(driver, "alice");
}

#[test]
fn a_pid_on_another_connection_neither_speaks_for_a_driver_nor_disturbs_it() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let mut driver = Driver::new(&master);
    let mut other = driver.successor();
    other.party.pid.clone_from(&driver.party.pid);
    // As libmesos does, on the driver's own connection.
    prove(&mut driver.party, &driver.leader, &other.party.pid, "alice", &secret("alice"));
    driver.party.next::<AuthenticationCompletedMessage>();
    driver.register();
    driver.welcome();

    other.info = driver.info.clone();
    other.dropped(&other.teardown());
    authenticate(&other, "bob");
    other.dropped(&other.teardown());
    assert!(
        other
            .dropped(&ReregisterFrameworkMessage { framework: other.info.clone(), failover: true })
            .contains("another")
    );
    driver.reregister(false);
    driver.party.next::<FrameworkReregisteredMessage>();
    assert_eq!(driver.party.unread(), [""; 0]);

    let mut thief = driver.successor();
    authenticate(&thief, "bob");
    thief.reregister(true);
    assert!(thief.error().contains("cannot change its principal"));
}

#[test]
fn a_proof_outlasts_its_connection_and_neither_its_driver_nor_its_credential() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let mut driver = join(Driver::new(&master), "alice");
    driver.party.close_inbound();
    driver.party.close_outbound();
    driver.dropped(&driver.teardown());
    await_flag(&master, "connected", false);
    assert!(driver.error().starts_with("Framework disconnected"));

    let mut driver = driver.successor();
    authenticate(&driver, "alice");
    driver.reregister(true);
    driver.welcome();
    driver.party.close_outbound();
    driver.party.is_adrift = true;
    let deactivation = DeactivateFrameworkMessage { framework_id: driver.id() };
    eventually("a call to count", || driver.party.post(&driver.leader, &deactivation).1.is_empty().then_some(()));
    await_flag(&master, "active", false);
    private_file(&cluster, "credentials", format!("ops {}", secret("ops")));
    master.signal(Signal::HUP);
    eventually("the reload", || master.log().contains("reloaded").then_some(()));
    driver.dropped(&driver.teardown());
    assert!(driver.error().starts_with("Framework disconnected"));
    await_flag(&master, "connected", false);
}

#[test]
fn acls_bind_a_driver_and_its_messages_go_through_the_master() {
    let cluster = Cluster::new();
    let acls = json!({
        "register_frameworks": [rule(json!(["bob"]), "roles", json!("NONE"))],
        "run_tasks": [rule(json!(["alice"]), "users", json!("NONE"))],
        "view_frameworks": [rule(json!(["bob"]), "users", json!("NONE"))],
    });
    let master = closed_master(&cluster, &[&format!("--acls={acls}")]);
    let _agent = cluster.agent(&master, &[]);
    let mut bob = Driver::new(&master);
    authenticate(&bob, "bob");
    bob.register();
    assert!(bob.error().contains("register_frameworks"));

    let mut alice = join(Driver::new(&master), "alice");
    let ResourceOffersMessage { mut offers, pids } = alice.party.next();
    assert_eq!(pids, [alice.leader.clone()]);
    let (slave_id, executor_id) = (offers[0].agent_id.clone(), v1::ExecutorId { value: "e".into() });
    alice.send(&FrameworkToExecutorMessage { slave_id, framework_id: alice.id(), executor_id, data: Vec::new() });
    assert_eq!(master.metric("master/messages_framework_to_executor"), 1.0);
    alice.launch(offers.remove(0), "web", "true");
    assert!(alice.until(TaskState::TaskError).update.status.message().contains("run_tasks"));

    let (_socket, nowhere) = closed_port();
    bob.party.pid = format!("client@{nowhere}");
    bob.send(&AuthenticateMessage { pid: bob.party.pid.clone() });
    let is_listed = |principal| !get_as(principal, &master, "/explain/drivers").json()["drivers"][0].is_null();
    eventually("the trouble", || is_listed("ops").then_some(()));
    assert!(!is_listed("bob"));
}
