//! The Mesolith agent.
//!
//! It owns the tasks and executors of one machine and their status updates, and serves the executor API and the
//! sandboxes. It takes orders from the master, calls from executors, events from the containerizer and reports from the
//! provider manager, and sends reports, events and commands back, each only after what it depends on is stored.
//! [`start`] runs it; [`Agent`] is the state inside, which has no I/O and no clock.

mod actor;
mod channels;
mod config;
mod console;
mod dialer;
mod disk;
mod http;
mod outbox;
mod running;
mod state;
mod stores;
mod tls;
mod usage;
mod watches;

pub use config::{Config, Containers, Recovery};
pub use outbox::Outbox;
pub use running::{Running, start};
pub use state::{Agent, Effect, Life, ProbeId, Reconfiguration, RecoveryError, Stored, StreamId};
pub use stores::StartError;
pub use tls::publish_authorities;
