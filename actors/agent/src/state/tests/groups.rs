use mesolith_containerizer::{Command, Event, Stage};
use mesolith_hooks::Point;
use mesolith_wire::link::{self, to_agent::Message as Order};
use serde_json::{Value, json};

use super::{
    harness::{EXECUTOR, Machine, NOTHING, SECOND},
    hooks::{pass, veto},
    volumes::{convert, disk, volume},
};
use crate::{Effect, Life, state::nested::Address};

fn launch(machine: &mut Machine, runs: &[u64]) -> Vec<String> {
    machine.launch_group(runs, runs[0] == 1, json!({}), json!({}))
}

fn custom() -> Value {
    json!({"type": "CUSTOM", "command": {"value": "./e"}})
}

/// The pod is launch 0, and each task the launch with its number. 1 and 2 are one group, and 3 is another.
fn two_groups() -> Machine {
    let mut machine = Machine::new(&[]);
    launch(&mut machine, &[1, 2]);
    launch(&mut machine, &[3]);
    (0..=3).for_each(|position| _ = machine.started_at(position));
    (1..=3).for_each(|run| _ = machine.drain(run));
    machine
}

#[test]
fn tasks_start_within_their_pod_once_that_runs_and_it_ends_with_the_last() {
    let mut machine = Machine::new(&[]);
    assert_eq!(launch(&mut machine, &[1, 2]), ["launch"]);
    assert_eq!(machine.started(), ["launch", "launch"]);
    let [pod, first, _] = &machine.launches[..] else { panic!() };
    assert_eq!((pod.program.as_str(), pod.confinement.allowance.cpus), ("", 2.5));
    assert_eq!(first.sandbox, pod.sandbox.join(format!("containers/{}", first.container)));
    let (place, target) = ("tasks/t1".into(), format!("../containers/{}", first.container).into());
    assert!(machine.effects.contains(&Effect::Alias { sandbox: pod.sandbox.clone(), place, target }));
    assert!(machine.call("SUBSCRIBE", json!({})).is_err());

    (1..=2).for_each(|position| _ = machine.started_at(position));
    assert_eq!(machine.exited_at(1, 0), ["t1 ended"]);
    assert_eq!(machine.exited_at(2, 0), ["t2 ended", "kill"]);
    assert_eq!(launch(&mut machine, &[3]), ["t3 TASK_DROPPED REASON_EXECUTOR_TERMINATED"]);
    assert_eq!(machine.exited_at(0, 0), ["executorexited"]);
    (1..=3).for_each(|run| _ = machine.drain(run));
    let history = &machine.agent.snapshot().completed_frameworks[0].completed;
    assert_eq!((history.len(), history[0].completed_tasks.len(), machine.store.tasks.len()), (1, 2, 0));
}

#[test]
fn a_failed_task_takes_its_group_along_and_no_other_also_across_a_restart() {
    let mut machine = two_groups();
    assert_eq!(machine.exited_at(1, 1 << 8), ["t1 TASK_FAILED", "t2 TASK_KILLING", "terminate"]);
    machine.drain(2);
    machine.restart();
    machine.connect();
    assert_eq!([0, 2, 3].map(|position| machine.started_at(position)).concat(), ["terminate"]);
    assert_eq!(machine.wait(SECOND * 3), ["kill"]);
    assert_eq!(machine.exited_at(2, 9), ["t2 TASK_KILLED"]);
    assert!(machine.message_of(2).ends_with("Another task of its group has failed or was killed"));
    assert_eq!(launch(&mut machine, &[4]), ["launch"]);
}

#[test]
fn a_kill_before_the_pod_runs_ends_the_group_and_a_pod_that_cannot_start_fails_its_tasks() {
    let mut machine = Machine::new(&[]);
    launch(&mut machine, &[1, 2]);
    launch(&mut machine, &[3, 4]);
    let killed = |run| format!("t{run} TASK_KILLED REASON_TASK_KILLED_DURING_LAUNCH");
    assert_eq!(machine.kill(2, None), [killed(2), killed(1)]);
    let lines = machine.process(|container| Event::Failed { container, stage: Stage::Sandbox, message: "full".into() });
    let failed = |run| format!("t{run} TASK_FAILED REASON_CONTAINER_LAUNCH_FAILED");
    assert_eq!(lines, [failed(3), failed(4), "executorexited".into()]);
    assert_eq!(machine.message_of(4), "Could not make the sandbox of the executor e: full");
}

#[test]
fn a_shutdown_kills_the_tasks_and_the_pod_after_its_own_grace_period_at_the_latest() {
    let mut machine = two_groups();
    let lines = machine.order(Order::ShutdownExecutor(link::ShutdownExecutor { run: EXECUTOR }));
    assert_eq!(lines.iter().filter(|line| *line == "terminate").count(), 3);
    assert_eq!((machine.wait(SECOND * 3).len(), machine.wait(SECOND * 2)), (3, vec!["kill".to_owned()]));
}

#[test]
fn the_end_of_a_pod_is_reported_only_after_those_of_its_tasks() {
    let mut machine = two_groups();
    assert_eq!(machine.exited_at(0, 9), ["kill", "kill", "kill"]);
    (1..=2).for_each(|run| assert_eq!(machine.exited_at(run, 9), [format!("t{run} TASK_KILLED")]));
    assert_eq!(machine.exited_at(3, 9), ["t3 TASK_KILLED", "executorexited"]);
}

#[test]
fn after_a_reboot_all_tasks_of_a_pod_are_gone_and_none_was_killed() {
    let mut machine = two_groups();
    machine.store.rebooted = true;
    machine.restart();
    assert_eq!(machine.connect()[1..], [1, 2, 3].map(|run| format!("t{run} TASK_GONE REASON_AGENT_RESTARTED")));
}

#[test]
fn a_removed_framework_leaves_nothing_of_its_pod() {
    let mut machine = two_groups();
    assert_eq!(machine.order(Order::Abandon(link::Abandon { runs: vec![1, 2, 3, EXECUTOR] })), ["terminate"; 3]);
    [1, 2, 3, 0].into_iter().for_each(|position| _ = machine.exited_at(position, 15));
    assert!(machine.store.tasks.is_empty());
}

#[test]
fn a_group_starts_when_hooks_have_passed_all_its_tasks_and_one_veto_ends_them_all() {
    let mut machine = Machine::new(&[Point::PreAgentLaunchTask]);
    launch(&mut machine, &[1, 2]);
    launch(&mut machine, &[3, 4]);
    assert_eq!(machine.answer(0, pass), NOTHING);
    assert_eq!(machine.answer(0, veto), [1, 2].map(|run| format!("t{run} TASK_ERROR REASON_TASK_UNAUTHORIZED")));
    assert_eq!((machine.answer(1, pass), machine.answer(0, pass)), (vec![], vec!["launch".to_owned()]));
    assert_eq!(machine.started(), ["launch", "launch"]);
}

#[test]
fn a_pod_waits_for_a_group_that_hooks_hold() {
    let mut machine = Machine::new(&[Point::PreAgentLaunchTask]);
    launch(&mut machine, &[1]);
    machine.answer(0, pass);
    (0..=1).for_each(|position| _ = machine.started_at(position));
    launch(&mut machine, &[2]);
    assert_eq!(machine.exited_at(1, 0), ["t1 ended"]);
    assert_eq!(machine.answer(0, veto), ["t2 TASK_ERROR REASON_TASK_UNAUTHORIZED", "kill"]);
}

#[test]
fn the_volume_of_a_task_is_linked_and_served_through_the_pod_which_lets_others_mount_it() {
    let mut machine = Machine::new(&[]);
    convert(&mut machine, &disk(), &volume());
    machine.launch_group(&[1], true, json!({}), json!({"resources": volume()}));
    machine.started();
    assert_eq!(machine.launches.iter().map(|own| own.confinement.volumes.len()).collect::<Vec<_>>(), [0, 1]);
    assert!(matches!(&machine.effects[0], Effect::Container(Command::Resize(_, _, volumes)) if volumes.len() == 1));
    assert_eq!(machine.process(Event::Prepared), ["link"]);
    let Some(Effect::Link { sandbox, inner, .. }) = machine.effects.last() else { panic!() };
    assert_eq!([sandbox, &sandbox.join(inner)], [&machine.launches[0].sandbox, &machine.launches[1].sandbox]);
    let places: Vec<_> = machine.agent.volumes_of("f", "e", "latest").into_iter().map(|link| link.place).collect();
    assert_eq!(places, ["tasks/t1/data".to_owned(), format!("containers/{}/data", machine.launches[1].container)]);
}

#[test]
fn a_custom_executor_gets_a_group_in_one_event_and_a_kill_before_that_ends_all_of_it() {
    let mut machine = Machine::new(&[]);
    machine.launch_group(&[1, 2], true, custom(), json!({}));
    machine.launch_group(&[3, 4], false, custom(), json!({}));
    machine.started();
    assert_eq!(machine.kill(2, None), [1, 2].map(|run| format!("t{run} TASK_KILLED REASON_TASK_KILLED_DURING_LAUNCH")));
    assert_eq!(machine.call("SUBSCRIBE", json!({})).unwrap(), ["SUBSCRIBED", "LAUNCH_GROUP"]);
    let Some(Effect::Event(_, event)) = machine.effects.last() else { panic!() };
    assert_eq!(event.launch_group.as_ref().unwrap().task_group.tasks.len(), 2);
    assert_eq!(machine.kill(3, None), ["KILL t3"]);
}

#[test]
fn the_end_of_a_task_can_be_awaited_afterwards_until_it_is_removed() {
    let mut machine = two_groups();
    machine.exited_at(3, 0);
    machine.drain(3);
    let id = machine.updates[&3].container_status.as_ref().unwrap().container_id.clone().unwrap();
    let address = Address::parse(&id).unwrap();
    assert!(matches!(machine.agent.watch(&address).unwrap().life, Life::Ended(end) if end.exit_status == Some(0)));
    let (base, folder) = machine.agent.remove_nested(&address).unwrap().unwrap();
    assert!(base.join(folder) == machine.launches[3].sandbox && machine.agent.watch(&address).is_err());
}
