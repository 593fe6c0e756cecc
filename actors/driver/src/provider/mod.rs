//! A resource provider's side: the driver, the task that keeps its subscription, and its unacknowledged operations.

mod driver;
mod operations;
mod session;

pub use driver::{ProviderEvent, ResourceProviderDriver};
pub use operations::end_operation;
