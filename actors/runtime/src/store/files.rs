//! What is done to a store's files behind SQLite's back: SQLite takes an empty file for a new database, and a log that
//! was cut short for the remains of a crash, and says nothing in either case.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::{Durability, Error, Fault, at, connect};

/// The smallest page that SQLite has.
const PAGE: u64 = 512;

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Creates the file if it is missing, under another name at first so that it is never empty. SQLite would make it
/// readable by all, and tasks' environments hold secrets.
pub(super) fn create(path: &Path) -> Result<(), Fault> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    if path.try_exists()? {
        return Ok(());
    }
    for suffix in ["-wal", "-shm", ".new", ".new-journal"] {
        unless_missing(fs::remove_file(beside(path, suffix)))?;
    }
    let new = beside(path, ".new");
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(&new)?;
    connect(&new, Durability::ProcessCrash)?.pragma_update(None, "journal_mode", "WAL")?;
    Ok(fs::rename(new, path)?)
}

/// Renames a store's files to `NAME.damaged`, so that it starts empty.
pub fn set_aside(path: &Path) -> Result<(), Error> {
    let rename = |suffix| unless_missing(fs::rename(beside(path, suffix), beside(path, &format!(".damaged{suffix}"))));
    at(path, || Ok(["", "-wal", "-shm"].into_iter().try_for_each(rename)?))
}

/// Refuses files that are shorter than SQLite left them.
pub(super) fn check_lengths(path: &Path) -> Result<(), Fault> {
    // Closing a file drops all of this process's locks on it, so the index is read only before its first use.
    static SEEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let path = path.canonicalize()?;
    let (length, log) = (size(&path), beside(&path, "-wal"));
    if length == 0 || (path.is_file() && length % PAGE != 0 && size(&log) == 0) {
        return Err(Fault::Damaged(format!("it is cut short, at {length} bytes")));
    }
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let index = beside(&path, "-shm");
    // Another process may be at work, so the index must say the same before and after.
    if !seen.contains(&path)
        && let Some(promised) = promised_length(&index)
        && size(&log) < promised
        && promised_length(&index) == Some(promised)
    {
        return Err(Fault::Damaged(format!(
            "its -wal file has {} of {promised} bytes; deleting its -shm file accepts the loss",
            size(&log)
        )));
    }
    seen.insert(path);
    Ok(())
}

/// How long the log must be, by its index (sqlite.org/walformat.html). An index from before the machine started proves
/// nothing, since it is never synced.
fn promised_length(index: &Path) -> Option<u64> {
    let (mut file, mut header) = (File::open(index).ok()?, [0; 100]);
    file.read_exact(&mut header).ok()?;
    let uptime = Duration::from_secs(rustix::system::sysinfo().uptime.try_into().ok()?);
    let is_recent = file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age < uptime);
    let number = |at: usize| u32::from_ne_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
    let (page, frames, copied) = (u16::from_ne_bytes([header[14], header[15]]), number(16), number(96));
    let is_sound = number(0) == 3_007_000 && header[..48] == header[48..96];
    (is_recent && is_sound && copied < frames).then(|| 32 + u64::from(frames) * (24 + u64::from(page)))
}
