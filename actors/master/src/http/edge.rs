//! What the master's routes work with, and how they read its state.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, PoisonError},
};

use actix::Addr;
use actix_web::web;
use futures::future::LocalBoxFuture;
use mesolith_access::Caller;
use mesolith_allocator::{AllocatorActor, Measure};
use mesolith_hooks::Hooks;
use mesolith_libprocess::schedulers::Schedulers;
use mesolith_runtime::{
    Time,
    http::{Daemon, Gate, Refusal},
    metrics::Metrics,
};
use tokio::sync::oneshot;

use super::{admission::Admission, channel::Tickets, operator::Subscribers, relay::Relays};
use crate::{
    Config, Master,
    actor::{Input, Mailbox},
    state::{sight::Sight, snapshot::Snapshot},
};

type Readers = Vec<oneshot::Sender<Arc<Snapshot>>>;

#[derive(Clone)]
pub(crate) struct Edge {
    pub(super) master: Mailbox,
    pub(super) allocator: Addr<AllocatorActor>,
    pub(super) hooks: Hooks,
    pub(super) config: Arc<Config>,
    pub(super) admission: Arc<Admission>,
    pub(super) drivers: Arc<Schedulers>,
    pub(super) tickets: Tickets,
    pub(super) relays: Relays,
    pub(super) subscribers: Subscribers,
    /// The requests that wait for the next snapshot.
    readers: Arc<Mutex<Readers>>,
}

impl Edge {
    pub fn new(
        master: Mailbox,
        allocator: Addr<AllocatorActor>,
        hooks: Hooks,
        config: Arc<Config>,
    ) -> io::Result<Self> {
        let subscribers =
            Subscribers::start(master.clone(), config.gate.guard.clone(), config.serving.max_subscribers)?;
        let (tickets, relays, readers) = Default::default();
        let admission = Arc::new(Admission::new(master.clone(), &config));
        let drivers = super::libprocess::adapter(master.clone(), admission.clone(), &config);
        Ok(Self { master, allocator, hooks, config, admission, drivers, tickets, relays, subscribers, readers })
    }

    /// Looks at the state, on the master's thread.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Master, Time) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.master.do_send(Input::Read(Box::new(move |state, now| _ = sender.send(read(state, now)))));
        answer.await.map_err(Refusal::stopping)
    }

    /// A snapshot that is taken after this call. All who wait share it, so a crowd costs the master as much as one.
    pub(super) async fn snapshot(&self) -> Result<Arc<Snapshot>, Refusal> {
        let (sender, answer) = oneshot::channel();
        let is_first = {
            let mut readers = self.readers.lock().unwrap_or_else(PoisonError::into_inner);
            readers.push(sender);
            readers.len() == 1
        };
        if is_first {
            let batch = Batch(Some(self.readers.clone()));
            self.master.do_send(Input::Read(Box::new(move |state, _| batch.serve(state))));
        }
        answer.await.map_err(Refusal::stopping)
    }
}

/// The readers that one message to the master serves. If the master has stopped, its drop turns them away.
struct Batch(Option<Arc<Mutex<Readers>>>);

impl Batch {
    fn take(&mut self) -> Readers {
        let take =
            |readers: Arc<Mutex<_>>| std::mem::take(&mut *readers.lock().unwrap_or_else(PoisonError::into_inner));
        self.0.take().map(take).unwrap_or_default()
    }

    fn serve(mut self, state: &Master) {
        let snapshot = Arc::new(state.snapshot());
        self.take().into_iter().for_each(|reader| _ = reader.send(snapshot.clone()));
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.take();
    }
}

impl Daemon for Edge {
    fn kind(&self) -> &'static str {
        "master"
    }

    fn flags(&self) -> &BTreeMap<String, String> {
        &self.config.flags
    }

    fn gate(&self) -> &Gate {
        &self.config.gate
    }

    fn metrics(&self) -> LocalBoxFuture<'_, Result<Metrics, Refusal>> {
        self.metrics_for(Caller::default())
    }

    fn metrics_for(&self, caller: Caller) -> LocalBoxFuture<'_, Result<Metrics, Refusal>> {
        Box::pin(async {
            let sight = Sight::from(caller);
            let reader = sight.clone();
            let (mut metrics, tallies, seen) = self
                .read(move |state, now| (state.metrics(now), state.tallies(), state.seen_frameworks(&reader)))
                .await?;
            let others = [self.allocator.send(Measure).await.map_err(Refusal::stopping)?, self.hooks.metrics().await];
            metrics.gauge("master/operator_event_stream_subscribers", self.subscribers.count() as f64);
            metrics.counter("master/messages_authenticate", self.drivers.authentications() as f64);
            let admission = self.admission.clone();
            let complete = move || {
                admission.add_to(&mut metrics);
                others.into_iter().for_each(|other| metrics.merge(other));
                tallies.add_to(&mut metrics);
                metrics.add_system();
                if !sight.sees_all_frameworks() || !sight.sees_all_roles() {
                    metrics.retain_labelled(|label, value| match label {
                        "framework_id" => seen.has(value),
                        "role" => sight.sees_role(value),
                        "principal" => sight.sees_all_frameworks() || sight.caller.principal() == Some(value),
                        _ => true,
                    });
                }
                metrics
            };
            web::block(complete).await.map_err(Refusal::stopping)
        })
    }
}
