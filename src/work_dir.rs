//! The folders that daemons work in.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

use crate::{Error, flags::Flags};

/// Creates the folder of `--work_dir`, and returns its absolute path without links.
pub fn prepare(flags: &Flags) -> Result<PathBuf, Error> {
    flags.read("work_dir", |path| create(Path::new(path)))
}

/// Makes sure of a folder that this process can write in, and returns its absolute path without links.
pub fn create(path: &Path) -> io::Result<PathBuf> {
    let failed = |action: &str, error: io::Error| io::Error::new(error.kind(), format!("cannot {action}: {error}"));
    fs::create_dir_all(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => io::Error::other("it exists, and is not a folder"),
        _ => failed("create the folder", error),
    })?;
    access(path, Access::WRITE_OK | Access::EXEC_OK).map_err(|error| failed("write in the folder", error.into()))?;
    fs::canonicalize(path)
}

/// A folder that is removed when this is dropped.
pub struct Temporary(PathBuf);

impl Temporary {
    pub fn new() -> io::Result<Self> {
        let folder = Self(tempfile::Builder::new().prefix("mesolith-").tempdir()?.keep());
        // Tasks of other users must reach their sandboxes, whatever the umask.
        fs::set_permissions(&folder.0, Permissions::from_mode(0o711))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let removed = fs::remove_dir_all(&self.0).or_else(|_| {
            // Root needs no permission, and must not change modes where another user could swap in a link.
            if !rustix::process::geteuid().is_root() {
                make_writable(&self.0);
            }
            fs::remove_dir_all(&self.0)
        });
        if let Some(error) = removed.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            tracing::error!("cannot remove {}: {error}", self.0.display());
        }
    }
}

/// Opens up the read-only folders that a task has left.
fn make_writable(top: &Path) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_folder_is_created_and_named_without_links() {
        let top = Temporary::new().unwrap();
        symlink(top.path(), top.path().join("link")).unwrap();
        assert_eq!(create(&top.path().join("link/a/b")).unwrap(), top.path().canonicalize().unwrap().join("a/b"));
    }

    #[test]
    fn a_file_in_the_way_is_an_error_that_says_so() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(create(file.path()).unwrap_err().to_string(), "it exists, and is not a folder");
        assert!(create(&file.path().join("below")).unwrap_err().to_string().starts_with("cannot create the folder: "));
    }

    #[test]
    fn a_temporary_folder_goes_with_its_read_only_contents_but_not_with_what_they_link_to() {
        let (top, other) = (Temporary::new().unwrap(), Temporary::new().unwrap());
        let inner = create(&top.path().join("read-only")).unwrap();
        symlink(other.path(), inner.join("link")).unwrap();
        fs::set_permissions(&inner, Permissions::from_mode(0o500)).unwrap();
        drop(top);
        assert!(!inner.exists());
        assert_eq!(fs::metadata(other.path()).unwrap().permissions().mode() & 0o777, 0o711);
    }
}
