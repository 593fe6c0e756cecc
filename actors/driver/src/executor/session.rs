//! Keeps an executor subscribed, and turns the agent's events into callbacks.

use std::{
    cell::Cell,
    convert::Infallible,
    io,
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use mesolith_detector::Backoff;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    ExportRefusal,
    environment::TOKEN,
    exports::Target,
    shared::{Fault, Link, Shared, State},
};
use crate::{
    Error, TaskId, TaskInfo,
    http::{Opened, Pipeline, Reply, Subscription},
    v1::executor::{
        Call, Event, call,
        event::{Subscribed, Type},
    },
};

/// With this many events waiting for the executor, the driver stops reading.
const QUEUED_EVENTS: usize = 4096;
/// Well within the 2 s that an agent waits for its executors after a restart.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_RETRY_AFTER: u64 = 60;

/// A method of the executor to call.
pub(super) enum Callback {
    Registered(Box<Subscribed>),
    Reregistered(Box<Subscribed>),
    Disconnected,
    Launch(Box<TaskInfo>),
    Kill(TaskId),
    Message(Vec<u8>),
    ExportStats(Vec<TaskId>),
    ExportRefused(ExportRefusal),
    Error(String),
    Shutdown,
}

type Callbacks = Sender<(Callback, Option<OwnedSemaphorePermit>)>;

struct Session {
    shared: Arc<Shared>,
    callbacks: Callbacks,
    room: Arc<Semaphore>,
    /// Whether the agent has sent SHUTDOWN, after which it takes no new subscription.
    dismissed: Cell<bool>,
}

pub(super) async fn run(shared: Arc<Shared>, callbacks: Callbacks) -> Result<(), Error> {
    let room = Arc::new(Semaphore::new(QUEUED_EVENTS));
    let session = Session { shared, callbacks, room, dismissed: false.into() };
    let ended = session.run().await;
    if ended.is_err() {
        session.queue(Callback::Shutdown);
    }
    ended?;
    match session.shared.lock().ledger.unacknowledged() {
        0 => Ok(()),
        left => Err(Error::Unacknowledged(left)),
    }
}

impl Session {
    async fn run(&self) -> Result<(), Error> {
        let mut backoff = Backoff::new(LONGEST_PAUSE);
        let (mut stream, info, mut mark) = self.subscribe(&mut backoff, true).await?;
        let mut greeting = Callback::Registered(info);
        loop {
            let since = Instant::now();
            if self.serve(stream, greeting, mark).await || self.dismissed.get() {
                return Ok(());
            }
            self.queue(Callback::Disconnected);
            if since.elapsed() > LONGEST_PAUSE {
                backoff.reset();
            }
            sleep(backoff.next_delay()).await;
            let idle = |state: &mut State| (state.stopping && state.ledger.unacknowledged() == 0).then_some(());
            let info;
            (stream, info, mark) = tokio::select! {
                subscribed = self.subscribe(&mut backoff, false) => subscribed?,
                () = self.shared.until(idle) => return Ok(()),
            };
            greeting = Callback::Reregistered(info);
        }
    }

    async fn subscribe(
        &self,
        backoff: &mut Backoff,
        is_first: bool,
    ) -> Result<(Subscription, Box<Subscribed>, u64), Error> {
        let (start, environment) = (Instant::now(), &self.shared.environment);
        let endpoint = &environment.endpoint;
        let unanswered = |cause| Error::Unanswered { address: endpoint.peer.address.clone(), cause };
        loop {
            let (subscribe, mark) = self.shared.lock().ledger.subscription();
            let request =
                endpoint.post(&Call { subscribe: Some(subscribe), ..environment.call(call::Type::Subscribe) });
            let opened = async { Subscription::open::<Event>(endpoint.peer.dial().await?, &request).await };
            let error = match opened.await {
                Ok(Opened::Stream(stream, _, Event { subscribed: Some(info), .. })) => {
                    return Ok((stream, info.into(), mark));
                }
                Ok(Opened::Stream(_, _, first)) => {
                    let reason = first.error.as_ref().map_or(first.r#type().as_str_name(), |error| &error.message);
                    return Err(Error::Ended(reason.into()));
                }
                Ok(Opened::Refused(reply)) if reply.head.status >= 500 => {
                    reply.refusal(&endpoint.peer.address, "SUBSCRIBE")
                }
                Ok(Opened::Refused(reply)) => {
                    let advice = || format!("an executor must keep the {TOKEN} that the agent has started it with");
                    return Err(reply.refusal(&endpoint.peer.address, "SUBSCRIBE").advised(advice));
                }
                Err(cause) => unanswered(cause),
            };
            if start.elapsed() >= environment.patience || (is_first && error.is_tls_fault()) {
                return Err(error);
            }
            sleep(backoff.next_delay()).await;
        }
    }

    /// Runs one subscription. Returns true if it ended because the driver was stopped.
    async fn serve(&self, stream: Subscription, greeting: Callback, mark: u64) -> bool {
        let environment = &self.shared.environment;
        let ((pipeline, calls), (faults, failed)) =
            (Pipeline::open(&environment.endpoint.peer), mpsc::unbounded_channel());
        self.shared.change(|state| {
            let link = Link { pipeline, faults };
            state.ledger.since(mark).for_each(|status| self.shared.send_update(&link, status.clone()));
            state.exports.queue_all();
            state.link = Some(link);
        });
        self.queue(greeting);
        let stop = async {
            self.shared.until(|state| state.stopping.then_some(())).await;
            let flushed = |state: &mut State| state.ledger.unacknowledged() == 0 && state.exports.is_flushed();
            let flush = async {
                self.shared.until(|state| flushed(state).then(|| state.link = None)).await;
                // Messages have no acknowledgement, only an answer.
                let _ = calls.await;
            };
            let _ = timeout(environment.grace_period, flush).await;
        };
        let stopped = tokio::select! {
            () = stop => true,
            _ = self.relay(stream) => false,
            () = self.watch_calls(failed) => false,
            _ = self.send_exports() => false,
        };
        self.shared.change(|state| state.link = None);
        stopped
    }

    async fn relay(&self, mut stream: Subscription) -> io::Result<Infallible> {
        loop {
            let event: Event = stream.next().await?;
            for callback in self.shared.change(|state| self.absorb(state, event)) {
                self.queue(callback);
            }
            let _ = self.room.acquire().await;
        }
    }

    fn absorb(&self, state: &mut State, event: Event) -> Vec<Callback> {
        let callback = match event.r#type() {
            Type::Launch | Type::LaunchGroup => {
                let group = event.launch_group.into_iter().flat_map(|own| own.task_group.tasks);
                let tasks = event.launch.map(|own| own.task).into_iter().chain(group);
                return tasks
                    .filter(|task| state.ledger.launch(task))
                    .map(|task| Callback::Launch(task.into()))
                    .collect();
            }
            Type::Acknowledged => {
                event.acknowledged.inspect(|own| state.ledger.acknowledge(&own.task_id.value, &own.uuid));
                None
            }
            Type::Kill => event.kill.map(|own| Callback::Kill(own.task_id)),
            Type::Message => event.message.map(|own| Callback::Message(own.data)),
            Type::Error => event.error.map(|own| Callback::Error(own.message)),
            Type::Shutdown => (!self.dismissed.replace(true)).then_some(Callback::Shutdown),
            Type::ExportStats => {
                let is_first = !std::mem::replace(&mut state.polled, true);
                is_first.then(|| Callback::ExportStats(event.export_stats.unwrap_or_default().task_ids))
            }
            Type::Subscribed | Type::Heartbeat | Type::Unknown => None,
        };
        callback.into_iter().collect()
    }

    /// Returns when a call has failed in a way that a new subscription may mend.
    async fn watch_calls(&self, mut failed: mpsc::UnboundedReceiver<Fault>) {
        while let Some(Fault { error, update }) = failed.recv().await {
            if error.needs_subscription() || !matches!(error, Error::Refused { status: ..500, .. }) {
                return;
            }
            // An update that is refused for its content would spoil every later SUBSCRIBE.
            self.queue(Callback::Error(error.to_string()));
            self.shared.change(|state| update.map(|uuid| state.ledger.forget(&uuid)));
        }
        std::future::pending().await
    }

    async fn send_exports(&self) -> Infallible {
        let (pipeline, _) = Pipeline::open(&self.shared.environment.endpoint.peer);
        loop {
            let (target, document) = self.shared.until(|state| state.exports.next()).await;
            let (refused, pause) = match document {
                Err(fault) => (Some((None, format!("they cannot be written as JSON: {fault}"))), 0),
                Ok(json) => match pipeline.ask(self.export_request(&target, &json)).await {
                    Ok(reply) if reply.head.status < 300 => (None, 0),
                    Ok(reply) if !reply.is_temporary() => {
                        (Some((Some(reply.head.status), reply.explanation())), retry_after(&reply))
                    }
                    _ => {
                        sleep(LONGEST_PAUSE).await;
                        continue;
                    }
                },
            };
            let task_id = target.map(|value| TaskId { value });
            let refusal = refused.map(|(status, explanation)| ExportRefusal { task_id, status, explanation });
            let finish = |state: &mut State| state.exports.finish(refusal, |id| state.ledger.active.contains(id));
            if let Some(refusal) = self.shared.change(finish) {
                self.queue(Callback::ExportRefused(refusal));
            }
            if pause > 0 {
                sleep(Duration::from_secs(pause)).await;
            }
        }
    }

    fn export_request(&self, target: &Target, json: &str) -> Vec<u8> {
        let export = Some(call::Export { json: json.into(), task_id: target.clone().map(|value| TaskId { value }) });
        let environment = &self.shared.environment;
        environment.endpoint.post(&Call { export, ..environment.call(call::Type::Export) })
    }

    /// Each queued callback takes up room while there is some, and without room no event is read.
    fn queue(&self, callback: Callback) {
        if self.callbacks.send((callback, self.room.clone().try_acquire_owned().ok())).is_err() {
            // The executor has panicked.
            self.shared.change(|state| state.stopping = true);
        }
    }
}

/// How many seconds to send no export for.
fn retry_after(reply: &Reply) -> u64 {
    let stated = reply.head.header("Retry-After").and_then(|text| text.parse().ok());
    if reply.head.status == 429 { stated.unwrap_or(1).clamp(1, LONGEST_RETRY_AFTER) } else { 0 }
}
