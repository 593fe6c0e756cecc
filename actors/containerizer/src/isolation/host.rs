//! Finds out, at the agent's start, whether this machine can do what the settings ask.
#![allow(unsafe_code)]

use rustix::{
    io::Errno,
    thread::{self, CapabilitySet, UnshareFlags},
};

use super::{Config, Isolator, cgroups::Layout, mounts, privileges::Capabilities};
use crate::protocol::cause;

/// Returns where cgroups go, if any are needed. The error names the isolator that cannot work, and the cause.
pub fn prepare(config: &Config) -> Result<Option<Layout>, String> {
    let namespaces = [
        (Isolator::PidNamespace, UnshareFlags::NEWPID),
        (Isolator::IpcNamespace, UnshareFlags::NEWIPC),
        (Isolator::Filesystem, UnshareFlags::NEWNS),
    ];
    for (isolator, kind) in namespaces.into_iter().filter(|(isolator, _)| config.has(*isolator)) {
        try_namespace(kind).map_err(|reason| format!("{} cannot work here: {reason}", isolator.name()))?;
    }
    if config.has(Isolator::Capabilities) {
        check_capabilities(config).map_err(|reason| format!("linux/capabilities cannot work here: {reason}"))?;
    }
    config.uses_cgroups().then(|| Layout::prepare(config)).transpose()
}

fn try_namespace(kind: UnshareFlags) -> Result<(), String> {
    let attempt = move || {
        // SAFETY: the table of descriptors stays shared, and the thread ends without using what it has left.
        unsafe { thread::unshare_unsafe(kind) }?;
        if kind == UnshareFlags::NEWNS { mounts::probe() } else { Ok(()) }
    };
    let thread = std::thread::Builder::new().spawn(attempt).map_err(cause)?;
    thread.join().unwrap_or(Err(Errno::IO)).map_err(|errno| match errno {
        Errno::PERM => "the agent may not make namespaces; run it as root, with CAP_SYS_ADMIN".into(),
        Errno::NOSYS => "it needs Linux 5.12 or later".into(),
        _ => format!("cannot make a namespace: {}", cause(errno)),
    })
}

fn check_capabilities(config: &Config) -> Result<(), String> {
    let own = thread::capabilities(None).map_err(cause)?;
    if !own.effective.contains(CapabilitySet::SETPCAP) {
        return Err("the agent may not change capabilities; run it as root, with CAP_SETPCAP".into());
    }
    Capabilities::choose(config, None).map(drop)
}
