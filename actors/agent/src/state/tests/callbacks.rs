use mesolith_model::{
    AgentId, CallError,
    executor::{Call, Caller, Standing, Subscription},
};
use mesolith_wire::link;
use serde_json::json;

use super::harness::{Machine, NOTHING, SECOND};
use crate::{Effect, StreamId};

fn caller() -> Caller {
    Caller { framework: "f".into(), executor: "e".into() }
}

fn started() -> Machine {
    let mut machine = Machine::new(&[]);
    machine.launch_on_executor(1, true, json!({}));
    machine.started();
    machine
}

fn subscribe(machine: &mut Machine, callback: &str) -> Result<Vec<String>, CallError> {
    let own = Subscription { callback: Some(callback.into()), refuses_groups: true, ..Subscription::default() };
    machine.agent.subscribe(&caller(), StreamId(1000), own, machine.now).map(|()| machine.outcome())
}

#[test]
fn a_callback_outlasts_a_restart_and_is_used_once_the_process_is_found() {
    let mut machine = started();
    assert_eq!(machine.agent.standing(&caller()), Standing::Awaited);
    assert_eq!(subscribe(&mut machine, "there").unwrap(), ["SUBSCRIBED", "LAUNCH t1"]);
    let called =
        |has_stream| Standing::Called { callback: "there".into(), has_stream, agent: AgentId::parse("a").unwrap() };
    assert_eq!(machine.agent.standing(&caller()), called(true));
    assert_eq!(machine.try_restart().unwrap(), NOTHING);
    assert_eq!(machine.agent.standing(&caller()), called(false));
    assert_eq!(machine.started(), ["invite"]);
    assert!(machine.effects.contains(&Effect::Invite(caller(), "there".into())));
    machine.exited(0);
    assert_eq!(machine.agent.standing(&caller()), Standing::Unknown);
}

#[test]
fn nobody_else_speaks_for_an_executor_with_a_callback() {
    let mut machine = started();
    subscribe(&mut machine, "there").unwrap();
    assert!(subscribe(&mut machine, "elsewhere").is_err() && machine.agent.export_sender(&caller()).is_err());
    assert!(machine.call("SUBSCRIBE", json!({})).is_err() && machine.report(1, "TASK_FAILED", 1).is_err());
    assert_eq!(machine.agent.call_from(&caller(), Some("there"), Call::Message(vec![]), machine.now), Ok(None));
    assert_eq!(machine.outcome(), ["data"]);
}

#[test]
fn nobody_with_a_callback_speaks_for_an_executor_that_has_subscribed_without() {
    let mut machine = Machine::new(&[]).with_executor();
    assert_eq!(machine.agent.standing(&caller()), Standing::Subscribed);
    assert!(subscribe(&mut machine, "there").is_err());
    assert!(machine.agent.call_from(&caller(), Some("there"), Call::Message(vec![]), machine.now).is_err());
}

#[test]
fn a_group_fails_whole_on_an_executor_that_cannot_take_it_and_later_tasks_go_on() {
    let mut machine = started();
    machine.launch_group(&[2, 3], false, json!({"type": "CUSTOM", "command": {"value": "./e"}}), json!({}));
    machine.launch_on_executor(4, false, json!({}));
    let refused = |run| format!("t{run} TASK_ERROR REASON_TASK_GROUP_INVALID");
    assert_eq!(
        subscribe(&mut machine, "there").unwrap(),
        ["SUBSCRIBED", "LAUNCH t1", &refused(2), &refused(3), "LAUNCH t4"]
    );
}

#[test]
fn a_remark_reaches_the_tasks_only_if_their_executor_has_not_subscribed_since() {
    for subscribes in [false, true] {
        let mut machine = started();
        machine.agent.remark_on(&caller(), "It was refused".into());
        if subscribes {
            subscribe(&mut machine, "there").unwrap();
            machine.agent.remark_on(&caller(), "It was refused".into());
        }
        machine.wait(SECOND * 60);
        machine.exited(9);
        assert_eq!(machine.message_of(1).contains(". It was refused. Its stderr"), !subscribes);
    }
}

#[test]
fn a_message_that_has_not_passed_the_master_is_taken_only_while_frameworks_need_not_authenticate() {
    let mut machine = Machine::new(&[]).with_executor();
    let relay = |machine: &mut Machine| machine.agent.relay_unproven(&caller(), vec![1]).map(|()| machine.outcome());
    assert_eq!(relay(&mut machine).unwrap(), ["MESSAGE"]);
    machine.open_link();
    assert!(matches!(relay(&mut machine), Err(CallError::Unavailable(_))));
    machine.admit(link::Registered { authenticates_frameworks: Some(true), ..Default::default() });
    assert!(relay(&mut machine).unwrap_err().to_string().contains("through the master"));
}
