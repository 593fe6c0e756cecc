//! A process of a container, as the host sees it. It can be signalled and watched while the daemon is away.

use std::{fs, os::fd::OwnedFd};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, pidfd_send_signal},
};

pub struct Process {
    pid: Pid,
    descriptor: OwnedFd,
}

impl Process {
    /// The daemon's number may be stale, or of another namespace. So the process must be in the container's cgroups.
    pub fn find(pid: Option<i64>, container: Option<&str>) -> Option<Self> {
        let (pid, container) = (Pid::from_raw(i32::try_from(pid?).ok().filter(|pid| *pid > 0)?)?, container?);
        let descriptor = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        let cgroups = fs::read_to_string(format!("/proc/{}/cgroup", pid.as_raw_pid())).ok()?;
        (!container.is_empty() && cgroups.contains(container)).then_some(Self { pid, descriptor })
    }

    /// Returns whether that was allowed, which it is not for an agent that only has Docker's group.
    pub fn signal(&self, signal: Signal) -> bool {
        pidfd_send_signal(&self.descriptor, signal).is_ok() || self.has_ended()
    }

    /// The same for the group that it leads.
    pub fn signal_group(&self, signal: Signal) -> bool {
        self.has_ended() || kill_process_group(self.pid, signal).is_ok() || self.signal(signal)
    }

    pub fn has_ended(&self) -> bool {
        poll(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    /// Its number in the container.
    pub fn inner_pid(&self) -> Option<u32> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid.as_raw_pid())).ok()?;
        status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().next_back()?.parse().ok()
    }
}
