//! The scheduler's side: a handle for calls, a stream of events, and a task between them that keeps the subscription.

mod calls;
mod events;
mod framework;
mod link;
mod plan;
mod session;
mod terms;

pub use calls::SchedulerDriver;
pub use events::{Event, Events};
pub use framework::Framework;
pub use plan::{Plan, argv, shell};
