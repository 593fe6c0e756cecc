//! Reads the flags of the v0 protocol.

use mesolith_libprocess::Settings;

use crate::{Error, flags::Flags};

pub(crate) fn read(flags: &Flags) -> Result<Settings, Error> {
    Ok(Settings { is_on: flags.get("libprocess"), networks: flags.read("libprocess_networks", str::parse)? })
}
