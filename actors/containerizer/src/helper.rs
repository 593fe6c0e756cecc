//! The entry point of the processes that are this binary again.

use std::{
    ffi::CStr,
    io,
    sync::atomic::{AtomicBool, Ordering},
};

/// This binary, whatever it is called, and even after an upgrade has replaced its file.
pub const OWN_BINARY: &str = "/proc/self/exe";
/// The zeroth argument of a keeper.
pub const KEEPER: &str = "mesolith keeper";
/// The zeroth argument of a fetcher.
pub const FETCHER: &str = "mesolith fetcher";
/// The zeroth argument of a process that holds namespaces.
pub const INIT: &str = "mesolith init";
/// The zeroth argument of a process that attends a Docker container.
pub const ATTENDANT: &str = "mesolith docker";

static DISPATCHES: AtomicBool = AtomicBool::new(false);

/// If this process was started as the keeper or another helper, runs that and exits. Call it first thing in `main`.
pub fn run_helper_if_asked() {
    match std::env::args_os().next() {
        Some(name) if name == KEEPER => run(c"mesolith-keeper", crate::keeper::run),
        Some(name) if name == FETCHER => run(c"mesolith-fetch", crate::fetcher::run),
        Some(name) if name == INIT => run(c"mesolith-init", crate::isolation::init::run),
        Some(name) if name == ATTENDANT => run(c"mesolith-docker", crate::docker::attend),
        _ => DISPATCHES.store(true, Ordering::Relaxed),
    }
}

/// Whether starting this binary again yields a helper, and not a second copy of the program.
pub fn dispatches() -> bool {
    DISPATCHES.load(Ordering::Relaxed)
}

fn run(name: &CStr, helper: fn() -> io::Result<()>) -> ! {
    // Otherwise `top` would show "exe".
    let _ = rustix::thread::set_name(name);
    if let Err(error) = helper() {
        eprintln!("{}: {error}", name.to_string_lossy());
        std::process::exit(1);
    }
    std::process::exit(0)
}
