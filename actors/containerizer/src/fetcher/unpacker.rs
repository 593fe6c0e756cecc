//! Puts the entries of archives in a sandbox, within the caps.

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use mesolith_model::{quoted, units::format_size};

use super::{Config, tree::Tree};
use crate::protocol::cause;

/// Linux's `PATH_MAX`.
pub const MAX_NAME: usize = 4096;

/// What an entry of an archive is.
pub enum Entry<'a> {
    File {
        mode: u32,
        /// Seconds since the epoch.
        modified: Option<u64>,
        /// What the archive says, if it does. Content that ends early is an error.
        size: Option<u64>,
        content: &'a mut dyn Read,
    },
    Folder {
        mode: u32,
    },
    Symlink(&'a [u8]),
    HardLink(&'a [u8]),
    /// A device, a named pipe or the like, which is left out.
    Special,
}

/// One for all archives of a container, since the caps are on their sum.
pub struct Unpacker<'a> {
    pub tree: Tree,
    config: &'a Config,
    bytes: u64,
    entries: u64,
    buffer: Vec<u8>,
    /// How many entries have been left out.
    pub skipped: u64,
}

impl<'a> Unpacker<'a> {
    pub fn new(tree: Tree, config: &'a Config) -> Self {
        Self { tree, config, bytes: 0, entries: 0, buffer: vec![0; 128 * 1024], skipped: 0 }
    }

    pub fn add(&mut self, name: &[u8], entry: Entry) -> io::Result<()> {
        self.count_entries(1)?;
        self.tree.take_implied();
        self.write(name, entry).map_err(|error| {
            io::Error::other(format!("the entry {}: {}", quoted(&String::from_utf8_lossy(name)), cause(error)))
        })?;
        let implied = self.tree.take_implied();
        self.count_entries(implied)
    }

    pub fn count_bytes(&mut self, bytes: u64) -> io::Result<()> {
        self.has_room_for(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    fn has_room_for(&self, bytes: u64) -> io::Result<()> {
        let most = self.config.max_unpacked_bytes;
        let fault = || format!("more than {} would be unpacked; see --fetcher_max_unpacked_size", format_size(most));
        if bytes <= most - self.bytes { Ok(()) } else { Err(io::Error::other(fault())) }
    }

    pub fn count_entries(&mut self, count: u64) -> io::Result<()> {
        self.entries += count;
        let most = self.config.max_unpacked_entries;
        let fault = || format!("more than {most} entries would be unpacked; see --fetcher_max_unpacked_entries");
        if self.entries <= most { Ok(()) } else { Err(io::Error::other(fault())) }
    }

    fn write(&mut self, name: &[u8], entry: Entry) -> io::Result<()> {
        let path = relative(name)?;
        match entry {
            Entry::File { mode, modified, size, content } => {
                self.has_room_for(size.unwrap_or(0))?;
                let mut file = self.tree.file(&path, mode)?;
                let length = self.copy(content, &mut file)?;
                if size.is_some_and(|size| length < size) {
                    return Err(io::Error::other("the archive ends within it"));
                }
                let time = modified.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time)));
                time.map_or(Ok(()), |time| file.set_modified(time))
            }
            Entry::Folder { mode } => self.tree.folder(&path, mode),
            Entry::Symlink(target) => self.tree.symlink(&path, OsStr::from_bytes(target).as_ref()),
            Entry::HardLink(original) => self.tree.hard_link(&path, &relative(original)?),
            Entry::Special => {
                self.skipped += 1;
                Ok(())
            }
        }
    }

    pub fn copy(&mut self, content: &mut dyn Read, target: &mut dyn Write) -> io::Result<u64> {
        let before = self.bytes;
        while let length @ 1.. = content.read(&mut self.buffer)? {
            self.count_bytes(length as u64)?;
            target.write_all(&self.buffer[..length])?;
        }
        Ok(self.bytes - before)
    }
}

/// A leading slash is dropped, as `tar` drops it.
fn relative(name: &[u8]) -> io::Result<PathBuf> {
    let components = Path::new(OsStr::from_bytes(name)).components();
    if name.len() > MAX_NAME {
        return Err(rustix::io::Errno::NAMETOOLONG.into());
    }
    if components.clone().any(|component| component == Component::ParentDir) {
        return Err(io::Error::other("a path with \"..\" could lead out of the sandbox"));
    }
    Ok(components.filter(|component| matches!(component, Component::Normal(_))).collect())
}
