//! Reservations and volumes on a real agent, and the command that lists them.

use std::{fs, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{BINARY, Cluster, Daemon, Scheduler, command_task, eventually, request};

fn reserved(name: &str, amount: f64, role: &str) -> Value {
    json!({"name": name, "type": "SCALAR", "scalar": {"value": amount}, "reservations": [{"type": "DYNAMIC", "role": role}]})
}

fn volume() -> Value {
    let mut volume = reserved("disk", 64.0, "dev");
    volume["disk"] = json!({"persistence": {"id": "logs"}, "volume": {"container_path": "var/logs", "mode": "RW"}});
    volume
}

fn run_with_volume(scheduler: &mut Scheduler, id: &str, script: &str, before: &[Value]) {
    let offer = scheduler.offer(4.0);
    let mut task = command_task(&offer, id, script);
    task["resources"].as_array_mut().unwrap().push(volume());
    scheduler.accept(&offer, json!([before, &[json!({"type": "LAUNCH", "launch": {"task_infos": [task]}})]].concat()));
    scheduler.until(id, "TASK_FINISHED");
}

fn make_volume() -> [Value; 2] {
    [
        json!({"type": "RESERVE", "reserve": {"resources": [reserved("disk", 64.0, "dev")]}}),
        json!({"type": "CREATE", "create": {"volumes": [volume()]}}),
    ]
}

fn reservations(master: &Daemon, words: &[&str]) -> (bool, String) {
    let output = Command::new(BINARY).args(["reservations", "--master", &master.address]).args(words).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn a_volume_and_its_owner_outlast_both_daemons_and_its_data_goes_only_with_destroy() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let is_root = rustix::process::geteuid().is_root();
    let mut agent = cluster.agent(&master, if is_root { &["--switch_user"] } else { &[] });
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    run_with_volume(&mut scheduler, "writer", "echo kept > var/logs/note", &make_volume());

    agent.stop(Signal::KILL);
    master.stop(Signal::KILL);
    master.start(&[]);
    assert!(agent.complaint(&["--attributes=new:1"]).contains("reservations or volumes"));
    agent.start(&["--attributes="]);
    assert_eq!(master.get("/reservations").json()[0]["framework_id"], scheduler.id);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    run_with_volume(&mut scheduler, "reader", "grep kept var/logs/note", &[]);

    let folder = agent.work_dir.join("volumes/roles/dev");
    let destroy = json!({"agent_id": {"value": agent.get("/state").json()["id"]}, "volumes": [volume()]});
    assert_eq!(master.post("/api/v1", &json!({"type": "DESTROY_VOLUMES", "destroy_volumes": destroy})).status, 202);
    eventually("the data to be deleted", || (fs::read_dir(&folder).unwrap().count() == 0).then_some(()));
}

#[test]
fn the_command_releases_orphans_after_showing_them_and_spares_volumes() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    run_with_volume(&mut scheduler, "writer", "true", &make_volume());
    let form = format!(
        "slaveId={}&resources={}",
        agent.get("/state").json()["id"].as_str().unwrap(),
        json!([reserved("cpus", 1.0, "ops")])
    );
    assert_eq!(request(&master.address, "POST", "/reserve", &[], form.as_bytes()).unwrap().status, 202);
    assert_eq!(request(&master.address, "POST", "/reserve", &[], b"resources=[").unwrap().status, 400);

    let (_, orphans) = reservations(&master, &["--orphaned"]);
    assert!(orphans.lines().count() == 2 && orphans.contains("operator") && orphans.contains("cpus:1"), "{orphans}");
    scheduler.send("TEARDOWN", json!({}));
    let (succeeded, said) = reservations(&master, &["release", "--orphaned"]);
    assert!(!succeeded && said.contains("will be released") && said.contains("--yes"), "{said}");
    assert_eq!(master.metric("master/reservations_orphaned"), 2.0);

    let (succeeded, said) = reservations(&master, &["release", "--orphaned", "--yes"]);
    assert!(succeeded && said.contains("disk[volume logs]:64") && said.ends_with("Released 1 of 1.\n"), "{said}");
    assert_eq!(master.metric("master/reservations_orphaned"), 1.0);
}

#[test]
fn the_files_of_a_volume_are_served_while_a_task_has_it() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer(4.0);
    let mut task = command_task(&offer, "t", "ln -s /etc var/logs/out; printf kept > var/logs/note; sleep 600");
    task["resources"].as_array_mut().unwrap().push(volume());
    let [reserve, create] = make_volume();
    scheduler.accept(&offer, json!([reserve, create, {"type": "LAUNCH", "launch": {"task_infos": [task]}}]));
    let folder = format!("/frameworks/{}/executors/t/runs/latest/var/logs", scheduler.id);
    let get = |name: &str| agent.get(&format!("/files/download?path={folder}/{name}"));
    eventually("the note", || (get("note").text() == "kept").then_some(()));
    assert_eq!(["out/passwd", "../logs/note", "../../../../meta/boot_id"].map(|name| get(name).status), [404; 3]);

    scheduler.send("KILL", json!({"task_id": {"value": "t"}}));
    scheduler.until("t", "TASK_KILLED");
    assert_eq!(get("note").status, 404);
}
