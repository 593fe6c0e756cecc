//! Length-delimited messages on their way from an actor to a socket on another thread.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use prost::encoding::encode_varint;
use tokio::sync::Notify;

/// Small messages share blocks of this size, so that memory stays near the counted bytes.
const BLOCK: usize = 64 * 1024;

thread_local! {
    /// The queues whose consumers sleep until this thread's [`HeldWakes`] is dropped.
    static HELD: RefCell<Option<Vec<Arc<Queue>>>> = const { RefCell::new(None) };
}

/// See [`hold_wakes`].
#[derive(Debug)]
#[must_use]
pub struct HeldWakes {
    is_outermost: bool,
    thread: PhantomData<*const ()>,
}

/// Until the result is dropped, what this thread sends on streams and links wakes their sockets only if it fills a
/// block or congests them. So the messages of one step share a write. It must not be kept across an `await`.
pub fn hold_wakes() -> HeldWakes {
    let is_outermost = HELD.with_borrow_mut(|held| {
        let is_new = held.is_none();
        held.get_or_insert_default();
        is_new
    });
    HeldWakes { is_outermost, thread: PhantomData }
}

impl Drop for HeldWakes {
    fn drop(&mut self) {
        let queues = self.is_outermost.then(|| HELD.take()).flatten();
        queues.iter().flatten().for_each(|queue| queue.update(|state| state.is_held = false));
    }
}

/// What the two ends of a queue can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    /// Less than a block is queued.
    pub drained: bool,
    /// The queued and owed bytes are past the soft limit.
    pub congested: bool,
    /// The queued bytes alone are past the soft limit.
    pub full: bool,
    /// The producer was dropped.
    pub finished: bool,
    /// The queued bytes passed the hard limit.
    pub overflowed: bool,
    /// The queue overflowed or its consumer was dropped. It is empty and stays so.
    pub dead: bool,
}

#[derive(Default)]
struct State {
    blocks: VecDeque<Vec<u8>>,
    /// Includes the block that the consumer is still writing.
    queued: usize,
    owed: usize,
    soft_limit: usize,
    hard_limit: usize,
    finished: bool,
    overflowed: bool,
    dead: bool,
    is_held: bool,
    consumer: Option<Waker>,
}

impl State {
    fn status(&self) -> Status {
        Status {
            drained: self.queued < BLOCK,
            congested: !self.dead && self.queued.saturating_add(self.owed) > self.soft_limit,
            full: self.queued > self.soft_limit,
            finished: self.finished,
            overflowed: self.overflowed,
            dead: self.dead,
        }
    }

    fn kill(&mut self) {
        (self.dead, self.queued, self.blocks) = (true, 0, VecDeque::new());
    }

    /// Counts `size` more bytes, unless they are one too many.
    fn admit(&mut self, size: usize) -> bool {
        if !self.dead && self.queued.saturating_add(size) > self.hard_limit {
            self.overflowed = true;
            self.kill();
        }
        if !self.dead {
            self.queued += size;
        }
        !self.dead
    }

    fn append(&mut self, block: Vec<u8>) {
        if let Some(last) = self.blocks.back_mut() {
            last.shrink_to_fit();
        }
        self.blocks.push_back(block);
    }
}

/// The shared middle of a [`Producer`] and a [`Consumer`].
pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

/// A queue that is congested past `soft_limit` bytes and dies past `hard_limit`.
pub(crate) fn new(soft_limit: usize, hard_limit: usize) -> (Producer, Consumer) {
    let state = Mutex::new(State { soft_limit, hard_limit, ..State::default() });
    let queue = Arc::new(Queue { state, changed: Notify::new() });
    (Producer { queue: queue.clone() }, Consumer { queue, taken: 0 })
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes only those for whom that is news.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let before = state.status();
        let result = change(&mut state);
        let after = state.status();
        let may_wait = state.is_held && after.drained && !after.congested;
        let has_news = !(state.blocks.is_empty() || may_wait) || state.finished;
        let consumer = state.consumer.take_if(|_| has_news);
        drop(state);
        if after != before {
            self.changed.notify_waiters();
        }
        if let Some(consumer) = consumer {
            consumer.wake();
        }
        result
    }

    pub fn status(&self) -> Status {
        self.lock().status()
    }

    /// Resolves once `condition` holds or the queue is dead.
    pub async fn until(self: Arc<Self>, condition: fn(Status) -> bool) -> Status {
        loop {
            let changed = self.changed.notified();
            let status = self.status();
            if status.dead || condition(status) {
                return status;
            }
            changed.await;
        }
    }
}

/// The actor's end.
pub(crate) struct Producer {
    pub queue: Arc<Queue>,
}

impl Producer {
    pub fn push(&self, message: &impl prost::Message) {
        let length = message.encoded_len();
        let size = prost::length_delimiter_len(length) + length;
        let encode = |block: &mut Vec<u8>| {
            encode_varint(length as u64, block);
            message.encode_raw(block);
        };
        let new_block = || {
            let mut block = Vec::with_capacity(size);
            encode(&mut block);
            block
        };
        if size >= BLOCK {
            // Encoded outside the lock, which the consumer's thread needs for its other sockets' sake.
            if self.queue.update(|state| state.admit(size)) {
                let block = new_block();
                self.queue.update(|state| (!state.dead).then(|| state.append(block)));
            }
            return;
        }
        self.queue.update(|state| {
            if !state.admit(size) {
                return;
            }
            match state.blocks.back_mut().filter(|block| block.len() + size <= BLOCK) {
                Some(block) => encode(block),
                None => state.append(new_block()),
            }
            state.is_held = state.is_held || self.hold();
        });
    }

    /// Notes the queue for this thread's [`HeldWakes`], if it has one.
    fn hold(&self) -> bool {
        HELD.with_borrow_mut(|held| held.as_mut().map(|queues| queues.push(self.queue.clone())).is_some())
    }

    pub fn set_owed(&self, bytes: usize) {
        self.queue.update(|state| state.owed = bytes);
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.queue.update(|state| (state.finished, state.owed) = (true, 0));
    }
}

/// The socket's end.
pub(crate) struct Consumer {
    pub queue: Arc<Queue>,
    taken: usize,
}

impl Consumer {
    /// The next block of whole messages, or `None` after the last. Asking declares the previous block written.
    /// A queue that overflowed stays pending, so that a loss never looks like a clean end.
    pub fn poll_block(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        self.queue.update(|state| {
            state.queued = state.queued.saturating_sub(std::mem::take(&mut self.taken));
            if let Some(block) = state.blocks.pop_front() {
                self.taken = block.len();
                return Poll::Ready(Some(block.into()));
            }
            if state.dead {
                return Poll::Pending;
            }
            if state.finished {
                return Poll::Ready(None);
            }
            state.blocks.shrink_to(4);
            state.consumer = Some(cx.waker().clone());
            Poll::Pending
        })
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.queue.update(State::kill);
    }
}

/// Splits the first message off a block, or returns `None` if the block does not begin with a whole one.
pub(crate) fn split_message<'a>(block: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = prost::decode_length_delimiter(&mut *block).ok()?;
    block.split_off(..length)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;

    use super::*;

    fn poll(consumer: &mut Consumer) -> Poll<Option<Bytes>> {
        consumer.poll_block(&mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn a_block_counts_until_the_next_is_asked_for() {
        let (producer, mut consumer) = new(BLOCK, usize::MAX);
        producer.push(&vec![0u8; BLOCK]);
        let mut relieved = Box::pin(producer.queue.clone().until(|status| !status.congested));
        assert!(poll(&mut consumer).is_ready());
        assert!(relieved.as_mut().now_or_never().is_none());
        assert!(poll(&mut consumer).is_pending());
        assert!(relieved.now_or_never().unwrap().drained);
        producer.set_owed(usize::MAX);
        assert!(producer.queue.status().congested);
    }

    #[test]
    fn an_overflow_frees_the_queue_and_never_looks_like_an_end() {
        let (producer, mut consumer) = new(10, 100);
        (0..3).for_each(|_| producer.push(&vec![0u8; 40]));
        drop(producer);
        assert!(poll(&mut consumer).is_pending());
        let status = consumer.queue.status();
        assert!(status.overflowed && status.dead && !status.congested && consumer.queue.lock().blocks.is_empty());
    }

    #[test]
    fn held_wakes_come_when_the_outermost_hold_ends_or_the_queue_fills() {
        for (limit, size, is_woken_early) in [(usize::MAX, 10, false), (usize::MAX, BLOCK / 2, true), (10, 10, true)] {
            let (producer, mut consumer) = new(limit, usize::MAX);
            let is_asleep = || producer.queue.lock().consumer.is_some();
            assert!(poll(&mut consumer).is_pending() && is_asleep());
            let (outer, inner) = (hold_wakes(), hold_wakes());
            (0..2).for_each(|_| producer.push(&vec![0u8; size]));
            drop(inner);
            assert_eq!(is_asleep(), !is_woken_early);
            drop(outer);
            assert!(!is_asleep());
            while poll(&mut consumer).is_ready() {}
            producer.push(&vec![0u8; 1]);
            assert!(!is_asleep());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn messages_come_out_in_order_and_memory_stays_near_the_count(
            sizes in prop::collection::vec(prop_oneof![0..40usize, 0..2 * BLOCK], 0..60),
        ) {
            let (producer, mut consumer) = new(usize::MAX, usize::MAX);
            sizes.iter().for_each(|&size| producer.push(&vec![7u8; size]));
            drop(producer);
            let state = consumer.queue.lock();
            prop_assert!(state.blocks.iter().map(Vec::capacity).sum::<usize>() <= state.queued + BLOCK);
            drop(state);
            let mut seen = Vec::new();
            while let Poll::Ready(Some(block)) = poll(&mut consumer) {
                let mut block = &block[..];
                while !block.is_empty() {
                    seen.push(Vec::<u8>::decode(split_message(&mut block).unwrap()).unwrap().len());
                }
            }
            prop_assert_eq!(seen, sizes);
            prop_assert_eq!(consumer.queue.lock().queued, 0);
        }
    }
}
