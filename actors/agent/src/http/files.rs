//! The paths under which `/files` serves sandboxes, and who may read them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use actix_web::{http::StatusCode, web};
use mesolith_access::{Action, Caller};
use mesolith_containerizer::{ownership, volumes::Link};
use mesolith_model::{AgentId, quoted};
use mesolith_runtime::http::{Refusal, Sandbox};

use super::Edge;
use crate::state::snapshot::Snapshot;

/// What a path names, if it has the form of one in a sandbox. The rules go by the folder that it leads to, so no
/// spelling gets round them.
pub(super) async fn find(path: &str, caller: &Caller, edge: &Edge) -> Result<Option<Sandbox>, Refusal> {
    let own_id = edge.read(|state, _| state.id().cloned()).await?;
    let Some(mut sandbox) = locate(&edge.config.work_dir, own_id, path) else { return Ok(None) };
    let mut user_on_disk = None;
    let is_bound = !caller.may_all(Action::AccessSandbox);
    if is_bound {
        let switches_user = edge.config.switch_user;
        let pin = move || sandbox.pin().map(|folder| (sandbox, ownership::user_of(&folder, switches_user)));
        let missing = || Refusal::new(StatusCode::NOT_FOUND, format!("{}: no such sandbox", quoted(path)));
        (sandbox, user_on_disk) = web::block(pin).await.map_err(Refusal::stopping)?.ok_or_else(missing)?;
    }
    let [_, _, framework, _, executor, _, container] = &sandbox.folders[..] else { return Ok(None) };
    let [framework, executor, container] = [framework, executor, container].map(String::clone);
    let (user, volumes) = (edge.read(move |state, _| {
        let user = is_bound.then(|| state.user_of_sandbox(&framework, &container)).flatten();
        (user, state.volumes_of(&framework, &executor, &container))
    }))
    .await?;
    match user.or(user_on_disk) {
        Some(user) => caller.check(Action::AccessSandbox, Some(&user))?,
        None if is_bound => {
            Err(caller.refuse("read a sandbox whose user is not known; see access_sandboxes in --acls"))?
        }
        None => {}
    }
    Ok(Some(volumes.iter().find_map(|volume| within(volume, &sandbox.relative)).unwrap_or(sandbox)))
}

/// Splits a path into a sandbox and the rest. It is the real path, or begins at `/frameworks`.
fn locate(work_dir: &Path, own_id: Option<AgentId>, path: &str) -> Option<Sandbox> {
    let inner = Path::new(path).strip_prefix(work_dir).ok().and_then(Path::to_str);
    let parts: Vec<_> = inner.unwrap_or(path).split('/').filter(|part| !part.is_empty()).collect();
    let (agent, parts) = match parts[..] {
        ["slaves", agent, ..] if inner.is_some() => (agent, &parts[2..]),
        _ => (own_id.as_ref()?.as_str(), &parts[..]),
    };
    let (folders @ ["frameworks", _, "executors", _, "runs", _], rest) = parts.split_at_checked(6)? else {
        return None;
    };
    let folders = std::iter::once(&agent).chain(folders).map(ToString::to_string).collect();
    Some(Sandbox { base: work_dir.join("slaves"), folders, relative: rest.iter().collect() })
}

/// A path of a sandbox that lies in a volume. The agent knows where that is, so the link, which a task can change, plays
/// no part.
fn within(volume: &Link, relative: &Path) -> Option<Sandbox> {
    let (relative, name) = (relative.strip_prefix(&volume.place).ok()?.into(), volume.folder.file_name()?.to_str()?);
    Some(Sandbox { base: volume.folder.parent()?.into(), folders: vec![name.into()], relative })
}

/// The paths of the sandboxes that `/state` shows and the caller may read, with their folders.
pub(super) fn attached(snapshot: &Snapshot, caller: &Caller) -> BTreeMap<String, PathBuf> {
    let mut paths = BTreeMap::new();
    // The oldest come first, so that `latest` ends up with the newest run.
    for framework in snapshot.completed_frameworks.iter().chain(&snapshot.frameworks) {
        let views = framework.completed.iter().chain(&framework.containers);
        for view in views.filter(|view| caller.may(Action::AccessSandbox, Some(view.user(&framework.spec)))) {
            let Some(folder) = snapshot.sandbox(view).filter(|folder| folder.is_dir()) else { continue };
            let short =
                format!("/frameworks/{}/executors/{}/runs/latest", view.facts.framework, view.facts.executor_id);
            let real = [&folder, &folder.with_file_name("latest")].map(|path| path.to_string_lossy().into_owned());
            paths.extend(real.into_iter().chain([short]).map(|path| (path, folder.clone())));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(path: &str) -> Option<(String, PathBuf)> {
        locate(Path::new("/w"), "own".parse().ok(), path).map(|sandbox| (sandbox.folders.join(" "), sandbox.relative))
    }

    #[test]
    fn a_sandbox_has_a_short_and_a_real_path_and_nothing_else_has_any() {
        let found = |folders: &str, relative: &str| Some((folders.into(), relative.into()));
        assert_eq!(
            split("//frameworks/f//executors/e/runs/r/a/b"),
            found("own frameworks f executors e runs r", "a/b")
        );
        assert_eq!(
            split("/w/slaves/old/frameworks/f/executors/e/runs/r/"),
            found("old frameworks f executors e runs r", "")
        );
        for path in
            ["/w", "/w/meta/tasks.db", "/frameworks/f/executors/e/runs", "/slaves/a/frameworks/f/executors/e/runs/r"]
        {
            assert_eq!(split(path), None, "{path}");
        }
    }
}
