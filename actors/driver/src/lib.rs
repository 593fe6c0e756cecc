//! Drivers for writing Mesos frameworks in Rust. They speak the v1 HTTP APIs, to Mesolith and to Apache Mesos.
//!
//! A **scheduler** is offered resources and launches tasks on them: see [`SchedulerDriver`]. An **executor** is a
//! program that an agent starts to run a framework's tasks: see [`Executor`]. Tasks that are plain commands need none.
//! A **resource provider** adds resources such as disks to an agent: see [`ResourceProviderDriver`].
//!
//! This scheduler runs one command:
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use mesolith_driver::{Error, Event, Framework, Plan, SchedulerDriver, TaskStateExt, shell};
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), Error> {
//!     let (driver, mut events) = SchedulerDriver::connect("127.0.0.1:5050".parse()?, Framework::new("hello")).await?;
//!     let needs = "cpus:0.1;mem:32".parse()?;
//!     let mut launched = false;
//!     while let Some(event) = events.next().await? {
//!         match event {
//!             Event::Offers(offers) => {
//!                 for offer in offers {
//!                     let mut plan = Plan::new(&offer);
//!                     if !launched && let Some(task) = plan.add_task("hello", &needs) {
//!                         task.command = Some(shell("echo hello"));
//!                         launched = true;
//!                     }
//!                     driver.launch(plan, Duration::from_secs(5)).await?;
//!                 }
//!             }
//!             Event::Update(status) if status.state().is_terminal() => driver.teardown().await?,
//!             _ => {}
//!         }
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The drivers connect directly, whatever `http_proxy` says. On a closed cluster they take a credential and the
//! settings of TLS from the environment: see [`Access`].

mod access;
mod error;
mod executor;
mod http;
mod line;
mod provider;
mod sandbox;
mod scheduler;

pub use access::{Access, CREDENTIAL_VARIABLE, TRUSTED_HOSTS_VARIABLE, read_credential};
pub use error::Error;
pub use executor::{Executor, ExecutorDriver, ExportRefusal};
pub use line::Verdict;
pub use mesolith_access::Credential;
pub use mesolith_detector::{Detector, Hosts};
pub use mesolith_model::{OperationStateExt, Quantities, Resources, TaskStateExt};
pub use mesolith_tls::{Client as Tls, Settings as TlsSettings};
pub use mesolith_wire::v1::{self, TaskId, TaskInfo, TaskState, TaskStatus};
pub use provider::{ProviderEvent, ResourceProviderDriver, end_operation};
pub use sandbox::{AgentFiles, Sandbox};
pub use scheduler::{Event, Events, Framework, Plan, SchedulerDriver, argv, shell};
pub use serde_json::{self, json};
