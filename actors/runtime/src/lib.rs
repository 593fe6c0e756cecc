//! What Mesolith's actors share: time, deadlines, metrics, and the reading of sandboxes.
//!
//! Cargo features add the HTTP server (`http`), the link between master and agent (`link`) and the SQLite writer
//! (`store`).

mod alarm;
mod deadlines;
pub mod files;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "link")]
pub mod link;
#[cfg(feature = "http")]
pub mod logging;
pub mod metrics;
#[cfg(feature = "http")]
mod queue;
#[cfg(feature = "store")]
pub mod store;
#[cfg(feature = "http")]
mod tcp;
mod time;

pub use alarm::{Alarm, Wake};
pub use deadlines::Deadlines;
#[cfg(feature = "http")]
pub use queue::{HeldWakes, hold_wakes};
pub use time::{Clock, Time};
