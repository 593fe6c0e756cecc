//! The files that a daemon serves: its log, and its sandboxes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use actix_web::http::StatusCode;
use actix_web::web;
use mesolith_access::{Action, Caller};
use mesolith_model::quoted;
use mesolith_wire::v1::{FileInfo, TimeInfo};
use nix::unistd::{Group, User};

use super::{Daemon, Refusal};
use crate::files::{self, Chunk, Entry, FileError, Root};
use crate::logging;

/// A path in a sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    /// A folder that is trusted.
    pub base: PathBuf,
    /// The folders from there to the sandbox. Only the last may be a link, to a folder beside it.
    pub folders: Vec<String>,
    /// The path from the sandbox on.
    pub relative: PathBuf,
}

impl Sandbox {
    fn open(&self) -> Result<Root, FileError> {
        let (last, above) = self.folders.split_last().ok_or(FileError::NotFound)?;
        above.iter().try_fold(Root::open(&self.base)?, Root::enter)?.enter_alias(last)
    }

    /// Makes it name the folder that it leads to now, so that a later change of `latest` does not move it. Returns the
    /// path of that folder, if there is one. Blocks.
    pub fn pin(&mut self) -> Option<PathBuf> {
        let folder = self.open().ok()?.path().to_owned();
        *self.folders.last_mut()? = folder.file_name()?.to_str()?.into();
        Some(folder)
    }
}

enum Place {
    Log(PathBuf),
    Sandbox(Sandbox),
}

impl Place {
    fn file(&self) -> Result<File, FileError> {
        match self {
            Self::Log(path) => files::open_trusted(path),
            Self::Sandbox(sandbox) => sandbox.open()?.file(&sandbox.relative),
        }
    }
}

/// The path under which the log is served, and its file if it has one.
pub(super) fn log(daemon: &dyn Daemon) -> (&'static str, Option<PathBuf>) {
    let text = |name| daemon.flags().get(name).map(|value| value.trim_start_matches("file://"));
    let flag = |name| text(name).filter(|value| !value.is_empty()).map(Path::new);
    let own = || flag("log_dir").map(|folder| logging::file_in(folder, daemon.kind()));
    let path = if daemon.kind() == "master" { "/master/log" } else { "/slave/log" };
    (path, flag("external_log_file").map(PathBuf::from).or_else(own))
}

pub(super) async fn open(daemon: &dyn Daemon, caller: &Caller, path: &str) -> Result<(File, u64), Refusal> {
    visit(daemon, caller, path, |place| {
        let file = place.file()?;
        let size = file.metadata()?.len();
        Ok((file, size))
    })
    .await
}

pub(super) async fn read(
    daemon: &dyn Daemon,
    caller: &Caller,
    path: &str,
    offset: Option<u64>,
    most: usize,
) -> Result<Chunk, Refusal> {
    visit(daemon, caller, path, move |place| Ok(Chunk::read(&place.file()?, offset, most)?)).await
}

pub(super) async fn list(daemon: &dyn Daemon, caller: &Caller, path: &str) -> Result<Vec<FileInfo>, Refusal> {
    let folder = path.trim_end_matches('/').to_owned();
    visit(daemon, caller, path, move |place| match place {
        Place::Log(_) => place.file().map(|_| Vec::new()),
        Place::Sandbox(sandbox) => Ok(describe(&folder, sandbox.open()?.list(&sandbox.relative)?)),
    })
    .await
}

/// Finds what `path` names, and works on it on another thread.
async fn visit<T: Send + 'static>(
    daemon: &dyn Daemon,
    caller: &Caller,
    path: &str,
    work: impl FnOnce(&Place) -> Result<T, FileError> + Send + 'static,
) -> Result<T, Refusal> {
    let missing = |cause: &str| Refusal::new(StatusCode::NOT_FOUND, format!("{} {cause}", quoted(path)));
    let (log_path, log_file) = log(daemon);
    let place = if path.trim_matches('/') == &log_path[1..] {
        caller.check(Action::AccessLog, None)?;
        Place::Log(log_file.ok_or_else(|| missing("is served only with --log_dir or --external_log_file"))?)
    } else {
        let form = "/frameworks/FRAMEWORK/executors/EXECUTOR/runs/latest/FILE";
        let unknown = || missing(&format!("is not {log_path}, and lies in no sandbox; on an agent, try {form}"));
        Place::Sandbox(daemon.sandbox(path, caller).await?.ok_or_else(unknown)?)
    };
    web::block(move || work(&place)).await.map_err(Refusal::stopping)?.map_err(|fault| {
        let status = match &fault {
            FileError::NotFound | FileError::Outside => StatusCode::NOT_FOUND,
            FileError::NotAFile => StatusCode::BAD_REQUEST,
            FileError::Io(cause) if cause.kind() == ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            FileError::Io(cause) if cause.kind() == ErrorKind::FileTooLarge => StatusCode::BAD_REQUEST,
            FileError::Io(cause) if cause.raw_os_error() == Some(nix::libc::ELOOP) => StatusCode::BAD_REQUEST,
            FileError::Io(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refusal::new(status, format!("{path:?}: {fault}"))
    })
}

fn describe(folder: &str, entries: Vec<Entry>) -> Vec<FileInfo> {
    let (mut users, mut groups) = (BTreeMap::new(), BTreeMap::new());
    let describe = |Entry { name, stat }| FileInfo {
        path: format!("{folder}/{}", name.to_string_lossy()),
        nlink: Some(stat.st_nlink.try_into().unwrap_or(i32::MAX)),
        size: stat.st_size.try_into().ok(),
        mtime: Some(TimeInfo { nanoseconds: stat.st_mtime.saturating_mul(1_000_000_000) }),
        mode: Some(stat.st_mode),
        uid: Some(users.entry(stat.st_uid).or_insert_with(|| user_name(stat.st_uid)).clone()),
        gid: Some(groups.entry(stat.st_gid).or_insert_with(|| group_name(stat.st_gid)).clone()),
    };
    entries.into_iter().map(describe).collect()
}

/// The number, if it has no name. Blocks.
pub(super) fn user_name(uid: u32) -> String {
    User::from_uid(uid.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

fn group_name(gid: u32) -> String {
    Group::from_gid(gid.into()).ok().flatten().map_or_else(|| gid.to_string(), |group| group.name)
}
