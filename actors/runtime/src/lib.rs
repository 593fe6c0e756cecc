//! Deadlines, metrics, the HTTP server, the link and the store that Mesolith's actors share.

mod alarm;
mod deadlines;
pub mod metrics;
mod time;

pub use alarm::{Alarm, Wake};
pub use deadlines::Deadlines;
pub use time::{Clock, Time};
