//! Puts the keeper's process in a state that containers can inherit, so that a launch has little to undo.
#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io,
    os::fd::{FromRawFd, OwnedFd},
    ptr,
};

use rustix::{fs::Mode, process, stdio};

/// The number of signals that the kernel knows.
const SIGNALS: i32 = 64;

pub struct Setup {
    pub socket: OwnedFd,
    pub child_signals: OwnedFd,
    pub agent_umask: Mode,
}

pub fn become_keeper() -> io::Result<Setup> {
    close_inherited_descriptors()?;
    let child_signals = take_over_signals()?;
    process::setsid()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    let socket = rustix::io::fcntl_dupfd_cloexec(stdio::stdin(), 3)?;
    stdio::dup2_stdin(File::open("/dev/null")?)?;
    let agent_umask = process::umask(Mode::from_raw_mode(crate::sandbox::UMASK));
    Ok(Setup { socket, child_signals, agent_umask })
}

/// Hands memory back to the system after a burst of launches.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps the descriptors that this process has, but for the standard three, from the programs that it starts.
pub fn seal_inherited_descriptors() -> io::Result<()> {
    for descriptor in further_descriptors()? {
        // SAFETY: it touches no memory, and the descriptor stays open for whoever owns it.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

fn close_inherited_descriptors() -> io::Result<()> {
    for descriptor in further_descriptors()? {
        // SAFETY: nothing in this process owns a descriptor yet. That of the listing is already closed.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

fn further_descriptors() -> io::Result<Vec<i32>> {
    let number = |entry: io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    Ok(fs::read_dir("/proc/self/fd")?.filter_map(number).filter(|descriptor| *descriptor > 2).collect())
}

/// Blocks every signal and gives each its default action. Returns a descriptor from which to read SIGCHLD.
fn take_over_signals() -> io::Result<OwnedFd> {
    // SAFETY: each pointer is to a local that is large enough. Zeros are a valid set, and to the kernel a valid
    // action: the default one. The system call is made directly since libc refuses the signals that it reserves.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&raw mut set);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const set, ptr::null_mut());
        let default = [0_u64; 8];
        for signal in 1..=SIGNALS {
            libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), ptr::null::<u8>(), SIGNALS as usize / 8);
        }
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGCHLD);
        match libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}
