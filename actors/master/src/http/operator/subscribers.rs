//! SUBSCRIBE: a hub on a thread of its own turns the master's changes into events, and hands them to all subscribers.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header::AUTHORIZATION},
};
use mesolith_access::{Credential, Guard, Policy};
use mesolith_runtime::http::{self, EventSender, Refusal, Reply};
use mesolith_wire::v1::master::{Event, event::Type};
use tokio::{
    sync::{mpsc, oneshot},
    time::{self, MissedTickBehavior},
};
use tracing::warn;

use super::events::{self, HEARTBEAT_INTERVAL};
use crate::{
    actor::{Input, Mailbox},
    http::Edge,
    state::{sight::Sight, snapshot::Snapshot, watch::Happening},
};

/// How many batches of changes may wait for the hub. Beyond that, there are more subscribers than it can serve.
const MOST_BEHIND: usize = 100_000;
const FLAG: &str = "--max_operator_event_stream_subscribers";

pub(super) async fn subscribe(request: &HttpRequest, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    static SERIALS: AtomicU64 = AtomicU64::new(0);
    let (events, response) = reply.events(request, edge.config.max_stream_buffer)?;
    let (id, closed, hub) = (SERIALS.fetch_add(1, Relaxed), events.closed(), edge.subscribers.notices.clone());
    let (start, snapshot) = oneshot::channel();
    let sight = Sight::from(http::caller(request));
    let credential = request.headers().get(AUTHORIZATION).and_then(|header| Credential::from_basic(header.as_bytes()));
    let credential = credential.filter(|own| Some(own.principal()) == sight.caller.principal());
    _ = hub.send(Notice::Joined(
        id,
        Subscriber { events, sight: sight.clone(), credential, start: Some(start), ticket: 0 },
    ));
    actix::spawn(async move {
        closed.await;
        _ = hub.send(Notice::Left(id));
    });
    let crowded = |_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("no room for this subscriber ({FLAG})"));
    let snapshot = snapshot.await.map_err(crowded)?;
    reply.begin_events(request, response, move |fields| events::subscribed(fields, &snapshot, &sight)).await
}

/// The handle on the hub, which ends with the last of these.
#[derive(Clone)]
pub(in crate::http) struct Subscribers {
    notices: mpsc::UnboundedSender<Notice>,
    count: Arc<AtomicUsize>,
}

impl Subscribers {
    pub fn start(master: Mailbox, guard: Guard, most: usize) -> io::Result<Self> {
        let ((notices, inbox), (feed, changes)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let count = Arc::new(AtomicUsize::new(0));
        let (policy, subscribers) = (guard.policy(), BTreeMap::new());
        let hub = Hub { master, guard, policy, feed, most, subscribers, count: count.clone(), asked: 0, answered: 0 };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        std::thread::Builder::new()
            .name("subscribers".into())
            .spawn(move || runtime.block_on(hub.run(inbox, changes)))?;
        Ok(Self { notices, count })
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }
}

enum Notice {
    Joined(u64, Subscriber),
    Left(u64),
}

struct Subscriber {
    events: EventSender<Event>,
    sight: Sight,
    /// What it has authenticated with.
    credential: Option<Credential>,
    /// Present until it has got its snapshot.
    start: Option<oneshot::Sender<Arc<Snapshot>>>,
    /// Of the snapshot that it begins with.
    ticket: u64,
}

impl Subscriber {
    /// Takes up the rules in force, and returns whether its credential still holds.
    fn renew(&mut self, guard: &Guard) -> bool {
        self.sight = guard.caller(self.sight.caller.principal()).into();
        let holds = self.credential.as_ref().is_none_or(|own| guard.authenticate(own).is_some());
        if !holds {
            self.sight.caller.refuse("follow events any longer: its credential has been removed or changed");
        }
        holds
    }
}

struct Hub {
    master: Mailbox,
    guard: Guard,
    /// The one that its subscribers were last judged by.
    policy: Arc<Policy>,
    feed: mpsc::UnboundedSender<Vec<Happening>>,
    most: usize,
    /// The oldest first.
    subscribers: BTreeMap<u64, Subscriber>,
    count: Arc<AtomicUsize>,
    /// The tickets of the last snapshots that were asked for and that came. Those who join meanwhile share the next.
    asked: u64,
    answered: u64,
}

impl Hub {
    async fn run(
        mut self,
        mut notices: mpsc::UnboundedReceiver<Notice>,
        mut changes: mpsc::UnboundedReceiver<Vec<Happening>>,
    ) {
        let mut heartbeats = time::interval(HEARTBEAT_INTERVAL);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let had_any = !self.subscribers.is_empty();
            tokio::select! {
                notice = notices.recv() => match notice {
                    Some(Notice::Joined(id, subscriber)) => self.admit(id, subscriber),
                    Some(Notice::Left(id)) => _ = self.subscribers.remove(&id),
                    None => return,
                },
                Some(batch) = changes.recv() => {
                    self.follow_reload();
                    batch.into_iter().for_each(|happening| self.pass_on(happening));
                }
                _ = heartbeats.tick() => {
                    self.follow_reload();
                    self.started().for_each(|own| own.events.send(&events::bare(Type::Heartbeat)));
                }
            }
            if changes.len() > MOST_BEHIND && self.subscribers.pop_first().is_some() {
                warn!("disconnecting the oldest operator: the master changes faster than all subscribers can be told");
            }
            self.count.store(self.subscribers.len(), Relaxed);
            if had_any && self.subscribers.is_empty() {
                self.master.do_send(Input::Unwatch);
            }
        }
    }

    fn follow_reload(&mut self) {
        let policy = self.guard.policy();
        if !Arc::ptr_eq(&policy, &self.policy) {
            self.policy = policy;
            self.subscribers.retain(|_, own| own.renew(&self.guard));
        }
    }

    /// As in Mesos, the oldest subscriber makes room for a new one: it is the likeliest to have been forgotten.
    fn admit(&mut self, id: u64, mut subscriber: Subscriber) {
        // The reload that came while it was on its way here may have been dealt with already.
        if !subscriber.renew(&self.guard) {
            return;
        }
        self.subscribers.insert(id, Subscriber { ticket: self.asked + 1, ..subscriber });
        if self.subscribers.len() > self.most {
            warn!("disconnecting the oldest of {} subscribed operators ({FLAG})", self.subscribers.len());
            self.subscribers.pop_first();
        }
        self.count.store(self.subscribers.len(), Relaxed);
        self.ask_for_snapshot();
    }

    fn ask_for_snapshot(&mut self) {
        if self.asked == self.answered && self.subscribers.values().any(|own| own.start.is_some()) {
            self.asked += 1;
            self.master.do_send(Input::Watch { ticket: self.asked, feed: self.feed.clone() });
        }
    }

    fn pass_on(&mut self, happening: Happening) {
        let Happening::Snapshot(ticket, snapshot) = happening else {
            return self.broadcast(&happening);
        };
        let snapshot = Arc::new(snapshot);
        for subscriber in self.subscribers.values_mut().filter(|own| own.ticket == ticket) {
            subscriber.events.send(&events::bare(Type::Heartbeat));
            subscriber.start.take().into_iter().for_each(|start| _ = start.send(snapshot.clone()));
        }
        self.answered = ticket;
        self.ask_for_snapshot();
    }

    fn broadcast(&self, happening: &Happening) {
        let Some(event) = self.started().next().and_then(|_| events::of(happening)) else { return };
        for subscriber in self.started() {
            events::as_seen(&event, happening, &subscriber.sight).iter().for_each(|seen| subscriber.events.send(seen));
        }
    }

    fn started(&self) -> impl Iterator<Item = &Subscriber> {
        self.subscribers.values().filter(|own| own.start.is_none())
    }
}
