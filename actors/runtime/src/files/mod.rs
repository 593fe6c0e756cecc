//! Reads files in a sandbox, whose owner may be changing it meanwhile. Everything here blocks.

#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fstat, open, openat, readlinkat, statat};
use rustix::io::Errno;

/// The most names that one path may lead through, those in links included.
const MAX_STEPS: usize = 256;
/// The most entries of a folder that can be listed.
const MAX_ENTRIES: usize = 200_000;
/// Gives a handle, and opens nothing: a named pipe does not block, and a device does not act.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A part of a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Chunk {
    /// The size of the whole file.
    pub size: u64,
    /// What was asked for, or less at the end of the file.
    pub data: Vec<u8>,
}

impl Chunk {
    /// Reads up to `length` bytes from `offset`; without an offset, only the size.
    pub fn read(mut file: &File, offset: Option<u64>, length: usize) -> io::Result<Self> {
        let (size, mut data) = (file.metadata()?.len(), Vec::new());
        if let Some(offset) = offset.filter(|offset| *offset < size) {
            let length = (size - offset).min(length as u64);
            data.reserve_exact(length as usize);
            file.seek(SeekFrom::Start(offset))?;
            file.take(length).read_to_end(&mut data)?;
        }
        Ok(Self { size, data })
    }
}

/// One name in a folder.
#[derive(Debug)]
pub struct Entry {
    /// Without its folder.
    pub name: OsString,
    /// Of a link itself, and not of its target.
    pub stat: Stat,
}

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// Nothing is at that path.
    #[error("no such file")]
    NotFound,
    /// The path, or a link on it, leaves the sandbox.
    #[error("the path leads out of the sandbox")]
    Outside,
    /// It is a directory, a named pipe, a socket or a device.
    #[error("not a regular file")]
    NotAFile,
    /// Any other failure.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Errno> for FileError {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG | Errno::INVAL => Self::NotFound,
            other => Self::Io(other.into()),
        }
    }
}

/// Reads up to `length` bytes from `offset`; without an offset, only the size.
///
/// `sandbox` is trusted, and may itself be a link. Links below it are followed while they stay inside.
pub fn read(sandbox: &Path, relative: &Path, offset: Option<u64>, length: usize) -> Result<Chunk, FileError> {
    Ok(Chunk::read(&Root::open(sandbox)?.file(relative)?, offset, length)?)
}

/// Opens the regular file at a path that is trusted.
pub fn open_trusted(path: &Path) -> Result<File, FileError> {
    reopen(&open(path, HANDLE, Mode::empty())?)
}

/// Opens the very file whose type is checked, whatever its name refers to by now.
fn reopen(handle: &OwnedFd) -> Result<File, FileError> {
    if kind(&fstat(handle)?) != FileType::RegularFile {
        return Err(FileError::NotAFile);
    }
    let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
    Ok(open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// A folder that no path and no link leads out of.
#[derive(Debug)]
pub struct Root {
    handle: OwnedFd,
    path: PathBuf,
}

impl Root {
    /// The folder at a path that is trusted, and may lead through links.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        Ok(Self { handle: open(path, HANDLE | OFlags::DIRECTORY, Mode::empty())?, path: path.into() })
    }

    /// The path by which it was reached.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Narrows to the folder `name` in this one, which must not be a link.
    pub fn enter(self, name: impl AsRef<OsStr>) -> Result<Self, FileError> {
        let name = name.as_ref();
        if Path::new(name).file_name() != Some(name) {
            return Err(FileError::Outside);
        }
        let handle = openat(&self.handle, name, HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?;
        Ok(Self { handle, path: self.path.join(name) })
    }

    /// Like [`enter`](Self::enter), but `name` may be a link that names a folder beside it.
    pub fn enter_alias(self, name: &str) -> Result<Self, FileError> {
        match readlinkat(&self.handle, name, Vec::new()) {
            Ok(target) => self.enter(OsString::from_vec(target.into_bytes())),
            Err(_) => self.enter(name),
        }
    }

    /// Opens a regular file.
    pub fn file(&self, relative: &Path) -> Result<File, FileError> {
        let handle = self.resolve(relative)?;
        let stat = fstat(&handle)?;
        // Where the kernel does not protect hard links, a task can make one to a file that it may not read.
        let is_private = !Mode::from_raw_mode(stat.st_mode).contains(Mode::ROTH);
        let file = reopen(&handle)?;
        if stat.st_nlink > 1 && is_private && ![0, stat.st_uid].contains(&fstat(&self.handle)?.st_uid) {
            return Err(FileError::Outside);
        }
        Ok(file)
    }

    /// The entries of a folder, by name. Anything else has none.
    pub fn list(&self, relative: &Path) -> Result<Vec<Entry>, FileError> {
        let handle = self.resolve(relative)?;
        if kind(&fstat(&handle)?) != FileType::Directory {
            return Ok(Vec::new());
        }
        let mut entries = Vec::new();
        for entry in Dir::new(openat(&handle, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)? {
            let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
            // One that cannot be described has just been removed.
            if let (true, Ok(stat)) = (name != "." && name != "..", statat(&handle, &name, AtFlags::SYMLINK_NOFOLLOW)) {
                entries.push(Entry { name, stat });
            }
            if entries.len() > MAX_ENTRIES {
                let reason = format!("a folder of more than {MAX_ENTRIES} entries cannot be listed");
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason).into());
            }
        }
        entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(entries)
    }

    /// Walks by descriptor, a name at a time, so that the kernel follows no link and no `..`.
    fn resolve(&self, relative: &Path) -> Result<OwnedFd, FileError> {
        if relative.has_root() {
            return Err(FileError::Outside);
        }
        let mut entered: Vec<OwnedFd> = Vec::new();
        let mut ahead: Vec<OsString> = relative.iter().rev().map(Into::into).collect();
        for _ in 0..MAX_STEPS {
            let Some(name) = ahead.pop() else { return Ok(entered.pop().map_or_else(|| self.handle.try_clone(), Ok)?) };
            if name == ".." {
                entered.pop().ok_or(FileError::Outside)?;
                continue;
            }
            if name == "." {
                continue;
            }
            let next = openat(entered.last().unwrap_or(&self.handle), &name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
            match kind(&fstat(&next)?) {
                FileType::Directory => entered.push(next),
                FileType::Symlink => {
                    let link = readlinkat(&next, "", Vec::new())?;
                    let mut target = Path::new(OsStr::from_bytes(link.as_bytes()));
                    if target.has_root() {
                        let inside = target.strip_prefix(&self.path).ok();
                        let inside = inside.or_else(|| target.strip_prefix(self.path.canonicalize().ok()?).ok());
                        target = inside.ok_or(FileError::Outside)?;
                        entered.clear();
                    }
                    ahead.extend(target.iter().rev().map(Into::into));
                }
                _ if ahead.is_empty() => return Ok(next),
                _ => return Err(FileError::NotFound),
            }
        }
        Err(Errno::LOOP.into())
    }
}
