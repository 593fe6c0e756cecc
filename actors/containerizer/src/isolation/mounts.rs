//! Volumes. All but [`link`] run in a process of their own, within the container's mount namespace, so no mount is
//! ever seen on the host or outlasts the container.
#![allow(unsafe_code)]

use std::{
    ffi::CString,
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::{OpenOptionsExt, fchown},
    },
    path::Path,
};

use rustix::{
    fs::{FileType, Mode, OFlags, StatVfsMountFlags},
    io::Errno,
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags},
};

use super::wishes::Mount;
use crate::{
    beneath::{self, Missing},
    protocol::{self, Spec, cause},
};

pub const SHM: &str = "/dev/shm";
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Whether the kernel has the calls that volumes need.
pub fn probe() -> Result<(), Errno> {
    keep_from_host()?;
    copy(locate(Path::new("/"))?, true).map(drop)
}

/// Mounts of the host go on appearing here, and none that is made here appears there.
pub fn keep_from_host() -> Result<(), Errno> {
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
}

/// A `/proc` that shows the pid namespace of the caller.
pub fn mount_proc() -> Result<(), Errno> {
    mount::mount("proc", "/proc", "proc", PLAIN | MountFlags::NOEXEC, None)
}

pub fn mount_shm(size: u64) -> io::Result<()> {
    let options = CString::new(if size == 0 { "mode=1777".into() } else { format!("mode=1777,size={size}") })?;
    Ok(mount::mount("tmpfs", SHM, "tmpfs", PLAIN, options.as_c_str())?)
}

pub fn locate(path: &Path) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

/// A mount that shows `source` with all that is mounted below it, and has no place yet.
pub fn copy(source: impl AsFd, read_only: bool) -> Result<OwnedFd, Errno> {
    let whole = OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = mount::open_tree(source, "", whole | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    if read_only {
        let change: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
        // SAFETY: the path is a C string, and `change` has the layout and the given size of a `mount_attr`.
        let outcome = unsafe {
            let (tree, size) = (tree.as_raw_fd(), size_of_val(&change));
            libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), whole.bits(), change.as_ptr(), size)
        };
        if outcome < 0 {
            return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO));
        }
    }
    Ok(tree)
}

pub fn attach(tree: impl AsFd, target: impl AsFd) -> Result<(), Errno> {
    let by_descriptors = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, "", target, "", by_descriptors)
}

pub fn is_read_only(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|disk| disk.f_flag.contains(StatVfsMountFlags::RDONLY))
}

/// Makes the folder of a persistent volume read-only. The link in the sandbox leads there.
pub fn protect(folder: &Path) -> Result<(), String> {
    if is_read_only(folder) {
        return Ok(());
    }
    let protect = |place: OwnedFd| attach(copy(&place, true)?, &place);
    locate(folder).and_then(protect).map_err(|errno| format!("cannot make {folder:?} read-only: {}", cause(errno)))
}

/// Undoes [`protect`].
pub fn unprotect(folder: &Path) -> Result<(), String> {
    if !is_read_only(folder) {
        return Ok(());
    }
    mount::unmount(folder, UnmountFlags::DETACH)
        .map_err(|errno| format!("cannot make {folder:?} writable: {}", cause(errno)))
}

/// Mounts the volumes of a container. All sources are taken first, so that no volume hides another's.
pub fn mount_all(spec: &Spec, mounts: &[Mount]) -> Result<(), String> {
    let take = |mount| take(spec, mount).map_err(|reason| cannot_mount(mount, reason));
    for (mount, tree) in mounts.iter().zip(mounts.iter().map(take).collect::<Result<Vec<_>, _>>()?) {
        place(spec, &tree, Path::new(&mount.target)).map_err(|reason| cannot_mount(mount, reason))?;
    }
    Ok(())
}

/// Without a mount namespace, a link stands in for a volume of a sandbox.
pub fn link(spec: &Spec, mount: &Mount) -> Result<(), String> {
    let (root, path) = (protocol::path(mount.root.as_deref().unwrap_or_default()), protocol::path(&mount.path));
    let link = || {
        beneath::open(root, path, Missing::Folder)?;
        let (top, sandbox) = spec.anchor();
        let place = sandbox.join(&mount.target);
        let (folder, name) = beneath::open_parent(top, &place)?;
        Ok(rustix::fs::symlinkat(root.join(path), folder, name)?)
    };
    link().map_err(|error: io::Error| cannot_mount(mount, cause(error)))
}

fn cannot_mount(mount: &Mount, reason: String) -> String {
    format!("cannot put a volume at {:?}: {reason}", mount.target)
}

fn take(spec: &Spec, mount: &Mount) -> Result<OwnedFd, String> {
    if let Some(secret) = &mount.secret {
        return take_secret(spec, secret, mount.read_only).map_err(cause);
    }
    let path = protocol::path(&mount.path);
    let source = match &mount.root {
        Some(root) => beneath::open(protocol::path(root), path, Missing::Folder),
        None if mount.may_create && !path.exists() => fs::create_dir_all(path).and_then(|()| Ok(locate(path)?)),
        None => locate(path).map_err(io::Error::from),
    };
    let source = source.map_err(|error| format!("its source {path:?}: {}", cause(error)))?;
    copy(source, mount.read_only).map_err(cause)
}

/// A file in memory that only the container's user can read. Its file system has a place only for a moment.
fn take_secret(spec: &Spec, secret: &[u8], read_only: bool) -> io::Result<OwnedFd> {
    const STAGE: &str = "/proc";
    mount::mount("tmpfs", STAGE, "tmpfs", PLAIN, c"mode=700")?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(Path::new(STAGE).join("secret"))?;
    file.write_all(secret)?;
    fchown(&file, spec.user.as_ref().map(|user| user.uid), spec.user.as_ref().map(|user| user.gid))?;
    let tree = copy(&file, read_only)?;
    mount::unmount(STAGE, UnmountFlags::DETACH)?;
    Ok(tree)
}

fn place(spec: &Spec, tree: &OwnedFd, target: &Path) -> Result<(), String> {
    let is_folder = |file: &OwnedFd| rustix::fs::fstat(file).map(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
    let wants_folder = is_folder(tree).map_err(cause)?;
    let target = if target.is_absolute() {
        locate(target).map_err(|errno| match errno {
            Errno::NOENT => "without an image, an absolute container_path must exist on the agent".into(),
            _ => cause(errno),
        })?
    } else {
        let (top, sandbox) = spec.anchor();
        let missing = if wants_folder { Missing::Folder } else { Missing::File };
        beneath::open(top, &sandbox.join(target), missing).map_err(cause)?
    };
    if is_folder(&target).map_err(cause)? != wants_folder {
        return Err("one of it and its source is a folder, and the other is not".into());
    }
    attach(tree, target).map_err(cause)
}
