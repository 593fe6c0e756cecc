//! Those who read a container's output.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{Stream, stream};
use mesolith_model::units::duration_to_wire;
use mesolith_wire::v1::agent::{
    ProcessIo,
    process_io::{self, Control, Data, control},
};
use tokio::{sync::mpsc, time::timeout};

/// The most bytes in one message.
pub(crate) const CHUNK: usize = 32 << 10;

/// How many messages may wait for one reader.
const QUEUE: usize = 8;
const MOST_READERS: usize = 16;

/// How many of the latest bytes are kept for the next reader, while there is none.
const BACKLOG: usize = 64 << 10;

/// How long a reader other than the session's own may hold up the program.
const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps proxies from closing a silent stream.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

/// Leads to one reader, whose stream ends when the last of these is dropped.
pub(crate) type Feed = mpsc::Sender<ProcessIo>;

#[derive(Default)]
pub(crate) struct Audience(Mutex<Seats>);

#[derive(Default)]
struct Seats {
    /// Each with how long it is waited for.
    readers: Vec<(Feed, Duration)>,
    backlog: VecDeque<ProcessIo>,
    backlog_bytes: usize,
    is_dismissed: bool,
}

/// The messages for one reader, with heartbeats between them.
pub(crate) fn channel() -> (Feed, impl Stream<Item = ProcessIo>) {
    let (feed, messages) = mpsc::channel(QUEUE);
    let next = async |mut messages: mpsc::Receiver<_>| {
        let message = timeout(HEARTBEAT_INTERVAL, messages.recv()).await.unwrap_or_else(|_| Some(heartbeat()))?;
        Some((message, messages))
    };
    (feed, stream::unfold(messages, next))
}

pub(crate) fn data(kind: process_io::data::Type, bytes: &[u8]) -> ProcessIo {
    let data = Some(Data { r#type: Some(kind.into()), data: Some(bytes.into()) });
    ProcessIo { r#type: Some(process_io::Type::Data.into()), data, control: None }
}

fn heartbeat() -> ProcessIo {
    let heartbeat = Some(control::Heartbeat { interval: Some(duration_to_wire(HEARTBEAT_INTERVAL)) });
    let control = Some(Control { r#type: Some(control::Type::Heartbeat.into()), tty_info: None, heartbeat });
    ProcessIo { r#type: Some(process_io::Type::Control.into()), data: None, control }
}

fn size(message: &ProcessIo) -> usize {
    message.data.as_ref().map_or(0, |own| own.data().len())
}

impl Audience {
    fn seats(&self) -> MutexGuard<'_, Seats> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds the reader of a session, who misses nothing however slow it is.
    pub fn seat_owner(&self, feed: Feed) {
        self.seats().readers.push((feed, Duration::MAX));
    }

    /// Adds another reader, and returns what it must be sent first. There may be no room.
    pub fn seat(&self, feed: Feed) -> Result<VecDeque<ProcessIo>, String> {
        let mut seats = self.seats();
        seats.readers.retain(|(feed, _)| !feed.is_closed());
        if seats.readers.len() >= MOST_READERS {
            return Err(format!("{MOST_READERS} readers are attached to it already"));
        }
        if !seats.is_dismissed {
            seats.readers.push((feed, PATIENCE));
        }
        seats.backlog_bytes = 0;
        Ok(std::mem::take(&mut seats.backlog))
    }

    pub(super) async fn publish(&self, message: ProcessIo) {
        let readers = self.seats().readers_or_keep(&message);
        for (feed, patience) in readers {
            if feed.send_timeout(message.clone(), patience).await.is_err() {
                self.seats().readers.retain(|(other, _)| !other.same_channel(&feed));
            }
        }
    }

    /// Ends all streams after what is queued.
    pub(super) fn dismiss(&self) {
        let mut seats = self.seats();
        seats.readers.clear();
        seats.is_dismissed = true;
    }
}

impl Seats {
    fn readers_or_keep(&mut self, message: &ProcessIo) -> Vec<(Feed, Duration)> {
        self.readers.retain(|(feed, _)| !feed.is_closed());
        if self.readers.is_empty() {
            self.backlog_bytes += size(message);
            self.backlog.push_back(message.clone());
            while self.backlog_bytes > BACKLOG {
                self.backlog_bytes -= self.backlog.pop_front().as_ref().map_or(0, size);
            }
        }
        self.readers.clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    fn chunk(byte: u8) -> ProcessIo {
        data(process_io::data::Type::Stdout, &[byte; CHUNK])
    }

    #[tokio::test]
    async fn without_readers_only_the_latest_output_is_kept_and_readers_are_counted() {
        let audience = Audience::default();
        for byte in 0..10 {
            audience.publish(chunk(byte)).await;
        }
        let (feeds, _streams): (Vec<_>, Vec<_>) = (0..MOST_READERS).map(|_| channel()).unzip();
        let backlogs: Vec<_> = feeds.into_iter().flat_map(|feed| audience.seat(feed).unwrap()).collect();
        assert_eq!(backlogs, [chunk(8), chunk(9)]);
        assert!(audience.seat(channel().0).is_err());
    }

    #[tokio::test]
    async fn the_owner_of_a_session_holds_up_its_output_and_misses_none() {
        let (audience, (feed, messages)) = (Audience::default(), channel());
        audience.seat_owner(feed);
        let passed = (0..100).take_while(|_| audience.publish(chunk(0)).now_or_never().is_some()).count();
        audience.dismiss();
        assert_eq!((passed, messages.count().await), (QUEUE, QUEUE));
    }
}
