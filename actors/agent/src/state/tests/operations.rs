use mesolith_containerizer::{Event, Stage};
use mesolith_model::Run;
use mesolith_providers::{Report, Request};
use mesolith_wire::{
    link::{self, operation_questions::Question, to_agent::Message as Order},
    v1,
};
use serde_json::{Value, json};

use super::{
    harness::{Machine, NOTHING, SECOND, merged, message},
    volumes::{disk, volume},
};
use crate::Effect;

/// Its uuid is its id.
fn operate(machine: &mut Machine, id: &str, from: &Value, to: &Value) -> Vec<String> {
    let operation = v1::Operation {
        framework_id: Some(v1::FrameworkId { value: "f".into() }),
        info: message(&json!({"id": {"value": id}})),
        uuid: v1::Uuid { value: id.into() },
        ..Default::default()
    };
    let (consumed, produced) = (vec![message(from)], vec![message(to)]);
    machine.order(Order::Convert(link::Convert {
        consumed,
        produced,
        operation: Some(operation),
        ..Default::default()
    }))
}

fn acknowledge(machine: &mut Machine, id: &str, is_right: bool) -> Vec<String> {
    let listed = machine.agent.snapshot().operations.into_iter().find(|own| own.uuid.value == id.as_bytes());
    let status_uuid = listed.filter(|_| is_right).and_then(|own| own.latest_status.uuid).unwrap_or_default().value;
    machine.order(Order::AcknowledgeOperation(link::AcknowledgeOperation { operation_uuid: id.into(), status_uuid }))
}

#[test]
fn the_end_of_an_operation_is_told_in_order_until_it_is_acknowledged_and_outlasts_a_power_loss() {
    let (mut machine, both) = (Machine::new(&[]), ["z OPERATION_FINISHED", "a OPERATION_FINISHED"]);
    assert_eq!(operate(&mut machine, "z", &disk(), &volume()), ["estate", both[0]]);
    operate(&mut machine, "a", &volume(), &disk());
    assert_eq!(acknowledge(&mut machine, "z", false), NOTHING);
    assert_eq!([10, 19, 1].map(|seconds| machine.wait(SECOND * seconds).len()), [2, 0, 2]);
    let framework = message(&machine.framework);
    assert_eq!(machine.order(Order::FrameworkSubscribed(link::FrameworkSubscribed { framework })), both);

    let before = machine.agent.snapshot().operations;
    machine.store.rebooted = true;
    machine.restart();
    assert_eq!(machine.connect()[1..], both);
    assert_eq!(machine.registration().operations, before);
    ["z", "a"].into_iter().for_each(|id| assert_eq!(acknowledge(&mut machine, id, true), NOTHING));
    machine.restart();
    assert_eq!(machine.connect(), ["register"]);
    assert_eq!(acknowledge(&mut machine, "a provider's", true), ["acknowledge"]);
}

#[test]
fn an_operation_that_does_not_fit_is_dropped_and_the_agent_registers_again() {
    let mut machine = Machine::new(&[]);
    assert_eq!(operate(&mut machine, "a", &volume(), &disk()), ["droplink", "a OPERATION_DROPPED"]);
    assert!(machine.agent.snapshot().operations[0].latest_status.message().contains("this agent does not have"));
}

#[test]
fn questions_about_other_operations_than_its_own_go_to_the_provider_manager() {
    let mut machine = Machine::new(&[]);
    operate(&mut machine, "own", &disk(), &volume());
    for (framework, expected) in [("f", (1, 1)), ("other", (2, 0))] {
        let questions = ["own", "unknown"].map(|id| Question { operation_id: id.into(), provider_id: None }).into();
        let order = link::OperationQuestions { ticket: 1, framework_id: framework.into(), questions };
        machine.order(Order::OperationQuestions(order));
        let [Effect::Providers(Request::Questions { questions, answered })] = &machine.effects[..] else { panic!() };
        assert_eq!((questions.questions.len(), answered.len()), expected);
        assert!(answered.iter().all(|status| status.uuid.is_none() && status.message.is_some()));
    }
}

fn published(machine: &mut Machine, run: u64, outcome: Result<(), String>) -> Vec<String> {
    machine.agent.providers_reported(Report::Published { run: Run(run), outcome }, machine.now);
    machine.outcome()
}

fn provided(resource: Value) -> Value {
    json!({"resources": merged(resource, json!({"provider_id": {"value": "p"}}))})
}

#[test]
fn a_command_starts_only_once_its_provider_has_published_and_fails_if_that_cannot() {
    let mut machine = Machine::new(&[]);
    machine.launch(1, provided(disk()));
    assert_eq!(machine.process(Event::Prepared), ["publish"]);
    assert_eq!(published(&mut machine, 1, Ok(())), ["resume"]);

    machine.launch(2, provided(disk()));
    machine.process(Event::Prepared);
    let [Effect::Providers(Request::Publish { needed, in_use, .. })] = &machine.effects[..] else { panic!() };
    assert_eq!(needed, in_use);
    assert_eq!(published(&mut machine, 2, Err("no spindle".into())), ["kill"]);
    let failed = machine.process(|container| Event::Failed { container, stage: Stage::Cancelled, message: "".into() });
    assert_eq!((&*failed[0], machine.message_of(2)), ("t2 TASK_FAILED REASON_CONTAINER_LAUNCH_FAILED", "no spindle"));
}

#[test]
fn an_executor_gets_a_task_once_it_is_published_and_linked_unless_it_was_killed_meanwhile() {
    let mut machine = Machine::new(&[]).with_executor();
    assert_eq!(machine.launch_on_executor(2, false, provided(disk())), ["publish"]);
    machine.launch_on_executor(3, false, provided(disk()));
    assert_eq!(machine.kill(2, None).last().unwrap(), "publish");
    assert_eq!(published(&mut machine, 2, Ok(())), NOTHING);
    assert_eq!(published(&mut machine, 3, Ok(())), ["LAUNCH t3"]);
    machine.launch_on_executor(4, false, provided(volume()));
    assert_eq!(published(&mut machine, 4, Ok(())), ["link"]);
}
