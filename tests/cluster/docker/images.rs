//! Pulls, from a real registry on loopback that wants a password.

use std::{
    fs::{self, File},
    io::Read,
    process::{Child, Command},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Made, Scene, docker, import};
use crate::{
    harness::{PATIENCE, eventually},
    zookeeper::has,
};

/// In base64 it has the letters in which the alphabet for URLs differs.
const PASSWORD: &str = "???>>>~~~ é";
const HASH: &str = "$2b$04$TOAaDCZZtyRjAn1fzVV1YeIDR3GuTNmYQ7zEHLPKdW1Z3LVfT2Dcq";

struct Registry {
    child: Child,
    folder: TempDir,
    address: String,
}

impl Registry {
    fn start() -> Option<Self> {
        super::needs_docker()?;
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let auth = json!({"htpasswd": {"realm": "test", "path": path("users")}});
        let storage = json!({"filesystem": {"rootdirectory": path("store")}});
        let settings = json!({"version": "0.1", "http": {"addr": "127.0.0.1:0"}, "auth": auth, "storage": storage});
        fs::write(path("users"), format!("tester:{HASH}\n")).unwrap();
        fs::write(path("settings.yml"), settings.to_string()).unwrap();
        let log = File::create(path("log")).unwrap();
        let mut command = Command::new("docker-registry");
        let child = command.arg("serve").arg(path("settings.yml")).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        has("docker-registry", child.is_ok())?;
        let mut own = Self { child: child.ok()?, folder, address: String::new() };
        own.address = eventually("the registry's address", || {
            let log = fs::read_to_string(own.folder.path().join("log")).ok()?;
            Some(log.split_once("listening on ")?.1.split_once('"')?.0.to_owned())
        });
        fs::write(own.folder.path().join("config.json"), own.config(PASSWORD).to_string()).unwrap();
        Some(own)
    }

    fn config(&self, password: &str) -> Value {
        json!({"auths": {&self.address: {"auth": STANDARD.encode(format!("tester:{password}"))}}})
    }

    /// Pushes an image whose command prints `text`, and leaves the daemon without it.
    fn publish(&self, name: &str, text: &str) -> Made {
        let name = format!("{}/{name}", self.address);
        let image = import(&name, &[], &[&format!(r#"CMD ["echo", "{text}"]"#)]);
        docker(&["--config", self.folder.path().to_str().unwrap(), "push", &name]);
        docker(&["rmi", &name]);
        image
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn an_image_is_pulled_if_it_is_missing_or_that_is_forced() {
    let Some(registry) = Registry::start() else { return };
    let flag = format!("--docker_config={}", registry.config(PASSWORD));
    let Some(mut scene) = Scene::new(&[&flag]) else { return };
    let image = registry.publish("team/app", "new");
    let stale = import(&image.1, &[], &[r#"CMD ["echo", "old"]"#]);
    scene.made.push(Made(stale.0, docker(&["image", "inspect", "--format={{.Id}}", &stale.1])));
    for (force, expected) in [(false, "old\n"), (true, "new\n")] {
        let container = scene.container(json!({"image": image.1, "force_pull_image": force}));
        assert_eq!(scene.output(&format!("force-{force}"), json!({"container": container})), expected);
    }

    let other = registry.publish("other:1.0", "other");
    for id in ["a", "b", "c"] {
        scene.scheduler.launch_with(id, json!({"container": scene.container(json!({"image": other.1}))}));
    }
    ["a", "b", "c"].into_iter().for_each(|id| _ = scene.scheduler.until(id, "TASK_FINISHED"));
    scene.launch("absent", scene.container(json!({"image": format!("{}/absent", registry.address)})), "true");
    let message = scene.failure("absent");
    assert!(
        message.contains("cannot pull the image") && message.contains("/absent") && message.contains("not found"),
        "{message}"
    );
}

#[test]
fn credentials_come_with_the_image_or_in_a_fetched_file_and_are_never_shown() {
    let Some(registry) = Registry::start() else { return };
    let Some(mut scene) = Scene::new(&[]) else { return };
    let image = registry.publish("private", "inside");
    let container = scene.container(json!({"image": image.1, "force_pull_image": true}));
    let file = scene.site.cluster.path("credentials");
    let fetching = |name: &str| json!({"container": container, "command": {"shell": false, "uris": [{"value": file, "output_file": name}]}});

    scene.scheduler.launch_with("without", json!({"container": container}));
    assert!(scene.failure("without").contains("no basic auth credentials"));
    fs::write(&file, registry.config("hunter2").to_string()).unwrap();
    scene.scheduler.launch_with("wrong", fetching(".docker/config.json"));
    assert!(scene.failure("wrong").contains("unauthorized"));
    for (name, text) in
        [(".docker/config.json", registry.config(PASSWORD)), (".dockercfg", registry.config(PASSWORD)["auths"].take())]
    {
        fs::write(&file, text.to_string()).unwrap();
        assert_eq!(scene.output(&name.replace('/', "-"), fetching(name)), "inside\n");
    }

    let secret = json!({"type": "VALUE", "value": {"data": STANDARD.encode(registry.config(PASSWORD).to_string())}});
    let own = json!({"type": "DOCKER", "cached": false, "docker": {"name": image.1, "config": secret}});
    assert_eq!(scene.output("secret", json!({"container": {"type": "MESOS", "mesos": {"image": own}}})), "inside\n");
    let log = scene.site.agent.log();
    assert!(!log.contains("hunter2") && !log.contains(PASSWORD));
}

#[test]
fn a_pull_that_hangs_fails_in_time_or_ends_at_a_kill() {
    let Some(mut scene) = Scene::new(&["--docker_pull_stall_timeout=1secs"]) else { return };
    let container = scene.container(json!({"force_pull_image": true}));
    scene.launch("stalled", container, "true");
    assert!(scene.failure("stalled").contains("no progress for 1secs"));

    let Some(mut scene) = Scene::new(&[]) else { return };
    scene.launch("killed", scene.container(json!({"force_pull_image": true})), "true");
    let (mut connection, _) = scene.silent.accept().unwrap();
    scene.kill("killed", 600);
    assert_eq!(scene.scheduler.until("killed", "TASK_KILLED")["reason"], "REASON_TASK_KILLED_DURING_LAUNCH");
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    connection.read_to_end(&mut Vec::new()).expect("the daemon gives the pull up");
}
