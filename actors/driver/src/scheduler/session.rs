//! Keeps a framework subscribed, and passes its events on.

use std::{io, time::Duration};

use mesolith_detector::{Backoff, host_and_port};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    Event, Framework,
    calls::bare,
    link::{Link, State},
    terms::Terms,
};
use crate::{
    Access, Detector, Error,
    http::{Endpoint, Opened, Peer, Reply, Subscription},
    line::Line,
    v1::scheduler::{self as wire, Call, call},
};

const DEPOSED: &str = "no longer leads";
const WITHHELD: &str = "only a redirect in plain text has named this master, so it is not sent the credential that it \
    asks for; use TLS, or list its host in MESOLITH_TRUSTED_HOSTS";
const PATH: &str = "/api/v1/scheduler";
/// With this many events waiting for the scheduler, the driver stops reading.
const QUEUED_EVENTS: usize = 16_384;
const MOST_REDIRECTS: usize = 5;
const MISSED_HEARTBEATS: f64 = 3.0;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long the first subscription waits for a master that answers, and is not ready.
const ELECTION: Duration = Duration::from_secs(30);
/// Marks a failure that the end of an election will mend.
const MOVED: io::ErrorKind = io::ErrorKind::Interrupted;

struct Session {
    master: Detector,
    access: Access,
    terms: Terms,
    state: watch::Sender<State>,
    events: mpsc::Sender<Result<Event, Error>>,
    backoff: Backoff,
}

/// One subscription.
struct Current {
    master: String,
    stream: Subscription,
    longest_silence: Duration,
    greeting: Event,
    broken: mpsc::Receiver<String>,
    calls: JoinHandle<()>,
}

/// Subscribes, and leaves the rest to a task.
pub(super) async fn start(
    master: Detector,
    framework: Framework,
    access: Access,
    terms: Terms,
    state: watch::Sender<State>,
) -> Result<mpsc::Receiver<Result<Event, Error>>, Error> {
    let (events, queue) = mpsc::channel(QUEUED_EVENTS);
    let mut session = Session { master, access, terms, state, events, backoff: Backoff::new(LONGEST_PAUSE) };
    let first = session.subscribe(framework.patience).await?;
    tokio::spawn(async move {
        let ended = session.run(first).await;
        session.state.send_replace(State::Stopped);
        if let Err(error) = ended {
            let _ = session.events.send(Err(error)).await;
        }
    });
    Ok(queue)
}

impl Session {
    async fn run(&mut self, mut current: Current) -> Result<(), Error> {
        let mut state = self.state.subscribe();
        let mut stopped = async || drop(state.wait_for(|state| matches!(state, State::Stopped)).await);
        loop {
            let (since, master) = (Instant::now(), current.master.clone());
            let reason = tokio::select! {
                biased;
                () = stopped() => break,
                reason = self.relay(&mut current) => reason?,
                () = self.master.superseded(&master) => {
                    // It may be frozen, and would keep the scheduler waiting for verdicts.
                    current.calls.abort();
                    format!("{master} {DEPOSED}")
                }
            };
            if !self.enter(State::Disconnected) {
                break;
            }
            let _ = self.events.send(Ok(Event::Disconnected { reason })).await;
            if since.elapsed() > LONGEST_PAUSE {
                self.backoff.reset();
            }
            // The old stream stays open meanwhile, so that a master that still has it starts no failover timeout.
            current = tokio::select! {
                biased;
                () = stopped() => break,
                next = async {
                    sleep(self.backoff.next_delay()).await;
                    self.subscribe(Duration::MAX).await
                } => next?,
            };
        }
        // The master refuses the calls of a framework whose stream has closed.
        tokio::select! {
            _ = &mut current.calls => {}
            () = self.master.superseded(&current.master) => current.calls.abort(),
        }
        Ok(())
    }

    /// Returns why the subscription ended.
    async fn relay(&self, current: &mut Current) -> Result<String, Error> {
        let _ = self.events.send(Ok(current.greeting.clone())).await;
        loop {
            // The stream goes first: if it ends in an ERROR, subscribing again could oust a successor.
            let event = tokio::select! {
                biased;
                event = timeout(current.longest_silence, current.stream.next()) => match event {
                    Ok(Ok(event)) => event,
                    Ok(Err(cause)) => return Ok(cause.to_string()),
                    Err(_) => return Ok(format!("no heartbeat for {:?}", current.longest_silence)),
                },
                Some(reason) = current.broken.recv() => return Ok(reason),
            };
            if let Some(event) = Event::from_wire(event)? {
                let _ = self.events.send(Ok(event)).await;
            }
        }
    }

    /// Returns false if the driver has stopped.
    fn enter(&self, next: State) -> bool {
        self.state.send_if_modified(|state| {
            let running = !matches!(state, State::Stopped);
            if running {
                *state = next;
            }
            running
        })
    }

    async fn subscribe(&mut self, patience: Duration) -> Result<Current, Error> {
        let (start, mut warned) = (Instant::now(), String::new());
        loop {
            let error = match self.attempt().await {
                Ok(current) => return Ok(current),
                Err(error) => error,
            };
            let is_withheld =
                matches!(&error, Error::Refused { status: 307, explanation, .. } if explanation == WITHHELD);
            let limit = match error {
                _ if is_withheld && self.master.is_single() => patience,
                Error::Unanswered { ref cause, .. } if cause.kind() == MOVED => patience.max(ELECTION),
                Error::Master(_) | Error::Unanswered { .. } => patience,
                Error::Refused { status: 307 | 429 | 500.., .. } => patience.max(ELECTION),
                _ => return Err(error),
            };
            if start.elapsed() >= limit {
                return Err(error);
            }
            // Time alone may not mend these, and yet a forged answer must not end a framework.
            if (is_withheld || error.is_tls_fault()) && start.elapsed() > LONGEST_PAUSE && warned != error.to_string() {
                warned = error.to_string();
                tracing::warn!("Will try to subscribe again: {error}");
            } else {
                tracing::debug!("Will try to subscribe again: {error}");
            }
            sleep(self.backoff.next_delay().min(limit.saturating_sub(start.elapsed()))).await;
        }
    }

    async fn attempt(&mut self) -> Result<Current, Error> {
        let subscribe = self.terms.for_subscription();
        let framework_id = subscribe.framework_info.id.clone();
        let call = Call { framework_id, subscribe: Some(subscribe), ..bare(call::Type::Subscribe) };
        let (mut socket, mut address) = self.master.open().await?;
        let mut redirects = 0;
        loop {
            let endpoint =
                Endpoint::new(Peer::new(&address, self.access.tls.clone()), PATH, self.master.authorization(&address));
            let request = endpoint.post(&call);
            let opened = tokio::select! {
                biased;
                opened = Subscription::open(socket, &request) => opened,
                () = self.master.superseded(&address) => Err(io::Error::new(MOVED, format!("it {DEPOSED}"))),
            };
            let reply = match opened.map_err(|cause| unanswered(&address, cause))? {
                Opened::Stream(stream, head, first) => {
                    return self.begin(endpoint, stream, head.header("Mesos-Stream-Id"), first);
                }
                Opened::Refused(reply) => reply,
            };
            redirects += 1;
            let leader = leader_in(&reply).filter(|_| redirects <= MOST_REDIRECTS);
            address = self.follow(leader.ok_or_else(|| self.refusal(&reply, &address))?)?;
            let dialled = self.master.dial(&address).await;
            // A standby goes on naming a dead leader until the election is over.
            let moved =
                |cause| if mesolith_tls::explain(&cause).is_some() { cause } else { io::Error::new(MOVED, cause) };
            socket = dialled.map_err(|cause| unanswered(&address, moved(cause)))?;
        }
    }

    /// The `host:port` in a redirect. Its scheme never changes whether TLS is spoken.
    fn follow(&self, (scheme, authority): (&str, &str)) -> Result<String, Error> {
        let address = host_and_port(authority)?;
        let problem = match (scheme, self.master.is_tls()) {
            ("", _) | ("http:", false) | ("https:", true) => return Ok(address),
            ("http:", true) => "a redirect from https to http is not followed",
            ("https:", false) => "the leader speaks TLS; give the master's address with https://",
            _ => "this kind of URL is not supported in a redirect",
        };
        Err(mesolith_detector::Error::Invalid { text: format!("{scheme}//{address}"), problem }.into())
    }

    fn refusal(&self, reply: &Reply, address: &str) -> Error {
        if reply.head.status == 401 && self.master.credential().is_some() && !self.master.trusts(address) {
            // Like a standby's answer, this passes when the detector finds the leader under a name that it knows.
            return Error::Refused {
                address: address.into(),
                call: "SUBSCRIBE",
                status: 307,
                explanation: WITHHELD.into(),
            };
        }
        reply.refusal(address, "SUBSCRIBE").advised(|| self.access.advice())
    }

    fn begin(
        &mut self,
        endpoint: Endpoint,
        stream: Subscription,
        stream_id: Option<&str>,
        mut first: wire::Event,
    ) -> Result<Current, Error> {
        let master = endpoint.peer.address.clone();
        let (Some(subscribed), Some(stream_id)) = (first.subscribed.take(), stream_id) else {
            Event::from_wire(first)?;
            return Err(unanswered(&master, io::Error::other("its stream lacks SUBSCRIBED or a Mesos-Stream-Id")));
        };
        let interval = subscribed.heartbeat_interval_seconds.filter(|seconds| *seconds > 0.0);
        let silence = interval.and_then(|seconds| Duration::try_from_secs_f64(seconds * MISSED_HEARTBEATS).ok());
        let framework_id = subscribed.framework_id;
        self.terms.set_id(framework_id.clone());
        let (line, broken, calls) = Line::open(endpoint, stream_id);
        self.enter(State::Subscribed(Link { framework_id: framework_id.clone(), line }));
        let master_id = subscribed.master_info.unwrap_or_default().id;
        let greeting = Event::Subscribed { framework_id, master: master.clone(), master_id };
        Ok(Current { master, stream, longest_silence: silence.unwrap_or(Duration::MAX), greeting, broken, calls })
    }
}

/// The scheme and the authority that a redirect leads to. Mesos writes `//host:port/path`.
fn leader_in(reply: &Reply) -> Option<(&str, &str)> {
    let location = reply.head.header("Location").filter(|_| reply.head.status == 307)?;
    let (scheme, rest) = location.split_once("//").unwrap_or(("", location));
    Some((scheme, rest.split('/').next().unwrap_or(rest)))
}

fn unanswered(address: &str, cause: io::Error) -> Error {
    Error::Unanswered { address: address.into(), cause }
}
