//! Plays the agent.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, Sender, channel},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use actix::{Actor, Addr, Context, Handler, System};
use mesolith_containerizer::{
    Command, Commands, Config, Containerizer, Event, Events, Launch, Parent, Stage, StartError, isolation, usage,
};
use mesolith_model::ContainerId;
use mesolith_wire::v1;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(30);
/// Writes the shell's pid to the file that `$0` names, and waits.
pub const DAEMON: &str = "sh -c 'echo $$ > $0; exec sleep 60'";

pub struct Agent {
    containerizer: Addr<Containerizer>,
    events: Receiver<Event>,
    system: System,
    thread: Option<JoinHandle<()>>,
    work_dir: PathBuf,
}

struct Collector(Sender<Event>);

impl Actor for Collector {
    type Context = Context<Self>;
}

impl Handler<Events> for Collector {
    type Result = ();

    fn handle(&mut self, Events(events): Events, _: &mut Context<Self>) {
        events.into_iter().for_each(|event| drop(self.0.send(event)));
    }
}

/// A work_dir that every user can enter, and an agent in it.
pub fn start() -> (TempDir, Agent) {
    let work_dir = tempfile::tempdir().unwrap();
    set_mode(work_dir.path(), 0o755);
    let agent = Agent::recover(&work_dir, &[]);
    (work_dir, agent)
}

impl Agent {
    pub fn recover(work_dir: &TempDir, expected: &[&str]) -> Self {
        Self::try_start(work_dir, expected, PATIENCE).unwrap()
    }

    pub fn try_start(work_dir: &TempDir, expected: &[&str], recovery_timeout: Duration) -> Result<Self, StartError> {
        Self::try_isolating(work_dir, expected, recovery_timeout, isolation::Config::default())
    }

    pub fn try_isolating(
        work_dir: &TempDir,
        expected: &[&str],
        recovery_timeout: Duration,
        isolation: isolation::Config,
    ) -> Result<Self, StartError> {
        let work_dir = work_dir.path().canonicalize().unwrap();
        let config = Config { work_dir: work_dir.clone(), recovery_timeout, isolation, fetcher: Default::default() };
        let expected = expected.iter().map(|name| id(name)).collect();
        let ((sender, events), (started, result)) = (channel(), channel());
        let thread = Some(thread::spawn(move || {
            let runner = System::new();
            let start = async { Containerizer::start(config, expected, Collector(sender).start().recipient()) };
            let result = runner.block_on(start).map(|containerizer| (containerizer, System::current()));
            let runs = result.is_ok();
            started.send(result).unwrap();
            if runs {
                runner.run().unwrap();
            }
        }));
        let (containerizer, system) = result.recv().unwrap()?;
        Ok(Self { containerizer, events, system, thread, work_dir })
    }

    pub fn sandbox(&self, name: &str) -> PathBuf {
        self.work_dir.join("executors/e/runs").join(name)
    }

    pub fn shell(&self, name: &str, script: &str) -> Launch {
        self.shell_in(name, name, script)
    }

    fn shell_in(&self, name: &str, sandbox: &str, script: &str) -> Launch {
        let sandbox = self.sandbox(sandbox);
        let variables = [("PATH", "/usr/bin:/bin"), ("MESOS_SANDBOX", sandbox.to_str().unwrap())];
        Launch {
            container: id(name),
            user: None,
            program: "sh".into(),
            argv: ["sh", "-c", script].map(Into::into).into(),
            environment: variables.map(|(name, value)| (name.into(), value.into())).into(),
            sandbox,
            downloads: Vec::new(),
            survives_agent: false,
            wants_stderr: false,
            pauses: false,
            confinement: Default::default(),
        }
    }

    /// A container without a program.
    pub fn hollow(&self, name: &str) -> Launch {
        Launch { program: String::new(), argv: Vec::new(), ..self.shell(name, "") }
    }

    /// Its sandbox is that of `PARENT/containers/NAME`.
    pub fn nested(&self, parent: &str, name: &str, script: &str) -> Launch {
        let mut launch = self.shell_in(name, &format!("{parent}/containers/{name}"), script);
        launch.confinement.parent = Some(Parent { container: id(parent), is_visit: false });
        launch
    }

    pub fn visit(&self, parent: &str, name: &str, script: &str) -> Launch {
        let mut launch = self.shell_in(name, parent, script);
        launch.confinement.parent = Some(Parent { container: id(parent), is_visit: true });
        launch
    }

    pub fn statistics(&self, name: &str, pid: u32) -> v1::ResourceStatistics {
        let subject = usage::Subject { container: id(name), pid, sandbox: self.sandbox(name) };
        System::new().block_on(self.containerizer.send(usage::Measure(vec![subject]))).unwrap()[0].statistics()
    }

    pub fn send(&self, commands: impl IntoIterator<Item = Command>) {
        self.containerizer.do_send(Commands(commands.into_iter().collect()));
    }

    #[track_caller]
    pub fn next(&self) -> Event {
        self.events.recv_timeout(PATIENCE).expect("an event")
    }

    #[track_caller]
    pub fn launch(&self, launch: Launch) -> u32 {
        let name = launch.container.clone();
        self.send([Command::Launch(launch)]);
        match self.next() {
            Event::Started { container, pid } if container == name => pid,
            other => panic!("expected {name} to start: {other:?}"),
        }
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Option<i32> {
        match self.next() {
            Event::Exited { container, status, .. } if container == id(name) => status,
            other => panic!("expected {name} to exit: {other:?}"),
        }
    }

    /// Runs it to a successful end, and returns its standard output.
    #[track_caller]
    pub fn output(&self, launch: Launch) -> String {
        let (name, sandbox) = (launch.container.to_string(), launch.sandbox.clone());
        self.launch(launch);
        assert_eq!(self.status(&name), Some(0), "{:?}", fs::read_to_string(sandbox.join("stderr")));
        fs::read_to_string(sandbox.join("stdout")).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, launch: Launch, expected: Stage, words: &str) {
        self.send([Command::Launch(launch)]);
        match self.next() {
            Event::Failed { stage, message, .. } if stage == expected && message.contains(words) => {}
            other => panic!("expected {expected:?} and {words:?}: {other:?}"),
        }
    }

    /// Waits for a container to write a pid to a file.
    pub fn pid_in(&self, name: &str, file: &str) -> u32 {
        let read = || fs::read_to_string(self.sandbox(name).join(file)).ok()?.strip_suffix('\n')?.parse().ok();
        eventually(|| read().is_some());
        read().unwrap()
    }

    /// The pid of the keeper, which a container reports as its parent.
    pub fn keeper(&self, name: &str) -> u32 {
        self.output(self.shell(name, "echo $PPID")).trim().parse().unwrap()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.system.stop();
        self.thread.take().map(JoinHandle::join);
    }
}

pub fn id(name: &str) -> ContainerId {
    ContainerId::parse(name).unwrap()
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The user `nobody`, if this process can switch to it.
pub fn nobody() -> Option<nix::unistd::User> {
    let nobody = nix::unistd::User::from_name("nobody").unwrap().filter(|_| nix::unistd::geteuid().is_root());
    if nobody.is_none() {
        skip("it needs root");
    }
    nobody
}

/// Says so if a test must be skipped, unless MESOLITH_TEST_ALL forbids that.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "{reason}");
    println!("skipped: {reason}");
}

#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_gone(pids: &[u32]) {
    eventually(|| !pids.iter().copied().any(is_alive));
}
