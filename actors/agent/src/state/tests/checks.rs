use mesolith_containerizer::checks::Outcome;
use serde_json::{Value, json};

use super::harness::{Machine, NOTHING, SECOND, merged};
use crate::{Effect, ProbeId, state::checking::MOST_PENDING};

const HEALTH: &str = "t1 TASK_RUNNING REASON_TASK_HEALTH_CHECK_STATUS_UPDATED";

fn health_check(fields: Value) -> Value {
    let timing = json!({"delay_seconds": 1, "interval_seconds": 1, "timeout_seconds": 5, "grace_period_seconds": 0});
    merged(timing, fields)
}

/// The task 1 runs, with a variable and a user of its own.
fn checked(fields: Value) -> Machine {
    let mut machine = Machine::new(&[]);
    let command = json!({"value": "true", "user": "you", "environment": {"variables": {"name": "A", "value": "b"}}});
    machine.run(1, merged(json!({"command": command}), fields));
    machine
}

fn with_command(failures: u32) -> Machine {
    checked(
        json!({"health_check": health_check(json!({"command": {"value": "probe", "user": "root"}, "consecutive_failures": failures}))}),
    )
}

fn probe(machine: &mut Machine, status: i32) -> Vec<String> {
    assert!(machine.wait(SECOND).contains(&"launch".into()));
    machine.exited(status)
}

fn next_probe(machine: &mut Machine) -> ProbeId {
    assert_eq!(machine.wait(SECOND), ["probe"]);
    let Some(Effect::Probe(id, ..)) = machine.effects.last() else { panic!() };
    *id
}

#[test]
fn failures_are_counted_across_a_restart_by_a_command_that_runs_as_the_task_does() {
    let mut machine = with_command(2);
    assert_eq!(probe(&mut machine, 1 << 8), [HEALTH]);
    machine.drain(1);
    machine.restart();
    machine.connect();
    machine.started_at(0);
    assert_eq!(probe(&mut machine, 1 << 8), [HEALTH, "terminate"]);
    let (task, visit) = (&machine.launches[0], &machine.launches[2]);
    assert_eq!((&visit.user, &visit.environment, &visit.sandbox), (&task.user, &task.environment, &task.sandbox));
    assert!(visit.confinement.parent.as_ref().is_some_and(|own| own.is_visit) && !visit.survives_agent);

    machine.exited_at(0, 15);
    assert_eq!(machine.drain(1), ["t1 TASK_KILLING", "t1 TASK_KILLED REASON_TASK_HEALTH_CHECK_STATUS_UPDATED"]);
    assert_eq!(machine.updates[&1].healthy, Some(false));
    assert!(machine.message_of(1).contains("2 of 2"), "{}", machine.message_of(1));
}

#[test]
fn a_command_that_takes_too_long_is_killed_and_one_that_dies_with_its_task_does_not_count() {
    let mut machine = with_command(2);
    machine.wait(SECOND);
    assert_eq!(machine.wait(SECOND * 5), ["kill", HEALTH]);
    assert_eq!(machine.exited(9), NOTHING);

    let mut machine = with_command(1);
    assert_eq!((probe(&mut machine, 9), machine.exited_at(0, 0)), (vec![], vec!["t1 TASK_FINISHED".to_owned()]));
    let mut machine = with_command(2);
    assert_eq!([(); 2].map(|()| probe(&mut machine, 9)).concat(), [HEALTH]);
}

#[test]
fn updates_that_nobody_acknowledges_stay_few_and_the_last_is_the_latest() {
    let mut machine = with_command(1000);
    (0..100).for_each(|_| _ = probe(&mut machine, 1 << 8));
    probe(&mut machine, 0);
    machine.restart();
    machine.connect();
    assert_eq!((machine.drain(1).len() + 1, machine.updates[&1].healthy), (MOST_PENDING, Some(true)));
}

#[test]
fn a_port_is_probed_until_the_task_is_killed_and_each_status_has_the_last_result() {
    let mut machine =
        checked(json!({"check": {"type": "TCP", "tcp": {"port": 80}, "delay_seconds": 1, "interval_seconds": 1}}));
    let result = |machine: &Machine| machine.updates[&1].check_status.unwrap().tcp.unwrap().succeeded;
    assert_eq!(result(&machine), None);
    let id = next_probe(&mut machine);
    machine.agent.probed(id, Outcome::Connected, machine.now);
    assert_eq!(machine.outcome(), ["t1 TASK_RUNNING REASON_TASK_CHECK_STATUS_UPDATED"]);
    machine.drain(1);

    let id = next_probe(&mut machine);
    assert_eq!(machine.kill(1, None), ["endprobe", "t1 TASK_KILLING", "terminate"]);
    machine.agent.probed(id, Outcome::Refused("closed".into()), machine.now);
    machine.exited(15);
    assert_eq!((machine.drain(1), result(&machine)), (vec!["t1 TASK_KILLED".to_owned()], Some(true)));
}
