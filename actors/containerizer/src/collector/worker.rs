//! The collector's thread.

use std::{
    collections::BTreeSet,
    fs, io, mem,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
    time::{Duration, Instant, UNIX_EPOCH},
};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, statvfs, utimensat};

use super::{Figures, Policy, Shared};
use crate::removal;

/// So many of the oldest sandboxes are held in memory. The disk is searched again for the next.
const MOST_LISTED: usize = if cfg!(test) { 4 } else { 4096 };
/// The names from the root down to a sandbox. An empty one stands for any.
const LAYOUT: [&str; 7] = ["", "frameworks", "", "executors", "", "runs", ""];
/// Lets the ends of a burst of tasks gather.
const REST: Duration = Duration::from_millis(100);

pub struct Worker {
    root: PathBuf,
    policy: Policy,
    shared: Arc<Shared>,
    /// By when they ended, since 1970.
    oldest: BTreeSet<(Duration, PathBuf)>,
    /// How many younger ones there are.
    unlisted: u64,
    figures: Figures,
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Worker {
    pub fn new(root: PathBuf, policy: Policy, shared: Arc<Shared>) -> Self {
        Self { root, policy, shared, oldest: BTreeSet::new(), unlisted: 0, figures: Figures::default() }
    }

    pub fn run(mut self, on_change: impl Fn(Figures)) {
        let (mut looked, mut told, interval) = (Instant::now(), None, self.policy.disk_watch_interval);
        self.look_at_disk();
        on_change(self.figures);
        self.search(now().saturating_sub(self.policy.delay));
        loop {
            self.figures.pending = self.oldest.len() as u64 + self.unlisted;
            if told.replace(self.figures) != Some(self.figures) {
                on_change(self.figures);
            }
            std::thread::sleep(REST);
            let due = self.oldest.first().map(|(ended, _)| ended.saturating_add(self.policy.delay));
            let patience = due.map_or(interval, |due| due.saturating_sub(now()));
            let Some(released) = self.wait(patience.min(interval.saturating_sub(looked.elapsed()))) else { return };
            for sandbox in released {
                self.age_from(now(), sandbox.clone());
                self.shared.lock().in_use.remove(&sandbox);
            }
            let mut allowed_age = self.policy.delay;
            if looked.elapsed() >= interval {
                (looked, allowed_age) = (Instant::now(), self.look_at_disk());
            }
            self.collect(now().saturating_sub(allowed_age));
        }
    }

    /// The sandboxes that were released, or None if the collector has stopped.
    fn wait(&self, longest: Duration) -> Option<Vec<PathBuf>> {
        let Shared { changed, .. } = &*self.shared;
        let waited =
            changed.wait_timeout_while(self.shared.lock(), longest, |own| own.released.is_empty() && !own.stopped);
        let (mut sandboxes, _) = waited.unwrap_or_else(PoisonError::into_inner);
        (!sandboxes.stopped).then(|| mem::take(&mut sandboxes.released))
    }

    /// Also keeps the sandboxes in use young, since a crash would leave nobody to note their end.
    fn look_at_disk(&mut self) -> Duration {
        let in_use = self.shared.lock().in_use.clone();
        in_use.iter().for_each(|sandbox| _ = touch(sandbox, now()));
        let disk = self.root.ancestors().find_map(|folder| statvfs(folder).ok()).filter(|disk| disk.f_blocks > 0);
        let usage = disk.map_or(0.0, |disk| 1.0 - disk.f_bfree as f64 / disk.f_blocks as f64);
        self.figures.allowed_age = self.policy.allowed_age(usage);
        self.figures.allowed_age
    }

    fn age_from(&mut self, time: Duration, sandbox: PathBuf) {
        match touch(&sandbox, time) {
            // A launch can fail before it has a sandbox.
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.remove_parents(&sandbox),
            _ if self.unlisted > 0 => self.unlisted += 1,
            _ => self.list(time, sandbox),
        }
    }

    fn list(&mut self, ended: Duration, sandbox: PathBuf) {
        self.oldest.insert((ended, sandbox));
        if self.oldest.len() > MOST_LISTED {
            self.oldest.pop_last();
            self.unlisted += 1;
        }
    }

    /// Deletes the sandboxes that ended before `limit` as it finds them, and lists the others.
    fn search(&mut self, limit: Duration) {
        self.unlisted = 0;
        self.search_below(&self.root.clone(), &LAYOUT, limit);
    }

    fn search_below(&mut self, folder: &Path, layout: &[&str], limit: Duration) {
        let [name, deeper @ ..] = layout else { return };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Some(facts) = entry.metadata().ok().filter(fs::Metadata::is_dir) else { continue };
            if deeper.is_empty() && self.may_remove(&entry.path()) {
                let ended = facts.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
                match ended.unwrap_or_default().min(now()) {
                    ended if ended < limit => self.remove(entry.path()),
                    ended => self.list(ended, entry.path()),
                }
            } else if name.is_empty() || entry.file_name() == *name {
                self.search_below(&entry.path(), deeper, limit);
            }
        }
    }

    fn may_remove(&self, sandbox: &Path) -> bool {
        let sandboxes = self.shared.lock();
        !sandboxes.stopped && !sandboxes.in_use.contains(sandbox)
    }

    fn collect(&mut self, limit: Duration) {
        while self.oldest.first().is_some_and(|(ended, _)| *ended < limit) && !self.shared.lock().stopped {
            self.oldest.pop_first().into_iter().for_each(|(_, sandbox)| self.remove(sandbox));
        }
        if self.oldest.is_empty() && self.unlisted > 0 {
            self.search(limit);
        }
    }

    fn remove(&mut self, sandbox: PathBuf) {
        let outcome = removal::remove(&self.root, sandbox.strip_prefix(&self.root).unwrap_or(Path::new("")));
        match outcome {
            Err(error) if sandbox.symlink_metadata().is_ok() => {
                tracing::warn!(?sandbox, %error, "cannot delete all of an old sandbox; it will be tried again");
                self.figures.failed += 1;
                self.age_from(now().saturating_add(self.policy.disk_watch_interval), sandbox);
            }
            _ => {
                self.figures.removed += 1;
                self.remove_parents(&sandbox);
            }
        }
    }

    /// Takes away the folders that are left empty, unless a launch is about to use them.
    fn remove_parents(&self, sandbox: &Path) {
        let sandboxes = self.shared.lock();
        for folder in sandbox.ancestors().take(LAYOUT.len()).skip(1) {
            let mut below = sandboxes.in_use.range(folder.to_owned()..).take_while(|own| own.starts_with(folder));
            if below.any(|own| own != sandbox) {
                return;
            }
            let latest = folder.join("latest");
            if fs::read_link(&latest).is_ok_and(|target| Some(target.as_os_str()) == sandbox.file_name()) {
                _ = fs::remove_file(latest);
            }
            if fs::remove_dir(folder).is_err() {
                return;
            }
        }
    }
}

fn touch(sandbox: &Path, time: Duration) -> io::Result<()> {
    let time = Timespec::try_from(time).map_err(io::Error::other)?;
    Ok(utimensat(CWD, sandbox, &Timestamps { last_access: time, last_modification: time }, AtFlags::SYMLINK_NOFOLLOW)?)
}
