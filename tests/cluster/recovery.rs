//! What a real agent does with its last run: after a reboot, with other flags, with a damaged store or a full disk.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{BINARY, Cluster, Daemon, Scheduler, eventually, is_alive, read_pid, wait_gone};

const UNTIL_TOLD: &str = "echo $PPID > keeper; echo $$ > pid; until [ -s code ]; do sleep 0.05; done; exit $(cat code)";

/// An agent that runs the task `t` of a framework that checkpoints.
struct Scene {
    scheduler: Scheduler,
    agent: Daemon,
    master: Daemon,
    id: Value,
    sandbox: PathBuf,
    pid: u32,
}

impl Scene {
    fn new(cluster: &Cluster, flags: &[&str]) -> Self {
        let master = cluster.master(&[]);
        let agent = cluster.agent(&master, flags);
        let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
        scheduler.launch("t", UNTIL_TOLD);
        scheduler.until("t", "TASK_RUNNING");
        let sandbox = fs::canonicalize(agent.sandbox(&scheduler.id, "t")).unwrap();
        Self { scheduler, id: id_of(&agent), agent, master, pid: read_pid(&sandbox.join("pid")), sandbox }
    }

    fn meta(&self, name: &str) -> PathBuf {
        self.agent.work_dir.join("meta").join(name)
    }

    fn assert_task_finishes(&mut self) {
        assert_eq!((id_of(&self.agent), is_alive(self.pid)), (self.id.clone(), true));
        fs::write(self.sandbox.join("code"), "0").unwrap();
        self.scheduler.until("t", "TASK_FINISHED");
    }
}

fn id_of(agent: &Daemon) -> Value {
    agent.get("/state").json()["id"].take()
}

#[test]
fn sigusr1_ends_the_tasks_and_the_next_start_is_a_new_agent() {
    let cluster = Cluster::new();
    let Scene { mut scheduler, mut agent, id, pid, master: _master, .. } = Scene::new(&cluster, &[]);
    assert!(agent.stop(Signal::USR1).success() && !is_alive(pid));
    assert_eq!(scheduler.update("t")["reason"], "REASON_AGENT_REMOVED");
    agent.start(&[]);
    assert_ne!(id_of(&agent), id);
}

#[test]
fn cleaning_up_ends_the_old_tasks_and_the_next_start_may_have_other_flags() {
    let cluster = Cluster::new();
    let Scene { mut agent, master, pid, .. } = Scene::new(&cluster, &[]);
    agent.stop(Signal::KILL);
    let mut command = Command::new(BINARY);
    command.args(["agent", "--recover=cleanup", "--port=0", "--master", &master.address, "--work_dir"]);
    assert!(command.arg(&agent.work_dir).output().unwrap().status.success() && !is_alive(pid));
    agent.start(&["--attributes=rack:other"]);
}

#[test]
fn after_a_reboot_the_agent_keeps_its_id_and_reports_its_tasks_gone() {
    let cluster = Cluster::new();
    let mut scene = Scene::new(&cluster, &[]);
    scene.agent.stop(Signal::KILL);
    fs::write(scene.meta("boot_id"), "an earlier boot").unwrap();
    scene.agent.start(&[]);
    assert_eq!(scene.scheduler.until("t", "TASK_GONE")["reason"], "REASON_AGENT_RESTARTED");
    assert_eq!(id_of(&scene.agent), scene.id);
    wait_gone(scene.pid);
}

#[test]
fn under_fit_an_agent_may_shrink_as_far_as_its_tasks_allow() {
    let cluster = Cluster::new();
    let mut scene = Scene::new(&cluster, &["--reconfiguration_policy=fit"]);
    scene.agent.stop(Signal::KILL);
    assert!(scene.agent.complaint(&["--resources=cpus:0.25;mem:64"]).contains("lack cpus:0.25, which tasks use"));
    scene.agent.start(&["--resources=cpus:0.5;mem:64", "--attributes=rack:other"]);
    assert_eq!(scene.master.metric("master/cpus_total"), 0.5);
    scene.assert_task_finishes();
}

#[test]
fn a_task_outlives_its_keeper_and_then_its_agent() {
    let cluster = Cluster::new();
    let mut scene = Scene::new(&cluster, &[]);
    let keeper = read_pid(&scene.sandbox.join("keeper"));
    kill_process(Pid::from_raw(keeper.cast_signed()).unwrap(), Signal::KILL).unwrap();
    eventually("another keeper", || scene.agent.log().contains("starting another").then_some(()));
    scene.agent.stop(Signal::KILL);
    scene.agent.start(&[]);
    assert!(is_alive(scene.pid));
    scene.scheduler.send("KILL", json!({"task_id": {"value": "t"}}));
    scene.scheduler.until("t", "TASK_KILLED");
}

#[test]
fn a_store_that_is_cut_short_or_too_new_stops_the_start_and_costs_no_task() {
    let cluster = Cluster::new();
    let mut scene = Scene::new(&cluster, &[]);
    scene.agent.stop(Signal::TERM);
    for path in ["agent.db", "tasks.db"].map(|name| scene.meta(name)) {
        let whole = fs::read(&path).unwrap();
        // SQLite's header has the format at 60.
        let newer = [&whole[..60], &99_u32.to_be_bytes(), &whole[64..]].concat();
        for (bytes, cause) in [(&whole[..0], "cut short"), (&whole[..5000], "damaged"), (&newer, "format version 99")] {
            fs::write(&path, bytes).unwrap();
            let said = scene.agent.complaint(&[]);
            assert!(said.contains(cause) && said.contains(path.to_str().unwrap()), "{said}");
        }
        fs::write(&path, whole).unwrap();
    }
    scene.agent.start(&[]);
    scene.assert_task_finishes();
}

#[test]
fn a_lost_log_is_noticed_and_only_without_strict_are_its_tasks_given_up() {
    let cluster = Cluster::new();
    let mut scene = Scene::new(&cluster, &[]);
    scene.agent.stop(Signal::KILL);
    ["tasks.db-wal", "tasks.db-shm"].into_iter().for_each(|name| fs::remove_file(scene.meta(name)).unwrap());
    assert!(scene.agent.complaint(&[]).contains("lacks 1 of the tasks that still run") && is_alive(scene.pid));

    fs::write(scene.meta("tasks.db"), "something else").unwrap();
    scene.agent.start(&["--no-strict"]);
    scene.scheduler.until("t", "TASK_GONE");
    wait_gone(scene.pid);
    assert_eq!((id_of(&scene.agent), scene.meta("tasks.db.damaged").exists()), (scene.id.clone(), true));
    assert!(scene.agent.metric("slave/recovery_errors") >= 1.0);
}

#[test]
fn an_agent_that_is_given_a_standby_registers_with_the_leader_that_it_names() {
    let cluster = Cluster::new();
    let (mut scene, standby) = (Scene::new(&cluster, &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let (flag, leader) = (format!("--master={}", standby.local_addr().unwrap()), scene.master.address.clone());
    std::thread::spawn(move || {
        let (mut socket, _) = standby.accept().unwrap();
        BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
        write!(socket, "HTTP/1.1 307 Temporary Redirect\r\nServer: Mesolith\r\nLocation: //{leader}/link\r\n\r\n")
    });
    scene.agent.stop(Signal::TERM);
    scene.agent.start(&[&flag]);
    scene.assert_task_finishes();
}

/// A small file system, until this is dropped.
struct Disk(PathBuf);

impl Disk {
    fn mount(folder: &Path, options: &str) -> bool {
        let outcome = Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(folder).output();
        outcome.is_ok_and(|own| own.status.success())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).output();
    }
}

#[test]
fn a_full_or_read_only_disk_stops_the_agent_with_the_cause_and_costs_no_task() {
    let cluster = Cluster::new();
    let disk = Disk(cluster.path("agent-1"));
    fs::create_dir(&disk.0).unwrap();
    if !Disk::mount(&disk.0, "size=4m") {
        assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "this test needs the right to mount");
        return eprintln!("skipped: this test needs the right to mount");
    }
    let mut scene = Scene::new(&cluster, &[]);
    assert!(fs::write(disk.0.join("ballast"), vec![1; 4 << 20]).is_err());
    scene.scheduler.launch("late", UNTIL_TOLD);
    eventually("the agent to give up", || scene.agent.log().contains("disk is full").then_some(()));
    scene.agent.stop(Signal::KILL);

    fs::remove_file(disk.0.join("ballast")).unwrap();
    scene.agent.start(&[]);
    scene.scheduler.until("late", "TASK_DROPPED");
    scene.assert_task_finishes();

    scene.agent.stop(Signal::TERM);
    eventually("the keepers to end", || Disk::mount(&disk.0, "remount,ro").then_some(()));
    assert!(scene.agent.complaint(&[]).contains("Read-only file system"));
}

#[test]
fn a_sandbox_is_collected_after_its_end_even_if_that_was_before_a_restart() {
    let cluster = Cluster::new();
    let mut scene = Scene::new(&cluster, &[]);
    scene.scheduler.launch("old", "true");
    scene.scheduler.until("old", "TASK_FINISHED");
    eventually("the sandbox to age", || (scene.agent.metric("gc/path_removals_pending") == 1.0).then_some(()));
    scene.agent.stop(Signal::TERM);
    File::open(&scene.sandbox).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    scene.agent.start(&["--gc_delay=50ms"]);
    let removed = |agent: &Daemon, count| (agent.metric("gc/path_removals_succeeded") == count).then_some(());
    eventually("the old sandbox to go", || removed(&scene.agent, 1.0));
    scene.assert_task_finishes();
    eventually("the other to go", || removed(&scene.agent, 2.0));
    assert_eq!(fs::read_dir(scene.agent.work_dir.join("slaves")).unwrap().count(), 0);
}
