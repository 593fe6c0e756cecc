//! The reading end of an event stream that an adapter turns into another protocol.

use std::future::poll_fn;
use std::marker::PhantomData;

use mesolith_wire::Wire;

use crate::queue::{self, Consumer};

/// See [`EventSender::channel`](super::EventSender::channel). Dropping it closes the stream.
pub struct EventReceiver<E> {
    consumer: Consumer,
    event: PhantomData<fn() -> E>,
}

impl<E: Wire> EventReceiver<E> {
    pub(super) fn new(consumer: Consumer) -> Self {
        Self { consumer, event: PhantomData }
    }

    /// The next events, or `None` after the last. They count as unread until the next call. After an overflow it
    /// never resolves.
    pub async fn next(&mut self) -> Option<Vec<E>> {
        let block = poll_fn(|cx| self.consumer.poll_block(cx)).await?;
        let mut rest = &block[..];
        let events = std::iter::from_fn(|| queue::split_message(&mut rest));
        Some(events.map(|event| E::decode(event).expect("the sender has encoded it")).collect())
    }

    /// Whether the queued and owed bytes together are past the limit.
    pub fn is_congested(&self) -> bool {
        self.consumer.queue.status().congested
    }

    /// Resolves if so much was queued that all of it has been dropped, or once this is dropped.
    pub fn overflowed(&self) -> impl Future<Output = ()> + Send + 'static + use<E> {
        let queue = self.consumer.queue.clone();
        async { _ = queue.until(|_| false).await }
    }
}
