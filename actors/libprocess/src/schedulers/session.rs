//! The life of one subscription, from a driver's SUBSCRIBE to the end of the master's connection to it.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use actix_web::ResponseError;
use futures::future::BoxFuture;
use mesolith_access::Credential;
use mesolith_model::{
    Invalid, OfferId,
    scheduler::{Call, Subscription},
};
use mesolith_runtime::http::{EventReceiver, EventSender, Keep, Line};
use mesolith_wire::v1::scheduler::{Event, event};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tracing::{debug, info, warn};

use super::{
    Application, Config, Fate, Fault, REMOVED, Schedulers, Seat, calls::Order, events, lock, troubles::Subject,
};
use crate::{
    Break, Letter, Peer,
    messages::{FrameworkErrorMessage, RescindResourceOfferMessage},
};

/// How long the calls of a driver that has gone may still arrive. Its TEARDOWN travels on another connection than
/// the one whose end is the disconnect.
const LAST_CALLS: Duration = Duration::from_secs(1);
/// How far apart the master may see the ends of connections that a driver closes at once.
pub(super) const PARTING: Duration = Duration::from_secs(1);

pub(super) struct Session {
    peer: Peer,
    seat: Box<dyn Seat>,
    credential: Option<Credential>,
    /// The driver has outlived the connection of its SUBSCRIBE. libmesos then opens one for each message, so that only
    /// its pid and its IP address tell it from others.
    is_adrift: watch::Sender<bool>,
    _keep: Keep,
    subject: Subject,
    progress: Mutex<Progress>,
    stop: Notify,
}

struct Progress {
    /// The connection of its latest message, and where that came from.
    line: Line,
    source: IpAddr,
    welcome: Option<event::Subscribed>,
    /// It has been told of an error, or has asked for its own end.
    expects_end: bool,
    /// It gets no more events.
    is_muted: bool,
}

impl Schedulers {
    /// A driver that cannot be reached never becomes a framework.
    pub(super) async fn subscribe(
        self: &Arc<Self>,
        letter: &Letter,
        credential: Option<Credential>,
        subscription: Result<Box<Subscription>, Invalid>,
        force: bool,
    ) -> Result<(), Fault> {
        let principal = credential.as_ref().map(Credential::principal);
        let subscription = subscription.and_then(|mut own| claim(&mut own, principal).map(|()| own));
        let subject = Subject::new(letter, subscription.as_ref().ok().map(|own| &own.framework));
        let is_new = subscription.as_ref().is_ok_and(|own| own.framework.id().is_none());
        let Some(peer) = self.reach(letter, &subject).await else { return Ok(()) };

        let mut sessions = lock(&self.sessions);
        let earlier = sessions.get(&letter.from).cloned();
        if let Some(earlier) = earlier.as_ref().filter(|own| own.peer.broken().is_none()) {
            if self.config.is_closed && earlier.principal() != principal {
                return Err(Fault::Dropped("a driver of another principal is subscribed at this pid".into()));
            }
            if is_new && earlier.welcome_again(letter) {
                return Ok(());
            }
        }
        // The earlier one must not pass on that it was failed over, nor disconnect before the master has this one.
        earlier.iter().for_each(|own| lock(&own.progress).is_muted = true);
        let ((events, receiver), address) =
            (EventSender::channel(self.config.max_stream_buffer), letter.from.to_string());
        let (seat, void) = self.leader.subscribe(Application { subscription, events, address, takes_over: force });
        earlier.iter().for_each(|own| own.stop.notify_one());

        let (line, source) = (letter.line.clone(), letter.source);
        let progress = Progress { line, source, welcome: None, expects_end: false, is_muted: false }.into();
        let (is_adrift, _keep, stop) = (watch::Sender::new(false), letter.line.keep(), Notify::new());
        let session = Arc::new(Session { peer, seat, credential, is_adrift, _keep, subject, progress, stop });
        sessions.insert(letter.from.clone(), session.clone());
        drop(sessions);
        actix::spawn(Tenancy { schedulers: self.clone(), session }.run(letter.line.clone(), receiver, void, force));
        Ok(())
    }
}

/// From here on, the principal in a FrameworkInfo is the authenticated one, if there is any.
fn claim(subscription: &mut Subscription, principal: Option<&str>) -> Result<(), Invalid> {
    principal.map_or(Ok(()), |principal| subscription.framework.claim(principal))
}

impl Session {
    fn principal(&self) -> Option<&str> {
        self.credential.as_ref().map(Credential::principal)
    }

    /// Its credential, for a message from its IP address, if it is adrift or just about to be found so. The future
    /// does not keep it subscribed.
    pub fn vouch(&self, letter: &Letter) -> impl Future<Output = Option<Credential>> + use<> {
        let credential = self.credential.clone().filter(|_| lock(&self.progress).source == letter.source);
        let mut is_adrift = self.is_adrift.subscribe();
        async move {
            let credential = credential?;
            timeout(2 * PARTING, is_adrift.wait_for(|own| *own)).await.ok()?.ok().map(|_| credential)
        }
    }

    /// A driver that exits closes both connections, and must leave its proof to nobody.
    async fn notice_drift(&self, line: Line) {
        line.closed().await;
        self.is_adrift.send_replace(timeout(PARTING, self.peer.closed()).await.is_err());
        std::future::pending().await
    }

    /// Whether the sender of a message with its pid may speak for it.
    pub fn admit(&self, letter: &Letter, principal: Option<&str>, config: &Config) -> bool {
        let mut progress = lock(&self.progress);
        let is_own = progress.source == letter.source && (!config.is_closed || self.principal() == principal);
        if is_own {
            progress.line = letter.line.clone();
        }
        is_own
    }

    /// Whether a message that proves nothing shows that the driver itself can prove nothing any more.
    pub fn has_lost_proof(&self, letter: &Letter) -> bool {
        let progress = lock(&self.progress);
        progress.source == letter.source && (progress.line == letter.line || *self.is_adrift.borrow())
    }

    /// Makes the driver abort, and disconnects it.
    pub fn expel(&self, message: &str) {
        lock(&self.progress).is_muted = true;
        self.peer.send(&FrameworkErrorMessage { message: message.into() });
        self.stop.notify_one();
    }

    /// A driver repeats its SUBSCRIBE until it is welcomed, which must not make a second framework. Returns whether
    /// this session is the answer.
    fn welcome_again(&self, letter: &Letter) -> bool {
        let mut progress = lock(&self.progress);
        if progress.expects_end || progress.is_muted {
            return false;
        }
        (progress.line, progress.source) = (letter.line.clone(), letter.source);
        progress.welcome.iter().for_each(|own| events::welcome(&self.peer, own, false));
        true
    }

    /// A driver reads no response, so the log has what the v1 API would answer.
    pub async fn carry_out(&self, framework: String, order: Order, size: usize) {
        let is_own = lock(&self.progress).welcome.as_ref().is_some_and(|own| own.framework_id.value == framework);
        let mut call = match order {
            Order::Call(call) => call,
            Order::BadUpdate(fault) => return self.refuse_update(fault),
            Order::Deactivate if is_own => return self.seat.deactivate(),
            Order::Deactivate => return warn!(pid = %self.peer.pid(), "dropped a deactivation of another framework"),
        };
        match &mut call {
            Call::Teardown => lock(&self.progress).expects_end |= is_own,
            Call::UpdateFramework(update) => {
                if let Err(fault) = claim(update, self.principal()) {
                    return self.refuse_update(fault.0);
                }
            }
            _ => {}
        }
        let (kind, is_update) = (call.kind().as_str_name(), matches!(call, Call::UpdateFramework(_)));
        match self.seat.call(framework, call, size).await {
            Ok(None) => {}
            Ok(Some(remark)) => debug!(pid = %self.peer.pid(), "a driver's {kind} had no effect: {remark}"),
            // A master that is stopping must not make it abort.
            Err(refusal) if is_update && refusal.status_code().is_client_error() => {
                self.refuse_update(refusal.to_string())
            }
            Err(refusal) => warn!(pid = %self.peer.pid(), "dropped a driver's {kind}: {refusal}"),
        }
    }

    /// A scheduler must not go on in the belief that it has new roles.
    fn refuse_update(&self, fault: String) {
        warn!(pid = %self.peer.pid(), "refused a driver's UPDATE_FRAMEWORK: {fault}");
        self.peer.send(&FrameworkErrorMessage { message: format!("UPDATE_FRAMEWORK was refused: {fault}") });
    }

    fn tell(&self, event: Event, void: Option<&[OfferId]>, force: bool, config: &Config) {
        let mut progress = lock(&self.progress);
        if progress.is_muted {
            return;
        }
        progress.expects_end |= event.error.is_some();
        if let Some(subscribed) = event.subscribed {
            info!(framework = subscribed.framework_id.value, pid = %self.peer.pid(), "welcoming a v0 driver");
            events::welcome(&self.peer, &subscribed, void.is_some() && !force);
            for offer in void.unwrap_or_default() {
                self.peer.send(&RescindResourceOfferMessage { offer_id: offer.to_wire() });
            }
            progress.welcome = Some(subscribed);
        } else {
            let none = Default::default();
            events::send(&self.peer, event, progress.welcome.as_ref().map_or(&none, |own| &own.framework_id), config);
        }
    }
}

/// A session's place in the table. It is given up even if the task goes down with its runtime.
struct Tenancy {
    schedulers: Arc<Schedulers>,
    session: Arc<Session>,
}

impl Tenancy {
    async fn run(
        self,
        line: Line,
        mut events: EventReceiver<Event>,
        void: BoxFuture<'static, Option<Vec<OfferId>>>,
        force: bool,
    ) {
        let (session, config) = (&self.session, &self.schedulers.config);
        let life = async {
            let void = void.await;
            match session.peer.forward(&mut events, |event| session.tell(event, void.as_deref(), force, config)).await {
                Ok(()) => self.after_last_event().await,
                Err(Break::Stopping) => {}
                Err(cause) => self.after_break(cause).await,
            }
        };
        tokio::select! {
            biased;
            () = session.stop.notified() => {}
            () = life => {}
            () = session.notice_drift(line) => {}
        }
    }

    /// The end of a stream tells a v1 scheduler that an operator has torn it down. A driver needs an error.
    async fn after_last_event(&self) {
        let framework = {
            let progress = lock(&self.session.progress);
            progress.welcome.as_ref().filter(|_| !progress.expects_end).map(|own| own.framework_id.value.clone())
        };
        let Some(framework) = framework else { return };
        if self.schedulers.leader.fate(framework, self.session.peer.pid().to_string()).await == Some(Fate::Removed) {
            self.session.expel(REMOVED);
        }
    }

    /// The driver may be alive, and cannot see that the connection has broken. So it is told on a new one.
    async fn after_break(&self, cause: Break) {
        let (Schedulers { config, troubles, .. }, session) = (&*self.schedulers, &self.session);
        if cause == Break::Closed && *session.is_adrift.borrow() {
            // Its last calls come on connections that are yet to be seen.
            sleep(LAST_CALLS).await;
        }
        let line = lock(&session.progress).line.clone();
        if cause == Break::Closed && timeout(LAST_CALLS, line.closed()).await.is_ok() {
            info!(pid = %session.peer.pid(), "a v0 driver has closed the master's connection to it");
        } else if !lock(&session.progress).expects_end {
            // A port that is forwarded to nothing takes a connection, and then closes it.
            lock(troubles).note_break(&session.subject, &cause, Instant::now());
        }
        let progress = lock(&session.progress);
        if !(progress.expects_end || progress.is_muted || matches!(cause, Break::Stranger(_))) {
            let message = format!("Framework disconnected: {cause}");
            config.post.peer(&config.pid, session.peer.pid(), progress.source).send(&FrameworkErrorMessage { message });
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let (pid, mut sessions) = (self.session.peer.pid(), lock(&self.schedulers.sessions));
        if sessions.get(pid).is_some_and(|current| Arc::ptr_eq(current, &self.session)) {
            sessions.remove(pid);
        }
    }
}
