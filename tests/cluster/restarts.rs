//! Daemons that are killed and started again, and links that break.

use std::{fs, process::Command};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{BINARY, Cluster, Scheduler, eventually, is_alive, read_pid, wait_gone};

const UNTIL_TOLD: &str = "echo $$ > pid; until [ -s code ]; do sleep 0.05; done; exit $(cat code)";

#[test]
fn an_agent_dials_a_restarted_master_and_brings_its_tasks() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", UNTIL_TOLD);
    scheduler.until("t", "TASK_RUNNING");

    master.stop(Signal::KILL);
    master.start(&[]);
    eventually("the agent's return", || (master.metric("master/tasks_running") == 1.0).then_some(()));
    let mut scheduler = Scheduler::subscribe(&master, json!({"id": {"value": scheduler.id}}));
    assert_eq!(master.metric("master/cpus_used"), 0.5);
    fs::write(agent.sandbox(&scheduler.id, "t").join("code"), "0").unwrap();
    scheduler.until("t", "TASK_FINISHED");
}

#[test]
fn checkpointed_tasks_outlive_their_agent_and_report_their_true_exit_status() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    let [(ends, ended), (_, lives)] = ["ends", "lives"].map(|id| {
        scheduler.launch(id, UNTIL_TOLD);
        scheduler.until(id, "TASK_RUNNING");
        let sandbox = agent.sandbox(&scheduler.id, id);
        (sandbox.join("code"), read_pid(&sandbox.join("pid")))
    });
    let id = agent.get("/state").json()["id"].take();

    agent.stop(Signal::KILL);
    fs::write(ends, "42").unwrap();
    wait_gone(ended);
    assert!(agent.complaint(&["--attributes=rack:other"]).contains("attributes have changed"));
    agent.start(&["--attributes="]);

    assert_eq!((agent.get("/state").json()["id"].take(), is_alive(lives)), (id, true));
    assert_eq!(scheduler.until("ends", "TASK_FAILED")["message"], "Command exited with status 42");
    scheduler.send("KILL", json!({"task_id": {"value": "lives"}}));
    scheduler.until("lives", "TASK_KILLED");
}

#[test]
fn other_tasks_end_with_their_agent() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", UNTIL_TOLD);
    scheduler.until("t", "TASK_RUNNING");
    let pid = read_pid(&agent.sandbox(&scheduler.id, "t").join("pid"));

    agent.stop(Signal::KILL);
    assert_eq!(scheduler.until("t", "TASK_LOST")["reason"], "REASON_AGENT_DISCONNECTED");
    wait_gone(pid);
    agent.start(&[]);
    eventually("the resources to be free", || (master.metric("master/cpus_used") == 0.0).then_some(()));
}

#[test]
fn a_silent_agent_is_unreachable_and_comes_back_with_its_tasks() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=3"]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", UNTIL_TOLD);
    scheduler.until("t", "TASK_RUNNING");

    agent.signal(Signal::STOP);
    scheduler.until("t", "TASK_UNREACHABLE");
    agent.signal(Signal::CONT);
    assert_eq!(scheduler.until("t", "TASK_RUNNING")["state"], "TASK_RUNNING");
    assert_eq!(master.metric("master/slave_reregistrations"), 1.0);
}

#[test]
fn a_master_that_misses_too_many_agents_stops_and_keeps_them() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    cluster.agent(&master, &[]).stop(Signal::KILL);
    master.stop(Signal::KILL);
    let complaint = master.complaint(&["--agent_reregister_timeout=10ms", "--recovery_agent_removal_limit=50%"]);
    assert!(complaint.contains("1 of the 1 agents in the registry have not come back"), "{complaint}");
    master.start(&["--agent_reregister_timeout=10mins"]);
    assert_eq!(master.metric("master/slaves_recovering"), 1.0);
}

#[test]
fn the_command_line_lists_an_unreachable_agent_and_can_give_it_up() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=1"]);
    let mut agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    scheduler.launch("web.10", UNTIL_TOLD);
    scheduler.until("web.10", "TASK_RUNNING");
    let says = |line: &str| {
        let output = Command::new(BINARY).args(line.split(' ')).args(["--master", &master.address]).output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    assert!(says("kill web.1").contains("no task has"));

    agent.signal(Signal::STOP);
    scheduler.until("web.10", "TASK_UNREACHABLE");
    assert!(says("agents").contains(" unreachable "));
    assert!(says("drain S0 --gone --wait").ends_with("is removed.\n"));
    scheduler.until("web.10", "TASK_GONE_BY_OPERATOR");
    assert!(agent.stop(Signal::CONT).success());
}
