//! Containers while their agent, their attendant or the daemon is away.

use std::{
    fs, io,
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Made, Scene, UNTIL_TOLD, docker, inspect, name_in};
use crate::harness::{Cluster, Scheduler, eventually, is_alive};

#[test]
fn a_container_survives_the_agent_with_all_its_output_and_reports_its_exit_code() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let script =
        format!("cd $MESOS_SANDBOX; seq 1 1000; until [ -e more ]; do sleep 0.05; done; seq 1001 50000; {UNTIL_TOLD}");
    let [early, _] = ["early", "late"].map(|id| name_in(&scene.start(id, &script)));
    let sandboxes = ["early", "late"].map(|id| scene.sandbox(id));
    scene.site.agent.stop(Signal::KILL);
    sandboxes.iter().for_each(|sandbox| fs::write(sandbox.join("more"), "").unwrap());
    fs::write(sandboxes[0].join("code"), "42").unwrap();
    assert_eq!(docker(&["wait", &early]), "42");

    scene.site.agent.start(&[]);
    assert_eq!(scene.failure("early"), "Command exited with status 42");
    scene.tell("late", 43);
    assert_eq!(scene.failure("late"), "Command exited with status 43");
    let all: String = (1..=50_000).map(|number| format!("{number}\n")).collect();
    assert!(["early", "late"].iter().all(|id| scene.read(id, "stdout") == all));
    assert_eq!(scene.containers(), [""; 0]);
}

#[test]
fn containers_end_without_an_agent_unless_they_checkpoint_and_it_returns_in_time() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let kept = name_in(&scene.start("kept", "sleep 600"));
    scene.scheduler.send("SUPPRESS", json!({}));
    let offer = scene.scheduler.offer(3.5);
    scene.scheduler.accept(&offer, json!([]));
    let mut careless = Scheduler::subscribe(&scene.site.master, json!({}));
    careless.launch_with("t", json!({"container": scene.container(json!({})), "command": {"value": "sleep 600"}}));
    careless.until("t", "TASK_RUNNING");
    scene.site.agent.stop(Signal::KILL);
    eventually("one container to be removed", || (scene.containers() == [kept.as_str()]).then_some(()));

    let Some(mut hasty) = Scene::new(&["--recovery_timeout=1secs"]) else { return };
    hasty.start("t", "sleep 600");
    hasty.site.agent.stop(Signal::KILL);
    eventually("the recovery timeout", || hasty.containers().is_empty().then_some(()));
    assert_eq!(inspect(&kept)["State"]["Running"], true);
}

#[test]
fn an_agent_removes_its_own_orphans_and_no_others() {
    let Some(mut scene) = Scene::new(&["--docker_remove_delay=1hrs"]) else { return };
    let orphan = name_in(&scene.start("t", "true"));
    scene.scheduler.until("t", "TASK_FINISHED");
    assert_eq!(scene.containers(), [orphan.as_str()]);
    let own = format!("mesolith.work_dir={}", scene.site.agent.work_dir.display());
    let labels = ["other=1".into(), format!("{own}-of-another"), own];
    let mut strangers = Vec::new();
    for (index, label) in labels.iter().enumerate() {
        let id = format!("{}-{index}", scene.scheduler.id);
        // The last has the labels that an image passes on if it was committed from a container of the agent.
        let claimed = format!("mesolith.container={}", if index == 2 { "earlier" } else { &id });
        docker(&["create", &format!("--name=mesos-{id}"), "-l", label, "-l", &claimed, &scene.image, "true"]);
        strangers.push(Made(&["rm", "--force"], format!("mesos-{id}")));
    }
    scene.scheduler.send("TEARDOWN", json!(null));
    scene.site.agent.stop(Signal::KILL);
    scene.site.agent.start(&["--docker_remove_delay=0secs"]);
    scene.scheduler = Scheduler::subscribe(&scene.site.master, json!({}));
    eventually("the orphan's removal", || (!scene.containers().contains(&orphan)).then_some(()));
    assert_eq!(
        scene.output("after", json!({"container": scene.container(json!({})), "command": {"value": "echo"}})),
        "\n"
    );
    assert!(strangers.iter().all(|stranger| inspect(&stranger.1)["State"]["Status"] == "created"));
}

#[test]
fn a_container_does_not_outlive_its_attendant() {
    let Some(mut scene) = Scene::new(&[]) else { return };
    let start = format!("mesolith docker\0{}\0", name_in(&scene.start("t", "sleep 600")));
    let attendant = fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        fs::read(entry.path().join("cmdline")).ok().filter(|words| words.starts_with(start.as_bytes()))?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
    });
    kill_process(attendant.unwrap(), Signal::KILL).unwrap();
    assert_eq!((scene.failure("t").as_str(), scene.containers().len()), ("Command exited with status 137", 0));
}

#[test]
fn an_agent_does_not_start_without_the_daemon_that_it_is_to_use() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch_with("t", json!({"container": {"type": "DOCKER", "docker": {"image": "localhost/absent"}}}));
    assert!(scheduler.until("t", "TASK_FAILED")["message"].as_str().unwrap().contains("--containerizers=docker"));

    agent.stop(Signal::TERM);
    drop(UnixListener::bind(cluster.path("stale")));
    for (name, cause) in [("absent", "no such socket"), ("stale", "connection refused")] {
        let socket = format!("--docker_socket={}", cluster.path(name).display());
        let complaint = agent.complaint(&["--containerizers=docker,mesos", &socket]);
        assert!(complaint.contains("cannot use Docker") && complaint.contains(cause), "{complaint}");
    }
}

/// A socket that leads to the daemon while it holds a list, in which it keeps its connections.
#[derive(Clone)]
struct Relay(Arc<Mutex<Option<Vec<UnixStream>>>>);

impl Relay {
    fn start(path: &Path) -> Self {
        let (relay, listener) = (Self(Arc::new(Mutex::new(Some(Vec::new())))), UnixListener::bind(path).unwrap());
        let own = relay.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| own.serve(client)));
        relay
    }

    fn serve(&self, client: UnixStream) {
        let mut connections = self.0.lock().unwrap();
        let Some(connections) = connections.as_mut() else { return };
        let daemon = UnixStream::connect("/var/run/docker.sock").unwrap();
        for (from, to) in [(&client, &daemon), (&daemon, &client)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        }
        connections.extend([client, daemon]);
    }

    fn cut(&self) {
        self.0.lock().unwrap().take().iter().flatten().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    fn mend(&self) {
        *self.0.lock().unwrap() = Some(Vec::new());
    }
}

#[test]
fn while_the_daemon_is_away_launches_fail_kills_work_and_other_tasks_run_on() {
    let folder = tempfile::tempdir().unwrap();
    let relay = Relay::start(&folder.path().join("socket"));
    let Some(mut scene) = Scene::new(&[&format!("--docker_socket={}/socket", folder.path().display())]) else { return };
    scene.start("lasting", &format!("while :; do cat $MESOS_SANDBOX/word; sleep 0.1; done & {UNTIL_TOLD}"));
    let doomed = inspect(&name_in(&scene.start("doomed", "echo ready; sleep 600")))["State"]["Pid"].as_u64().unwrap();
    scene.await_text("doomed", "stdout", "ready");
    relay.cut();

    scene.launch("new", scene.container(json!({})), "true");
    assert!(scene.failure("new").contains("cannot reach the Docker daemon"));
    assert_eq!(scene.output("plain", json!({"command": {"value": "echo plain"}})), "plain\n");
    scene.kill("doomed", 0);
    scene.scheduler.until("doomed", "TASK_KILLED");
    assert!(!is_alive(doomed as u32));

    relay.mend();
    fs::write(scene.sandbox("lasting").join("word"), "again\n").unwrap();
    scene.await_text("lasting", "stdout", "again");
    scene.tell("lasting", 9);
    assert_eq!(scene.failure("lasting"), "Command exited with status 9");
    eventually("the removal of the killed one", || scene.containers().is_empty().then_some(()));
}
