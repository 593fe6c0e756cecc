//! Looks users up, and becomes them.

use std::{collections::BTreeSet, ffi::CString};

use nix::unistd;
use rustix::{
    io::Errno,
    thread::{self, Gid, Uid},
};

use crate::{
    Stage,
    protocol::{self, Failure, Spec, User, cause},
};

/// The credentials to switch to, which are `None` if the agent has them already; or a message.
pub type Lookup = Result<Option<User>, String>;

/// Asks the name service, which may take long.
pub fn look_up(name: &str) -> Lookup {
    let failed = |error: nix::Error| format!("cannot look up the user {name:?}: {}", cause(error));
    let unknown = || format!("there is no user {name:?} on this agent");
    let c_name = CString::new(name).map_err(|_| unknown())?;
    let entry = unistd::User::from_name(name).map_err(failed)?.ok_or_else(unknown)?;
    let agent = unistd::geteuid();
    if !agent.is_root() && entry.uid == agent {
        return Ok(None);
    }
    if !agent.is_root() {
        return Err(format!(
            "cannot switch to the user {name:?}: the agent does not run as root; \
             start it with --no-switch_user to run tasks as its own user"
        ));
    }
    let numbers = |groups: Vec<unistd::Gid>| groups.into_iter().chain([entry.gid]).map(u32::from).collect();
    let groups: BTreeSet<u32> = numbers(unistd::getgrouplist(&c_name, entry.gid).map_err(failed)?);
    if (entry.uid, entry.gid) == (agent, unistd::getegid()) && groups == numbers(unistd::getgroups().map_err(failed)?) {
        return Ok(None);
    }
    let groups = groups.into_iter().collect();
    Ok(Some(User { name: name.to_owned(), uid: entry.uid.into(), gid: entry.gid.into(), groups }))
}

/// A user's ids in the form that the kernel takes.
pub struct Credentials {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Credentials {
    pub fn of(user: &User) -> Self {
        let groups = user.groups.iter().copied().map(Gid::from_raw).collect();
        Self { uid: Uid::from_raw(user.uid), gid: Gid::from_raw(user.gid), groups }
    }

    /// Switches the calling thread, which must be the only one, for good. Makes system calls and nothing else.
    pub fn assume(&self) -> rustix::io::Result<()> {
        thread::set_thread_groups(&self.groups)?;
        thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
        thread::set_thread_res_uid(self.uid, self.uid, self.uid)
    }
}

/// The failure of [`Credentials::assume`].
pub fn cannot_switch(spec: &Spec, errno: Errno) -> Failure {
    let name = spec.user.as_ref().map_or("", |user| &user.name);
    Failure::new(Stage::User, format!("cannot switch to the user {name:?}: {}", cause(errno)))
}

/// The failure to enter the sandbox by its whole path.
pub fn cannot_enter(spec: &Spec, errno: Errno) -> Failure {
    let who = spec.user.as_ref().map_or("the agent's user".into(), |user| format!("the user {:?}", user.name));
    let hint = match errno {
        Errno::ACCESS => "; the work_dir and every directory above it need the x permission for that user",
        _ => "",
    };
    let sandbox = protocol::path(&spec.sandbox);
    Failure::new(Stage::Sandbox, format!("{who} cannot enter the sandbox {sandbox:?}: {}{hint}", cause(errno)))
}
