//! The flags of Docker.

use mesolith_containerizer::docker::Config;

use crate::{Error, flags::Flags};

pub(super) fn settings(_flags: &Flags) -> Result<Option<Config>, Error> {
    Ok(None)
}
