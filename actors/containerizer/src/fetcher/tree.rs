//! Writes beneath a sandbox, and nowhere else.
//!
//! Every path is walked here, a name at a time, from the sandbox's descriptor. The kernel never follows a link.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, Mode, OFlags},
    io::Errno,
};

use crate::beneath::{self, Missing};

const MAX_LINKS: usize = 40;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const FILE: OFlags = OFlags::RDWR.union(OFlags::CREATE).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A sandbox. Paths are relative to it, and hold only names. What is at a path is replaced, unless it is a folder.
pub struct Tree {
    root: OwnedFd,
    /// The folders that were made only because something is in them.
    implied: u64,
}

impl Tree {
    /// The sandbox at `inner` below `top`. That part of a nested container's path is its siblings' to change.
    pub fn open((top, inner): (&Path, &Path)) -> io::Result<Self> {
        let place = beneath::open(top, inner, Missing::Folder)?;
        Ok(Self { root: fs::openat(place, ".", FOLDER, Mode::empty())?, implied: 0 })
    }

    /// How many folders have been made on the way to something since the last call.
    pub fn take_implied(&mut self) -> u64 {
        std::mem::take(&mut self.implied)
    }

    /// A file without a name, on the sandbox's disk.
    pub fn scratch(&mut self) -> io::Result<File> {
        let name = PathBuf::from(format!(".fetch-{}", std::process::id()));
        let file = self.file(&name, 0o644)?;
        fs::unlinkat(&self.root, &name, AtFlags::empty())?;
        Ok(file)
    }

    /// An empty file. Setuid, setgid and sticky bits are dropped.
    pub fn file(&mut self, path: &Path, mode: u32) -> io::Result<File> {
        if is_output(path) {
            // The container is handed these open: in a new file its output would not be found.
            return Ok(fs::openat(&self.root, path, FILE | OFlags::TRUNC, Mode::from_raw_mode(0o644))?.into());
        }
        let (folder, name) = self.vacate(path)?;
        let file = fs::openat(folder, name, FILE | OFlags::EXCL, Mode::RUSR | Mode::WUSR)?;
        fs::fchmod(&file, Mode::from_raw_mode(mode & 0o777))?;
        Ok(file.into())
    }

    /// A folder, in which its owner can write whatever the mode.
    pub fn folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let Some(name) = path.file_name() else { return Ok(()) };
        let parent = self.walk(path)?;
        match fs::mkdirat(&parent, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        match fs::openat(&parent, name, FOLDER, Mode::empty()) {
            Ok(folder) => Ok(fs::fchmod(folder, Mode::from_raw_mode(mode & 0o777) | Mode::RWXU)?),
            // A link stays, and the walk decides on what is put beneath it.
            Err(_) if fs::readlinkat(&parent, name, Vec::new()).is_ok() => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// It may point anywhere, as those of a virtualenv or a JDK do.
    pub fn symlink(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let (folder, name) = self.vacate(path)?;
        Ok(fs::symlinkat(target, folder, name)?)
    }

    pub fn hard_link(&mut self, path: &Path, original: &Path) -> io::Result<()> {
        if path == original {
            return Ok(());
        }
        let (from, (folder, name)) = (self.walk(original)?, self.vacate(path)?);
        Ok(fs::linkat(from, original.file_name().unwrap_or_default(), folder, name, AtFlags::empty())?)
    }

    fn vacate<'a>(&mut self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let Some(name) = path.file_name().filter(|_| !is_output(path)) else {
            return Err(io::Error::other("it would replace the sandbox, or the task's output"));
        };
        let folder = self.walk(path)?;
        match fs::unlinkat(&folder, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok((folder, name)),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Opens the folder that holds `path`, and makes what is missing of it.
    fn walk(&mut self, path: &Path) -> io::Result<OwnedFd> {
        let outside = || io::Error::other("a link on the way to it leads out of the sandbox");
        let mut ahead = steps(path.parent().unwrap_or(path)).ok_or_else(outside)?;
        let (mut folder, mut depth, mut links) = (self.root.try_clone()?, 0usize, 0);
        while let Some(name) = ahead.pop() {
            let next_depth = if name == ".." { depth.checked_sub(1).ok_or_else(outside)? } else { depth + 1 };
            match fs::openat(&folder, &name, FOLDER, Mode::empty()) {
                Ok(next) => (folder, depth) = (next, next_depth),
                Err(Errno::NOENT) => {
                    fs::mkdirat(&folder, &name, Mode::from_raw_mode(0o755))?;
                    self.implied += 1;
                    ahead.push(name);
                }
                Err(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Err(errno) => {
                    let target = fs::readlinkat(&folder, &name, Vec::new()).map_err(|_| errno)?;
                    ahead.extend(steps(OsString::from_vec(target.into_bytes()).as_ref()).ok_or_else(outside)?);
                    links += 1;
                }
            }
        }
        Ok(folder)
    }
}

/// The names in a relative path, the first one last.
fn steps(path: &Path) -> Option<Vec<OsString>> {
    let names = path.components().rev().filter(|component| *component != Component::CurDir);
    path.is_relative().then(|| names.map(|name| name.as_os_str().to_owned()).collect())
}

fn is_output(path: &Path) -> bool {
    path == Path::new("stdout") || path == Path::new("stderr")
}
