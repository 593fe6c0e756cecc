//! What reservations, volumes and task groups need done on disk.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use mesolith_containerizer::volumes::{self, Link};
use mesolith_runtime::store::{self, Store};
use mesolith_wire::store::chore::Kind;
use tracing::{debug, error, warn};

use crate::Effect;

/// Commits what one step stores to survive a power loss, and only then touches the folders of volumes.
pub(crate) fn settle(store: &Store, effects: Vec<Effect>) -> Result<(), store::Error> {
    store.write_now(&effects.iter().filter_map(Effect::durable_write).collect::<Vec<_>>())?;
    let Some(Effect::Estate(mut estate)) = effects.into_iter().find(|own| matches!(own, Effect::Estate(_))) else {
        return Ok(());
    };
    let chores = std::mem::take(&mut estate.chores);
    for chore in &chores {
        let folder = Path::new(OsStr::from_bytes(&chore.folder));
        let outcome = match chore.kind() {
            Kind::Make => volumes::make(folder),
            Kind::Remove => volumes::remove(folder),
            Kind::Empty => volumes::empty(folder),
        };
        // One bad disk must not stop the agent. A task that needs the folder fails, with the cause.
        if let Err(fault) = outcome {
            error!(?folder, %fault, "cannot {} the folder of a volume", chore.kind().as_str_name().to_lowercase());
        }
    }
    if chores.is_empty() { Ok(()) } else { store.write_now(Effect::Estate(estate).durable_write().as_slice()) }
}

pub(crate) fn link(sandbox: &Path, inner: &Path, links: &[Link]) -> Result<(), String> {
    links.iter().try_for_each(|link| {
        let explain =
            |fault| format!("Could not put the volume {:?} at {:?} in the sandbox: {fault}", link.folder, link.place);
        volumes::link_nested(sandbox, inner, link).map_err(explain)
    })
}

pub(crate) fn unlink(sandbox: &Path, links: &[Link]) {
    for link in links {
        _ = volumes::unlink(sandbox, link)
            .inspect_err(|fault| debug!(place = ?link.place, %fault, "left a volume's link"));
    }
}

/// A task can run without the link, so a failure is only logged.
pub(crate) fn alias(sandbox: &Path, place: &Path, target: &Path) {
    if let Err(fault) = volumes::link_inside(sandbox, place, target) {
        warn!(?sandbox, ?place, %fault, "cannot make a link in a sandbox");
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_volume_is_not_linked_into_a_nested_sandbox_that_has_become_a_link() {
        let root = tempfile::tempdir().unwrap();
        let [pod, outside] = ["pod", "outside"].map(|name| root.path().join(name));
        [&pod.join("containers/sound"), &outside].into_iter().for_each(|own| fs::create_dir_all(own).unwrap());
        symlink(&outside, pod.join("containers/swapped")).unwrap();
        let links = [Link { folder: root.path().join("volume"), place: "data".into(), hand_over: true }];
        let outcomes =
            ["containers/sound", "containers/swapped"].map(|inner| link(&pod, Path::new(inner), &links).is_ok());
        assert_eq!((outcomes, fs::read_dir(outside).unwrap().count()), ([true, false], 0));
    }
}
