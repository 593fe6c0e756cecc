//! Deletes sandboxes some time after their containers have ended, and sooner as the disk fills.
//!
//! A sandbox's age is counted from the time of its folder, so it needs no record and outlasts the agent.

#[cfg(test)]
mod tests;
mod worker;

use std::{
    collections::BTreeSet,
    io,
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// When sandboxes go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// The age at which a sandbox goes, however empty the disk.
    pub delay: Duration,
    /// The part of the disk, from 0 to 1, that is to stay free.
    pub disk_headroom: f64,
    /// How often the disk is looked at.
    pub disk_watch_interval: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            delay: Duration::from_secs(7 * 86_400),
            disk_headroom: 0.1,
            disk_watch_interval: Duration::from_secs(60),
        }
    }
}

impl Policy {
    /// How old a sandbox may be while this part of the disk is used.
    pub fn allowed_age(&self, usage: f64) -> Duration {
        let part = (1.0 - self.disk_headroom - usage).max(0.0);
        Duration::try_from_secs_f64(self.delay.as_secs_f64() * part).unwrap_or(self.delay)
    }
}

/// What a collector has done, and has yet to do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// Sandboxes that it has deleted.
    pub removed: u64,
    /// Attempts that left something behind.
    pub failed: u64,
    /// Sandboxes that wait for their time.
    pub pending: u64,
    /// The age that the disk allowed when it was last looked at.
    pub allowed_age: Duration,
}

/// A thread that collects sandboxes, until this is dropped.
pub struct Collector(Arc<Shared>);

#[derive(Default)]
struct Shared {
    sandboxes: Mutex<Sandboxes>,
    changed: Condvar,
}

#[derive(Default)]
struct Sandboxes {
    /// A released one stays here until its folder has the time of its end.
    in_use: BTreeSet<PathBuf>,
    released: Vec<PathBuf>,
    stopped: bool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Sandboxes> {
        self.sandboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector {
    /// Looks after all of `root/AGENT/frameworks/F/executors/E/runs/*` that are not `in_use`.
    pub fn start(
        root: PathBuf,
        policy: Policy,
        in_use: BTreeSet<PathBuf>,
        on_change: impl Fn(Figures) + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        shared.lock().in_use = in_use;
        let worker = worker::Worker::new(root, policy, shared.clone());
        std::thread::Builder::new().name("collector".into()).spawn(move || worker.run(on_change))?;
        Ok(Self(shared))
    }

    /// Protects a sandbox, and the folders above it. It must come before any of them is made.
    pub fn keep(&self, sandbox: PathBuf) {
        self.0.lock().in_use.insert(sandbox);
    }

    /// Lets a sandbox begin to age.
    pub fn release(&self, sandbox: PathBuf) {
        self.0.lock().released.push(sandbox);
        self.0.changed.notify_one();
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.0.lock().stopped = true;
        self.0.changed.notify_one();
    }
}
