//! The executor's side: callbacks on the caller's thread, and the connection to the agent on a thread of its own.

mod callbacks;
mod driver;
mod environment;
mod exports;
mod ledger;
mod session;
mod shared;

pub use callbacks::Executor;
pub use driver::ExecutorDriver;
pub use exports::ExportRefusal;
