//! Hooks in Rust: implement [`Hook`], put it in a [`Registry`], and pass that to [`main_with_hooks`],
//! [`Master::start_with_hooks`] or [`Agent::start_with_hooks`].
//!
//! [`main_with_hooks`]: crate::main_with_hooks
//! [`Master::start_with_hooks`]: crate::Master::start_with_hooks
//! [`Agent::start_with_hooks`]: crate::Agent::start_with_hooks

mod changes;
pub(crate) mod load;
mod samples;
pub(crate) mod startup;
pub(crate) mod trial;

pub use mesolith_hooks::{Context, Hook, Parameters, Point, Points, Registry, Stop, Subject, Verdict, v1};
