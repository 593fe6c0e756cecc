//! One run of a hook's program, in a process group that does not outlive the daemon.

use std::{
    env,
    io::{self, BufRead, BufReader, PipeReader, Read},
    os::{
        fd::OwnedFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, pidfd_send_signal};
use tokio::{net::unix::pipe, sync::oneshot};

/// Leads the group, and kills it at the end of its input, which also comes when the daemon is killed.
const GUARD: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";
/// A longer line of stderr is logged in pieces.
const LONGEST_LOG_LINE: u64 = 4096;
/// How long stderr may stay open after the group was killed.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// A running program. Its drop kills it.
pub struct Process {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub life: Life,
}

/// The end of a process, which a thread waits for.
pub struct Life {
    /// The guard's input.
    lifeline: Option<io::PipeWriter>,
    /// Reaches a program that has left the group.
    pidfd: Option<OwnedFd>,
    /// How it ended. By then it is reaped, its group is killed and its stderr is logged.
    pub ended: oneshot::Receiver<String>,
}

impl Life {
    pub fn kill(&mut self) {
        self.lifeline = None;
        if let Some(pidfd) = self.pidfd.take() {
            let _ = pidfd_send_signal(pidfd, Signal::KILL);
        }
    }
}

impl Process {
    pub fn start(hook: &str, path: &Path, arguments: &[String]) -> io::Result<Self> {
        let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (stdin, stdout) =
            (pipe::Sender::from_owned_fd(stdin.into())?, pipe::Receiver::from_owned_fd(stdout.into())?);
        let (logging, logged) = mpsc::channel::<()>();
        let name = hook.to_owned();
        thread::Builder::new().name("hook-stderr".into()).spawn(move || {
            log(&name, stderr);
            drop(logging);
        })?;
        // The thread comes first, so that no process is left without one to reap it.
        let ((hand_over, children), (report, ended)) = (mpsc::channel(), oneshot::channel());
        thread::Builder::new().name("hook-wait".into()).spawn(move || {
            let Ok((guard, program)) = children.recv() else { return };
            let status = reap(guard, program);
            let _ = logged.recv_timeout(LAST_WORDS);
            let _ = report.send(status);
        })?;
        let (guard, lifeline) = guard()?;
        let mut command = Command::new(path);
        command.args(arguments).stdin(its_stdin).stdout(its_stdout).stderr(its_stderr);
        // These stand in for the daemon's flags, the other hooks' parameters among them.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MESOS_")) {
            command.env_remove(name);
        }
        let (program, outcome) = match command.process_group(Pid::from_child(&guard).as_raw_pid()).spawn() {
            Ok(program) => (Some(program), Ok(())),
            Err(error) => (None, Err(error)),
        };
        let pidfd = program.as_ref().and_then(|program| pidfd_open(Pid::from_child(program), PidfdFlags::empty()).ok());
        let _ = hand_over.send((guard, program));
        outcome.map(|()| Self { stdin, stdout, life: Life { lifeline: Some(lifeline), pidfd, ended } })
    }
}

fn guard() -> io::Result<(Child, io::PipeWriter)> {
    let (input, lifeline) = io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", GUARD, "mesolith-hook-guard"]).env_clear().current_dir("/").process_group(0);
    let guard = shell.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    Ok((guard.map_err(|error| io::Error::new(error.kind(), format!("/bin/sh, which guards it: {error}")))?, lifeline))
}

/// Waits for the program, and then ends what it has left behind. Until the guard is reaped, its id is the group's.
fn reap(mut guard: Child, program: Option<Child>) -> String {
    let status = program.map(|mut program| program.wait());
    let _ = kill_process_group(Pid::from_child(&guard), Signal::KILL);
    let _ = guard.wait();
    status.and_then(Result::ok).map_or("ended".into(), describe)
}

fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
    }
}

fn log(hook: &str, stderr: PipeReader) {
    let (mut reader, mut line) = (BufReader::new(stderr), Vec::new());
    while reader.by_ref().take(LONGEST_LOG_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let text = String::from_utf8_lossy(line.trim_ascii_end()).replace(char::is_control, " ");
        if !text.is_empty() {
            tracing::warn!("hook {hook}: {text}");
        }
        line.clear();
    }
}
