//! Schedulers on an open master.

use mesolith_libprocess::messages::*;
use mesolith_wire::v1::{
    self, TaskState,
    scheduler::call::{self, Type},
};
use rustix::process::Signal;
use serde_json::json;

use super::driver::{Driver, await_flag, frameworks, wire};
use crate::harness::{Cluster, Scheduler, eventually, request};

#[test]
fn the_older_messages_run_reconcile_and_kill_a_task_and_end_the_framework() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut driver = Driver::registered(&master);
    let ResourceOffersMessage { mut offers, pids } = driver.party.next();
    assert_eq!(pids, [format!("slave(1)@{}", agent.address)]);

    let (filters, offer_ids) = (wire(json!({"refuse_seconds": 1e6})), vec![offers.remove(0).id]);
    driver.send(&LaunchTasksMessage { framework_id: driver.id(), tasks: Vec::new(), filters, offer_ids });
    assert_eq!(master.metric("master/messages_decline_offers"), 1.0);
    driver.send(&ReviveOffersMessage { framework_id: driver.id(), roles: Vec::new() });
    driver.launch(driver.offer(), "web", "sleep 600");
    let status = driver.until(TaskState::TaskRunning).update.status;

    let task_id = status.task_id.clone();
    driver.send(&ReconcileTasksMessage { framework_id: driver.id(), statuses: vec![status], framework: None });
    assert_eq!(driver.until(TaskState::TaskRunning).pid, None);
    driver.send(&KillTaskMessage { framework_id: driver.id(), task_id, kill_policy: None });
    driver.until(TaskState::TaskKilled);
    driver.send(&driver.teardown());
    assert!(frameworks(&master).is_empty());
}

#[test]
fn a_repeated_registration_makes_one_framework_and_a_return_rescinds_its_offers() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &[]);
    let mut driver = Driver::new(&master);
    driver.info.failover_timeout = None;
    let first = driver.registration();
    (0..3).for_each(|_| driver.send(&first));
    driver.welcome();
    let offer = driver.offer();
    driver.send(&first);
    assert_eq!(driver.party.next::<FrameworkRegisteredMessage>().framework_id, driver.id());

    driver.reregister(false);
    assert_eq!(driver.party.next::<FrameworkReregisteredMessage>().framework_id, driver.id());
    assert_eq!(driver.party.next::<RescindResourceOfferMessage>().offer_id, offer.id);
    assert_ne!(driver.offer().id, offer.id);
    assert!(!driver.party.unread().iter().any(|path| path.contains("Error")));
    assert_eq!(Vec::from_iter(frameworks(&master).iter().map(|own| own["pid"].clone())), [json!(driver.party.pid)]);
}

#[test]
fn a_framework_passes_between_drivers_only_by_force_and_between_the_protocols() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut old = Driver::registered(&master);
    let mut new = old.successor();
    new.reregister(false);
    assert!(new.error().starts_with("Framework failed over"));
    new.reregister(true);
    new.welcome();
    assert!(old.error().starts_with("Framework failed over"));
    old.party.post(&old.leader, &old.teardown());

    let mut http = Scheduler::subscribe(&master, json!({"id": {"value": new.id().value}}));
    assert!(new.error().starts_with("Framework failed over"));
    assert!(frameworks(&master)[0]["pid"].is_null());
    new.reregister(true);
    new.welcome();
    http.events.next("ERROR");
}

#[test]
fn a_driver_hears_of_a_broken_connection_and_of_an_operators_teardown() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut driver = Driver::registered(&master);
    driver.party.close_inbound();
    assert!(driver.error().starts_with("Framework disconnected"));
    await_flag(&master, "connected", false);
    assert!(driver.dropped(&driver.teardown()).contains("not subscribed"));
    assert!(driver.error().starts_with("Framework disconnected"));

    driver.reregister(false);
    driver.party.next::<FrameworkReregisteredMessage>();
    let form = format!("frameworkId={}", driver.id().value);
    assert_eq!(request(&master.address, "POST", "/teardown", &[], form.as_bytes()).unwrap().status, 200);
    assert_eq!(driver.error(), "Framework has been removed");
}

#[test]
fn a_driver_that_calls_for_a_removed_framework_is_told_unless_another_is_subscribed_at_its_pid() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut driver = Driver::new(&master);
    driver.info.failover_timeout = None;
    driver.register();
    driver.welcome();
    driver.party.close_inbound();
    assert!(driver.error().starts_with("Framework disconnected"));
    eventually("its removal", || frameworks(&master).is_empty().then_some(()));
    driver.dropped(&driver.call(Type::Revive));
    assert_eq!(driver.error(), "Framework has been removed");

    let mut other = Driver::registered(&master);
    other.party.post(&other.leader, &driver.call(Type::Revive));
    other.reregister(false);
    other.party.next::<FrameworkReregisteredMessage>();
    assert_eq!(other.party.unread(), [""; 0]);
}

#[test]
fn a_driver_that_does_not_notice_a_new_master_is_told_in_the_end() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let mut driver = Driver::registered(&master);
    master.stop(Signal::KILL);
    master.start(&[]);
    driver.party.close_outbound();
    eventually("an error", || {
        assert!(driver.dropped(&driver.call(Type::Revive)).contains("not subscribed"));
        driver.party.unread().pop()
    });
    assert!(driver.error().starts_with("Framework disconnected: the master has changed"));
}

#[test]
fn a_master_that_stops_and_its_successor_let_a_driver_come_back_by_itself() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let mut driver = Driver::registered(&master);
    master.stop(Signal::TERM);
    master.start(&[]);
    driver.party.close_outbound();
    driver.reregister(false);
    driver.welcome();
    assert_eq!(driver.party.unread(), [""; 0]);
}

#[test]
fn calls_suppress_update_and_deactivate_and_a_refused_update_is_an_error() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &[]);
    let mut driver = Driver::new(&master);
    let subscribe =
        Subscribe { framework_info: driver.info.clone(), suppressed_roles: vec!["*".into()], ..Default::default() };
    driver.send(&Call { subscribe: Some(subscribe), ..driver.call(Type::Subscribe) });
    driver.welcome();
    crate::cli::says(&master, "explain old", 0, "suppressed");

    let update = |driver: &mut Driver, role: &str, user: &str| {
        let framework_info = v1::FrameworkInfo { role: Some(role.into()), user: user.into(), ..driver.info.clone() };
        let update_framework = Some(call::UpdateFramework { framework_info, ..Default::default() });
        driver.send(&Call { update_framework, ..driver.call(Type::UpdateFramework) });
    };
    update(&mut driver, "dev", "nobody");
    let offer = driver.offer();
    assert_eq!(frameworks(&master)[0]["role"], "dev");
    for (role, user, fault) in [("a b", "nobody", "role"), ("dev", "other", "cannot change")] {
        update(&mut driver, role, user);
        assert!(driver.error().contains(fault));
    }

    driver.send(&DeactivateFrameworkMessage { framework_id: driver.id() });
    assert_eq!(driver.party.next::<RescindResourceOfferMessage>().offer_id, offer.id);
    await_flag(&master, "active", false);
    assert_eq!(["active", "connected"].map(|own| master.metric(&format!("master/frameworks_{own}"))), [0.0, 1.0]);
}

#[test]
fn rate_limits_bind_a_driver() {
    let cluster = Cluster::new();
    let limits = json!({"aggregate_default_qps": 0.001, "aggregate_default_capacity": 1});
    let master = cluster.master(&[&format!("--rate_limits={limits}")]);
    let mut driver = Driver::registered(&master);
    (0..4).for_each(|_| driver.send(&driver.call(Type::Revive)));
    assert!(driver.error().contains("capacity(1) exceeded"));
}

#[test]
fn a_standby_drops_messages_and_names_the_leader() {
    let Some((cluster, zookeeper)) = crate::zookeeper::start() else { return };
    let (leader, standby) = crate::zookeeper::pair(&cluster, &[&format!("--zk={}", zookeeper.url())]);
    let mut driver = Driver::new(&standby);
    assert!(driver.dropped(&driver.registration()).contains("the leading master is"));
    eventually("the log to say so", || standby.log().contains("RegisterFrameworkMessage").then_some(()));
    assert!(frameworks(&leader).is_empty());
    assert_eq!(Driver::registered(&leader).party.unread(), [""; 0]);
}
