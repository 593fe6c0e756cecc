//! The hooks that run outside the daemon.

mod program;
mod webhook;

pub use program::{Program, Supervisor};
pub use webhook::Webhook;
