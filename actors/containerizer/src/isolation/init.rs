//! A process that does nothing: the first in a pid namespace, or the one that holds a container without a program.
//!
//! A container's program is not its child but the keeper's. So signals reach the program as they would any other, and
//! the keeper learns its true status.
#![allow(unsafe_code)]

use std::io;

use rustix::process::{WaitOptions, wait};

use crate::{helper, protocol::Spec};

/// The process as a program.
pub fn program(spec: &Spec) -> Spec {
    let environment = std::env::var("LD_LIBRARY_PATH").into_iter().map(|path| format!("LD_LIBRARY_PATH={path}"));
    let (program, argv) = (helper::OWN_BINARY.into(), vec![helper::INIT.into()]);
    Spec { sandbox: spec.sandbox.clone(), program, argv, environment: environment.collect(), ..Spec::default() }
}

/// Its `main`.
pub fn run() -> io::Result<()> {
    // SAFETY: it sets no handler. From here on the kernel reaps the orphans that come to this process.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    loop {
        rustix::event::pause();
    }
}
