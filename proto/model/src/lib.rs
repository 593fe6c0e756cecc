//! The values of a Mesolith cluster, checked once where they come in.
//!
//! [`mesolith_wire`] holds what a client may send. This crate holds what the actors may rely on: an id is a safe
//! folder name, resources are exact and in one format, and a task is complete. It does no I/O.
//!
//! ```
//! use mesolith_model::Resources;
//!
//! let mut free: Resources = "cpus:4;ports:[80-90]".parse()?;
//! assert!(free.take(&"cpus:0.1;ports:[85-85]".parse()?));
//! assert_eq!(free.to_string(), "cpus:3.9;ports:[80-84, 86-90]");
//! # Ok::<(), mesolith_model::Invalid>(())
//! ```

mod attributes;
mod call;
mod constraints;
mod domain;
pub mod executor;
mod framework;
mod id;
mod invalid;
pub mod legacy;
pub mod link;
mod node;
mod operation;
mod policy;
mod resources;
mod role;
pub mod scheduler;
mod spelling;
mod task;
pub mod units;
mod value;

pub use attributes::Attributes;
pub use call::{CallError, call_type};
pub use constraints::{Constraints, Profile};
pub use domain::Domain;
pub use framework::{Capability, Framework};
pub use id::{AgentId, ContainerId, ExecutorId, FrameworkId, OfferId, OperationId, ResourceProviderId, Run, TaskId};
pub use invalid::{Invalid, quoted};
pub use node::{MESOLITH_VERSION, MESOS_VERSION, Node};
pub use operation::{Claim, Conversion, Ledger, Operation, OperationStateExt, named_resources};
pub use policy::{Quota, Weight};
pub use resources::{Amount, Format, Name, Quantities, Reservation, Resource, Resources};
pub use role::Role;
pub use spelling::nearest;
pub use task::{
    ExecutorSpec, GroupSpec, Program, Runner, Task, TaskCounts, TaskSpec, TaskStateExt, check, conceal_executor,
    container, docker, mount_point,
};
pub use value::{Ranges, Scalar, Set};
