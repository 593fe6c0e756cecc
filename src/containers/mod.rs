//! From an agent's flags to the settings of its containers.

mod docker;
mod fetcher;
mod isolation;

use mesolith_agent::Containers;

use crate::{Error, flags::Flags};

/// Checks the flags, and that this machine can do what they ask.
pub(crate) fn settings(flags: &Flags) -> Result<Containers, Error> {
    Ok(Containers {
        isolation: isolation::settings(flags)?,
        fetcher: fetcher::settings(flags)?,
        docker: docker::settings(flags)?,
        default_info: isolation::default_info(flags)?,
    })
}
