use mesolith_wire::{
    link::{self, to_agent::Message as Order},
    v1,
};
use serde_json::{Value, json};

use super::harness::{Machine, NOTHING, SECOND, message};
use crate::Effect;

fn grace(seconds: u64) -> Value {
    json!({"kill_policy": {"grace_period": {"nanoseconds": seconds * 1_000_000_000}}})
}

fn within(seconds: u64) -> v1::DrainConfig {
    message(&json!({"max_grace_period": {"nanoseconds": seconds * 1_000_000_000}}))
}

#[test]
fn a_drain_kills_within_its_grace_period_says_why_and_ends_with_the_last_task() {
    let mut machine = Machine::new(&[]);
    machine.run(1, grace(600));
    assert_eq!(machine.order(Order::Drain(within(2))), ["t1 TASK_KILLING REASON_AGENT_DRAINING", "terminate"]);
    assert_eq!(machine.launch(2, json!({})), ["t2 TASK_DROPPED REASON_AGENT_DRAINING"]);
    assert_eq!(machine.wait(SECOND * 2), ["kill"]);
    machine.exited(9);
    assert_eq!(machine.drain(1), ["t1 TASK_KILLED REASON_AGENT_DRAINING"]);
    assert_eq!((machine.agent.snapshot().drain, machine.launch(3, json!({}))), (None, vec!["launch".to_owned()]));
}

#[test]
fn a_drain_outlasts_a_restart_never_lengthens_a_grace_period_and_may_mark_tasks_gone() {
    let mut machine = Machine::new(&[]);
    machine.run(1, grace(1));
    machine.order(Order::Drain(v1::DrainConfig { mark_gone: Some(true), ..within(60) }));
    machine.acknowledge(1);
    assert_eq!(machine.try_restart().unwrap(), ["terminate"]);
    assert_eq!(machine.wait(SECOND), ["kill"]);
    machine.exited(9);
    assert_eq!(machine.connect(), ["register", "t1 TASK_GONE_BY_OPERATOR REASON_AGENT_DRAINING"]);
}

#[test]
fn an_executor_is_told_the_shorter_grace_period_and_is_shut_down_after_its_last_task() {
    let mut machine = Machine::new(&[]).with_executor();
    machine.launch_on_executor(2, false, grace(1));
    assert_eq!(machine.order(Order::Drain(within(2))), ["KILL t2", "KILL t1"]);
    let policies = machine.effects.iter().filter_map(|effect| match effect {
        Effect::Event(_, event) => Some(event.kill.as_ref()?.kill_policy.and_then(|policy| policy.grace_period)),
        _ => None,
    });
    assert_eq!(policies.collect::<Vec<_>>(), [None, within(2).max_grace_period]);
    assert_eq!(machine.report(1, "TASK_FINISHED", 1).unwrap(), ["t1 TASK_FINISHED", "ACKNOWLEDGED"]);
    let last = machine.report(2, "TASK_KILLED", 2).unwrap();
    assert_eq!(last, ["t2 TASK_KILLED REASON_AGENT_DRAINING", "SHUTDOWN", "ACKNOWLEDGED"]);
    assert_eq!(machine.wait(SECOND * 2), ["kill"]);
}

#[test]
fn an_idle_executor_is_shut_down_at_once() {
    let mut machine = Machine::new(&[]).with_executor();
    machine.report(1, "TASK_FINISHED", 1).unwrap();
    assert_eq!(machine.order(Order::Drain(Default::default())), ["SHUTDOWN"]);
}

#[test]
fn an_admission_begins_a_drain_that_was_missed_and_ends_one_that_is_over() {
    let mut machine = Machine::new(&[]);
    machine.framework["capabilities"] = json!([]);
    machine.run(1, json!({}));
    machine.open_link();
    assert_eq!(
        machine.admit(link::Registered { drain: Some(within(9)), ..Default::default() }),
        ["register", "terminate"]
    );
    machine.connect();
    assert_eq!((machine.agent.snapshot().drain, machine.wait(SECOND)), (None, NOTHING.map(String::from).into()));
}
