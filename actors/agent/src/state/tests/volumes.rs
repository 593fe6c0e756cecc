use mesolith_containerizer::{Event, Stage};
use mesolith_model::Run;
use mesolith_wire::{
    link::{self, to_agent::Message as Order},
    store::chore::Kind,
};
use serde_json::{Value, json};

use super::harness::{Machine, merged, message};
use crate::Effect;

pub fn disk() -> Value {
    json!({"name": "disk", "type": "SCALAR", "scalar": {"value": 8}, "reservations": {"type": "STATIC", "role": "dev"}})
}

pub fn volume() -> Value {
    merged(disk(), json!({"disk": {"persistence": {"id": "logs"}, "volume": {"container_path": "data", "mode": "RW"}}}))
}

pub fn convert(machine: &mut Machine, from: &Value, to: &Value) -> Vec<(Kind, String)> {
    machine.order(Order::Convert(link::Convert {
        consumed: vec![message(from)],
        produced: vec![message(to)],
        ..Default::default()
    }));
    let estates = machine
        .effects
        .iter()
        .filter_map(|effect| if let Effect::Estate(estate) = effect { Some(estate) } else { None });
    estates
        .flat_map(|estate| &estate.chores)
        .map(|chore| (chore.kind(), String::from_utf8_lossy(&chore.folder).into()))
        .collect()
}

fn linked(machine: &mut Machine, run: u64, outcome: Result<(), String>) -> Vec<String> {
    machine.agent.linked(Run(run), outcome, machine.now);
    machine.outcome()
}

#[test]
fn a_volume_gets_a_folder_and_loses_it_only_when_it_is_destroyed() {
    let (mut machine, folder) = (Machine::new(&[]), "/work_dir/volumes/roles/dev/logs".to_owned());
    assert_eq!(convert(&mut machine, &volume(), &disk()), []);
    assert_eq!(convert(&mut machine, &disk(), &volume()), [(Kind::Make, folder.clone())]);
    assert_eq!(convert(&mut machine, &volume(), &volume()), []);
    assert_eq!(convert(&mut machine, &volume(), &disk()), [(Kind::Remove, folder)]);
}

#[test]
fn a_command_starts_only_once_its_volume_is_linked() {
    let mut machine = Machine::new(&[]);
    convert(&mut machine, &disk(), &volume());
    machine.launch(1, json!({"resources": volume()}));
    assert_eq!(machine.process(Event::Prepared), ["link"]);
    assert_eq!(linked(&mut machine, 1, Err("no room".into())), ["kill"]);
    machine.process(|container| Event::Failed { container, stage: Stage::Cancelled, message: String::new() });
    assert_eq!(machine.message_of(1), "no room");

    machine.launch(2, json!({"resources": volume()}));
    machine.process(Event::Prepared);
    assert_eq!(linked(&mut machine, 2, Ok(())), ["resume"]);
}

#[test]
fn a_shared_volume_is_handed_to_tasks_that_start_together() {
    let (mut machine, shared) = (Machine::new(&[]), merged(volume(), json!({"shared": {}})));
    convert(&mut machine, &disk(), &shared);
    (1..=2).for_each(|run| _ = machine.launch(run, json!({"resources": shared})));
    assert!((1..=2).all(|run| machine.agent.links_of(Run(run))[0].hand_over));
}

#[test]
fn an_executor_sees_a_tasks_volume_while_that_task_lives() {
    let mut machine = Machine::new(&[]).with_executor();
    convert(&mut machine, &disk(), &volume());
    assert_eq!(machine.launch_on_executor(2, false, json!({"resources": volume()})), ["link"]);
    assert_eq!(machine.launch_on_executor(3, false, json!({})).len(), 0);
    assert_eq!(linked(&mut machine, 2, Ok(())), ["LAUNCH t2", "LAUNCH t3"]);
    assert_eq!(machine.report(2, "TASK_FINISHED", 1).unwrap(), ["unlink", "t2 TASK_FINISHED", "ACKNOWLEDGED"]);
}
