//! A cluster that runs on what `mesolith secure init` has written, and every kind of client on it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::{
    examples::example,
    harness::{BINARY, Cluster, eventually},
    run::Run,
};

/// A shell would stumble over it, unless all is quoted.
const FOLDER: &str = "it's keys";

/// A folder of keys, and the address of the master that uses them.
struct Closed {
    master: String,
    daemons: Vec<Run>,
    cluster: Cluster,
}

fn init(folder: &Path, words: &[&str]) -> (i32, String, String) {
    Run::of(Command::new(BINARY).args(["secure", "init"]).arg(folder).args(words), None).end()
}

/// The `127.0.0.1:PORT` in the first line that has `mark`.
fn address_in(run: &Run, stream: &str, mark: &str) -> String {
    eventually(mark, || {
        let text = run.text(stream);
        let rest = text.lines().find(|line| line.contains(mark))?.split_once("127.0.0.1:")?.1;
        Some(format!("127.0.0.1:{}", rest.split(|c: char| !c.is_ascii_digit()).next()?))
    })
}

impl Closed {
    fn written() -> Self {
        let cluster = Cluster::new();
        assert_eq!(init(&cluster.path(FOLDER), &[]).0, 0);
        Self { master: String::new(), daemons: Vec::new(), cluster }
    }

    fn start() -> Self {
        let mut closed = Self::written();
        let master = closed.spawn("master", "mesolith master --port=0 --work_dir=m --allocation_interval=50ms");
        closed.master = format!("https://{}", address_in(&master, "stderr", "listen"));
        let line = "mesolith agent --port=0 --work_dir=a --no-switch_user --resources='cpus:4;mem:4096;disk:4096'";
        closed.daemons = vec![closed.spawn("agent", line), master];
        closed.until("operator", "mesolith agents", "active");
        closed
    }

    fn file(&self, name: &str) -> PathBuf {
        self.cluster.path(FOLDER).join(name)
    }

    /// Starts a line in a shell that has read `WHO.env`. Only the master's port differs from what that says.
    fn spawn(&self, who: &str, line: &str) -> Run {
        let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
        let script = format!(r#". "$KEYS/{who}.env" && MESOS_MASTER=$OWN_MASTER && exec {line}"#);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).current_dir(self.cluster.path("")).env_clear();
        Run::of(shell.env("PATH", path).env("KEYS", self.cluster.path(FOLDER)).env("OWN_MASTER", &self.master), None)
    }

    #[track_caller]
    fn says(&self, who: &str, line: &str, code: i32, part: &str) {
        let (own, stdout, stderr) = self.spawn(who, line).end();
        assert!(own == code && (stdout.contains(part) || stderr.contains(part)), "{line}: {own} {stdout} {stderr}");
    }

    #[track_caller]
    fn until(&self, who: &str, line: &str, part: &str) {
        eventually(line, || self.spawn(who, line).end().1.contains(part).then_some(()));
    }

    /// Launches a task that is called `nap`, and waits until it runs.
    fn nap(&self) -> Run {
        let run = self.spawn("framework", "mesolith run --name nap -- 'echo asleep; sleep 600'");
        run.until("stdout", "asleep");
        run
    }

    fn secret(&self, principal: &str) -> String {
        let text = fs::read_to_string(self.file(&format!("{principal}.credential"))).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["secret"].as_str().unwrap().into()
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        for daemon in self.daemons.iter().filter(|_| std::thread::panicking()) {
            eprintln!("--- the log of a daemon\n{}", daemon.text("stderr"));
        }
    }
}

#[test]
fn secrets_are_private_and_fresh_and_nothing_is_overwritten() {
    let (closed, other) = (Closed::written(), Closed::written());
    let folder = closed.cluster.path(FOLDER);
    let read = || {
        let paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeMap::from_iter(paths.map(|path| (path.clone(), fs::read(path).unwrap())))
    };
    let before = read();
    for path in before.keys() {
        let is_public = path.extension().unwrap() == "pem" || path.ends_with("acls.json");
        assert!(is_public || fs::metadata(path).unwrap().permissions().mode() & 0o777 == 0o600, "{path:?}");
    }
    assert!(
        closed.secret("operator") != other.secret("operator") && closed.secret("operator") != closed.secret("viewer")
    );

    let (code, stdout, stderr) = init(&folder, &[]);
    assert!(code == 1 && stdout.is_empty() && stderr.contains("nothing is ever overwritten"), "{stderr}");
    assert!(read() == before);
    for words in [["--host", "a:5050"], ["--master", "http://a"], ["--user", ""]] {
        let (code, _, stderr) = init(&folder.join("more"), &words);
        assert!(code == 2 && stderr.contains(words[0]) && !folder.join("more").exists(), "{stderr}");
    }
    let (code, stdout, _) = init(&folder.join("more"), &["--master", "m1.test,m2.test", "--host", "*.n.test,10.0.0.7"]);
    let secret = fs::read_to_string(folder.join("more/jwt.key")).unwrap();
    assert!(
        code == 0 && stdout.contains("m1.test, m2.test, *.n.test, 10.0.0.7") && !stdout.contains(&secret),
        "{stdout}"
    );
    assert!(stdout.contains("Caution") && !init(&folder.join("web"), &["--user", "web"]).1.contains("Caution"));
    let agent = fs::read_to_string(folder.join("more/agent.env")).unwrap();
    assert!(agent.contains("MESOS_MASTER=https://m1.test:5050,m2.test:5050\n"), "{agent}");
}

#[test]
fn commands_and_executors_run_and_export() {
    let closed = Closed::start();
    closed.says("operator", "mesolith run -- echo hello", 0, "hello\n");
    closed.says("framework", &format!(r#"mesolith run -- {BINARY} export '{{"rows": 42}}'"#), 0, "");
    closed.says("viewer", "mesolith stats --json", 0, r#""rows": 42"#);

    let line = format!("mesolith run --executor {} -- one two three", example("executor").display());
    closed.says("framework", &line, 0, "task-0 has 3 words\n");
    closed.says("viewer", "mesolith stats --json", 0, r#""words":3"#);
    let line = format!(r#"{} "$MESOS_MASTER""#, example("scheduler").display());
    closed.says("framework", &line, 0, "text-2: TASK_FINISHED, 3 words");
    closed.says("operator", "mesolith run --local -- echo apart", 0, "apart\n");

    let secrets = ["operator", "viewer", "framework", "agent"].map(|principal| closed.secret(principal));
    for log in closed.daemons.iter().map(|daemon| daemon.text("stderr")) {
        assert!(!log.contains("refused") && !secrets.iter().any(|secret| log.contains(secret)), "{log}");
    }
}

#[test]
fn the_operator_can_use_every_command_and_the_viewer_only_look() {
    let closed = Closed::start();
    let events = closed.spawn("viewer", "mesolith events");
    let mut nap = closed.nap();
    for who in ["operator", "viewer"] {
        closed.says(who, "mesolith status", 0, &format!("{}/\n", closed.master));
        for line in ["frameworks", "tasks", "task nap", "explain nap"] {
            closed.says(who, &format!("mesolith {line}"), 0, "nap");
        }
        for line in ["roles", "quota", "weights", "reservations", "operations", "providers --all"] {
            closed.says(who, &format!("mesolith {line}"), 0, "");
        }
    }
    for (line, rule, output) in [
        ("logs nap", "access_sandboxes", "asleep"),
        ("exec nap -- echo inside", "launch_nested_container_sessions", "inside"),
        ("weights set dev=2", "update_weights", "dev"),
        ("deactivate S0", "deactivate_agents", ""),
        ("reactivate S0", "reactivate_agents", ""),
    ] {
        closed.says("viewer", &format!("mesolith {line}"), 1, rule);
        closed.says("operator", &format!("mesolith {line}"), 0, output);
    }
    closed.says("operator", "sh -c 'seq 200000 | mesolith exec -i nap -- wc -l'", 0, "200000\n");
    closed.says("viewer", "mesolith run -- true", 1, "viewer");
    closed.says("viewer", "mesolith kill nap", 1, "403 Forbidden");
    closed.says("viewer", "mesolith teardown nap", 1, "teardown_frameworks");
    closed.says("operator", "mesolith kill nap --wait", 0, "");
    assert_ne!(nap.end().0, 0);
    events.until("stdout", "killed");
}

#[test]
fn a_provider_offers_disks_that_the_example_uses() {
    let closed = Closed::start();
    let line = "mesolith provider disk --root disks --capacity 1GB";
    closed.says("viewer", line, 1, "modify_resource_provider_configs");
    let provider = closed.spawn("provider", line);
    provider.until("stderr", "offering disk");
    closed.says("framework", &format!(r#"{} "$MESOS_MASTER""#, example("disk").display()), 0, "");
    drop(provider);
    closed.until("operator", "mesolith providers --all", "disconnected");
    closed.says("viewer", "mesolith providers gone disk", 1, "mark_resource_providers_gone");
    closed.says("operator", "mesolith providers gone disk", 0, "is gone");
}

#[test]
fn a_client_that_lacks_something_is_told_what() {
    let (closed, other) = (Closed::start(), Closed::written());
    let [ca, credential] = ["ca.pem", "operator.credential"].map(|name| format!("\"{}\"", other.file(name).display()));
    let plain = closed.master.replace("https://", "");
    for command in ["status", "run"] {
        let rest = if command == "run" { "-- true" } else { "" };
        for (before, options, part) in [
            ("env -u MESOLITH_CREDENTIAL", String::new(), "--credential"),
            ("", format!("--credential {credential}"), "the principal \"operator\" with this secret"),
            ("", format!("--tls_ca_file {ca}"), "is not signed by a trusted authority"),
            ("env -i PATH=$PATH", format!("--master {plain}"), "TLS"),
        ] {
            closed.says("operator", &format!("{before} mesolith {command} {options} {rest}"), 1, part);
        }
    }
}

#[test]
fn a_local_cluster_is_closed_by_one_flag() {
    let mut closed = Closed::written();
    let start = |folder| {
        let words = ["local", "--port=0", "--work_dir=w", "--secure", folder];
        Run::of(Command::new(BINARY).args(words).current_dir(closed.cluster.path("")), None)
    };
    let (code, _, stderr) = start("elsewhere").end();
    assert!(code != 0 && stderr.contains("it has no ca.pem"), "{stderr}");

    let local = start(FOLDER);
    closed.master = format!("https://{}", address_in(&local, "stdout", "https://"));
    closed.says("operator", "mesolith run -- echo hello", 0, "hello\n");
    closed.says("operator", "env -u MESOLITH_CREDENTIAL mesolith status", 1, "401");
}

#[test]
fn the_client_certificate_opens_a_master_that_requires_one() {
    let mut closed = Closed::written();
    let master = closed.spawn("master", "mesolith master --port=0 --work_dir=m --tls_require_client_cert");
    closed.master = format!("https://{}", address_in(&master, "stderr", "listen"));
    let line = r#"mesolith status --tls_cert_file "$KEYS/client.pem" --tls_key_file "$KEYS/client.key""#;
    closed.until("operator", line, "Web UI");
    closed.says("operator", "mesolith status", 1, "the master at");
    eventually("the refusal", || master.text("stderr").contains("no TLS certificate").then_some(()));
}
