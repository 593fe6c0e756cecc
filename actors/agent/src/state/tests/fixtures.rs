//! The stores of each format, as a real agent left them. Every later version must open them whole.
//!
//! That agent had reserved a cpu and made a volume. The task `runs` was running, `ended` had exited with none of its
//! updates acknowledged, and `queued` was waiting for its executor. From format 2 on, the reservation has the
//! operation id `reserve`, and the agent is being drained. That of format 3 ran something else: the group of `checked`,
//! which had passed its health check, and `plain`, in which the containers `runs` and `ended` were nested.

use std::{fs, path::Path};

use mesolith_containerizer::Event;
use mesolith_wire::{
    link::{Registered, to_agent::Message as Order},
    v1::TaskState::*,
};

use super::harness::{Machine, config};
use crate::{Agent, Config, Life, stores::Stores};

fn open(format: u32) -> Machine {
    let (work_dir, mut machine) = (tempfile::tempdir().unwrap(), Machine::new(&[]));
    fs::create_dir(work_dir.path().join("meta")).unwrap();
    for name in ["agent.db", "tasks.db"] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/format-{format}/{name}"));
        fs::copy(fixture, work_dir.path().join("meta").join(name)).unwrap();
    }
    let resources = "cpus:8;mem:64;disk(dev):64;ports:[31000-32000]".parse().unwrap();
    let mut config = Config { work_dir: work_dir.path().into(), resources, ..config() };
    config.node.address.set_port(25051);
    let new = Agent::new(config.clone().into(), None, uuid::Uuid::new_v4, machine.now);
    machine.agent = Stores::open(&config).unwrap().recover(new, &config).unwrap();
    machine.open_link();
    machine.outcome();
    machine
}

#[test]
fn every_format_opens_whole() {
    for (format, states) in [(1, [TaskRunning, TaskFailed, TaskStaging]), (2, [TaskRunning, TaskFailed, TaskKilled])] {
        let mut machine = open(format);
        let (account, snapshot) = (machine.registration().clone(), machine.agent.snapshot());
        let tasks = account.tasks.iter().map(|held| (held.task.task_id.value.as_str(), held.task.state()));
        assert!(tasks.eq(["runs", "ended", "queued"].into_iter().zip(states)), "{:?}", account.tasks);
        assert_eq!((account.executors.len(), machine.agent.processes().len()), (1, 2));
        assert_eq!((account.estate.unwrap().ledger.len(), snapshot.total.volumes().count()), (1, 1));
        assert_eq!((account.operations.len(), snapshot.drain.is_some()), (usize::from(format > 1), format > 1));

        let (agent_id, ended) = (account.info.id.unwrap().value, account.tasks[1].run);
        machine.order(Order::Registered(Registered { agent_id, ..Default::default() }));
        assert_eq!((machine.drain(ended).len(), machine.message_of(ended)), (2, "Command exited with status 3"));
    }
}

#[test]
fn groups_checks_and_nested_containers_open_whole() {
    let mut machine = open(3);
    let account = machine.registration().clone();
    assert_eq!((account.tasks.len(), account.executors.len(), machine.agent.processes().len()), (2, 1, 4));
    let addresses: Vec<_> = machine.agent.nested.all.keys().cloned().collect();
    let lives: Vec<_> = addresses.iter().map(|address| machine.agent.watch(address).unwrap().life).collect();
    assert!(matches!(&lives[..], [Life::Ended(end), Life::Starting] if end.exit_status == Some(3 << 8)), "{lives:?}");

    machine.order(Order::Registered(Registered { agent_id: account.info.id.unwrap().value, ..Default::default() }));
    let [checked, plain] = [0, 1].map(|position| account.tasks[position].run);
    for (run, status) in [(plain, 1 << 8), (checked, 15)] {
        let container = machine.agent.containers[&mesolith_model::Run(run)].facts.id.clone();
        machine
            .agent
            .container_event(Event::Exited { container, status: Some(status), stderr_tail: None }, machine.now);
    }
    machine.outcome();
    assert_eq!((machine.updates[&checked].state(), machine.updates[&checked].healthy), (TaskKilled, Some(true)));
}
