//! The namespaces and privileges of a container, as its new process takes them on.
#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

use libc::{CLONE_NEWIPC, CLONE_NEWNS, CLONE_NEWPID};
use rustix::thread::{self, UnshareFlags};

use super::{mounts, privileges, wishes::Wishes};
use crate::{
    keeper::procfs,
    protocol::{self, Run, Spec, cause},
};

/// The namespaces of a running container that are not the agent's.
#[derive(Default)]
pub struct Namespaces {
    pid: Option<File>,
    ipc: Option<File>,
    mount: Option<File>,
}

impl Namespaces {
    pub fn of(run: &Run) -> Result<Self, String> {
        if run.namespaces == 0 {
            return Ok(Self::default());
        }
        let path = |name| format!("/proc/{}/ns/{name}", run.process.pid);
        let open = |flag, name| (run.namespaces & flag != 0).then(|| File::open(path(name))).transpose();
        let all = || Ok((open(CLONE_NEWPID, "pid")?, open(CLONE_NEWIPC, "ipc")?, open(CLONE_NEWNS, "mnt")?));
        let failed = |error: io::Error| format!("cannot enter the namespaces of {}: {}", run.container, cause(error));
        let (pid, ipc, mount) = all().map_err(failed)?;
        // With a user namespace it could have made up any mounts, among which nothing may run with real privileges.
        let users = [path("user"), "/proc/self/ns/user".into()].map(|path| Some(fs::metadata(path).ok()?.ino()));
        match procfs::is_running(run.process) {
            false => Err(failed(io::Error::other("it has ended"))),
            true if users[0] != users[1] => Err(failed(io::Error::other("it has moved to a user namespace"))),
            true => Ok(Self { pid, ipc, mount }),
        }
    }

    /// Changes which persistent volumes the container may only read. It leaves the caller in the mount namespace.
    pub fn change_volumes(&self, read_only: &[Vec<u8>], writable: &[Vec<u8>]) -> Result<(), String> {
        let Some(namespace) = &self.mount else {
            return if read_only.is_empty() { Ok(()) } else { Err("it has no mount namespace".into()) };
        };
        let writable = writable.iter().map(|folder| protocol::path(folder));
        let writable: Vec<_> = writable.filter(|folder| !mounts::is_read_only(folder)).collect();
        join(namespace).map_err(cause)?;
        read_only.iter().try_for_each(|folder| mounts::protect(protocol::path(folder)))?;
        writable.into_iter().try_for_each(mounts::unprotect)
    }
}

fn join(namespace: &File) -> io::Result<()> {
    Ok(thread::move_into_link_name_space(namespace.as_fd(), None)?)
}

fn leave(kinds: i32) -> io::Result<()> {
    // SAFETY: the flags name namespaces only, so the table of descriptors stays as it is.
    Ok(unsafe { thread::unshare_unsafe(UnshareFlags::from_bits_retain(kinds.cast_unsigned())) }?)
}

/// While this lives, the keeper's children are born in another pid namespace.
pub struct Nursery(File);

impl Drop for Nursery {
    fn drop(&mut self) {
        if join(&self.0).is_err() {
            // Every later container would start inside this one. The agent starts another keeper.
            std::process::abort();
        }
    }
}

/// All that a launch needs besides its cgroups.
pub struct Enclosure<'a> {
    pub spec: &'a Spec,
    pub wishes: &'a Wishes,
    pub parent: Namespaces,
}

impl Enclosure<'_> {
    /// The namespaces in which the container differs from the agent.
    pub fn namespaces(&self) -> i32 {
        let Namespaces { pid, ipc, mount } = &self.parent;
        let inherited = [
            (pid.is_some(), CLONE_NEWPID),
            (ipc.is_some(), CLONE_NEWIPC),
            (mount.is_some() && self.spec.is_visit(), CLONE_NEWNS),
        ];
        inherited.into_iter().filter(|(is, _)| *is).fold(self.wishes.namespaces, |all, (_, flag)| all | flag)
    }

    pub fn has_own(&self, namespace: i32) -> bool {
        self.wishes.namespaces & namespace != 0
    }

    /// The keeper's part. The first process that it then starts in a new pid namespace is that one's init.
    pub fn prepare(&self) -> Result<Option<Nursery>, String> {
        if !self.has_own(CLONE_NEWNS) {
            self.wishes.mounts.iter().try_for_each(|mount| mounts::link(self.spec, mount))?;
        }
        let enter = || {
            let own = File::open("/proc/self/ns/pid")?;
            self.parent
                .pid
                .as_ref()
                .filter(|_| !self.has_own(CLONE_NEWPID))
                .map_or_else(|| leave(CLONE_NEWPID), join)?;
            Ok(Nursery(own))
        };
        let nursery = (self.namespaces() & CLONE_NEWPID != 0).then(enter).transpose();
        nursery.map_err(|error: io::Error| format!("cannot give it a pid namespace: {}", cause(error)))
    }

    /// The new process's part, before it switches user.
    pub fn enter(&self) -> Result<(), String> {
        if let Some(score) = self.wishes.oom_score {
            // It is only advice to the kernel, and an agent may be barred from giving it.
            let _ = fs::write("/proc/self/oom_score_adj", score.to_string());
        }
        self.enter_namespaces().map_err(|error| format!("cannot set up its namespaces: {}", cause(error)))?;
        if self.has_own(CLONE_NEWNS) {
            mounts::mount_all(self.spec, &self.wishes.mounts)?;
            self.wishes.read_only.iter().try_for_each(|folder| mounts::protect(protocol::path(folder)))?;
        }
        if self.spec.program.is_empty() {
            return Ok(());
        }
        privileges::set_rlimits(&self.wishes.rlimits)?;
        self.wishes.capabilities.map_or(Ok(()), |capabilities| capabilities.bound())
    }

    /// The new process's part, after it has switched user.
    pub fn seal(&self) -> Result<(), String> {
        if self.wishes.no_new_privileges {
            thread::set_no_new_privs(true).map_err(|errno| format!("cannot set no_new_privs: {}", cause(errno)))?;
        }
        let capabilities = self.wishes.capabilities.filter(|_| !self.spec.program.is_empty());
        capabilities.map_or(Ok(()), |capabilities| capabilities.grant())
    }

    fn enter_namespaces(&self) -> io::Result<()> {
        match &self.parent.ipc {
            _ if self.has_own(CLONE_NEWIPC) => leave(CLONE_NEWIPC)?,
            Some(parents) => join(parents)?,
            None => {}
        }
        match &self.parent.mount {
            Some(parents) if self.spec.is_visit() => join(parents),
            _ if self.has_own(CLONE_NEWNS) => self.make_mount_namespace(),
            _ => Ok(()),
        }
    }

    fn make_mount_namespace(&self) -> io::Result<()> {
        let shm = || mounts::locate(Path::new(mounts::SHM));
        let mut parents_shm = None;
        if let Some(parents) = self.parent.mount.as_ref().filter(|_| self.wishes.parents_shm) {
            let agents = File::open("/proc/self/ns/mnt")?;
            join(parents)?;
            parents_shm = Some(mounts::copy(shm()?, false)?);
            join(&agents)?;
        }
        leave(CLONE_NEWNS)?;
        mounts::keep_from_host()?;
        if self.namespaces() & CLONE_NEWPID != 0 {
            mounts::mount_proc()?;
        }
        if let Some(tree) = parents_shm {
            mounts::attach(tree, shm()?)?;
        }
        self.wishes.own_shm.map_or(Ok(()), mounts::mount_shm)
    }
}
