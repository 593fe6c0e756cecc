//! Where persistent volumes appear in a sandbox.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use crate::{Amount, Invalid, Resource, Resources, invalid::refuse, quoted};

const LONGEST: usize = 1024;

/// The path of a volume relative to the sandbox.
pub fn mount_point(volume: &Resource) -> Result<PathBuf, Invalid> {
    let Some(wanted) = volume.disk().and_then(|disk| disk.volume.as_ref()) else {
        refuse!("'disk.volume' is missing: it says where the volume appears in the sandbox");
    };
    if wanted.host_path.is_some() {
        refuse!("a persistent volume has no 'host_path': the agent chooses its folder");
    }
    within_sandbox(&wanted.container_path)
}

/// Reads a `container_path` that is relative.
pub(super) fn within_sandbox(text: &str) -> Result<PathBuf, Invalid> {
    let parts: Vec<_> = Path::new(text).components().filter(|part| *part != Component::CurDir).collect();
    let is_inside = !parts.is_empty() && parts.iter().all(|part| matches!(part, Component::Normal(_)));
    if !is_inside || text.len() > LONGEST || text.contains('\0') {
        refuse!(
            "container_path: {} is not a relative path within the sandbox, of at most {LONGEST} bytes",
            quoted(text)
        );
    }
    if ["stdout", "stderr"].iter().any(|name| parts[0].as_os_str() == *name) {
        refuse!("container_path: {} is where the task's output goes", quoted(text));
    }
    Ok(parts.into_iter().collect())
}

/// Checks that each volume among the resources of a task or an executor has a place of its own.
pub(super) fn check(resources: &Resources) -> Result<(), Invalid> {
    let mut taken = BTreeSet::new();
    for volume in resources.volumes() {
        let place = mount_point(volume).map_err(|fault| fault.within(volume))?;
        if matches!(volume.amount(), Amount::Whole { copies: 2.., .. }) || !taken.insert(place) {
            refuse!("{volume}: it is listed twice, or another volume has the same container_path");
        }
    }
    Ok(())
}
