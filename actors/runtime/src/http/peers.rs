//! Counts the connections of each address, so that one peer cannot take all of a daemon's descriptors.
//!
//! Mesos's clients keep a connection that may never carry a byte, and take its loss for a disconnect. So idleness has
//! no time limit. An idle connection needs one of its peer's *places* instead, which it keeps for life.

use std::collections::HashMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

const MOST_PLACES: usize = 1024;

/// How much a server puts up with from one address.
#[derive(Clone, Copy, Debug)]
pub struct PeerBounds {
    /// How many connections it may have, beside links and event streams.
    pub connections: usize,
    /// How many of them may be idle or slow. Each of its event streams allows for one more.
    pub places: usize,
    /// How long a connection may go without a request before it needs a place.
    pub grace: Duration,
    /// How long a TLS handshake, a request's head or 8 KiB of its body may take.
    pub patience: Duration,
}

impl Default for PeerBounds {
    /// Those that suit this process's limit on open files.
    fn default() -> Self {
        let files = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let (grace, patience) = (Duration::from_secs(10), Duration::from_secs(30));
        Self { connections: files / 2, places: MOST_PLACES.min(files / 4), grace, patience }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Passing,
    Placed,
    Stream,
}

/// How many connections of each [`Kind`] an address has.
type Counts = [usize; 3];

/// The peers of one server. An address is listed only while it has a connection.
pub(super) struct Peers {
    pub bounds: PeerBounds,
    counts: Mutex<HashMap<IpAddr, Counts>>,
}

/// One connection in its peer's count.
pub(super) struct Seat {
    pub peers: Arc<Peers>,
    address: IpAddr,
    kind: Kind,
}

impl Peers {
    pub fn new(bounds: PeerBounds) -> Arc<Self> {
        Arc::new(Self { bounds, counts: Mutex::default() })
    }

    /// Counts a new connection, unless its peer has too many.
    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Seat> {
        let (address, most, mut counts) = (address.to_canonical(), self.bounds.connections, self.counts());
        let [passing, placed, _] = counts.get(&address).copied().unwrap_or_default();
        if passing + placed >= most {
            drop(counts);
            complain(address, format_args!("its address has {most} already; raise the limit on open files"));
            return None;
        }
        counts.entry(address).or_default()[Kind::Passing as usize] += 1;
        Some(Seat { peers: self.clone(), address, kind: Kind::Passing })
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<IpAddr, Counts>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn complain(peer: IpAddr, cause: impl Display) {
    super::warn_of_stranger(Some(peer), None, format_args!("closed a connection: {cause}"));
}

impl Seat {
    /// Whether it must ask for a place if it is idle.
    pub fn is_passing(&self) -> bool {
        self.kind == Kind::Passing
    }

    /// Takes a place, if it needs one and one is free. Returns whether it may stay idle.
    pub fn settle(&mut self) -> bool {
        let places = self.peers.bounds.places;
        !self.is_passing() || self.change(Kind::Placed, |[_, placed, streams]| placed < places.saturating_add(streams))
    }

    /// Notes the start or the end of a reply that may never end.
    pub fn set_streaming(&mut self, is_streaming: bool) {
        if is_streaming != (self.kind == Kind::Stream) {
            self.change(if is_streaming { Kind::Stream } else { Kind::Passing }, |_| true);
        }
    }

    /// Logs why the connection is closed.
    pub fn complain(&self, cause: impl Display) {
        complain(self.address, cause);
    }

    /// Logs that it is closed since [`settle`](Self::settle) has failed.
    pub fn complain_of_idleness(&self) {
        self.complain(format_args!("its address has {} idle or slow ones already", self.peers.bounds.places));
    }

    fn change(&mut self, kind: Kind, allows: impl FnOnce(Counts) -> bool) -> bool {
        let mut all = self.peers.counts();
        let Some(counts) = all.get_mut(&self.address).filter(|counts| allows(**counts)) else { return false };
        counts[std::mem::replace(&mut self.kind, kind) as usize] -= 1;
        counts[kind as usize] += 1;
        true
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut all = self.peers.counts();
        let Some(counts) = all.get_mut(&self.address) else { return };
        counts[self.kind as usize] -= 1;
        if *counts == Counts::default() {
            all.remove(&self.address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peers(connections: usize, places: usize) -> Arc<Peers> {
        Peers::new(PeerBounds { connections, places, ..PeerBounds::default() })
    }

    #[test]
    fn each_address_has_its_own_bounds_and_a_stream_earns_a_place() {
        let peers = peers(3, 1);
        let admit = |address: &str| peers.admit(address.parse().unwrap());
        let [mut first, mut second, mut third] = ["10.0.0.1"; 3].map(|address| admit(address).unwrap());
        assert!(admit("10.0.0.1").is_none() && admit("::ffff:10.0.0.1").is_none());
        assert!(first.settle() && !second.settle() && admit("10.0.0.2").unwrap().settle());

        third.set_streaming(true);
        assert!(second.settle() && !admit("10.0.0.1").unwrap().settle());
        third.set_streaming(false);
        assert!(first.settle() && second.settle() && !third.settle());
        drop((first, second));
        assert!(third.settle());
    }

    #[test]
    fn the_counts_are_those_of_the_seats_whatever_happens() {
        let (peers, mut seats, mut random) = (peers(6, 2), Vec::<Seat>::new(), fastrand::Rng::with_seed(7));
        for _ in 0..5000 {
            let index = random.usize(..seats.len().max(1));
            match (random.u8(..6), seats.get_mut(index)) {
                (0, Some(seat)) => _ = seat.settle(),
                (1, Some(seat)) => seat.set_streaming(random.bool()),
                (2 | 3, Some(_)) => drop(seats.swap_remove(index)),
                _ => seats.extend(peers.admit([10, 0, 0, random.u8(..3)].into())),
            }
            let mut expected = HashMap::<_, Counts>::new();
            seats.iter().for_each(|seat| expected.entry(seat.address).or_default()[seat.kind as usize] += 1);
            assert_eq!(*peers.counts(), expected);
        }
    }
}
