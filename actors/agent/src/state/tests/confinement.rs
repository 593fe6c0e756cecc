use mesolith_containerizer::{Allowance, Command, Event, Limit, Limitation};
use serde_json::{Value, json};

use super::harness::{Machine, message};
use crate::Effect;

fn scalars(all: &[(&str, f64)]) -> Value {
    all.iter().map(|(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}})).collect()
}

fn resizes(machine: &Machine) -> Vec<Allowance> {
    let allowance = |effect: &Effect| match effect {
        Effect::Container(Command::Resize(_, allowance, _)) => Some(*allowance),
        _ => None,
    };
    machine.effects.iter().filter_map(allowance).collect()
}

#[test]
fn a_command_gets_its_resources_and_limits_and_is_resized_only_after_a_restart() {
    let mut machine = Machine::new(&[]);
    machine.config.resources = "cpus:8;mem:64;disk:64".parse().unwrap();
    machine.config.containers.default_info = Some(message(&json!({"type": "MESOS", "hostname": "default"})));
    machine.restart();
    machine.connect();
    let resources = scalars(&[("cpus", 0.5), ("mem", 2.0), ("disk", 3.0)]);
    machine.launch(1, json!({"resources": resources, "limits": {"cpus": {"value": 2}, "mem": {"value": "Infinity"}}}));
    let given =
        Allowance { cpus: 0.5, memory: 2 << 20, disk: 3 << 20, cpu_limit: Some(2.0), memory_limit: Some(u64::MAX) };
    let confinement = &machine.launches[0].confinement;
    assert_eq!((confinement.allowance, confinement.info.as_ref().unwrap().hostname()), (given, "default"));
    machine.started();
    assert_eq!(resizes(&machine), []);
    machine.restart();
    machine.started();
    assert_eq!(resizes(&machine), [given]);
}

#[test]
fn an_executor_is_resized_as_its_tasks_come_and_go() {
    let mut machine = Machine::new(&[]).with_executor();
    let cpus = |machine: &Machine| resizes(machine).iter().map(|own| (own.cpus, own.cpu_limit)).collect::<Vec<_>>();
    machine.launch_on_executor(2, false, json!({"limits": {"cpus": {"value": 3}}}));
    assert_eq!(cpus(&machine), [(2.0, Some(4.0))]);
    machine.report(2, "TASK_FINISHED", 1).unwrap();
    assert_eq!(cpus(&machine), [(1.0, None)]);
}

#[test]
fn a_limitation_and_addresses_reach_the_last_status_also_across_a_restart() {
    let mut machine = Machine::new(&[]);
    machine.launch(1, json!({}));
    machine.process(|id| Event::Networked(id, vec![("bridge".into(), [10, 0, 0, 2].into())]));
    machine.started();
    machine.drain(1);
    machine.process(|id| Event::Limited(id, Limitation { kind: Limit::Memory, used: 5 << 20, message: "over".into() }));
    machine.restart();
    machine.connect();
    assert_eq!(machine.exited(0), ["t1 TASK_FAILED REASON_CONTAINER_LIMITATION_MEMORY"]);
    let status = &machine.updates[&1];
    assert_eq!(status.limitation, Some(message(&json!({"resources": scalars(&[("mem", 5.0)])}))));
    let network = &status.container_status.as_ref().unwrap().network_infos[0];
    assert_eq!(
        (status.message(), network.name(), network.ip_addresses[0].ip_address()),
        ("over", "bridge", "10.0.0.2")
    );
}

#[test]
fn what_this_agent_cannot_run_fails_with_the_cause() {
    let secret = json!({"name": "A", "type": "SECRET", "secret": {"type": "REFERENCE", "reference": {"name": "n"}}});
    let cases = [
        (json!({"container": {"type": "DOCKER", "docker": {"image": "i"}}}), "--containerizers=docker,mesos"),
        (json!({"resources": scalars(&[("gpus", 1.0)])}), "GPUs are not supported"),
        (json!({"command": {"value": "true", "environment": {"variables": secret}}}), "secrets by reference"),
    ];
    for (fields, cause) in cases {
        let mut machine = Machine::new(&[]);
        assert_eq!(machine.launch(1, fields), ["t1 TASK_FAILED REASON_CONTAINER_LAUNCH_FAILED"]);
        assert!(machine.message_of(1).contains(cause), "{}", machine.message_of(1));
    }
}

#[test]
fn secrets_reach_the_launch_and_no_record() {
    let mut machine = Machine::new(&[]);
    let secret = json!({"type": "VALUE", "value": {"data": "aHVudGVyMg=="}});
    let volume = json!({"mode": "RO", "container_path": "key", "source": {"type": "SECRET", "secret": secret}});
    let command =
        json!({"value": "true", "environment": {"variables": {"name": "A", "type": "SECRET", "secret": secret}}});
    let container = json!({"type": "MESOS", "volumes": volume});
    machine.run(1, json!({"container": container, "health_check": {"command": command}}));
    assert_eq!(machine.launches[0].confinement.info.as_deref(), Some(&message(&container)));
    let shown = machine.agent.snapshot().frameworks[0].containers[0].tasks[0].to_wire();
    assert!(!String::from_utf8(mesolith_wire::json::to_vec(&shown)).unwrap().contains("aHVudGVy"));
    machine.wait(std::time::Duration::from_secs(15));
    assert!(machine.launches[1].environment.contains(&("A".into(), "hunter2".into())));
}
