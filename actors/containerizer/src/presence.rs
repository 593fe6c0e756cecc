//! How a keeper whose agent has gone learns that another has come: every agent holds a lock on one file.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::Path,
};

pub struct Presence(File);

impl Presence {
    pub fn open(journals: &Path) -> io::Result<Self> {
        let path = journals.join("agent.lock");
        File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path).map(Self)
    }

    /// Shows that an agent is here, until this is dropped. Fails with `WouldBlock` if another is.
    pub fn announce(&self) -> io::Result<()> {
        self.lock(libc::F_OFD_SETLK, libc::F_WRLCK).map(drop)
    }

    pub fn agent_is_here(&self) -> bool {
        self.lock(libc::F_OFD_GETLK, libc::F_WRLCK).is_ok_and(|holder| holder != libc::F_UNLCK)
    }

    fn lock(&self, command: i32, kind: i32) -> io::Result<i32> {
        // SAFETY: `flock` is plain integers, and zeros mean the whole file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind as _;
        // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        }
    }
}
