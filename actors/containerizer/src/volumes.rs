//! The folders of persistent volumes, and the links to them in sandboxes. These calls block: briefly, unless a disk is full.

use std::{
    ffi::OsStr,
    fs, io,
    os::{
        fd::OwnedFd,
        unix::fs::{DirBuilderExt, chown},
    },
    path::{Path, PathBuf},
};

use rustix::{fs::AtFlags, io::Errno};

use crate::{beneath, removal, sandbox::create_traversable};

/// Begins the name of a folder whose deletion is under way. No volume can have it, since no id holds a backslash.
const TRASH: &str = ".deleted\\";

/// A volume as a sandbox sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// Its folder on the host.
    pub folder: PathBuf,
    /// Where it appears: a path of plain names, relative to the sandbox.
    pub place: PathBuf,
    /// Whether the folder is given to the sandbox's owner. Root needs no gift, and takes it from nobody.
    pub hand_over: bool,
}

/// Makes a volume's folder, if it is not there.
pub fn make(folder: &Path) -> io::Result<()> {
    create_traversable(folder)
}

/// Takes a volume's folder away at once, and deletes its data in the background.
pub fn remove(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), |parent| discard(parent, |name| Some(name) == folder.file_name()))
}

/// The same for the contents of a folder that must stay, since it is a mount point.
pub fn empty(folder: &Path) -> io::Result<()> {
    discard(folder, |_| true)
}

/// Trash that an earlier agent did not finish with goes too.
fn discard(parent: &Path, is_chosen: impl Fn(&OsStr) -> bool) -> io::Result<()> {
    let number = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    discard_into(parent.join(format!("{TRASH}{number}")), parent, is_chosen)
}

fn discard_into(trash: PathBuf, parent: &Path, is_chosen: impl Fn(&OsStr) -> bool) -> io::Result<()> {
    let names = match fs::read_dir(parent) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?,
    };
    let is_trash = |name: &OsStr| name.as_encoded_bytes().starts_with(TRASH.as_bytes());
    _ = fs::DirBuilder::new().mode(0o700).create(&trash);
    let mut outcome = Ok(());
    for name in names.iter().filter(|name| is_chosen(name) || is_trash(name)) {
        // A full disk has no room for the trash, and is when the data must go most of all.
        if fs::rename(parent.join(name), trash.join(name)).is_err() && !is_trash(name) {
            outcome = outcome.and(delete_in_place(&parent.join(name)));
        }
    }
    let delete = move || match fs::remove_dir_all(&trash) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!(?trash, %error, "cannot delete a volume's data")
        }
        _ => {}
    };
    std::thread::Builder::new().name("volume-remover".into()).spawn(delete).and(outcome)
}

fn delete_in_place(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Makes a volume appear in a sandbox. Its user may be changing the sandbox, so no link in it is followed.
pub fn link(sandbox: &Path, link: &Link) -> io::Result<()> {
    link_nested(sandbox, Path::new(""), link)
}

/// The same for the sandbox of a nested container, which is `inner` within the sandbox `top`.
pub fn link_nested(top: &Path, inner: &Path, link: &Link) -> io::Result<()> {
    let (owner, place) =
        (rustix::fs::fstat(beneath::open(top, inner, beneath::Missing::Folder)?)?, inner.join(&link.place));
    let (parent, name) = beneath::open_parent(top, &place)?;
    make(&link.folder)?;
    if link.hand_over && owner.st_uid != 0 && rustix::process::geteuid().is_root() {
        chown(&link.folder, Some(owner.st_uid), Some(owner.st_gid))?;
    }
    match rustix::fs::symlinkat(&link.folder, &parent, name) {
        Err(Errno::EXIST) if leads_to(&parent, name, &link.folder) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Takes a volume's link out of a sandbox, unless something else has taken its place.
pub fn unlink(sandbox: &Path, link: &Link) -> io::Result<()> {
    let (parent, name) = beneath::open_parent(sandbox, &link.place)?;
    if leads_to(&parent, name, &link.folder) {
        rustix::fs::unlinkat(&parent, name, AtFlags::empty())?;
    }
    Ok(())
}

fn leads_to(parent: &OwnedFd, name: &OsStr, folder: &Path) -> bool {
    rustix::fs::readlinkat(parent, name, [])
        .is_ok_and(|target| target.as_bytes() == folder.as_os_str().as_encoded_bytes())
}

/// Puts a link to `target` at `place` in a sandbox, over an older link. No link on the way is followed.
pub fn link_inside(sandbox: &Path, place: &Path, target: &Path) -> io::Result<()> {
    let (parent, name) = beneath::open_parent(sandbox, place)?;
    if rustix::fs::readlinkat(&parent, name, []).is_ok() {
        rustix::fs::unlinkat(&parent, name, AtFlags::empty())?;
    }
    Ok(rustix::fs::symlinkat(target, &parent, name)?)
}

/// Deletes a folder in a sandbox, if it is there. No link is followed. It blocks for as long as that takes.
pub fn remove_inside(sandbox: &Path, relative: &Path) -> io::Result<()> {
    removal::remove(sandbox, relative)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_linked_below_new_folders_but_never_through_a_link_or_over_a_file() {
        let root = tempfile::tempdir().unwrap();
        let [sandbox, outside] = ["sandbox", "outside"].map(|name| root.path().join(name));
        [&sandbox, &outside].into_iter().for_each(|folder| make(folder).unwrap());
        let at = |place: &str| Link { folder: root.path().join("volume"), place: place.into(), hand_over: true };
        std::os::unix::fs::symlink(&outside, sandbox.join("trap")).unwrap();
        fs::write(sandbox.join("file"), "").unwrap();

        assert!(link(&sandbox, &at("trap/data")).is_err() && link(&sandbox, &at("file")).is_err());
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
        (0..2).for_each(|_| link(&sandbox, &at("a/b")).unwrap());
        fs::write(sandbox.join("a/b/note"), "kept").unwrap();
        ["a/b", "file"].into_iter().for_each(|place| unlink(&sandbox, &at(place)).unwrap());
        assert!(
            !sandbox.join("a/b").exists() && sandbox.join("file").exists() && root.path().join("volume/note").exists()
        );
    }

    #[test]
    fn data_is_deleted_in_place_when_no_trash_can_be_made() {
        let root = tempfile::tempdir().unwrap();
        make(&root.path().join("folder/inner")).unwrap();
        fs::write(root.path().join("secret"), "").unwrap();
        discard_into(root.path().join("absent/trash"), root.path(), |_| true).unwrap();
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_removed_or_emptied_volume_is_gone_at_once_and_its_neighbours_stay() {
        let root = tempfile::tempdir().unwrap();
        ["gone/inner", "kept/inner"].into_iter().for_each(|name| make(&root.path().join(name)).unwrap());
        std::os::unix::fs::symlink(root.path().join("kept"), root.path().join("gone/link")).unwrap();
        (0..2).for_each(|_| remove(&root.path().join("gone")).unwrap());
        assert!(!root.path().join("gone").exists() && root.path().join("kept/inner").exists());

        empty(&root.path().join("kept")).unwrap();
        assert!(root.path().join("kept").exists() && !root.path().join("kept/inner").exists());
    }
}
