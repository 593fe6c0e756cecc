//! The cache of downloads: a folder that only the agent's user can enter, which fetchers share by file locks.
//!
//! | File | Holds |
//! |---|---|
//! | `KEY` | A whole download. Its time is that of its last use. |
//! | `KEY.part` | One that is being copied in, at its full size. Its writer has it locked. |
//! | `KEY.lock` | Nothing. Whoever downloads KEY has it locked, and removes it when done. |
//! | `used` | The size of all. Whoever adds or removes a download has it locked. |
//!
//! The kernel releases the locks of a fetcher that is killed, and the next one takes over what that left.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, ErrorKind, Read, Seek},
    os::unix::fs::{FileExt, MetadataExt},
    time::SystemTime,
};

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};

use super::Config;
use crate::{protocol, sandbox};

const USED: &str = "used";
/// Bounds the folder that each addition reads.
const MAX_ENTRIES: usize = 10_000;

/// The name of a download in the cache. Those of two users always differ.
pub struct Key(String);

impl Key {
    pub fn new(uid: u32, uri: &str) -> Self {
        let [high, low] = [0u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, uri).hash(&mut hasher);
            hasher.finish()
        });
        Self(format!("{uid}-{high:016x}{low:016x}"))
    }
}

pub struct Cache {
    folder: File,
    size: u64,
}

pub enum Lookup<'a> {
    /// The file stays readable even if it is evicted meanwhile.
    Hit(File),
    /// Others who want it wait until the turn is dropped. There is none if the last one came to nothing: rather than
    /// queue for a server that fails, or for a file that does not fit, all who waited then try at once.
    Miss(Option<Turn<'a>>),
}

pub struct Turn<'a> {
    cache: &'a Cache,
    name: String,
    _lock: File,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.cache.remove(&self.name);
    }
}

struct Entry {
    name: String,
    size: u64,
    last_used: (i64, i64),
    is_whole: bool,
}

impl Cache {
    pub fn open(config: &Config) -> io::Result<Self> {
        let path = protocol::path(&config.cache_dir);
        path.parent().map(sandbox::create_traversable).transpose()?;
        match fs::mkdir(path, Mode::RWXU) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Self::open_existing(config),
            Err(errno) => Err(errno.into()),
        }
    }

    /// The folder may be in a place where anybody could have made it, such as `/tmp`.
    pub fn open_existing(config: &Config) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = File::from(fs::open(protocol::path(&config.cache_dir), flags, Mode::empty())?);
        let metadata = folder.metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
            return Err(io::Error::other("it must belong to the agent's user, and be closed to all others"));
        }
        Ok(Self { folder, size: config.cache_size })
    }

    pub fn used(&self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.file(USED, OFlags::RDONLY)?.read_exact(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn clear(&self) -> io::Result<()> {
        self.names()?.iter().try_for_each(|name| self.remove(name))
    }

    /// Waits while another fetcher downloads it.
    pub fn look_up(&self, key: &Key) -> io::Result<Lookup<'_>> {
        if let Some(file) = self.get(key)? {
            return Ok(Lookup::Hit(file));
        }
        let name = format!("{}.lock", key.0);
        let lock = self.locked(&name)?;
        let turn = (lock.metadata()?.nlink() > 0).then(|| Turn { cache: self, name, _lock: lock });
        Ok(self.get(key)?.map_or(Lookup::Miss(turn), Lookup::Hit))
    }

    /// Keeps a copy of `content`, in place of what has not been used for longest.
    pub fn insert(&self, key: &Key, mut content: &File) -> io::Result<()> {
        let (metadata, name) = (content.metadata()?, format!("{}.part", key.0));
        let size = metadata.len();
        let Some(mut part) = self.reserve(key, &name, size)? else { return Ok(()) };
        content.rewind()?;
        fs::fchmod(&part, Mode::from_raw_mode(metadata.mode() & 0o755 | 0o600))?;
        let copied = io::copy(&mut content.take(size), &mut part).and_then(|length| match length == size {
            true => part.set_modified(SystemTime::now()),
            false => Err(io::Error::other("it has shrunk while it was read")),
        });
        let used = self.locked(USED)?;
        if copied.is_ok() {
            return Ok(fs::renameat(&self.folder, &name, &self.folder, &key.0)?);
        }
        self.remove(&name)?;
        used.write_all_at(&self.used()?.saturating_sub(size).to_le_bytes(), 0)?;
        copied
    }

    /// Makes room and claims it, unless another fetcher has done that for the same key.
    fn reserve(&self, key: &Key, name: &str, size: u64) -> io::Result<Option<File>> {
        let used = self.locked(USED)?;
        let mut entries = self.entries()?;
        if entries.iter().any(|entry| entry.name == key.0 || entry.name == name) {
            return Ok(None);
        }
        let claimed: u64 = entries.iter().filter(|entry| !entry.is_whole).map(|entry| entry.size).sum();
        if claimed.saturating_add(size) > self.size {
            return Err(io::Error::other(format!("there is no room for {size} bytes; see --fetcher_cache_size")));
        }
        entries.sort_by_key(|entry| entry.last_used);
        let (mut total, mut count) = (size + entries.iter().map(|entry| entry.size).sum::<u64>(), entries.len());
        for entry in entries.iter().filter(|entry| entry.is_whole) {
            if total <= self.size && count < MAX_ENTRIES {
                break;
            }
            self.remove(&entry.name)?;
            (total, count) = (total - entry.size, count - 1);
        }
        let part = self.locked(name)?;
        part.set_len(size)?;
        used.write_all_at(&total.to_le_bytes(), 0)?;
        Ok(Some(part))
    }

    /// Lists what takes room, and removes the parts whose writers are gone.
    fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for name in self.names()?.into_iter().filter(|name| name != USED && !name.ends_with(".lock")) {
            let (file, is_whole) = (self.file(&name, OFlags::RDONLY)?, !name.ends_with(".part"));
            if !is_whole && file.try_lock().is_ok() {
                self.remove(&name)?;
                continue;
            }
            let metadata = file.metadata()?;
            entries.push(Entry {
                name,
                size: metadata.len(),
                last_used: (metadata.mtime(), metadata.mtime_nsec()),
                is_whole,
            });
        }
        Ok(entries)
    }

    fn get(&self, key: &Key) -> io::Result<Option<File>> {
        match self.file(&key.0, OFlags::RDONLY) {
            Ok(file) => file.set_modified(SystemTime::now()).map(|()| Some(file)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let entries = Dir::read_from(&self.folder)?.collect::<Result<Vec<_>, _>>()?;
        let names = entries.iter().filter_map(|entry| entry.file_name().to_str().ok());
        Ok(names.filter(|name| !name.starts_with('.')).map(Into::into).collect())
    }

    fn locked(&self, name: &str) -> io::Result<File> {
        let file = self.file(name, OFlags::RDWR | OFlags::CREATE)?;
        file.lock()?;
        Ok(file)
    }

    fn file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        Ok(fs::openat(&self.folder, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, name, AtFlags::empty())?)
    }
}
