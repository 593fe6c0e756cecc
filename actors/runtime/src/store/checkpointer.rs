//! The thread that does all syncing for a store whose writer must not: it moves the log into the database.

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rusqlite::Connection;

use super::files::beside;
use super::{Fault, Store, connect};

/// The size of the write-ahead log at which a checkpoint begins.
const START_AT: u64 = 16 << 20;
/// The size at which the writer waits for it, if the disk cannot keep up.
const WAIT_AT: u64 = 64 << 20;

struct Log {
    file: File,
    /// Held during a commit, and while the log is emptied.
    turn: Mutex<()>,
    /// Held while waiting for `turn`, so that a busy writer cannot take it again first.
    next: Mutex<()>,
}

impl Log {
    fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    fn take_turn(&self) -> MutexGuard<'_, ()> {
        let _next = self.next.lock();
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Checkpointer {
    log: Arc<Log>,
    running: Option<(mpsc::SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpointer {
    pub fn start(store: &Store) -> Result<Self, Fault> {
        // Even NORMAL syncs whenever the log starts over.
        store.database.pragma_update(None, "synchronous", "OFF")?;
        store.database.pragma_update(None, "wal_autocheckpoint", 0)?;
        let database = connect(&store.path, store.durability)?;
        database.busy_timeout(Duration::ZERO)?;
        let name = beside(&store.path.canonicalize()?, "-wal");
        let log = Arc::new(Log { file: File::open(&name)?, turn: Mutex::new(()), next: Mutex::new(()) });
        let (requests, requested) = mpsc::sync_channel(0);
        let shared = log.clone();
        let thread = thread::Builder::new().name("store-sync".into()).spawn(move || {
            let mut failing = false;
            for () in requested.iter().filter(|()| shared.size() >= START_AT) {
                let result = checkpoint(&database, &shared);
                if let (Err(fault), false) = (&result, failing) {
                    tracing::warn!("{} keeps growing: {fault}", name.display());
                }
                failing = result.is_err();
            }
        })?;
        Ok(Self { log, running: Some((requests, thread)) })
    }

    /// The writer holds this during a commit.
    pub fn writers_turn(&self) -> MutexGuard<'_, ()> {
        self.log.take_turn()
    }

    /// Starts a checkpoint if one is due. The channel has no room, so `send` waits for the one that is running.
    pub fn after_commit(&self) {
        let Some((requests, _)) = &self.running else { return };
        match self.log.size() {
            ..START_AT => {}
            START_AT..WAIT_AT => drop(requests.try_send(())),
            WAIT_AT.. => drop(requests.send(())),
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.running.take() {
            drop(requests);
            let _ = thread.join();
        }
    }
}

/// Copies the bulk of the log beside the writer. The log can start over only when all of it is copied, which never
/// happens under constant writes, so the writer pauses for the remainder.
fn checkpoint(database: &Connection, log: &Log) -> Result<(), Fault> {
    let is_blocked = |pragma: &str| database.query_row(pragma, [], |row| row.get::<_, bool>(0));
    for _ in 0..2 {
        is_blocked("PRAGMA wal_checkpoint(PASSIVE)")?;
    }
    let _turn = log.take_turn();
    if is_blocked("PRAGMA wal_checkpoint(TRUNCATE)")? {
        return Err(Fault::Sqlite("another program is reading it".into()));
    }
    // Otherwise a power loss could bring back a part of the old log, to be replayed over newer pages.
    Ok(log.file.sync_all()?)
}
