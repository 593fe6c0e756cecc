//! Makes a container's directory.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{DirBuilderExt, PermissionsExt, fchown},
    },
    path::Path,
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, symlinkat, unlinkat},
    io::Errno,
};

use crate::{
    Stage, beneath, ownership,
    protocol::{self, Failure, Spec, cause},
};

/// The keeper's umask, under which the modes below come out as written.
pub const UMASK: u32 = 0o022;
const PLACE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Where a container's streams lead. Once the user owns the sandbox it is not safe to open its files by name.
pub struct Output {
    pub stdout: File,
    pub stderr: File,
    pub input: Option<File>,
    pub is_terminal: bool,
}

/// Makes the sandbox and its parents. Unless it is nested, `latest` then points at it.
pub fn create(spec: &Spec) -> Result<Output, Failure> {
    let sandbox = protocol::path(&spec.sandbox);
    try_create(spec, sandbox)
        .map_err(|error| Failure::new(Stage::Sandbox, format!("cannot make the sandbox {sandbox:?}: {}", cause(error))))
}

fn try_create(spec: &Spec, sandbox: &Path) -> io::Result<Output> {
    let (true, Some(runs), Some(name)) = (sandbox.is_absolute(), sandbox.parent(), sandbox.file_name()) else {
        return Err(io::Error::other("expected an absolute path"));
    };
    let runs = match spec.anchor() {
        (top, inner) if inner.file_name().is_some() => open_within_parent(spec, top, inner)?,
        _ => open_runs(runs)?,
    };
    mkdirat(&runs, name, Mode::from_raw_mode(0o750))?;
    let folder =
        File::from(openat(&runs, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?);
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let open = |name| openat(&folder, name, flags, Mode::from_raw_mode(0o644)).map(File::from);
    let output = Output { stdout: open("stdout")?, stderr: open("stderr")?, input: None, is_terminal: false };
    if let Some(user) = &spec.user {
        [&output.stdout, &output.stderr, &folder]
            .into_iter()
            .try_for_each(|own| fchown(own, Some(user.uid), Some(user.gid)))?;
    }
    spec.label.iter().for_each(|user| ownership::label(&folder, user));
    if spec.nesting.is_none() {
        point_latest_at(&runs, Path::new(name))?;
    }
    Ok(output)
}

/// Makes `.../executors/ID/runs`. The usual case, where only the last two are missing, walks the long path once.
fn open_runs(runs: &Path) -> io::Result<OwnedFd> {
    let inner: std::path::PathBuf = runs.iter().skip(runs.iter().count().saturating_sub(2)).collect();
    let outer = runs.ancestors().nth(2).and_then(|outer| rustix::fs::open(outer, PLACE, Mode::empty()).ok());
    let quickly = outer.and_then(|outer| {
        [inner.parent()?, &inner].into_iter().for_each(|path| _ = mkdirat(&outer, path, Mode::from_raw_mode(0o755)));
        openat(&outer, &inner, PLACE, Mode::empty()).ok()
    });
    quickly.map(Ok).unwrap_or_else(|| {
        DirBuilder::new().recursive(true).mode(0o755).create(runs)?;
        Ok(rustix::fs::open(runs, PLACE, Mode::empty())?)
    })
}

/// Opens the folder that is to hold a nested sandbox. A user who does not own the way there is let through.
fn open_within_parent(spec: &Spec, top: &Path, inner: &Path) -> io::Result<OwnedFd> {
    let (folder, _) = beneath::open_parent(top, inner)?;
    let Some(user) = &spec.user else { return Ok(folder) };
    for way in inner.ancestors().skip(1) {
        let outer = beneath::open(top, way, beneath::Missing::Folder)?;
        ownership::let_through(&outer, user.uid)?;
    }
    Ok(folder)
}

fn point_latest_at(runs: &OwnedFd, name: &Path) -> Result<(), Errno> {
    match symlinkat(name, runs, "latest") {
        Err(Errno::EXIST) => {
            let _ = unlinkat(runs, ".latest", AtFlags::empty());
            symlinkat(name, runs, ".latest")?;
            renameat(runs, ".latest", runs, "latest")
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
