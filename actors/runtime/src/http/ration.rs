//! Bounds the warnings that anybody can cause, so that one peer can neither fill the log nor bury another's lines.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);
const LINES_A_MINUTE: u32 = 60;
/// Further addresses share one ration.
const MOST_PEERS: usize = 100;

static RATION: Mutex<Ration> = Mutex::new(Ration { start: None, lines: BTreeMap::new() });

struct Ration {
    start: Option<Instant>,
    lines: BTreeMap<Option<IpAddr>, u32>,
}

impl Ration {
    /// Counts a line, and returns its number in this minute.
    fn take(&mut self, peer: Option<IpAddr>, now: Instant) -> u32 {
        if self.start.is_none_or(|start| now.duration_since(start) >= MINUTE) {
            *self = Self { start: Some(now), lines: BTreeMap::new() };
        }
        let key = peer.filter(|_| self.lines.len() < MOST_PEERS || self.lines.contains_key(&peer));
        let count = self.lines.entry(key).or_default();
        *count = count.saturating_add(1);
        *count
    }
}

/// Logs what a peer without a proven principal has caused: as a warning while its ration lasts, and then at DEBUG.
pub fn warn_of_stranger(peer: Option<IpAddr>, principal: Option<&str>, line: impl Display) {
    let number = RATION.lock().unwrap_or_else(PoisonError::into_inner).take(peer, Instant::now());
    let peer = peer.map(tracing::field::display);
    match number {
        ..LINES_A_MINUTE => tracing::warn!(principal, peer, "{line}"),
        LINES_A_MINUTE => tracing::warn!(principal, peer, "{line} (this minute's further such lines are at DEBUG)"),
        _ => tracing::debug!(principal, peer, "{line}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_peer_has_its_own_count_for_a_minute_until_there_are_too_many() {
        let (mut ration, start) = (Ration { start: None, lines: BTreeMap::new() }, Instant::now());
        let mut take =
            |last: u8, seconds| ration.take(Some([10, 0, 0, last].into()), start + Duration::from_secs(seconds));
        assert_eq!([take(0, 0), take(0, 1), take(1, 59)], [1, 2, 1]);
        assert!((2..MOST_PEERS as u8).all(|last| take(last, 59) == 1));
        assert_eq!([take(200, 59), take(201, 59), take(0, 59)], [1, 2, 3]);
        assert_eq!([take(0, 60), take(201, 60)], [1, 1]);
    }
}
