//! Task groups.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{Cluster, Daemon, Scheduler, command_task, eventually, is_alive, read_pid, wait_gone},
    isolation::Isolated,
};

pub const UNTIL_TOLD: &str = "echo $$ > pid; until [ -s code ]; do sleep 0.05; done; exit $(cat code)";

fn scalar(name: &str, value: f64) -> Value {
    json!({"name": name, "type": "SCALAR", "scalar": {"value": value}})
}

/// Launches scripts, by the ids of their tasks, as a group on the DEFAULT executor `pod`.
pub fn launch_group(scheduler: &mut Scheduler, scripts: &[(&str, &str)]) {
    launch_group_with(scheduler, scripts, &json!({}));
}

/// `fields` add to each TaskInfo.
fn launch_group_with(scheduler: &mut Scheduler, scripts: &[(&str, &str)], fields: &Value) {
    let offer = scheduler.offer(1.5);
    let resources = [scalar("cpus", 0.1), scalar("mem", 32.0), scalar("disk", 32.0)];
    let executor = json!({"type": "DEFAULT", "executor_id": {"value": "pod"}, "resources": resources});
    let mut tasks: Vec<_> = scripts.iter().map(|(id, script)| command_task(&offer, id, script)).collect();
    tasks.iter_mut().for_each(|task| task.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap()));
    let group = json!({"executor": executor, "task_group": {"tasks": tasks}});
    scheduler.accept(&offer, json!([{"type": "LAUNCH_GROUP", "launch_group": group}]));
}

fn containers(agent: &Daemon, show_nested: bool) -> Vec<Value> {
    let call = json!({"type": "GET_CONTAINERS", "get_containers": {"show_nested": show_nested}});
    agent.post("/api/v1", &call).json()["get_containers"]["containers"].as_array().cloned().unwrap_or_default()
}

#[test]
fn the_tasks_of_a_group_appear_under_their_executor_in_state_files_usage_and_exports() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let script = format!("echo $MESOS_EXPORT_URL; {UNTIL_TOLD}");
    launch_group(&mut scheduler, &[("a", UNTIL_TOLD), ("b &c", &script)]);
    let ids = ["a", "b &c"].map(|id| scheduler.until(id, "TASK_RUNNING")["container_status"]["container_id"].take());

    let executors = agent.get("/state").json()["frameworks"][0]["executors"].take();
    let [pod] = &executors.as_array().unwrap()[..] else { panic!("{executors}") };
    assert_eq!((&pod["container"], &pod["resources"]["cpus"]), (&ids[0]["parent"]["value"], &json!(1.1)));
    assert_eq!(pod["tasks"].as_array().unwrap().len(), 2);

    let (own, all) = (containers(&agent, false), containers(&agent, true));
    assert_eq!((own.len(), &own[0]["resource_statistics"]["cpus_limit"]), (1, &json!(1.1)));
    assert_eq!(all[1..].iter().map(|own| own["container_id"].clone()).collect::<Vec<_>>(), ids);

    read_pid(&agent.sandbox(&scheduler.id, "pod").join("tasks/b &c/pid"));
    let path = format!("/frameworks/{}/executors/pod/runs/latest/tasks/b%20%26c/stdout", scheduler.id);
    let url = agent.get(&format!("/files/download?path={path}")).text();
    assert!(agent.post(url.trim().split_once(&agent.address).unwrap().1, &json!({"hits": 7})).status < 300);
    let exported = agent.get("/executors/exported.json?executor_id=pod&task_id=b%20%26c").text();
    assert!(exported.contains(r#""hits":7"#), "{exported}");

    scheduler.send("SHUTDOWN", json!({"executor_id": {"value": "pod"}, "agent_id": agent_id(&agent)}));
    ["a", "b &c"].into_iter().for_each(|id| _ = scheduler.until(id, "TASK_KILLED"));
    assert_eq!(scheduler.events.next("FAILURE")["executor_id"]["value"], "pod");
    eventually("the resources", || (master.metric("master/cpus_used") == 0.0).then_some(()));
}

fn agent_id(agent: &Daemon) -> Value {
    json!({"value": agent.get("/state").json()["id"]})
}

#[test]
fn a_task_that_fails_while_the_agent_is_down_takes_its_group_along_and_no_other() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    launch_group(&mut scheduler, &[("fails", UNTIL_TOLD), ("sibling", UNTIL_TOLD)]);
    launch_group(&mut scheduler, &[("other", UNTIL_TOLD)]);
    let tasks = agent.sandbox(&scheduler.id, "pod").join("tasks");
    let [fails, sibling, other] = ["fails", "sibling", "other"].map(|id| {
        scheduler.until(id, "TASK_RUNNING");
        read_pid(&tasks.join(id).join("pid"))
    });

    agent.stop(Signal::KILL);
    fs::write(tasks.join("fails/code"), "3").unwrap();
    wait_gone(fails);
    agent.start(&[]);
    assert_eq!(scheduler.until("fails", "TASK_FAILED")["message"], "Command exited with status 3");
    let message = scheduler.until("sibling", "TASK_KILLED")["message"].take();
    assert!(message.as_str().unwrap().contains("The task fails of its group"), "{message}");
    assert!(!is_alive(sibling) && is_alive(other));

    fs::write(tasks.join("other/code"), "0").unwrap();
    scheduler.until("other", "TASK_FINISHED");
    eventually("the resources", || (master.metric("master/cpus_used") == 0.0).then_some(()));
}

#[test]
fn isolated_tasks_share_a_folder_and_the_memory_of_their_executor_also_after_a_restart() {
    let isolation =
        "--isolation=cgroups/cpu,cgroups/mem,namespaces/pid,namespaces/ipc,filesystem/linux,volume/sandbox_path";
    let Some(mut own) = Isolated::start(&[isolation, "--cgroups_limit_swap"]) else { return };
    let source = json!({"type": "SANDBOX_PATH", "sandbox_path": {"type": "PARENT", "path": "common"}});
    let container = json!({"type": "MESOS", "volumes": [{"mode": "RW", "container_path": "shared", "source": source}]});
    let health_check = json!({"command": {"value": "test -e shared/fits"}, "delay_seconds": 0, "interval_seconds": 0.2, "grace_period_seconds": 600});
    // Each task has 32 MB, and so has the executor.
    let grows = "use() { dd if=/dev/zero of=/dev/null bs=$1 count=1; }
        use 60M && touch shared/fits; until [ -e shared/go ]; do sleep 0.05; done; use 200M; sleep 600";
    let fields = json!({"container": container, "health_check": health_check});
    launch_group_with(&mut own.scheduler, &[("grows", grows), ("waits", "sleep 600")], &fields);
    while own.scheduler.until("waits", "TASK_RUNNING")["healthy"] != true {}

    own.agent.stop(Signal::KILL);
    own.agent.start(&[]);
    fs::write(own.agent.sandbox(&own.scheduler.id, "pod").join("common/go"), "").unwrap();
    let status = own.scheduler.until("grows", "TASK_FAILED");
    assert_eq!(status["reason"], "REASON_CONTAINER_LIMITATION_MEMORY");
    assert!(status["message"].as_str().unwrap().contains("96MB"), "{status}");
    own.scheduler.events.next("FAILURE");
    own.assert_leaves_nothing();
}
