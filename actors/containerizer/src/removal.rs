//! Deletes a sandbox by descriptors, so that nothing in it leads elsewhere: no link, and no mount.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::Path,
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, fstat, open, openat, renameat, unlinkat},
    io::Errno,
};

/// Deeper folders are moved to the top and deleted from there, which bounds the stack and the descriptors.
const DEEPEST: usize = 32;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Deletes the folder `relative` below `root`, which is trusted. What is mounted in it stays, and is an error.
pub fn remove(root: &Path, relative: &Path) -> io::Result<()> {
    let mut parent = open(root, FOLDER, Mode::empty())?;
    let (mut removal, mut names) = (Removal { mount: mount_of(&parent)?, lifted: Vec::new() }, relative.iter());
    let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    for name in names {
        parent = removal.enter(&parent, name)?;
    }
    let top = removal.enter(&parent, name)?;
    let mut outcome = removal.empty(&top, &top, 0);
    while let Some(name) = removal.lifted.pop() {
        outcome = outcome.and(removal.delete(&top, &top, &name, 0));
    }
    outcome.and_then(|()| Ok(unlinkat(&parent, name, AtFlags::REMOVEDIR)?))
}

struct Removal {
    mount: u64,
    lifted: Vec<OsString>,
}

impl Removal {
    /// Also opens up a folder that a task has made read-only. Root needs no permission, and changes none.
    fn enter(&self, parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
        let found = openat(parent, name, FOLDER | OFlags::NOFOLLOW | OFlags::PATH, Mode::empty())?;
        if mount_of(&found)? != self.mount {
            return Err(io::Error::other(format!("something is mounted at {name:?}")));
        }
        let mode = Mode::from_raw_mode(fstat(&found)?.st_mode);
        if !mode.contains(Mode::RWXU) && !rustix::process::geteuid().is_root() {
            fs::set_permissions(format!("/proc/self/fd/{}", found.as_raw_fd()), fs::Permissions::from_mode(0o700))?;
        }
        Ok(openat(&found, ".", FOLDER, Mode::empty())?)
    }

    /// Goes on after an error, and returns the first.
    fn empty(&mut self, top: &OwnedFd, folder: &OwnedFd, depth: usize) -> io::Result<()> {
        let mut outcome = Ok(());
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                outcome = outcome.and(self.delete(top, folder, name, depth));
            }
        }
        outcome
    }

    fn delete(&mut self, top: &OwnedFd, parent: &OwnedFd, name: &OsStr, depth: usize) -> io::Result<()> {
        match unlinkat(parent, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {}
            Ok(()) | Err(Errno::NOENT) => return Ok(()),
            Err(other) => return Err(other.into()),
        }
        let folder = self.enter(parent, name)?;
        if depth == DEEPEST {
            let place = OsString::from(format!(".deleted-{}", fstat(&folder)?.st_ino));
            renameat(parent, name, top, &place)?;
            self.lifted.push(place);
            return Ok(());
        }
        self.empty(top, &folder, depth + 1)?;
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }
}

/// A device number would not tell a bind mount from the disk that it is on.
fn mount_of(file: &OwnedFd) -> io::Result<u64> {
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    let id = facts.lines().find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok());
    id.ok_or_else(|| io::Error::other("/proc does not say what is mounted"))
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::symlink, process::Command};

    use super::*;

    fn sandbox_and_volume(root: &Path) -> [std::path::PathBuf; 2] {
        let folders = ["runs/sandbox", "volume"].map(|name| root.join(name));
        for folder in &folders {
            fs::create_dir_all(folder).unwrap();
            fs::write(folder.join("note"), "kept").unwrap();
        }
        folders
    }

    #[test]
    fn deep_and_read_only_folders_go_and_what_links_lead_to_stays() {
        let root = tempfile::tempdir().unwrap();
        let [sandbox, volume] = sandbox_and_volume(root.path());
        let deep = sandbox.join("d/".repeat(5 * DEEPEST));
        fs::create_dir_all(&deep).unwrap();
        [&sandbox, &deep].into_iter().for_each(|folder| symlink(&volume, folder.join("data")).unwrap());
        fs::set_permissions(sandbox.join("d"), fs::Permissions::from_mode(0o000)).unwrap();
        symlink(&volume, root.path().join("runs/trap")).unwrap();

        assert!(remove(root.path(), Path::new("runs/trap")).is_err());
        remove(root.path(), Path::new("runs/sandbox")).unwrap();
        assert!(!sandbox.exists() && volume.join("note").exists());
    }

    #[test]
    fn a_folder_of_the_same_disk_that_is_mounted_in_a_sandbox_keeps_its_data() {
        let root = tempfile::tempdir().unwrap();
        let [sandbox, volume] = sandbox_and_volume(root.path());
        let place = sandbox.join("data");
        fs::create_dir(&place).unwrap();
        if !Command::new("mount").arg("--bind").args([&volume, &place]).output().is_ok_and(|own| own.status.success()) {
            assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "this test needs the right to mount");
            return eprintln!("skipped: this test needs the right to mount");
        }
        let outcome = remove(root.path(), Path::new("runs/sandbox"));
        Command::new("umount").arg(&place).status().unwrap();
        assert_eq!(outcome.unwrap_err().to_string(), "something is mounted at \"data\"");
        assert!(volume.join("note").exists() && !sandbox.join("note").exists());
    }
}
