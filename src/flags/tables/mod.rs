//! Every flag of every subcommand. Together the daemons' tables hold all flags of Mesos 1.12.

mod agent;
mod daemon;
mod docker;
mod election;
mod fetcher;
mod hooks;
mod isolation;
mod local;
mod master;
mod security;
mod tls;

pub use self::{agent::AGENT, hooks::HOOKS_TRY, local::LOCAL, master::MASTER};

const INTERNAL: &str = "it tunes the internals of Mesos";
const NO_MODULES: &str = "Mesolith loads no C++ modules";

const LEVELS: super::Kind = super::Kind::OneOf(&["DEBUG", "INFO", "WARNING", "ERROR"]);
const FORMATS: super::Kind = super::Kind::OneOf(&["text", "json"]);
