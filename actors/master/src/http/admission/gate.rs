//! What the routes know of each subscription, and the counts of each principal's calls.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use mesolith_runtime::metrics::Metrics;
use tokio::sync::Semaphore;

use crate::{
    StreamId,
    actor::{Input, Mailbox},
};

/// How many messages of one framework are in the actor's mailbox at once, however many connections it has.
const TURNS: usize = 4;

#[derive(Default)]
struct Traffic {
    received: AtomicU64,
    processed: AtomicU64,
}

#[derive(Default)]
struct Books {
    gates: BTreeMap<StreamId, Weak<Gate>>,
    /// Each with the number of its gates.
    principals: BTreeMap<String, (usize, Arc<Traffic>)>,
}

#[derive(Clone, Default)]
pub(super) struct Gates(Arc<Mutex<Books>>);

/// Held by a stream while it is open, and by each call on its way to the actor. The actor hears of the stream's end
/// when the last has let go, so calls that were sent before a close are carried out.
pub(in crate::http) struct Gate {
    pub(super) stream: StreamId,
    pub(super) principal: Option<String>,
    pub(super) master: Mailbox,
    pub(super) turns: Semaphore,
    is_closed: AtomicBool,
    /// Its latest call was dropped.
    pub(super) overflows: AtomicBool,
    traffic: Arc<Traffic>,
    gates: Gates,
}

impl Gates {
    pub fn open(&self, stream: StreamId, principal: Option<String>, master: Mailbox) -> Arc<Gate> {
        let mut books = self.lock();
        let traffic = principal.clone().map_or_else(Arc::default, |name| {
            let (gates, traffic) = books.principals.entry(name).or_default();
            *gates += 1;
            traffic.clone()
        });
        let (turns, (is_closed, overflows)) = (Semaphore::new(TURNS), Default::default());
        let gate =
            Arc::new(Gate { stream, principal, master, turns, is_closed, overflows, traffic, gates: self.clone() });
        books.gates.insert(stream, Arc::downgrade(&gate));
        gate
    }

    pub fn get(&self, stream: StreamId) -> Option<Arc<Gate>> {
        self.lock().gates.get(&stream)?.upgrade()
    }

    pub fn add_to(&self, metrics: &mut Metrics) {
        let all: Vec<_> = self.lock().principals.iter().map(|(name, own)| (name.clone(), own.1.clone())).collect();
        for (name, traffic) in all {
            for (kind, count) in [("messages_processed", &traffic.processed), ("messages_received", &traffic.received)]
            {
                let (key, family) = (format!("frameworks/{name}/{kind}"), format!("principal_{kind}"));
                metrics.counter_with(key, &family, &[("principal", &name)], count.load(Relaxed) as f64);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gate {
    /// That of its framework.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }

    /// Takes the news that the stream has ended.
    pub fn close(self: Arc<Self>) {
        self.is_closed.store(true, Relaxed);
    }

    /// A gate that is closed must take no further call, or a flood would keep its stream alive.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub(super) fn count_received(&self, calls: usize) {
        self.traffic.received.fetch_add(calls as u64, Relaxed);
    }

    pub(super) fn count_processed(&self, calls: usize) {
        self.traffic.processed.fetch_add(calls as u64, Relaxed);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let mut books = self.gates.lock();
        books.gates.remove(&self.stream);
        if let Some(name) = &self.principal
            && let Some((gates, _)) = books.principals.get_mut(name)
        {
            *gates -= 1;
            if *gates == 0 {
                books.principals.remove(name);
            }
        }
        drop(books);
        self.master.do_send(Input::StreamClosed(self.stream));
    }
}
