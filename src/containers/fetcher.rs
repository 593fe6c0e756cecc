//! The flags of the fetcher.

use mesolith_containerizer::fetcher::Config;

use crate::{Error, flags::Flags};

pub(super) fn settings(_flags: &Flags) -> Result<Config, Error> {
    Ok(Config::default())
}
