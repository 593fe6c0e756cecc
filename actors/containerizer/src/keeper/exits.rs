//! Reaps the keeper's children.
//!
//! Asking the kernel for any ended child makes it go through all of them. So with many children the keeper asks by
//! pid first, for the one that SIGCHLD names and for the youngest, and asks for the rest only now and then.
#![allow(unsafe_code)]

use std::{
    collections::VecDeque,
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};

use super::Keeper;

/// Up to this many children, going through all of them costs less than asking for the youngest.
const FEW: usize = 128;
const YOUNGEST: usize = 16;
const DELAY_PER_CHILD: Duration = Duration::from_micros(4);

pub struct Exits {
    child_signals: OwnedFd,
    youngest: VecDeque<i32>,
    scan_at: Option<Instant>,
}

impl Exits {
    pub fn new(child_signals: OwnedFd) -> Self {
        Self { child_signals, youngest: VecDeque::new(), scan_at: None }
    }

    pub fn expect_soon(&mut self, pid: i32) {
        self.youngest.truncate(YOUNGEST - 1);
        self.youngest.push_front(pid);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.scan_at
    }

    /// The child that the pending SIGCHLD names. Others may have ended under the same signal.
    fn signalled(&self) -> Option<i32> {
        const PID: usize = std::mem::offset_of!(libc::signalfd_siginfo, ssi_pid);
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.child_signals, &mut info).ok()?;
        info[PID..].first_chunk().copied().map(i32::from_ne_bytes)
    }
}

impl Keeper {
    pub(super) fn reap_signalled(&mut self) {
        let signalled = self.exits.signalled();
        let mut delay = Duration::ZERO;
        if self.children.len() > FEW {
            delay = DELAY_PER_CHILD * self.children.len() as u32;
            for pid in self.exits.youngest.clone().into_iter().chain(signalled) {
                self.reap(Some(pid));
            }
        }
        self.exits.scan_at.get_or_insert(Instant::now() + delay);
    }

    pub(super) fn reap_the_rest(&mut self, now: Instant) {
        if self.exits.scan_at.take_if(|due| *due <= now).is_some() {
            while self.reap(None) {}
        }
    }

    /// Reaps the given child, or any, if it has ended.
    fn reap(&mut self, which: Option<i32>) -> bool {
        let Some((zombie, status)) = peek(which) else { return false };
        let pid = zombie.as_raw_pid();
        if let Some((id, run)) = self.children.remove(&pid).and_then(|id| self.containers.remove_entry(&id)) {
            // Until the zombie is reaped, the id of its group cannot pass to another.
            let _ = kill_process_group(zombie, Signal::KILL);
            self.exits.youngest.retain(|young| *young != pid);
            self.end_own(id, run, status);
        }
        let _ = waitpid(Some(zombie), WaitOptions::empty());
        self.fetcher_ended(pid, status);
        true
    }
}

/// A child that has ended and its raw wait status, without reaping it.
fn peek(which: Option<i32>) -> Option<(Pid, i32)> {
    let (kind, id) = which.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid.unsigned_abs()));
    // SAFETY: zeros are a valid `siginfo_t`, and `waitid` either leaves them or fills in the fields of SIGCHLD.
    let (pid, code, value) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, id, &raw mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        (info.si_pid(), info.si_code, info.si_status())
    };
    let status = match code {
        libc::CLD_EXITED => value << 8,
        libc::CLD_DUMPED => value | 0x80,
        _ => value,
    };
    Some((Pid::from_raw(pid)?, status))
}
