//! Lets only a few large exports be read and checked at once. The others wait with their bodies unread, so that they
//! take neither memory nor the time of the HTTP workers, which also carry status updates.

use std::sync::Arc;

use mesolith_runtime::http::Refusal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many bytes of large exports may be under way.
const WIDTH: usize = 1 << 20;
/// What a turn counts as at least, which bounds the number of turns.
const LEAST: usize = WIDTH / 16;

/// Hands out turns in the order of arrival.
#[derive(Clone)]
pub(crate) struct Gate(Arc<Semaphore>);

/// The right to work on one large export. It is held until the store has answered.
#[derive(Debug)]
pub struct Turn {
    _permit: OwnedSemaphorePermit,
}

impl Default for Gate {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(WIDTH)))
    }
}

impl Gate {
    pub async fn enter(&self, size: usize) -> Result<Turn, Refusal> {
        let permit = self.0.clone().acquire_many_owned(size.clamp(LEAST, WIDTH) as u32).await;
        permit.map(|_permit| Turn { _permit }).map_err(Refusal::stopping)
    }
}
