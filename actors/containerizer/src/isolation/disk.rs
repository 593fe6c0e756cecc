//! How much of a disk a folder takes.

use std::{collections::HashSet, ffi::CString, os::fd::OwnedFd, path::Path};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fstat, open, openat, statat};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);
/// The unit of `st_blocks`.
const BLOCK: u64 = 512;

/// The bytes in the blocks of all that is in a folder. It follows no link, stays on one file system, and counts a file
/// with several names once. Two descriptors do for any depth. Blocks.
pub fn used(path: &Path) -> Option<u64> {
    let mut folder = open(path, FOLDER, Mode::empty()).ok()?;
    let top = fstat(&folder).ok()?;
    let mut count = Count { top, bytes: 0, linked: HashSet::new() };
    let mut way = vec![(top.st_ino, count.add_entries(&folder))];
    while let Some((_, ahead)) = way.last_mut() {
        if let Some(name) = ahead.pop() {
            let Ok(inner) = openat(&folder, &name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) else { continue };
            let ahead = count.add_entries(&inner);
            if let Some(stat) = fstat(&inner).ok().filter(|_| !ahead.is_empty()) {
                way.push((stat.st_ino, ahead));
                folder = inner;
            }
            continue;
        }
        way.pop();
        let outer = openat(&folder, "..", FOLDER, Mode::empty()).ok();
        // If a folder has been moved meanwhile, the way back leads elsewhere, and the rest waits for the next round.
        let is_expected = |outer: &OwnedFd| fstat(outer).ok().map(|stat| stat.st_ino) == way.last().map(|step| step.0);
        let Some(outer) = outer.filter(is_expected) else { break };
        folder = outer;
    }
    Some(count.bytes)
}

struct Count {
    top: Stat,
    bytes: u64,
    linked: HashSet<u64>,
}

impl Count {
    /// Returns the names of the folders among them.
    fn add_entries(&mut self, folder: &OwnedFd) -> Vec<CString> {
        let mut folders = Vec::new();
        for entry in Dir::read_from(folder).into_iter().flatten().map_while(Result::ok) {
            let name = entry.file_name();
            let stat = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok().filter(|_| name != c"." && name != c"..");
            let Some(stat) = stat.filter(|stat| stat.st_dev == self.top.st_dev) else { continue };
            if FileType::from_raw_mode(stat.st_mode).is_dir() {
                folders.push(name.to_owned());
            } else if stat.st_nlink > 1 && !self.linked.insert(stat.st_ino) {
                continue;
            }
            self.bytes += stat.st_blocks as u64 * BLOCK;
        }
        folders
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn files_count_once_at_any_depth_and_not_through_links() {
        let root = tempfile::tempdir().unwrap();
        let (sandbox, noise) = (root.path().join("sandbox"), || {
            (0..1 << 20).map(|at: u32| (at.wrapping_mul(2_654_435_761) >> 13) as u8).collect::<Vec<_>>()
        });
        let places = [sandbox.join("d/".repeat(50)), sandbox.join("e/f"), root.path().join("outside")];
        for place in &places {
            fs::create_dir_all(place).unwrap();
            fs::write(place.join("file"), noise()).unwrap();
        }
        fs::hard_link(places[0].join("file"), sandbox.join("again")).unwrap();
        std::os::unix::fs::symlink(&places[2], sandbox.join("link")).unwrap();
        File::create(sandbox.join("sparse")).unwrap().set_len(1 << 30).unwrap();
        assert_eq!(used(&sandbox).map(|bytes| bytes >> 20), Some(2));
        assert_eq!(used(&root.path().join("missing")), None);
    }
}
