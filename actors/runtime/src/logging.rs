//! What the routes and the program that installs the log agree on: its file, and how verbose it is for a while.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The verbosity in the low half. The high half counts the changes, so that a fall back undoes only its own.
static SETTING: AtomicU64 = AtomicU64::new(0);

/// The file to which a `daemon` ("master" or "agent") logs in its `--log_dir`.
pub fn file_in(folder: &Path, daemon: &str) -> PathBuf {
    folder.join(format!("mesolith-{daemon}.log"))
}

/// 0 unless an operator has raised it. It holds for the whole process, and a filter may cache its verdicts.
pub fn verbosity() -> u32 {
    SETTING.load(Ordering::Relaxed) as u32
}

/// Sets the verbosity until `duration` has passed or it is set again.
pub(crate) fn set_verbosity(level: u32, duration: Duration) {
    static CHANGES: AtomicU64 = AtomicU64::new(0);
    let setting = CHANGES.fetch_add(1, Ordering::Relaxed) << 32 | u64::from(level);
    SETTING.store(setting, Ordering::Relaxed);
    tracing::callsite::rebuild_interest_cache();
    let fall_back = FallBack(setting);
    actix::spawn(async move {
        let end = tokio::time::Instant::now() + duration;
        // Waking now and then lets a setting that was replaced go.
        while SETTING.load(Ordering::Relaxed) == setting && tokio::time::Instant::now() < end {
            _ = tokio::time::timeout_at(end, tokio::time::sleep(Duration::from_secs(10))).await;
        }
        drop(fall_back);
    });
}

/// Also falls back if the server stops, as a master's does when it loses its lead.
struct FallBack(u64);

impl Drop for FallBack {
    fn drop(&mut self) {
        if SETTING.compare_exchange(self.0, 0, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            tracing::callsite::rebuild_interest_cache();
        }
    }
}
