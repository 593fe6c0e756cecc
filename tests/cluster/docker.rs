//! Tasks on a real Docker daemon. Docker's own command line makes the images, and is the witness.
//!
//! Every image is named after a port on loopback that the test holds, so the daemon never asks another host.

mod failures;
mod images;
mod networks;
mod tasks;
mod visits;

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::{Value, json};

use crate::{
    harness::{Scheduler, eventually},
    run::Site,
    zookeeper::has,
};

const FLAGS: [&str; 2] = ["--containerizers=docker,mesos", "--image_providers=docker"];
/// Ends with the code that [`Scene::tell`] gives it.
const UNTIL_TOLD: &str = "until [ -s $MESOS_SANDBOX/code ]; do sleep 0.05; done; exit $(cat $MESOS_SANDBOX/code)";

fn try_docker(words: &[&str]) -> Option<Output> {
    Command::new("docker").arg("--host=unix:///var/run/docker.sock").args(words).output().ok()
}

#[track_caller]
fn docker(words: &[&str]) -> String {
    let output = try_docker(words).unwrap();
    assert!(output.status.success(), "docker {words:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// Something of the test's own, and the words that remove it.
struct Made(&'static [&'static str], String);

impl Drop for Made {
    fn drop(&mut self) {
        try_docker(&[self.0, &[&self.1]].concat());
    }
}

/// Busybox and these further files, with lines of a Dockerfile.
fn import(name: &str, files: &[PathBuf], changes: &[&str]) -> Made {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("root");
    for (from, to) in
        files.iter().map(|file| (&**file, &**file)).chain([("/bin/busybox".as_ref(), "/bin/busybox".as_ref())])
    {
        let to = root.join(Path::strip_prefix(to, "/").unwrap());
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy::<&Path, _>(from, to).unwrap();
    }
    let applets = Command::new("/bin/busybox").arg("--list").output().unwrap().stdout;
    String::from_utf8(applets)
        .unwrap()
        .lines()
        .for_each(|applet| _ = symlink("busybox", root.join("bin").join(applet)));
    let archive = folder.path().join("image.tar");
    assert!(Command::new("tar").arg("-C").arg(&root).arg("-cf").arg(&archive).arg(".").status().unwrap().success());
    let changes = ["ENV PATH=/of/image:/bin"].iter().chain(changes).flat_map(|change| ["-c", *change]);
    docker(&["import"].into_iter().chain(changes).chain([archive.to_str().unwrap(), name]).collect::<Vec<_>>());
    Made(&["rmi", "--force"], name.into())
}

fn needs_docker() -> Option<()> {
    let is_static = Command::new("ldd").arg("/bin/busybox").output().is_ok_and(|output| output.stdout.is_empty());
    has("root", rustix::process::geteuid().is_root())?;
    has("busybox-static", Path::new("/bin/busybox").exists() && is_static)?;
    has("a Docker daemon", try_docker(&["version"]).is_some_and(|output| output.status.success()))
}

/// An agent with Docker, an image, and a framework that checkpoints.
pub struct Scene {
    pub scheduler: Scheduler,
    pub site: Site,
    pub image: String,
    /// The host in the image's name, which never answers.
    silent: TcpListener,
    /// They are removed after the agent's containers.
    made: Vec<Made>,
}

impl Scene {
    pub fn new(flags: &[&str]) -> Option<Self> {
        Self::with_image(flags, &[], &[])
    }

    fn with_image(flags: &[&str], files: &[PathBuf], changes: &[&str]) -> Option<Self> {
        needs_docker()?;
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let image = format!("{}/mesolith-test:{}", silent.local_addr().unwrap(), std::process::id());
        let made = vec![import(&image, files, changes)];
        let site = Site::new(&[&FLAGS, flags].concat());
        Some(Self {
            scheduler: Scheduler::subscribe(&site.master, json!({"checkpoint": true})),
            site,
            image,
            silent,
            made,
        })
    }

    /// A DOCKER container of the image. `settings` add to its DockerInfo.
    pub fn container(&self, mut settings: Value) -> Value {
        settings["image"] = settings.get("image").cloned().unwrap_or(json!(self.image));
        json!({"type": "DOCKER", "docker": settings})
    }

    fn mesos_container(&self) -> Value {
        json!({"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": self.image}}}})
    }

    fn launch(&mut self, id: &str, container: Value, script: &str) {
        self.scheduler.launch_with(id, json!({"container": container, "command": {"value": script}}));
    }

    /// Launches a task in a plain DOCKER container, and returns its TASK_RUNNING.
    fn start(&mut self, id: &str, script: &str) -> Value {
        self.launch(id, self.container(json!({})), script);
        self.scheduler.until(id, "TASK_RUNNING")
    }

    /// Runs a task to its end, and returns its output.
    #[track_caller]
    fn output(&mut self, id: &str, fields: Value) -> String {
        self.scheduler.launch_with(id, fields);
        self.scheduler.until(id, "TASK_FINISHED");
        self.read(id, "stdout")
    }

    /// The message with which a task fails.
    #[track_caller]
    fn failure(&mut self, id: &str) -> String {
        self.scheduler.until(id, "TASK_FAILED")["message"].as_str().unwrap().into()
    }

    fn sandbox(&self, id: &str) -> PathBuf {
        self.site.agent.sandbox(&self.scheduler.id, id)
    }

    fn read(&self, id: &str, file: &str) -> String {
        fs::read_to_string(self.sandbox(id).join(file)).unwrap_or_default()
    }

    #[track_caller]
    fn await_text(&self, id: &str, file: &str, text: &str) {
        eventually(text, || self.read(id, file).contains(text).then_some(()));
    }

    fn tell(&self, id: &str, code: u8) {
        fs::write(self.sandbox(id).join("code"), code.to_string()).unwrap();
    }

    fn kill(&self, id: &str, grace_seconds: u64) {
        let policy = json!({"grace_period": {"nanoseconds": grace_seconds * 1_000_000_000}});
        self.scheduler.send("KILL", json!({"task_id": {"value": id}, "kill_policy": policy}));
    }

    /// The names of the agent's containers, running or not.
    fn containers(&self) -> Vec<String> {
        let filter = format!("--filter=label=mesolith.work_dir={}", self.site.agent.work_dir.display());
        let listing = try_docker(&["ps", "--all", "--format={{.Names}}", &filter]).map(|output| output.stdout);
        String::from_utf8_lossy(&listing.unwrap_or_default()).lines().map(String::from).collect()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.containers().into_iter().for_each(|name| drop(Made(&["rm", "--force", "--volumes"], name)));
    }
}

fn name_in(status: &Value) -> String {
    format!("mesos-{}", status["container_status"]["container_id"]["value"].as_str().unwrap())
}

fn inspect(name: &str) -> Value {
    serde_json::from_str::<Value>(&docker(&["container", "inspect", name])).unwrap()[0].take()
}

fn parameters(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

fn resources(cpus: f64, mem: u32) -> Vec<Value> {
    let scalar = |(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}});
    [("cpus", cpus), ("mem", mem.into())].map(scalar).into()
}
