//! Does work in a copy of the keeper, which may then do what the keeper must not: change its namespaces, or its user.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsRawFd, OwnedFd},
    panic::{AssertUnwindSafe, catch_unwind},
};

use prost::Message;
use rustix::{
    pipe::{PipeFlags, pipe_with},
    process::{Pid, WaitOptions, waitpid},
};

use crate::protocol::{Failure, cause};

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// The kernel's `clone_args`.
#[repr(C)]
#[derive(Default)]
struct Arguments {
    flags: u64,
    unused_results: [u64; 3],
    exit_signal: u64,
    unused_settings: [u64; 5],
    cgroup: u64,
}

/// Whether the kernel, and any filter on system calls, lets a process be born in a cgroup.
pub fn can_fork_into_cgroup() -> bool {
    let arguments = Arguments { flags: CLONE_INTO_CGROUP, cgroup: i32::MAX as u64, ..Arguments::default() };
    // SAFETY: the pointer is to a local of the given size. No descriptor has that number, so no process is made.
    unsafe { libc::syscall(libc::SYS_clone3, &raw const arguments, size_of::<Arguments>()) };
    io::Error::last_os_error().raw_os_error() == Some(libc::EBADF)
}

/// Returns the pid once the copy has finished its work or has become a program. One that fails is reaped here.
///
/// Being born in a `cgroup` of version 2 takes microseconds, where moving there can take many milliseconds.
pub fn fork(cgroup: Option<&OwnedFd>, work: impl FnOnce() -> Result<(), Failure>) -> Result<i32, Failure> {
    let failed = |error: io::Error| Failure::isolation(format!("cannot make a process: {}", cause(error)));
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).map_err(|errno| failed(errno.into()))?;
    // SAFETY: the keeper has one thread, so the copy finds no lock held. It ends in `exec` or `_exit`, and never
    // returns from here. The pointer is to a local of the given size.
    let pid = unsafe {
        match cgroup.map(|folder| folder.as_raw_fd() as u64) {
            None => libc::fork(),
            Some(cgroup) => {
                let (flags, exit_signal) = (CLONE_INTO_CGROUP, libc::SIGCHLD as u64);
                let arguments = Arguments { flags, exit_signal, cgroup, ..Arguments::default() };
                libc::syscall(libc::SYS_clone3, &raw const arguments, size_of::<Arguments>()) as i32
            }
        }
    };
    if pid < 0 {
        return Err(failed(io::Error::last_os_error()));
    }
    if pid == 0 {
        let broken = |_| Err(Failure::isolation("the new process has met a fault in Mesolith"));
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(broken);
        let failure = outcome.err().map(|failure| File::from(writer).write_all(&failure.encode_to_vec()));
        // SAFETY: it has no preconditions, and runs none of the keeper's destructors.
        unsafe { libc::_exit(if failure.is_some() { 127 } else { 0 }) }
    }
    drop(writer);
    let mut bytes = Vec::new();
    let _ = File::from(reader).read_to_end(&mut bytes);
    if bytes.is_empty() {
        return Ok(pid);
    }
    let _ = waitpid(Pid::from_raw(pid), WaitOptions::empty());
    Err(Failure::decode(&*bytes).unwrap_or_else(|_| Failure::isolation("the new process was killed")))
}
