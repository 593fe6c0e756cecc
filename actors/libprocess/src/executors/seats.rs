//! Which executor each pid stands for, with the one task that attends to it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use mesolith_model::executor::Caller;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::Pid;

/// A seat lasts no longer than its executor, but for one pause between invitations.
#[derive(Clone, Default)]
pub(super) struct Seats(Arc<Mutex<HashMap<Pid, Seat>>>);

struct Seat {
    holder: Caller,
    /// Dropping it ends the task.
    _lease: oneshot::Sender<()>,
}

impl Seats {
    pub fn holder(&self, pid: &Pid) -> Option<Caller> {
        self.lock().get(pid).map(|seat| seat.holder.clone())
    }

    /// Seats `holder` for as long as `task` runs, on this thread. The task that had the seat before is ended.
    pub fn take(&self, pid: Pid, holder: Caller, task: impl Future<Output = ()> + 'static) {
        let (seats, (_lease, mut eviction)) = (self.clone(), oneshot::channel());
        self.lock().insert(pid.clone(), Seat { holder, _lease });
        actix::spawn(async move {
            tokio::select! {
                biased;
                _ = &mut eviction => return,
                () = task => {}
            }
            let mut seats = seats.lock();
            if eviction.try_recv() == Err(TryRecvError::Empty) {
                seats.remove(&pid);
            }
        });
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Pid, Seat>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
