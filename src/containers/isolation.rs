//! The flags of isolation.

use mesolith_containerizer::isolation::Config;

use crate::{Error, flags::Flags};

pub(super) fn settings(_flags: &Flags) -> Result<Config, Error> {
    Ok(Config::default())
}

pub(super) fn default_info(_flags: &Flags) -> Result<Option<mesolith_wire::v1::ContainerInfo>, Error> {
    Ok(None)
}
