//! Masters and agents as child processes.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Reply, eventually, request};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mesolith");

const AGENT_FLAGS: [&str; 4] = [
    "--resources=cpus:4;mem:4096;disk:4096;ports:[31000-32000]",
    "--registration_backoff_factor=20ms",
    "--recovery_timeout=1mins",
    "--no-switch_user",
];

/// A temporary folder. Dropping it ends the processes that run inside it, which only its daemons can have started.
pub struct Cluster {
    folder: TempDir,
    daemons: AtomicUsize,
    login: OnceLock<String>,
}

impl Cluster {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("mesolith-test-")
            .tempdir_in(fs::canonicalize(std::env::temp_dir()).unwrap());
        let folder = folder.unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self { folder, daemons: AtomicUsize::new(0), login: OnceLock::new() }
    }

    /// Sets the `Authorization` header of the requests to the daemons that are started from now on.
    pub fn log_in(&self, header: String) {
        _ = self.login.set(header);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts a master. A flag replaces the default of the same name.
    pub fn master(&self, flags: &[&str]) -> Daemon {
        self.daemon("master", &["--allocation_interval=50ms"], flags)
    }

    /// Starts an agent with 4 cpus, and waits until it has registered.
    pub fn agent(&self, master: &Daemon, flags: &[&str]) -> Daemon {
        let master = format!("--master={}", master.address);
        self.daemon("agent", &[&AGENT_FLAGS[..], &[&master]].concat(), flags)
    }

    /// Starts an agent, and waits only until it listens.
    pub fn unregistered_agent(&self, master: &Daemon, flags: &[&str]) -> Daemon {
        let master = format!("--master={}", master.address);
        let mut daemon = self.unstarted("agent", &[&AGENT_FLAGS[..], &[&master]].concat());
        daemon.listen(flags);
        daemon
    }

    fn daemon(&self, kind: &'static str, defaults: &[&str], flags: &[&str]) -> Daemon {
        let mut daemon = self.unstarted(kind, defaults);
        daemon.start(flags);
        daemon
    }

    fn unstarted(&self, kind: &'static str, defaults: &[&str]) -> Daemon {
        let work_dir = self.path(&format!("{kind}-{}", self.daemons.fetch_add(1, Ordering::Relaxed)));
        let own = ["--ip=127.0.0.1", "--port=0", "--hostname=localhost", &format!("--work_dir={}", work_dir.display())];
        let mut daemon = Daemon {
            kind,
            address: String::new(),
            flags: Vec::new(),
            child: None,
            work_dir,
            login: self.login.get().cloned(),
        };
        daemon.set_flags(&[&own, defaults].concat());
        daemon
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for entry in fs::read_dir("/proc").unwrap().flatten() {
            let is_ours = fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(self.folder.path()));
            let pid = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            if let (true, Some(pid)) = (is_ours, pid) {
                _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

/// A master or an agent. Dropping it kills it, and prints its log if the test has failed.
pub struct Daemon {
    kind: &'static str,
    flags: Vec<String>,
    child: Option<Child>,
    pub address: String,
    pub work_dir: PathBuf,
    /// The `Authorization` header of `get` and `post`.
    pub login: Option<String>,
}

impl Daemon {
    fn set_flags(&mut self, flags: &[&str]) {
        let name =
            |flag: &str| flag.trim_start_matches("--").trim_start_matches("no-").split('=').next().map(String::from);
        self.flags.retain(|old| flags.iter().all(|new| name(new) != name(old)));
        self.flags.extend(flags.iter().map(ToString::to_string));
    }

    fn spawn(&mut self, flags: &[&str]) -> &mut Child {
        self.set_flags(flags);
        let mut command = Command::new(BINARY);
        command.arg(self.kind).args(&self.flags).current_dir(self.work_dir.parent().unwrap()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.stdin(Stdio::null()).stderr(File::create(self.work_dir.with_extension("log")).unwrap());
        self.child.insert(command.spawn().unwrap())
    }

    /// Starts it, on the port that it had before, and waits until it serves or has registered.
    pub fn start(&mut self, flags: &[&str]) {
        self.listen(flags);
        if self.kind == "agent" {
            eventually("the agent to register", || (self.metric("slave/registered") == 1.0).then_some(()));
        }
    }

    fn listen(&mut self, flags: &[&str]) {
        self.spawn(flags);
        let port: u16 = eventually("the daemon's address", || {
            let (has_exited, log) = (self.child.as_mut()?.try_wait().unwrap().is_some(), self.log());
            let line = log.lines().find(|line| line.contains("listens on"));
            assert!(line.is_some() || !has_exited, "the {} has exited: {log}", self.kind);
            let rest = line?.split_once("127.0.0.1:")?.1;
            rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        });
        self.address = format!("127.0.0.1:{port}");
        self.set_flags(&[&format!("--port={port}")]);
    }

    /// Starts it with flags that it must refuse, and returns what it says.
    pub fn complaint(&mut self, flags: &[&str]) -> String {
        let child = self.spawn(flags);
        assert!(!eventually("the daemon to exit", || child.try_wait().unwrap()).success());
        self.log()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    /// Sends a signal that ends it, and waits for that.
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }

    /// Waits until it exits.
    pub fn wait(&mut self) -> ExitStatus {
        let mut child = self.child.take().unwrap();
        eventually("the daemon to exit", || child.try_wait().unwrap())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.work_dir.with_extension("log")).unwrap_or_default()
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, &[], b"")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path, &[("Content-Type", "application/json")], body.to_string().as_bytes())
    }

    fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let login = self.login.as_deref().map(|own| ("Authorization", own));
        request(&self.address, method, path, &[headers, login.as_slice()].concat(), body).unwrap()
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        self.get("/metrics/snapshot").json()[name].as_f64().unwrap_or_else(|| panic!("no metric {name}"))
    }

    /// On an agent, the latest sandbox of an executor or command task.
    pub fn sandbox(&self, framework: &str, executor: &str) -> PathBuf {
        let agent = self.get("/state").json()["id"].as_str().unwrap().to_owned();
        self.work_dir
            .join(Path::new(&format!("slaves/{agent}/frameworks/{framework}/executors/{executor}/runs/latest")))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("--- the log of the {} at {}\n{}", self.kind, self.address, self.log());
        }
    }
}
