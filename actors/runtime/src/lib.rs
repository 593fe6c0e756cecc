//! What Mesolith's actors share: time, deadlines and metrics.
//!
//! Cargo features add the HTTP server (`http`), the link between master and agent (`link`) and the SQLite writer
//! (`store`).

mod alarm;
mod deadlines;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "link")]
pub mod link;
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
pub use time::{Clock, Time};
