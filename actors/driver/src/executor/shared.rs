//! What an executor's threads and the driver's have in common.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, mpsc};

use super::{environment::Environment, exports::Exports, ledger::Ledger};
use crate::{
    Error, TaskStatus,
    http::{Pipeline, Reply},
    v1::executor::{Call, call},
};

#[derive(Debug)]
pub(super) struct Shared {
    pub environment: Environment,
    state: Mutex<State>,
    /// Wakes whoever waits in [`Self::until`].
    changed: Notify,
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub ledger: Ledger,
    pub exports: Exports,
    /// Present while the executor is subscribed.
    pub link: Option<Link>,
    pub started: bool,
    pub stopping: bool,
    /// Whether the executor has yet to answer the last EXPORT_STATS.
    pub polled: bool,
}

/// Carries updates and messages. Exports have a connection of their own, so that they delay neither.
#[derive(Debug)]
pub(super) struct Link {
    pub pipeline: Pipeline,
    pub faults: mpsc::UnboundedSender<Fault>,
}

/// A call that failed.
#[derive(Debug)]
pub(super) struct Fault {
    pub error: Error,
    /// The uuid, if the call was an update.
    pub update: Option<Vec<u8>>,
}

impl Shared {
    pub fn new(environment: Environment) -> Arc<Self> {
        Arc::new(Self { environment, state: Mutex::default(), changed: Notify::new() })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_waiters();
        result
    }

    /// Waits until `look` finds something. It looks again after every [`Self::change`].
    pub async fn until<T>(&self, look: impl Fn(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&mut self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    pub fn send_update(&self, link: &Link, status: TaskStatus) {
        self.send(link, Call { update: Some(call::Update { status }), ..self.environment.call(call::Type::Update) });
    }

    pub fn send(&self, link: &Link, call: Call) {
        let (endpoint, faults) = (&self.environment.endpoint, link.faults.clone());
        let (name, address, request) =
            (call.r#type().as_str_name(), endpoint.peer.address.clone(), endpoint.post(&call));
        let update = call.update.and_then(|update| update.status.uuid);
        link.pipeline.send(request, move |answer| {
            if let Err(error) = Reply::judge(answer, &address, name) {
                let _ = faults.send(Fault { error, update });
            }
        });
    }
}
