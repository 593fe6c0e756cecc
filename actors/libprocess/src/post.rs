//! Hands out peers: one for each pair of pids, and only so many.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Semaphore;

use crate::{Break, Message, Peer, Pid, Settings, connection, peer::Outbox};

/// How many connections a daemon has open to drivers at once.
pub(crate) const MOST_PEERS: usize = 10_000;
/// How many of them may carry only a [`Post::tell`] to one address.
const MOST_TOLD: usize = 64;

/// A daemon's way out. Clones share their connections.
#[derive(Clone)]
pub struct Post(Arc<Shared>);

struct Shared {
    settings: Settings,
    limit: usize,
    places: Arc<Semaphore>,
    outboxes: Mutex<HashMap<(Pid, Pid), Outbox>>,
    /// By source, the connections that [`Post::tell`] has opened.
    told: Mutex<HashMap<IpAddr, usize>>,
}

impl Post {
    /// `max_stream_buffer` is how many bytes may wait for one peer.
    pub fn new(settings: Settings, max_stream_buffer: usize) -> Self {
        Self::with_places(settings, max_stream_buffer, MOST_PEERS)
    }

    pub(crate) fn with_places(settings: Settings, limit: usize, places: usize) -> Self {
        let places = Semaphore::new(places).into();
        Self(Arc::new(Shared { settings, limit, places, outboxes: Mutex::default(), told: Mutex::default() }))
    }

    /// The way from `own` to `to`, whose message came from `source`. Unless there is one already, it is dialled on
    /// this thread's runtime. If it may not be dialled, the peer is broken from the start.
    pub fn peer(&self, own: &Pid, to: &Pid, source: IpAddr) -> Peer {
        self.try_peer(own, to, source, None).unwrap_or_else(|cause| {
            let (outbox, peer) = Outbox::open(own, to, 0);
            outbox.end(cause);
            peer
        })
    }

    /// Sends one message to a sender that has proved nothing, unless many to its address are under way. So nobody
    /// takes all places by naming ports that do not answer.
    pub fn tell(&self, own: &Pid, to: &Pid, source: IpAddr, message: &impl Message) {
        if let Some(peer) = Turn::take(self, source).and_then(|turn| self.try_peer(own, to, source, Some(turn)).ok()) {
            peer.send(message);
        }
    }

    fn try_peer(&self, own: &Pid, to: &Pid, source: IpAddr, turn: Option<Turn>) -> Result<Peer, Break> {
        self.0.settings.networks.admit(to, source)?;
        let (key, mut outboxes) = ((own.clone(), to.clone()), self.lock());
        if let Some(peer) = outboxes.get(&key).and_then(Outbox::share) {
            return Ok(peer);
        }
        let place = self.0.places.clone().try_acquire_owned().map_err(|_| Break::TooMany)?;
        let (outbox, peer) = Outbox::open(own, to, self.0.limit);
        outboxes.insert(key.clone(), outbox.clone());
        drop(outboxes);
        let lease = Lease { post: self.clone(), key, outbox };
        tokio::spawn(async move {
            connection::run(lease.key.1.address(), lease.post.0.settings.tls.as_ref(), &lease.outbox).await;
            drop((lease, place, turn));
        });
        Ok(peer)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<(Pid, Pid), Outbox>> {
        self.0.outboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One of an address's [`MOST_TOLD`].
struct Turn(Post, IpAddr);

impl Turn {
    fn take(post: &Post, source: IpAddr) -> Option<Self> {
        let mut told = post.0.told.lock().unwrap_or_else(PoisonError::into_inner);
        *Some(told.entry(source).or_default()).filter(|count| **count < MOST_TOLD)? += 1;
        Some(Self(post.clone(), source))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut told = self.0.0.told.lock().unwrap_or_else(PoisonError::into_inner);
        let rest = told.remove(&self.1).map(|count| count - 1).filter(|rest| *rest > 0);
        told.extend(rest.map(|rest| (self.1, rest)));
    }
}

/// Cleans up after a connection's task, even if that goes down with its runtime.
struct Lease {
    post: Post,
    key: (Pid, Pid),
    outbox: Outbox,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.outbox.end(Break::Stopping);
        let mut outboxes = self.post.lock();
        if outboxes.get(&self.key).is_some_and(|latest| latest.is(&self.outbox)) {
            outboxes.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests;
