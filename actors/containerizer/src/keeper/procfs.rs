//! What `/proc` says about processes, and signals that cannot reach a later owner of a pid.
#![allow(unsafe_code)]

use std::{
    collections::HashMap,
    fs,
    os::fd::{AsRawFd, OwnedFd},
};

use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal},
};

use crate::protocol::Identity;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// Clock ticks since boot.
    pub start: u64,
    /// All its threads have ended, and it waits to be reaped.
    pub ended: bool,
    /// Its raw wait status, if it has ended and the reader may know.
    pub status: Option<i32>,
    pub threads: u32,
    /// With those of the children that it has waited for.
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub resident_pages: u64,
}

impl Process {
    pub fn read(pid: i32) -> Option<Self> {
        let file = rustix::fs::open(format!("/proc/{pid}/stat"), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let mut stat = [0; 1024];
        let length = rustix::io::read(file.ok()?, &mut stat).ok()?;
        Self::parse(pid, &stat[..length])
    }

    fn parse(pid: i32, stat: &[u8]) -> Option<Self> {
        // The name comes before, in brackets, and may hold any bytes.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_ascii_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let ended = matches!((*fields.first()?, field(20)?), ("Z" | "X", 0 | 1));
        Some(Self {
            pid,
            parent: field(4)? as i32,
            group: field(5)? as i32,
            session: field(6)? as i32,
            start: field(22)?,
            ended,
            // A reader without permission sees zeros for both the status and `wchan`.
            status: field(52).filter(|status| ended && (*status != 0 || field(35) != Some(0))).map(|own| own as i32),
            threads: field(20)? as u32,
            user_ticks: field(14)? + field(16)?,
            system_ticks: field(15)? + field(17)?,
            resident_pages: field(24)?,
        })
    }

    pub fn is(&self, identity: Identity) -> bool {
        self.pid == identity.pid && self.start <= identity.started_by
    }

    pub fn identity(&self) -> Identity {
        Identity { pid: self.pid, started_by: self.start }
    }

    /// Sends a signal, unless the process has gone since it was read.
    pub fn signal(&self, signal: Signal) {
        let handle = open(self.pid);
        if is_running(self.identity()) {
            let _ = match (handle, Pid::from_raw(self.pid)) {
                (Some(handle), _) => pidfd_send_signal(handle, signal),
                (None, Some(pid)) => kill_process(pid, signal),
                (None, None) => Ok(()),
            };
        }
    }
}

/// A pidfd, if one can be had. It is for the right process if [`is_running`] says yes afterwards.
pub fn open(pid: i32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()
}

/// The raw wait status of another's child that has ended. Once that is reaped, only Linux 6.15 and later keep it.
pub fn exit_status(identity: Identity, pidfd: Option<&OwnedFd>) -> Option<i32> {
    if let Some(zombie) = Process::read(identity.pid).filter(|process| process.is(identity)) {
        return zombie.status;
    }
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: `pidfd_info` is plain integers, and is what this request takes a pointer to.
    unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = wanted;
        let outcome = libc::ioctl(pidfd?.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info);
        (outcome == 0 && info.mask & wanted != 0).then_some(info.exit_code)
    }
}

pub fn is_running(identity: Identity) -> bool {
    Process::read(identity.pid).is_some_and(|process| process.is(identity) && !process.ended)
}

/// Names the process that is known to hold `pid` now. It takes no system call.
pub fn identify(pid: i32) -> Identity {
    Identity { pid, started_by: ticks() }
}

/// The time since boot, in the unit of [`Process::start`].
pub fn ticks() -> u64 {
    // SAFETY: zeros are a valid `timespec`, and the pointer is to a local.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut now);
        now
    };
    let per_second = rustix::param::clock_ticks_per_second();
    now.tv_sec as u64 * per_second + now.tv_nsec as u64 * per_second / 1_000_000_000
}

/// Names this boot and this pid namespace.
pub fn boot() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", id.trim(), fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

pub fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// Every process that has an owner, parents first. `owner` is asked only about those whose parent has none.
pub fn attribute<O: Clone>(
    processes: &HashMap<i32, Process>,
    owner: impl Fn(&Process) -> Option<O>,
) -> Vec<(Process, O)> {
    let (mut children, mut ahead) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for process in processes.values() {
        match processes.get(&process.parent).filter(|parent| parent.start <= process.start) {
            Some(parent) => children.entry(parent.pid).or_default().push(process),
            None => ahead.push((process, None)),
        }
    }
    let mut owned = Vec::new();
    while let Some((process, inherited)) = ahead.pop() {
        let owner = Option::or_else(inherited, || owner(process));
        ahead.extend(children.remove(&process.pid).into_iter().flatten().map(|child| (child, owner.clone())));
        owned.extend(owner.map(|owner| (*process, owner)));
    }
    owned
}

/// The children of a process with one thread.
pub fn children(pid: i32) -> Vec<i32> {
    match fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")) {
        Ok(list) => list.split_ascii_whitespace().filter_map(|child| child.parse().ok()).collect(),
        // Some kernels are built without that file.
        Err(_) => all().into_iter().filter(|process| process.parent == pid).map(|process| process.pid).collect(),
    }
}

/// The `MESOS_SANDBOX` with which a process was started.
pub fn sandbox_of(pid: i32) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    environment.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(b"MESOS_SANDBOX=")).map(Vec::from)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_process_that_started_later_is_not_the_one_that_held_its_pid() {
        let own = Process::read(std::process::id() as i32).unwrap();
        assert!(is_running(identify(own.pid)));
        assert!(!is_running(Identity { pid: own.pid, started_by: own.start - 1 }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_name_confuses_the_fields_after_it(name in prop::collection::vec(prop::sample::select(&b") (Z1\n\xff"[..]), 0..16)) {
            let stat = [b"7 (", &name[..], b") S 1 2 3 0 -1 0 0 0 0 0 10 20 1 2 20 0 1 0 99 5 6\n"].concat();
            let used = Process { threads: 1, user_ticks: 11, system_ticks: 22, resident_pages: 6, ..Process::default() };
            let expected = Process { pid: 7, parent: 1, group: 2, session: 3, start: 99, ..used };
            prop_assert_eq!(Process::parse(7, &stat), Some(expected));
        }
    }
}
