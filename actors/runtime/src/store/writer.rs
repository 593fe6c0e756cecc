//! The thread that commits, so that no actor waits for a disk.

use std::sync::{Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use super::checkpointer::Checkpointer;
use super::{Durability, Error, Fault, Store, Write};

type Batch = (u64, Vec<Write>);

/// Takes batches of writes for its thread. Dropping it waits until all of them are committed.
#[derive(Debug)]
pub struct Writer {
    last_ticket: Mutex<u64>,
    running: Option<(mpsc::Sender<Batch>, JoinHandle<()>)>,
}

impl Writer {
    pub(super) fn start(store: Store, on_commit: impl Fn(Result<u64, Error>) + Send + 'static) -> Result<Self, Fault> {
        let checkpointer = match store.durability {
            Durability::ProcessCrash => Some(Checkpointer::start(&store)?),
            Durability::PowerLoss => None,
        };
        let (batches, waiting) = mpsc::channel();
        let thread = thread::Builder::new().name("store-writer".into()).spawn(move || {
            if let Err(error) = commit_all(&store, checkpointer.as_ref(), waiting, &on_commit) {
                on_commit(Err(error));
            }
            // The connection that closes last syncs, so it must be the checkpointer's.
            drop(store);
            drop(checkpointer);
        })?;
        Ok(Self { last_ticket: Mutex::new(0), running: Some((batches, thread)) })
    }

    /// Queues `writes`, which are committed all or none, and returns their ticket. Tickets rise from 1.
    pub fn submit(&self, writes: Vec<Write>) -> u64 {
        let mut ticket = self.last_ticket.lock().unwrap_or_else(PoisonError::into_inner);
        *ticket += 1;
        if let Some((batches, _)) = &self.running {
            // This fails only after an error that `on_commit` has been given.
            let _ = batches.send((*ticket, writes));
        }
        *ticket
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((batches, thread)) = self.running.take() {
            drop(batches);
            let _ = thread.join();
        }
    }
}

/// Stops at the first error, since a later ticket would vouch for the writes that were lost.
fn commit_all(
    store: &Store,
    checkpointer: Option<&Checkpointer>,
    waiting: mpsc::Receiver<Batch>,
    on_commit: &impl Fn(Result<u64, Error>),
) -> Result<(), Error> {
    while let Ok((mut ticket, mut writes)) = waiting.recv() {
        let turn = checkpointer.map(Checkpointer::writers_turn);
        for (later, more) in waiting.try_iter() {
            ticket = later;
            writes.extend(more);
        }
        if !writes.is_empty() {
            store.write_now(&writes)?;
        }
        drop(turn);
        on_commit(Ok(ticket));
        if let Some(checkpointer) = checkpointer {
            checkpointer.after_commit();
        }
    }
    Ok(())
}
