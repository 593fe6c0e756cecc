//! `mesolith exec`.

use std::{
    fs::{self, File},
    io::{Read, Write},
    process::{Child, Command, Output, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
    termios::{self, LocalModes, Winsize},
};
use serde_json::json;

use crate::{
    cli::says,
    harness::{BINARY, Scheduler, command_task, eventually, read_pid, wait_gone},
    run::Site,
};

/// A cluster on which the task `web.1` runs.
fn site() -> (Scheduler, Site) {
    let site = Site::new(&[]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({"checkpoint": true}));
    let variables = json!({"variables": [{"name": "OF_TASK", "value": "inherited"}]});
    scheduler.launch_with("web.1", json!({"command": {"value": "exec sleep 600", "environment": variables}}));
    scheduler.until("web.1", "TASK_RUNNING");
    (scheduler, site)
}

fn exec(site: &Site, words: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(["exec", "web"]).args(words).env("MESOS_MASTER", &site.master.address).env("TERM", "vt100");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn with_input(mut command: Command, input: Vec<u8>) -> Output {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || stdin.write_all(&input));
    child.wait_with_output().unwrap()
}

fn code(child: &mut Child) -> Option<i32> {
    eventually("exec to end", || child.try_wait().unwrap()).code()
}

/// `exec -it` on a pseudo-terminal of 30 rows and 100 columns.
struct Terminal {
    child: Child,
    keyboard: File,
    device: File,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    fn start(site: &Site, script: &str) -> Self {
        let keyboard = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&keyboard).unwrap();
        let (name, flags) =
            (pty::ptsname(&keyboard, Vec::new()).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let device = File::from(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        resize(&device, 30, 100);
        let copy = || device.try_clone().unwrap();
        let child = exec(site, &["-it", "--", script]).stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        let screen = Arc::new(Mutex::new(String::new()));
        let (mut display, shown, mut buffer) = (keyboard.try_clone().unwrap(), screen.clone(), [0; 1024]);
        thread::spawn(move || {
            while let Ok(length @ 1..) = display.read(&mut buffer) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&buffer[..length]));
            }
        });
        Self { child, keyboard, device, screen }
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        eventually(text, || self.screen.lock().unwrap().contains(text).then_some(()));
    }

    fn is_raw(&self) -> bool {
        !termios::tcgetattr(&self.device).unwrap().local_modes.intersects(LocalModes::ICANON | LocalModes::ECHO)
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

fn resize(device: &File, ws_row: u16, ws_col: u16) {
    termios::tcsetwinsize(device, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

#[test]
fn a_command_has_the_tasks_surroundings_and_gives_its_exit_code() {
    let (scheduler, site) = site();
    fs::write(site.agent.sandbox(&scheduler.id, "web.1").join("note"), "in the sandbox\n").unwrap();
    for (words, code, stdout, stderr) in [
        (&["--", "cat note; echo $OF_TASK >&2; exit 3"][..], 3, "in the sandbox\n", "inherited\n"),
        (&["--", "echo", "-n", "$OF_TASK", "a  b"], 0, "$OF_TASK a  b", ""),
        (&["--", "kill -9 $$"], 137, "", ""),
        (&["cat"], 0, "", ""),
    ] {
        let output = with_input(exec(&site, words), b"not passed on".into());
        assert_eq!(
            (output.status.code(), &*output.stdout, &*output.stderr),
            (Some(code), stdout.as_bytes(), stderr.as_bytes())
        );
    }
    let missing = with_input(exec(&site, &["--", "/missing", "word"]), Vec::new());
    assert!(
        missing.status.code() == Some(127) && String::from_utf8_lossy(&missing.stderr).contains("/missing"),
        "{missing:?}"
    );
}

#[test]
fn much_binary_input_passes_whole_and_input_that_is_not_read_does_no_harm() {
    let (_scheduler, site) = site();
    let bytes = Vec::from_iter((0..20_000_000u32).map(|index| (index % 257) as u8));
    let output = with_input(exec(&site, &["-i", "cat"]), bytes.clone());
    assert!(output.status.success() && output.stdout == bytes, "{} bytes, {}", output.stdout.len(), output.status);
    for script in ["head -c 2", "head -c 2; exec <&-; sleep 0.2"] {
        let output = with_input(exec(&site, &["-i", script]), bytes.clone());
        assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(0), &[0, 1][..], &[][..]));
    }
}

#[test]
fn piped_input_to_a_terminal_ends_with_or_without_its_last_newline() {
    let (_scheduler, site) = site();
    for input in ["abc", "ab\n"] {
        let mut child = exec(&site, &["-it", "exit $(wc -c)"]).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        assert_eq!(code(&mut child), Some(3), "{input:?}");
    }
}

#[test]
fn the_command_is_killed_when_nobody_reads_its_output() {
    let (scheduler, site) = site();
    let mut child =
        exec(&site, &["trap '' PIPE; echo $$ > pid; while :; do echo y; sleep 0.05; done"]).spawn().unwrap();
    let pid = read_pid(&site.agent.sandbox(&scheduler.id, "web.1").join("pid"));
    drop(child.stdout.take());
    assert_eq!(code(&mut child), Some(141));
    wait_gone(pid);
}

#[test]
fn a_terminal_passes_keys_and_its_size_and_is_restored() {
    let (_scheduler, site) = site();
    let script = "trap 'stty size' WINCH; trap 'exit 9' INT; echo $TERM $(stty size); read line; echo got $line; \
                  while :; do sleep 0.05; done";
    let mut terminal = Terminal::start(&site, script);
    terminal.shows("vt100 30 100\r\n");
    assert!(terminal.is_raw());
    terminal.keyboard.write_all(b"keys\r").unwrap();
    terminal.shows("got keys");
    resize(&terminal.device, 40, 120);
    terminal.signal(Signal::WINCH);
    terminal.shows("40 120");
    terminal.keyboard.write_all(b"\x03").unwrap();
    assert_eq!((code(&mut terminal.child), terminal.is_raw()), (Some(9), false));
}

#[test]
fn the_terminal_is_restored_after_a_signal_and_after_the_loss_of_the_agent() {
    let (_scheduler, mut site) = site();
    for (signal, expected) in [(Some(Signal::TERM), 143), (Some(Signal::QUIT), 131), (None, 1)] {
        let mut terminal = Terminal::start(&site, "echo ready; exec sleep 600");
        terminal.shows("ready");
        match signal {
            Some(signal) => terminal.signal(signal),
            None => _ = site.agent.stop(Signal::KILL),
        }
        assert_eq!((code(&mut terminal.child), terminal.is_raw()), (Some(expected), false));
    }
    let output = with_input(exec(&site, &["true"]), Vec::new());
    let complaint = format!("mesolith exec: cannot reach the agent at {}", site.agent.address);
    assert!(output.status.code() == Some(1) && output.stderr.starts_with(complaint.as_bytes()), "{output:?}");
}

#[test]
fn a_command_ends_with_its_task_and_a_task_that_has_ended_is_refused() {
    let (mut scheduler, site) = site();
    let mut child = exec(&site, &["echo $$ > pid; exec sleep 600"]).spawn().unwrap();
    read_pid(&site.agent.sandbox(&scheduler.id, "web.1").join("pid"));
    says(&site.master, "kill web.1", 0, "Killing");
    scheduler.until("web.1", "TASK_KILLED");
    assert_ne!(code(&mut child), Some(0));
    let output = with_input(exec(&site, &["true"]), Vec::new());
    assert!(String::from_utf8_lossy(&output.stderr).contains("is not running: its state is killed"), "{output:?}");
}

#[test]
fn a_task_of_a_group_is_entered_and_shown_apart_from_its_executor() {
    let site = Site::new(&[]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({}));
    let offer = scheduler.offer(2.0);
    let resources = [("cpus", 0.1), ("mem", 32.0), ("disk", 32.0)]
        .map(|(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}}));
    let executor = json!({"type": "DEFAULT", "executor_id": {"value": "pod"}, "framework_id": offer["framework_id"], "resources": resources});
    let tasks = ["db", "web"].map(|id| command_task(&offer, id, &format!("echo I am {id}; exec sleep 600")));
    let group = json!({"executor": executor, "task_group": {"tasks": tasks}});
    scheduler.accept(&offer, json!([{"type": "LAUNCH_GROUP", "launch_group": group}]));
    scheduler.until("web", "TASK_RUNNING");
    let output = with_input(exec(&site, &["until grep I stdout; do sleep 0.02; done"]), Vec::new());
    assert_eq!(String::from_utf8_lossy(&output.stdout), "I am web\n", "{output:?}");
    says(&site.master, "logs web", 0, "I am web");
    says(&site.master, "task web", 0, "Executor pod (of a task group)");
}
