//! Whose a sandbox is, and who else may pass through it. The folder itself holds both, so they last as long as it does.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::Path,
};

use nix::unistd::User;
use rustix::{
    fs::{FileType, Mode, XattrFlags, chmod, fsetxattr, fstat, getxattr, lgetxattr, setxattr},
    io::Errno,
};

const LABEL: &str = "user.mesolith.user";
const LONGEST_LABEL: usize = 256;

/// The kernel's form of a POSIX ACL: a version, and then entries of a tag, rights and an id, in the order of those.
const ACL: &str = "system.posix_acl_access";
const VERSION: [u8; 4] = 2_u32.to_le_bytes();
const OWNER: u16 = 0x01;
const NAMED_USER: u16 = 0x02;
const GROUP: u16 = 0x04;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;
const NO_ID: u32 = u32::MAX;
const PASS: u16 = 1;

/// Notes the user of a sandbox that belongs to the agent. Not every file system can.
pub(crate) fn label(sandbox: &File, user: &str) {
    _ = fsetxattr(sandbox, LABEL, user.as_bytes(), XattrFlags::empty());
}

/// The user of a sandbox: its label, or else its owner if the agent `switches_user`. Blocks.
pub fn user_of(sandbox: &Path, switches_user: bool) -> Option<String> {
    let (owner, mut label) = (fs::symlink_metadata(sandbox).ok()?.uid(), [0; LONGEST_LABEL]);
    // Another owner could have written it.
    if owner == rustix::process::geteuid().as_raw()
        && let Ok(length) = lgetxattr(sandbox, LABEL, &mut label)
    {
        return String::from_utf8(label[..length].into()).ok();
    }
    switches_user.then(|| Some(User::from_uid(owner.into()).ok()??.name))?
}

/// Lets one user pass through a folder. On a file system without ACLs, that takes letting everybody pass.
pub(crate) fn let_through(folder: &OwnedFd, uid: u32) -> io::Result<()> {
    let (stat, path) = (fstat(folder)?, format!("/proc/self/fd/{}", folder.as_raw_fd()));
    let mode = Mode::from_raw_mode(stat.st_mode);
    if stat.st_uid == uid || mode.contains(Mode::XOTH) || !FileType::from_raw_mode(stat.st_mode).is_dir() {
        return Ok(());
    }
    let mut present = vec![0; 64 << 10];
    let length = getxattr(&path, ACL, &mut present).unwrap_or(0);
    match setxattr(&path, ACL, &with_passage(&present[..length], stat.st_mode, uid), XattrFlags::empty()) {
        Err(Errno::NOTSUP) => Ok(chmod(&path, mode | Mode::XOTH)?),
        outcome => Ok(outcome?),
    }
}

/// Adds to an ACL, which is empty if the folder has only its `mode`.
fn with_passage(acl: &[u8], mode: u32, uid: u32) -> Vec<u8> {
    let bits = |shift: u32| (mode >> shift & 7) as u16;
    let plain = [(OWNER, 6), (GROUP, 3), (MASK, 3), (OTHERS, 0)].map(|(tag, shift)| ((tag, NO_ID), bits(shift)));
    let mut entries = std::collections::BTreeMap::from(plain);
    for [t0, t1, r0, r1, id @ ..] in acl.get(VERSION.len()..).unwrap_or_default().as_chunks::<8>().0 {
        entries.insert((u16::from_le_bytes([*t0, *t1]), u32::from_le_bytes(*id)), u16::from_le_bytes([*r0, *r1]));
    }
    [(NAMED_USER, uid), (MASK, NO_ID)].into_iter().for_each(|key| *entries.entry(key).or_default() |= PASS);
    let write = |((tag, id), rights): ((u16, u32), u16)| {
        tag.to_le_bytes().into_iter().chain(rights.to_le_bytes()).chain(id.to_le_bytes())
    };
    VERSION.into_iter().chain(entries.into_iter().flat_map(write)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_passage_adds_one_entry_and_opens_nothing_to_others() {
        let acl = [7, 5, 7].into_iter().fold(Vec::new(), |acl, uid| with_passage(&acl, 0o40740, uid));
        let entries: Vec<_> = acl[4..].chunks(8).map(|own| (own[0], own[2], own[4])).collect();
        assert_eq!(entries, [(1, 7, 255), (2, 1, 5), (2, 1, 7), (4, 4, 255), (16, 5, 255), (32, 0, 255)]);
    }

    #[test]
    fn a_sandbox_is_its_owners_only_if_the_agent_switches_users() {
        let folder = tempfile::tempdir().unwrap();
        let own = User::from_uid(nix::unistd::geteuid()).unwrap().map(|user| user.name);
        assert_eq!([true, false].map(|switches| user_of(folder.path(), switches)), [own, None]);
        assert_eq!(user_of(&folder.path().join("absent"), true), None);
    }
}
