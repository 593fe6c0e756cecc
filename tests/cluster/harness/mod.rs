//! Starts daemons in a temporary folder, and talks to them.

mod client;
mod daemon;
mod http;

use std::{
    fs,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

pub use client::{Events, Scheduler, command_task};
pub use daemon::{BINARY, Cluster, Daemon};
pub use http::{Reply, request, speak_tls};

/// How long a test waits for anything. It bounds a failure, and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until the probe gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        sleep(Duration::from_millis(10));
    }
}

/// The process id that a task writes to a file.
#[track_caller]
pub fn read_pid(file: &Path) -> u32 {
    eventually("a process id", || fs::read_to_string(file).ok()?.trim().parse().ok())
}

pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'))
}

#[track_caller]
pub fn wait_gone(pid: u32) {
    eventually("a process to end", || (!is_alive(pid)).then_some(()));
}
