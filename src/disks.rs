//! Checks an agent's MOUNT disks, since destroying a volume on one deletes all that is beneath its root.

use std::{
    fs,
    path::{Path, PathBuf},
};

use mesolith_model::{Resource, Resources};

/// Each MOUNT disk must be a mount point that holds neither `work_dir` nor another disk.
pub fn check(resources: &Resources, work_dir: &Path) -> Result<(), String> {
    if !resources.iter().any(Resource::is_mount) {
        return Ok(());
    }
    let mounts = fs::read("/proc/self/mounts").map_err(|error| format!("cannot read /proc/self/mounts: {error}"))?;
    check_against(resources, work_dir, &String::from_utf8_lossy(&mounts))
}

fn check_against(resources: &Resources, work_dir: &Path, mounts: &str) -> Result<(), String> {
    let disks: Vec<_> = resources.iter().filter_map(|disk| Some((disk.is_mount(), root(disk, work_dir)?))).collect();
    for (index, (_, root)) in disks.iter().enumerate().filter(|(_, (is_mount, _))| *is_mount) {
        let inner = disks.iter().enumerate().find(|(other, (_, own))| *other != index && own.starts_with(root));
        let fault = match inner {
            _ if !is_mount_point(root, mounts) => "is not a mount point".into(),
            _ if work_dir.starts_with(root) => "holds --work_dir, which a DESTROY would delete".into(),
            Some((_, (_, other))) => format!("holds the disk {other:?}, whose data a DESTROY would delete"),
            None => continue,
        };
        return Err(format!("the root of a MOUNT disk, {root:?}, {fault}"));
    }
    Ok(())
}

/// Without links, as far as it exists.
fn root(disk: &Resource, work_dir: &Path) -> Option<PathBuf> {
    let source = disk.disk()?.source.as_ref()?;
    let path =
        work_dir.join(if disk.is_mount() { source.mount.as_ref()?.root() } else { source.path.as_ref()?.root() });
    path.ancestors()
        .find_map(|part| Some(fs::canonicalize(part).ok()?.iter().chain(path.strip_prefix(part).ok()?).collect()))
}

fn is_mount_point(path: &Path, mounts: &str) -> bool {
    let escape = |c: char| if " \t\n\\".contains(c) { format!("\\{:03o}", c as u8) } else { c.into() };
    let listed: String = path.to_string_lossy().chars().map(escape).collect();
    mounts.lines().any(|line| line.split(' ').nth(1) == Some(&listed))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(disks: &[(&str, &str)], work_dir: &str) -> String {
        let disk = |(kind, root): &(&str, &str)| {
            let source = json!({"type": kind, kind.to_lowercase(): {"root": root}});
            json!({"name": "disk", "type": "SCALAR", "scalar": {"value": 8}, "disk": {"source": source}})
        };
        let resources = json!(disks.iter().map(disk).collect::<Vec<_>>()).to_string().parse().unwrap();
        let mounts = "a /absent/a ext4 rw 0 0\nb /absent/b\\040c ext4 rw 0 0\n";
        check_against(&resources, Path::new(work_dir), mounts).err().unwrap_or_default()
    }

    #[test]
    fn a_mount_disk_is_a_mount_point_that_holds_nothing_else() {
        assert_eq!(verdict(&[("MOUNT", "/absent/a/"), ("MOUNT", "b c"), ("PATH", "/absent")], "/absent"), "");
        assert!(verdict(&[("MOUNT", "/absent/c")], "/work").ends_with("is not a mount point"));
        assert!(verdict(&[("MOUNT", "/absent/a")], "/absent/a/work").contains("holds --work_dir"));
        assert!(verdict(&[("MOUNT", "/absent/a"), ("PATH", "/absent/a/x")], "/work").contains("holds the disk"));
    }
}
