//! Keeps two daemons out of one folder.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{Error, Fault, at};

/// The exclusive use of a folder, until this is dropped or the process ends. Programs that it starts do not inherit it.
#[derive(Debug)]
pub struct DirLock {
    file: File,
}

/// Locks the folder `path` through the file `lock` in it, creating both if need be.
pub fn lock_dir(path: impl AsRef<Path>) -> Result<DirLock, Error> {
    let path = path.as_ref();
    at(path, || {
        fs::create_dir_all(path)?;
        let mut file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path.join("lock"))?;
        // Whoever can open it can take the lock, and keep a daemon from starting.
        _ = file.set_permissions(fs::Permissions::from_mode(0o600));
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) => {
                return Err(Fault::InUse(io::read_to_string(file).ok().and_then(|pid| pid.trim().parse().ok())));
            }
        }
        file.set_len(0)?;
        writeln!(file, "{}", std::process::id())?;
        Ok(DirLock { file })
    })
}

impl Drop for DirLock {
    /// Closing is not enough while a child between fork and exec holds a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
