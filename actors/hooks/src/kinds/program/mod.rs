//! A hook that is one long-lived process, with a JSON line each way.

mod process;
mod supervisor;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::{Notify, oneshot};

pub use self::supervisor::Supervisor;
use crate::{
    Context, Hook, Parameters, Stop, Subject, Verdict,
    desk::locked,
    protocol::{Envelope, Requests},
};

/// The line of a reply, or why there is none.
type Waiter = oneshot::Sender<Result<Vec<u8>, String>>;

/// The side of the calls. The [`Supervisor`] has the process.
pub struct Program {
    requests: Requests,
    exchange: Arc<Exchange>,
}

/// Where calls and process meet. It holds nothing of a call that has ended.
#[derive(Default)]
struct Exchange {
    calls: Mutex<OpenCalls>,
    has_unsent: Notify,
    gave_up: Notify,
}

#[derive(Default)]
struct OpenCalls {
    /// These outlast a death of the process.
    unsent: BTreeMap<u64, (Vec<u8>, Waiter)>,
    given: BTreeMap<u64, Waiter>,
    highest_given: u64,
}

impl Exchange {
    fn calls(&self) -> MutexGuard<'_, OpenCalls> {
        locked(&self.calls)
    }
}

/// Withdraws a call whose future is dropped at its timeout.
struct Open<'a>(&'a Exchange, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let mut calls = self.0.calls();
        if calls.unsent.remove(&self.1).is_some() || calls.given.remove(&self.1).is_some() {
            self.0.gave_up.notify_waiters();
        }
    }
}

impl Program {
    pub fn new(parameters: &Parameters) -> Self {
        Self { requests: Requests::new(parameters), exchange: Arc::default() }
    }
}

impl Hook for Program {
    async fn call(&self, call: &Context, subject: &mut Subject) -> Verdict {
        let ((waiter, reply), line) = (oneshot::channel(), self.requests.line(call, subject));
        let _open = Open(&self.exchange, call.id);
        self.exchange.calls().unsent.insert(call.id, (line, waiter));
        self.exchange.has_unsent.notify_one();
        let line = reply.await?.map_err(Stop::Fail)?;
        Envelope::open(&line).map_err(Stop::Fail)?.apply(subject)
    }
}
