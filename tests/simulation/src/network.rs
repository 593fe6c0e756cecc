//! Connections. Messages arrive in order; a break loses the last of them, and each side learns of it in its own time.

use std::collections::VecDeque;

use fastrand::Rng;
use mesolith_model::scheduler::Request;
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{to_agent, to_master},
    v1::scheduler::Event,
};

pub enum Arrival<T> {
    Message(T),
    End,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    /// The end comes after the messages.
    Closing,
    Closed,
}

/// One direction of a connection.
pub struct Pipe<T> {
    queue: VecDeque<T>,
    phase: Phase,
    /// Nothing arrives before this.
    pub due: Time,
}

impl<T> Default for Pipe<T> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), phase: Phase::Open, due: Time::default() }
    }
}

impl<T> Pipe<T> {
    pub fn send(&mut self, message: T) {
        if self.phase == Phase::Open {
            self.queue.push_back(message);
        }
    }

    pub fn close(&mut self) {
        if self.phase == Phase::Open {
            self.phase = Phase::Closing;
        }
    }

    pub fn cut(&mut self, rng: &mut Rng) {
        self.queue.truncate(rng.usize(..=self.queue.len()));
        self.close();
    }

    /// The reader reads no more.
    pub fn hang_up(&mut self) {
        self.queue.clear();
        self.phase = Phase::Closed;
    }

    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn is_ready(&self, now: Time) -> bool {
        (!self.queue.is_empty() || self.phase == Phase::Closing) && self.due <= now
    }

    pub fn receive(&mut self, now: Time) -> Option<Arrival<T>> {
        self.is_ready(now).then(|| {
            self.queue.pop_front().map(Arrival::Message).unwrap_or_else(|| {
                self.phase = Phase::Closed;
                Arrival::End
            })
        })
    }
}

/// `up` leads to the server.
pub struct Connection<U, D> {
    pub up: Pipe<U>,
    pub down: Pipe<D>,
}

impl<U, D> Default for Connection<U, D> {
    fn default() -> Self {
        Self { up: Pipe::default(), down: Pipe::default() }
    }
}

impl<U, D> Connection<U, D> {
    pub fn cut(&mut self, rng: &mut Rng) {
        self.up.cut(rng);
        self.down.cut(rng);
    }

    pub fn client_leaves(&mut self, rng: &mut Rng) {
        self.up.cut(rng);
        self.down.hang_up();
    }

    pub fn server_leaves(&mut self, rng: &mut Rng) {
        self.up.hang_up();
        self.down.cut(rng);
    }

    pub fn delay(&mut self, until: Time) {
        (self.up.due, self.down.due) = (until, until);
    }

    pub fn is_over(&self) -> bool {
        self.up.is_closed() && self.down.is_closed()
    }
}

/// Between a scheduler and the master.
pub type Stream = Connection<Request, Box<Event>>;

/// Between an agent and the master.
pub struct Link {
    pub host: usize,
    pub wire: Connection<Box<to_master::Message>, Box<to_agent::Message>>,
    /// When it was dialled, until the master has its first message.
    pub dialled: Option<Time>,
}
