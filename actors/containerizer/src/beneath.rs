//! Reaches into a folder that a container may be changing. No link in it is followed.

use std::{
    ffi::OsStr,
    io,
    os::fd::OwnedFd,
    path::{Component, Path},
};

use rustix::{
    fs::{AtFlags, FileType, Gid, Mode, OFlags, Uid, chownat, fstat, mkdirat, mknodat, openat},
    io::Errno,
};

const PLACE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// What to make where a path leads to nothing. A folder gets the owner of the folder that it is made in.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Folder,
    File,
}

/// A handle on `path` below `root`, which is trusted. The folders on the way are made too.
pub fn open(root: &Path, path: &Path, missing: Missing) -> io::Result<OwnedFd> {
    let mut place = rustix::fs::open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mut parts = path.components().filter(|part| *part != Component::CurDir).peekable();
    while let Some(part) = parts.next() {
        let Component::Normal(name) = part else { return Err(io::Error::other("it leads out of the sandbox")) };
        place = step(&place, name, if parts.peek().is_some() { Missing::Folder } else { missing })?;
    }
    Ok(place)
}

/// A handle on the folder that holds `path`, and the last name in that.
pub fn open_parent<'a>(root: &Path, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((open(root, parent, Missing::Folder)?, name))
}

fn enter(folder: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let place = openat(folder, name, PLACE, Mode::empty())?;
    match FileType::from_raw_mode(fstat(&place)?.st_mode) {
        FileType::Symlink => Err(io::Error::other(format!("{name:?} is a link, and no link in a sandbox is followed"))),
        _ => Ok(place),
    }
}

fn step(folder: &OwnedFd, name: &OsStr, missing: Missing) -> io::Result<OwnedFd> {
    let made = match missing {
        Missing::Folder => mkdirat(folder, name, Mode::from_raw_mode(0o755)),
        Missing::File => mknodat(folder, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0),
    };
    let place = match made {
        Ok(()) | Err(Errno::EXIST) => enter(folder, name)?,
        Err(errno) => return Err(errno.into()),
    };
    // A file may have been swapped for a hard link meanwhile, so only a folder is given away.
    if made.is_ok() && rustix::process::geteuid().is_root() && FileType::from_raw_mode(fstat(&place)?.st_mode).is_dir()
    {
        let outer = fstat(folder)?;
        let (uid, gid) = (Uid::from_raw(outer.st_uid), Gid::from_raw(outer.st_gid));
        chownat(&place, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH)?;
    }
    Ok(place)
}
