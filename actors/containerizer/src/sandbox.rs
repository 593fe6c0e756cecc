//! Makes a container's directory.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, fchown, lchown, symlink},
    path::Path,
};

use crate::{
    Stage,
    protocol::{Failure, User, cause},
};

/// The keeper's umask, under which the modes below come out as written.
pub const UMASK: u32 = 0o022;

/// A sandbox's `stdout` and `stderr`. Once the user owns the sandbox it is not safe to open them by name.
pub struct Output {
    pub stdout: File,
    pub stderr: File,
}

/// Makes the sandbox and its parents, and points `latest` at it.
pub fn create(sandbox: &Path, owner: Option<&User>) -> Result<Output, Failure> {
    try_create(sandbox, owner)
        .map_err(|error| Failure::new(Stage::Sandbox, format!("cannot make the sandbox {sandbox:?}: {}", cause(error))))
}

fn try_create(sandbox: &Path, owner: Option<&User>) -> io::Result<Output> {
    let (true, Some(runs), Some(name)) = (sandbox.is_absolute(), sandbox.parent(), sandbox.file_name()) else {
        return Err(io::Error::other("expected an absolute path"));
    };
    DirBuilder::new().recursive(true).mode(0o755).create(runs)?;
    DirBuilder::new().mode(0o750).create(sandbox)?;
    let open = |name| File::options().append(true).create_new(true).mode(0o644).open(sandbox.join(name));
    let output = Output { stdout: open("stdout")?, stderr: open("stderr")? };
    if let Some(user) = owner {
        fchown(&output.stdout, Some(user.uid), Some(user.gid))?;
        fchown(&output.stderr, Some(user.uid), Some(user.gid))?;
        lchown(sandbox, Some(user.uid), Some(user.gid))?;
    }
    point_latest_at(runs, Path::new(name))?;
    Ok(output)
}

fn point_latest_at(runs: &Path, name: &Path) -> io::Result<()> {
    let latest = runs.join("latest");
    match symlink(name, &latest) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let next = runs.join(".latest");
            let _ = fs::remove_file(&next);
            symlink(name, &next)?;
            fs::rename(next, latest)
        }
        other => other,
    }
}

/// Makes what is missing of an absolute path so that every user can pass through, whatever the umask.
pub fn create_traversable(directory: &Path) -> io::Result<()> {
    let missing: Vec<_> = directory.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(directory)?;
    missing.into_iter().try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o755)))
}
