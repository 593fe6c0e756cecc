//! What the registry carries over to a new master, and the agents that are away.

use std::time::Duration;

use mesolith_allocator::AgentKey;
use mesolith_registry::Fact;
use mesolith_wire::{
    link::{self, to_agent::Message, to_master},
    v1::TaskState::*,
};
use serde_json::{Value, json};

use super::{
    harness::{Client, Cluster, Link, SECOND, config, message, task},
    policy::quota,
};
use crate::{Command, CommandError, Config, Effect, PolicyChange, Recovery, Registration};

fn with(recovery: Recovery) -> Cluster {
    Cluster::new(Config { recovery, ..config() })
}

fn same(client: &Client) -> Value {
    json!({"id": {"value": client.id}, "failover_timeout": 9000})
}

fn named(id: &str, agent: Option<&Link>) -> Value {
    json!({"task_id": {"value": id}, "agent_id": agent.map(|agent| json!({"value": agent.id}))})
}

fn fall_silent(cluster: &mut Cluster) {
    (0..3).for_each(|_| cluster.wait(SECOND * 1000));
}

fn is_dismissed(cluster: &mut Cluster, agent: &Link) -> bool {
    cluster.orders(agent).iter().any(|order| matches!(order, Message::Shutdown(own) if own.forget_id()))
}

#[test]
fn nobody_hears_of_an_admission_before_it_is_stored_but_pings_go_on() {
    let (mut cluster, first, client, _) = Cluster::with_offer(json!({}));
    cluster.delays_records = true;
    let second = cluster.agent();
    cluster.wait(SECOND * 1000);
    assert_eq!((second.id.as_str(), cluster.offers(&client).len()), ("", 0));
    assert_eq!(cluster.orders(&first), [Message::Ping(link::Ping {})]);

    let ticket = cluster.master.awaited().unwrap();
    assert!(
        matches!(&cluster.others[..], [Effect::Record(own, facts)] if *own == ticket && matches!(facts[..], [Fact::Agent(..)]))
    );
    cluster.commit(ticket);
    assert!(matches!(cluster.orders(&second).last(), Some(Message::Registered(_))));
    assert_eq!((cluster.offers(&client).len(), cluster.master.awaited()), (1, None));
}

#[test]
fn those_that_come_back_unchanged_cost_no_write() {
    let (mut cluster, agent, client, _) = Cluster::with_offer(json!({"failover_timeout": 9000}));
    cluster.restart();
    let written = cluster.registry.len();
    cluster.reregister(&agent, json!({}), &[]);
    assert_eq!((cluster.subscribe(same(&client)).id, cluster.registry.len()), (client.id, written));
}

#[test]
fn teardowns_and_failover_timeouts_outlast_the_master() {
    let mut cluster = Cluster::new(config());
    let [torn, away, connected, _timeless] =
        [100, 100, 100, 0].map(|own| cluster.subscribe(json!({"failover_timeout": own})));
    cluster.call(&torn, "TEARDOWN", json!({})).unwrap();
    cluster.hang_up(&away);
    cluster.wait(SECOND * 60);
    cluster.restart();
    assert_eq!(cluster.subscribe(same(&torn)).id, "");
    for (seconds, left) in [(39, 3.0), (1, 2.0), (60, 1.0), (499, 1.0), (1, 0.0)] {
        cluster.wait(SECOND * seconds);
        assert_eq!(cluster.metric("master/frameworks_disconnected"), left);
    }
    cluster.restart();
    assert_eq!(cluster.subscribe(same(&connected)).id, "");
}

#[test]
fn further_restarts_do_not_renew_the_timeout_of_a_framework_that_stays_away() {
    let mut cluster = Cluster::new(config());
    cluster.subscribe(json!({"failover_timeout": 1000}));
    for (seconds, left) in [(700, 1.0), (300, 0.0)] {
        cluster.restart();
        cluster.wait(SECOND * seconds);
        assert_eq!(cluster.metric("master/frameworks_disconnected"), left);
    }
}

#[test]
fn questions_and_kills_wait_for_an_agent_that_may_return() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &["asked", "killed"].map(|id| task(&offer, id, json!({}))));
    cluster.restart();
    let client = cluster.subscribe(same(&client));
    let tasks = [named("asked", None), named("never", None), named("lost", Some(&agent))];
    cluster.call(&client, "RECONCILE", json!({"tasks": tasks})).unwrap();
    cluster.call(&client, "KILL", named("killed", None)).unwrap();
    assert_eq!(cluster.updates(&client).len(), 0);

    let agent = cluster.reregister(&agent, same(&client), &[(&launched[0], TaskStaging), (&launched[1], TaskRunning)]);
    let answers = ["asked TASK_STAGING", "lost TASK_GONE", "never TASK_UNKNOWN"];
    assert_eq!(cluster.updates(&client), answers.map(|own| format!("{own} REASON_RECONCILIATION")));
    assert!(matches!(cluster.orders(&agent).last(), Some(Message::Kill(kill)) if kill.run == launched[1].run));
}

#[test]
fn an_agent_that_does_not_return_becomes_unreachable_and_stays_so_for_the_next_master() {
    let (mut cluster, agent, client, _) = Cluster::with_offer(json!({}));
    cluster.restart();
    let client = cluster.subscribe(same(&client));
    cluster.call(&client, "RECONCILE", json!({"tasks": [named("t", Some(&agent))]})).unwrap();
    cluster.wait(SECOND * 600);
    let answer = cluster.take(&client, "UPDATE").remove(0)["status"].take();
    assert_eq!((&answer["state"], cluster.take(&client, "FAILURE").len()), (&json!("TASK_UNREACHABLE"), 1));
    assert_eq!(cluster.metric("master/recovery_slave_removals"), 1.0);

    cluster.wait(SECOND);
    cluster.restart();
    let client = cluster.subscribe(same(&client));
    cluster.call(&client, "RECONCILE", json!({"tasks": [named("t", Some(&agent))]})).unwrap();
    assert_eq!(cluster.take(&client, "UPDATE")[0]["status"]["unreachable_time"], answer["unreachable_time"]);
}

#[test]
fn a_master_stops_rather_than_remove_too_many_agents() {
    for (returning, stops) in [(1, true), (2, false)] {
        let mut cluster = with(Recovery { agent_removal_limit: 0.5, ..Recovery::default() });
        let agents = [(); 4].map(|()| cluster.agent());
        cluster.restart();
        agents[..returning].iter().for_each(|agent| _ = cluster.reregister(agent, json!({}), &[]));
        cluster.wait(SECOND * 600);
        let has_failed =
            cluster.others.iter().any(|own| matches!(own, Effect::Fail(why) if why.starts_with("3 of the 4")));
        assert_eq!((has_failed, cluster.metric("master/slaves_unreachable")), (stops, if stops { 0.0 } else { 2.0 }));
    }
}

#[test]
fn silent_agents_are_removed_in_turn_and_one_that_answers_stays() {
    let mut cluster = with(Recovery { agent_removal_interval: SECOND * 60, ..Recovery::default() });
    let agents = [(); 3].map(|()| cluster.agent());
    fall_silent(&mut cluster);
    cluster.report(&agents[1], to_master::Message::Pong(link::Pong {}));
    for (seconds, unreachable) in [(59, 1.0), (1, 2.0), (60, 2.0)] {
        cluster.wait(SECOND * seconds);
        assert_eq!(cluster.metric("master/slaves_unreachable"), unreachable);
    }
    let counts =
        ["scheduled", "completed", "canceled"].map(|own| cluster.metric(&format!("master/slave_unreachable_{own}")));
    assert_eq!(counts, [3.0, 2.0, 1.0]);
}

#[test]
fn the_lists_of_lost_agents_are_bounded_in_length_and_age() {
    let mut cluster = with(Recovery { max_agent_count: 2, max_agent_age: SECOND * 5000, ..Recovery::default() });
    for number in 0..6 {
        let agent = cluster.agent();
        (number < 3).then(|| cluster.command(Command::MarkGone(agent.id)).unwrap());
    }
    fall_silent(&mut cluster);
    for (seconds, kept) in [(0, 4), (2500, 2), (3000, 0)] {
        cluster.wait(SECOND * seconds);
        assert_eq!(cluster.stored().len(), kept);
    }
}

#[test]
fn offers_wait_for_known_frameworks_for_one_interval_at_most() {
    for all_return in [true, false] {
        let (mut cluster, agent, first, _) = Cluster::with_offer(json!({}));
        let second = cluster.subscribe(json!({}));
        cluster.restart();
        cluster.reregister(&agent, json!({}), &[]);
        let mut back = vec![cluster.subscribe(same(&first))];
        assert_eq!(cluster.offers(&back[0]).len(), 0);
        back.extend(all_return.then(|| cluster.subscribe(same(&second))));
        cluster.wait(if all_return { Duration::ZERO } else { SECOND });
        assert_eq!(back.iter().map(|client| cluster.offers(client).len()).sum::<usize>(), 1);
    }
}

#[test]
fn with_a_quota_offers_wait_for_most_agents_or_a_timeout() {
    for (returning, seconds, offers) in [(3, 29, 0), (3, 30, 3), (4, 0, 4)] {
        let mut cluster = with(Recovery { allocator_recovery_timeout: SECOND * 30, ..Recovery::default() });
        let agents = [(); 5].map(|()| cluster.agent());
        let change = PolicyChange::Quotas { quotas: vec![quota("ops", "", Some(1))], force: true };
        cluster.master.change_policy(change, cluster.now).unwrap();
        cluster.settle();
        cluster.restart();
        let client = cluster.subscribe(json!({}));
        agents[..returning].iter().for_each(|agent| _ = cluster.reregister(agent, json!({}), &[]));
        cluster.wait(SECOND * seconds);
        assert_eq!(cluster.offers(&client).len(), offers);
    }
}

#[test]
fn a_task_that_an_unreachable_agent_returns_without_is_gone() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    fall_silent(&mut cluster);
    cluster.reregister(&agent, json!({}), &[]);
    assert_eq!(
        cluster.updates(&client),
        ["t TASK_UNREACHABLE REASON_AGENT_REMOVED", "t TASK_GONE REASON_AGENT_REREGISTERED"]
    );
    assert_eq!(cluster.metric("master/tasks_unreachable"), 0.0);
}

#[test]
fn an_agent_that_is_marked_gone_loses_its_tasks_and_never_returns() {
    for is_silent in [false, true] {
        let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
        cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
        is_silent.then(|| fall_silent(&mut cluster));
        (0..2).for_each(|_| cluster.command(Command::MarkGone(agent.id.clone())).unwrap());
        assert_eq!(cluster.updates(&client).pop().unwrap(), "t TASK_GONE_BY_OPERATOR REASON_AGENT_REMOVED_BY_OPERATOR");
        assert_eq!(is_dismissed(&mut cluster, &agent), !is_silent);
        cluster.restart();
        let again = cluster.reregister(&agent, json!({}), &[]);
        assert!(again.id.is_empty() && is_dismissed(&mut cluster, &again));
        assert!(matches!(cluster.command(Command::MarkGone("x".into())), Err(CommandError::NotFound(_))));
    }
}

#[test]
fn an_agent_that_leaves_or_is_replaced_is_not_awaited() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    cluster.report(&agent, to_master::Message::Leave(link::Leave {}));
    assert_eq!(cluster.updates(&client), ["t TASK_LOST REASON_AGENT_REMOVED"]);
    let other = cluster.agent();
    cluster.restart();
    assert_eq!(cluster.metric("master/slaves_recovering"), 1.0);
    cluster.register(other.port, |_| {});
    assert_eq!(cluster.metric("master/slaves_recovering"), 0.0);
}

#[test]
fn a_registration_that_a_later_one_has_overtaken_changes_nothing() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    let address = json!({"ip": "127.0.0.1", "port": agent.port});
    for id in [json!({"value": agent.id}), Value::Null] {
        let stale = message(json!({"protocol": 1, "info": {"hostname": "localhost", "id": id}, "address": address}));
        cluster.master.register(AgentKey(0), Registration::parse(stale), cluster.now);
        cluster.settle();
        assert_eq!((cluster.others.pop(), cluster.updates(&client).len()), (Some(Effect::EndLink(AgentKey(0))), 0));
        cluster.report(&agent, to_master::Message::Leave(link::Leave {}));
        cluster.updates(&client);
    }
}

#[test]
fn a_task_that_is_back_has_the_last_state_that_its_framework_was_told() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.update(&agent, &launched, TaskRunning, TaskRunning);
    fall_silent(&mut cluster);
    cluster.reregister(&agent, same(&client), &[(&launched, TaskFinished)]);
    assert_eq!(cluster.updates(&client).pop().unwrap(), "t TASK_RUNNING REASON_AGENT_REREGISTERED");
}

#[test]
fn a_kill_outlasts_the_time_in_which_its_agent_is_unreachable() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.call(&client, "KILL", named("t", None)).unwrap();
    fall_silent(&mut cluster);
    for _ in 0..2 {
        let agent = cluster.reregister(&agent, same(&client), &[(&launched, TaskRunning)]);
        assert!(matches!(cluster.orders(&agent).last(), Some(Message::Kill(kill)) if kill.run == launched.run));
    }
}
