use mesolith_containerizer::Event;
use mesolith_hooks::{Outcome, Point};
use serde_json::json;

use super::{
    harness::{Machine, SECOND, config},
    volumes::{convert, disk, volume},
};
use crate::{Config, Effect, Reconfiguration::*, RecoveryError};

const GONE: &str = "t1 TASK_GONE REASON_AGENT_RESTARTED";

fn unknown_exit(machine: &mut Machine) {
    machine.process(|container| Event::Exited { container, status: None, stderr_tail: None });
}

#[test]
fn a_launch_that_hooks_hold_is_dropped_by_a_restart_and_one_that_may_have_run_is_gone() {
    for (point, has_answered) in
        [Point::ExecutorEnvironment, Point::PostFetch].map(|own| [(own, false), (own, true)]).concat()
    {
        let mut machine = Machine::new(&[point]);
        machine.launch(1, json!({}));
        if point == Point::PostFetch {
            machine.process(Event::Prepared);
        }
        if has_answered {
            machine.answer(0, |_| Outcome::Passed { subject: None, changed_by: Vec::new() });
        }
        machine.restart();
        has_answered.then(|| unknown_exit(&mut machine));
        assert_eq!(machine.connect()[1], if has_answered { GONE } else { "t1 TASK_DROPPED REASON_AGENT_RESTARTED" });
    }
}

#[test]
fn an_executor_whose_end_nobody_saw_leaves_its_tasks_gone() {
    let mut machine = Machine::new(&[]).with_executor();
    machine.restart();
    unknown_exit(&mut machine);
    assert_eq!(machine.connect(), ["register", GONE]);
}

#[test]
fn a_task_that_the_recovery_timeout_has_killed_says_so() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({}));
    machine.restart();
    machine.process(Event::Expired);
    machine.exited(9);
    assert_eq!(machine.connect()[1], "t1 TASK_FAILED REASON_EXECUTOR_TERMINATED");
    assert!(machine.message_of(1).ends_with("--recovery_timeout"));
}

#[test]
fn a_reboot_loses_the_tasks_and_keeps_the_id_the_volumes_and_the_updates() {
    let mut machine = Machine::new(&[]).with_executor();
    convert(&mut machine, &disk(), &volume());
    machine.launch(2, json!({}));
    machine.started();
    machine.store.rebooted = true;
    machine.restart();
    assert_eq!(machine.agent.processes().len(), 0);
    assert_eq!(machine.connect(), ["register", GONE, "t2 TASK_STARTING"]);
    assert!(machine.registration().info.id.is_some() && machine.registration().estate.is_some());
    assert_eq!(machine.drain(2), ["t2 TASK_RUNNING", "t2 TASK_GONE REASON_AGENT_RESTARTED"]);
    assert!(machine.message_of(2).contains("machine was started again"));
}

/// An agent whose task takes 1 cpu, and whose volume takes 8 MB.
fn busy() -> Machine {
    let mut machine = Machine::new(&[]);
    convert(&mut machine, &disk(), &volume());
    machine.run(1, json!({}));
    (machine.config.attributes, machine.config.recovery.reconfiguration) = ("a:x;r:[1-5]".parse().unwrap(), Fit);
    machine.restart();
    machine
}

#[test]
fn each_policy_allows_its_changes_and_a_refusal_names_the_cause() {
    type Change = fn(&mut Config);
    let changes: [(Change, _, _); 10] = [
        (|own| own.attributes = "r:[1-5];a:x".parse().unwrap(), Some(Equal), ""),
        (|own| own.resources = "cpus:9;mem:1;disk(dev):65".parse().unwrap(), Some(Additive), "resources have changed"),
        (|own| own.attributes = "a:x;r:[0-9];b:1".parse().unwrap(), Some(Additive), "attributes have changed"),
        (
            |own| own.domain = Some(mesolith_model::Domain { region: "r".into(), zone: "z".into() }),
            Some(Additive),
            "domain",
        ),
        (|own| own.resources = "cpus:1;disk(dev):8".parse().unwrap(), Some(Fit), "resources have changed"),
        (|own| own.attributes = "a:x;r:[2-9]".parse().unwrap(), Some(Fit), "attributes have changed"),
        (|own| own.node.hostname = "other".into(), Some(Fit), "hostname has changed"),
        (|own| own.resources = "cpus:0.75;disk(dev):8".parse().unwrap(), None, "resources"),
        (|own| own.resources = "cpus:8;disk(dev):7".parse().unwrap(), None, "resources"),
        (|own| own.node.address.set_port(1), None, "port has changed"),
    ];
    for (number, (change, strictest, cause)) in changes.into_iter().enumerate() {
        for policy in [Equal, Additive, Fit] {
            let mut machine = busy();
            change(&mut machine.config);
            machine.config.recovery.reconfiguration = policy;
            match (machine.try_restart(), strictest.is_some_and(|strictest| policy as u8 >= strictest as u8)) {
                (Err(RecoveryError::Reconfigured(said)), false) => assert!(said.starts_with(cause), "{said}"),
                (Ok(_), true) => {
                    machine.config.recovery.reconfiguration = Equal;
                    machine.restart();
                    let snapshot = machine.agent.snapshot();
                    assert!(
                        snapshot.id.is_some() && snapshot.total.volumes().count() == 1 && !snapshot.used.is_empty()
                    );
                }
                (outcome, _) => panic!("change {number} under {policy:?}: {outcome:?}"),
            }
        }
    }
}

#[test]
fn a_changed_agent_with_no_task_to_lose_starts_as_a_new_one() {
    let (mut bare, mut rebooted) = (Machine::new(&[]), busy());
    rebooted.store.rebooted = true;
    for (machine, volumes) in [(&mut bare, 0), (&mut rebooted, 1)] {
        machine.config = Config { resources: "cpus:2;disk(dev):9".parse().unwrap(), ..config() };
        (0..2).for_each(|_| machine.restart());
        let snapshot = machine.agent.snapshot();
        assert_eq!((snapshot.id, snapshot.total.volumes().count(), machine.store.tasks.len()), (None, volumes, 0));
    }
}

#[test]
fn any_record_that_is_damaged_stops_a_strict_agent_and_costs_another_only_its_part() {
    let full = || {
        let mut machine = Machine::new(&[]).with_executor();
        convert(&mut machine, &disk(), &volume());
        machine.run(2, json!({}));
        machine.launch(3, json!({}));
        machine.started();
        machine.exited(0);
        machine
    };
    let mut survivors = Vec::new();
    for position in 0..full().store.durable.len() + full().store.tasks.len() {
        let mut machine = full();
        *machine.store.durable.values_mut().chain(machine.store.tasks.values_mut()).nth(position).unwrap() = vec![255];
        assert!(matches!(machine.try_restart(), Err(RecoveryError::Damaged(_))));
        machine.config.recovery.strict = false;
        machine.restart();
        assert!(machine.agent.metrics(machine.now).get("slave/recovery_errors") >= Some(1.0));
        machine.config.recovery.strict = true;
        machine.restart();
        machine.connect();
        survivors.push(machine.registration().tasks.len());
    }
    // The estate, the identity, the framework, three containers, three tasks and three updates.
    assert_eq!(survivors, [3, 0, 0, 2, 2, 2, 2, 2, 2, 3, 3, 3]);
}

#[test]
fn recovery_lasts_until_the_last_old_container_is_reported_and_a_sandbox_is_kept_until_its_end_is_heard() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({}));
    machine.restart();
    machine.wait(SECOND);
    machine.exited(0);
    [0, 5].into_iter().for_each(|seconds| _ = machine.wait(SECOND * seconds));
    assert_eq!(machine.agent.metrics(machine.now).get("slave/recovery_time_secs"), Some(1.0));

    let sandbox = machine.launches[0].sandbox.clone();
    assert!(machine.agent.sandboxes().eq([sandbox.clone()]));
    machine.connect();
    machine.acknowledge(1);
    assert!(machine.effects.contains(&Effect::Release(sandbox)));
}
