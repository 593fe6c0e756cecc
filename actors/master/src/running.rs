//! Runs a master: alone, or as one of several of which ZooKeeper elects a leader.

mod contender;
mod leader;
mod standby;

use std::{future::pending, io, net::TcpListener, sync::Arc};

use actix::Arbiter;
use mesolith_registry::Registry;
use mesolith_runtime::Clock;
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

pub use self::contender::Election;
use self::{
    contender::Contender,
    leader::{Founding, Leader},
};
use crate::{
    Config,
    term::{End, Term},
};

/// A master that is serving. Dropping this leaves it so until its actix system stops.
pub struct Running {
    stop: oneshot::Sender<()>,
    /// Closes when nothing is served any more.
    stopped: oneshot::Receiver<()>,
    failure: watch::Sender<Option<String>>,
}

/// The other end of a [`Running`].
struct Supervisor {
    stop: oneshot::Receiver<()>,
    _stopped: oneshot::Sender<()>,
    failure: watch::Sender<Option<String>>,
}

/// Starts a lone master on a socket. It must be called within an actix `System`.
pub fn start(config: Config, listener: TcpListener) -> io::Result<Running> {
    let (registry, facts) = Registry::open(config.registry.as_deref()).map_err(io::Error::other)?;
    let (term, (owner, mailbox)) = (Term::default(), leader::mailbox());
    let registry = registry.start(owner.recipient()).map_err(io::Error::other)?;
    let founding = Founding { id: Uuid::new_v4(), election: None, term: term.clone(), registry, facts, mailbox };
    let leader = Leader::start(Arc::new(config), Clock::new(), founding, listener)?;
    let (running, mut supervisor) = Running::new();
    actix::spawn(async move {
        let end = supervisor.unless_stopped(term.ended()).await;
        leader.stop().await;
        supervisor.finish(end.map(|(End::Failed(cause) | End::Deposed(cause))| cause));
    });
    Ok(running)
}

/// Starts one of several masters on a socket. It is a standby until it is elected, and again whenever it is deposed.
/// The registry is in ZooKeeper, unless the config has none. It must be called within an actix `System`.
pub fn stand(config: Config, election: Election, listener: TcpListener) -> Running {
    let (running, mut supervisor) = Running::new();
    // The session must live on whatever the caller's thread does.
    Arbiter::new().spawn_fn(|| {
        actix::spawn(async move {
            let mut contender = Contender::new(config, election, listener);
            let failure = supervisor.unless_stopped(contender.run()).await;
            contender.retire().await;
            supervisor.finish(failure);
            Arbiter::current().stop();
        });
    });
    running
}

impl Running {
    fn new() -> (Self, Supervisor) {
        let ((order, stop), (_stopped, stopped)) = (oneshot::channel(), oneshot::channel());
        let failure = watch::Sender::new(None);
        (Self { stop: order, stopped, failure: failure.clone() }, Supervisor { stop, _stopped, failure })
    }

    /// Resolves with the cause if the master has stopped by itself. The cause is logged if nobody waits here.
    pub async fn failed(&self) -> String {
        let cause = self.failure.subscribe().wait_for(Option::is_some).await.map(|cause| cause.clone());
        cause.ok().flatten().unwrap_or_default()
    }

    /// Ends all streams and links, and makes way for a standby. Tasks run on, and their agents dial again.
    pub async fn stop(self) {
        let _ = self.stop.send(());
        let _ = self.stopped.await;
    }
}

impl Supervisor {
    async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = work => Some(outcome),
            () = async { if (&mut self.stop).await.is_err() { pending().await } } => None,
        }
    }

    fn finish(self, failure: Option<String>) {
        if let (Some(cause), 0) = (&failure, self.failure.receiver_count()) {
            tracing::error!("the master has stopped: {cause}");
        }
        self.failure.send_replace(failure);
    }
}
