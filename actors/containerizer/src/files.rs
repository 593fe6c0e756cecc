//! Reads files in a sandbox, whose owner may be changing it meanwhile.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{FileType, Mode, OFlags, fstat, open, openat, readlinkat},
    io::Errno,
};

/// The most names that one path may lead through, those in links included.
const MAX_STEPS: usize = 256;

/// A part of a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Chunk {
    /// The size of the whole file.
    pub size: u64,
    /// What was asked for, or less at the end of the file.
    pub data: Vec<u8>,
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

/// Reads up to `length` bytes from `offset`; without an offset, only the size. Blocks.
///
/// `sandbox` is trusted, and may itself be a link. Links below it are followed while they stay inside.
pub fn read(sandbox: &Path, relative: &Path, offset: Option<u64>, length: usize) -> Result<Chunk, FileError> {
    let found = resolve(sandbox, relative)?;
    // Opens the very file whose type was checked, whatever its name refers to by now.
    let path = format!("/proc/self/fd/{}", found.as_raw_fd());
    let mut file = File::from(open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    let size = file.metadata()?.len();
    let mut data = Vec::new();
    if let Some(offset) = offset.filter(|offset| *offset < size) {
        file.seek(SeekFrom::Start(offset))?;
        file.take((size - offset).min(length as u64)).read_to_end(&mut data)?;
    }
    Ok(Chunk { size, data })
}

/// Walks by descriptor, a name at a time, so that the kernel follows no link and no `..`, and opens nothing.
fn resolve(sandbox: &Path, relative: &Path) -> Result<OwnedFd, FileError> {
    if relative.has_root() {
        return Err(FileError::Outside);
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let root = open(sandbox, flags | OFlags::DIRECTORY, Mode::empty())?;
    let mut entered: Vec<OwnedFd> = Vec::new();
    let mut ahead: Vec<OsString> = relative.iter().rev().map(Into::into).collect();
    for _ in 0..MAX_STEPS {
        let name = ahead.pop().ok_or(FileError::NotAFile)?;
        if name == ".." {
            entered.pop().ok_or(FileError::Outside)?;
            continue;
        }
        if name == "." {
            continue;
        }
        let next = openat(entered.last().unwrap_or(&root), &name, flags | OFlags::NOFOLLOW, Mode::empty())?;
        match FileType::from_raw_mode(fstat(&next)?.st_mode) {
            FileType::Directory => entered.push(next),
            FileType::Symlink => {
                let link = readlinkat(&next, "", Vec::new())?;
                let mut target = crate::protocol::path(link.as_bytes());
                if target.has_root() {
                    let inside = target.strip_prefix(sandbox).ok();
                    let inside = inside.or_else(|| target.strip_prefix(sandbox.canonicalize().ok()?).ok());
                    target = inside.ok_or(FileError::Outside)?;
                    entered.clear();
                }
                ahead.extend(target.iter().rev().map(Into::into));
            }
            _ if !ahead.is_empty() => return Err(FileError::NotFound),
            FileType::RegularFile => return Ok(next),
            _ => return Err(FileError::NotAFile),
        }
    }
    Err(Errno::LOOP.into())
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink, path::PathBuf};

    use super::*;

    fn sandbox() -> (tempfile::TempDir, PathBuf) {
        let runs = tempfile::tempdir().unwrap();
        let sandbox = runs.path().canonicalize().unwrap().join("run");
        fs::create_dir_all(sandbox.join("logs")).unwrap();
        fs::write(sandbox.join("logs/out"), "0123456789").unwrap();
        fs::write(runs.path().join("run-secret"), "secret").unwrap();
        (runs, sandbox)
    }

    fn error(sandbox: &Path, relative: &str) -> FileError {
        read(sandbox, Path::new(relative), Some(0), 10).unwrap_err()
    }

    #[test]
    fn a_read_gives_the_size_and_the_part_that_exists() {
        let (_runs, sandbox) = sandbox();
        let cases = [(None, 5, ""), (Some(2), 3, "234"), (Some(8), usize::MAX, "89"), (Some(u64::MAX), 1, "")];
        for (offset, length, data) in cases {
            let chunk = read(&sandbox, Path::new("logs/out"), offset, length).unwrap();
            assert_eq!(chunk, Chunk { size: 10, data: data.into() });
        }
    }

    #[test]
    fn links_that_stay_inside_are_followed() {
        let (runs, sandbox) = sandbox();
        symlink("../logs/./out", sandbox.join("logs/relative")).unwrap();
        symlink(sandbox.join("logs"), sandbox.join("logs/absolute")).unwrap();
        symlink("run", runs.path().join("latest")).unwrap();
        for path in ["logs/relative", "logs/absolute/out", "./logs/../logs/out"] {
            assert_eq!(read(&runs.path().join("latest"), Path::new(path), None, 0).unwrap().size, 10, "{path}");
        }
    }

    #[test]
    fn no_path_or_link_leads_outside() {
        let (runs, sandbox) = sandbox();
        symlink("..", sandbox.join("up")).unwrap();
        symlink(runs.path().join("run-secret"), sandbox.join("absolute")).unwrap();
        symlink(sandbox.join("../run-secret"), sandbox.join("through")).unwrap();
        for path in ["../run-secret", "logs/../../run-secret", "up/run-secret", "absolute", "through", "/logs/out"] {
            assert!(matches!(error(&sandbox, path), FileError::Outside), "{path}");
        }
    }

    #[test]
    fn only_regular_files_are_read() {
        let (_runs, sandbox) = sandbox();
        rustix::fs::mknodat(rustix::fs::CWD, sandbox.join("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        symlink("loop", sandbox.join("loop")).unwrap();
        for path in ["pipe", "logs", ""] {
            assert!(matches!(error(&sandbox, path), FileError::NotAFile), "{path}");
        }
        for path in ["missing", "logs/out/below", "nul\0"] {
            assert!(matches!(error(&sandbox, path), FileError::NotFound), "{path}");
        }
        assert!(matches!(error(&sandbox, "loop"), FileError::Io(_)));
    }
}
