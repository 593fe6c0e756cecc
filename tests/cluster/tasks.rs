//! Command tasks, from the ACCEPT to the end of their processes.

use std::{fs, os::unix::fs::MetadataExt};

use serde_json::json;

use crate::harness::{Cluster, Scheduler, read_pid, wait_gone};

#[test]
fn a_task_runs_in_its_sandbox_with_its_variables_and_shows_in_both_states() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[r#"--executor_environment_variables={"REGION": "eu"}"#]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let variables = json!({"variables": [{"name": "WHO", "value": "world"}]});
    let script = "echo $WHO $REGION $MESOS_ALLOCATION_ROLE; echo oops >&2; exit 3";
    scheduler.launch_with("t", json!({"command": {"value": script, "environment": variables}}));

    assert_eq!(scheduler.until("t", "TASK_FAILED")["message"], "Command exited with status 3");
    let sandbox = agent.sandbox(&scheduler.id, "t");
    assert_eq!(fs::read_to_string(sandbox.join("stdout")).unwrap(), "world eu dev\n");
    assert_eq!(fs::read_to_string(sandbox.join("stderr")).unwrap(), "oops\n");
    let shown = &master.get("/state").json()["frameworks"][0]["completed_tasks"][0];
    let states: Vec<_> = shown["statuses"].as_array().unwrap().iter().map(|status| &status["state"]).collect();
    assert_eq!(states, ["TASK_STARTING", "TASK_RUNNING", "TASK_FAILED"]);
    assert_eq!((master.metric("master/tasks_failed"), agent.metric("slave/tasks_failed")), (1.0, 1.0));
    scheduler.offer(4.0);
}

#[test]
fn a_task_that_cannot_start_names_the_program() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    for (id, shell) in [("direct", false), ("by-shell", true)] {
        scheduler.launch_with(id, json!({"command": {"value": "no-such-program", "shell": shell}}));
        let status = scheduler.until(id, "TASK_FAILED");
        assert!(status["message"].as_str().unwrap().contains("no-such-program"), "{status}");
    }
}

#[test]
fn a_task_runs_as_its_user_and_one_of_an_unknown_user_says_so() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &["--switch_user"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch_with("stranger", json!({"command": {"value": "true", "user": "no-such-user"}}));
    assert!(scheduler.until("stranger", "TASK_DROPPED")["message"].as_str().unwrap().contains("no-such-user"));

    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped the rest: only root can run a task as another user");
    }
    scheduler.launch("t", "touch mine");
    scheduler.until("t", "TASK_FINISHED");
    assert_ne!(fs::metadata(agent.sandbox(&scheduler.id, "t").join("mine")).unwrap().uid(), 0);
}

#[test]
fn a_kill_ends_the_whole_tree_even_if_it_ignores_sigterm() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", "trap '' TERM; (setsid sh -c 'echo $$ > daemon; exec sleep 600' &); sleep 600");
    scheduler.until("t", "TASK_RUNNING");
    let daemon = read_pid(&agent.sandbox(&scheduler.id, "t").join("daemon"));

    scheduler.send("KILL", json!({"task_id": {"value": "t"}, "kill_policy": {"grace_period": {"nanoseconds": 1000}}}));
    assert_eq!(scheduler.until("t", "TASK_KILLED")["message"], "Command terminated by signal 9 (SIGKILL)");
    wait_gone(daemon);
}

#[test]
fn the_tasks_of_a_framework_that_hangs_up_are_ended_and_their_resources_go_to_the_next() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", "echo $$ > pid; exec sleep 600");
    let pid = read_pid(&agent.sandbox(&scheduler.id, "t").join("pid"));

    drop(scheduler);
    wait_gone(pid);
    Scheduler::subscribe(&master, json!({})).offer(4.0);
}
