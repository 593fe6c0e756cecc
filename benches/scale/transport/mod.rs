//! How the messages of emulated agents and frameworks reach a master, and its own reach them.

mod in_process;
mod sockets;
mod websocket;

use std::{collections::BTreeMap, time::Duration};

use prost::Message;

pub use self::{in_process::InProcess, sockets::Sockets};
use crate::Result;

pub trait Transport {
    /// The time since it was made.
    fn now(&self) -> Duration;

    /// Sends the outbox, and adds what has arrived to the inbox. If nothing has, it waits, at most `until` then.
    /// A peer's first message opens its link or its stream.
    fn exchange(&mut self, outbox: &Mail, inbox: &mut Mail, until: Duration) -> Result<()>;

    /// How many calls await their responses.
    fn unanswered(&self) -> usize;

    /// The master's own counts.
    fn metrics(&self) -> Result<BTreeMap<String, f64>>;
}

/// Agents and frameworks are each numbered from 0, in the order of their first messages.
#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Agent(usize),
    Framework(usize),
}

/// Encoded messages to or from peers, in one buffer.
#[derive(Clone, Default)]
pub struct Mail {
    bytes: Vec<u8>,
    /// With the start and the end of each.
    letters: Vec<(Peer, usize, usize)>,
    /// Those whose connections have ended, after their letters.
    pub closed: Vec<Peer>,
}

impl Mail {
    pub fn post(&mut self, peer: Peer, message: &impl Message) {
        let start = self.bytes.len();
        message.encode_raw(&mut self.bytes);
        self.letters.push((peer, start, self.bytes.len()));
    }

    fn post_encoded(&mut self, peer: Peer, message: &[u8]) {
        self.letters.push((peer, self.bytes.len(), self.bytes.len() + message.len()));
        self.bytes.extend_from_slice(message);
    }

    pub fn letters(&self) -> impl Iterator<Item = (Peer, &[u8])> {
        self.letters.iter().map(|&(peer, start, end)| (peer, &self.bytes[start..end]))
    }

    pub fn is_empty(&self) -> bool {
        self.letters.is_empty()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.letters.clear();
        self.closed.clear();
    }
}
