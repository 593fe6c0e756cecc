//! Reads the flags of the v0 protocol.

use mesolith_libprocess::Settings;

use crate::{Error, flags::Flags, security::Security};

pub(crate) fn read(flags: &Flags, security: &Security) -> Result<Settings, Error> {
    Ok(Settings {
        is_on: flags.get("libprocess"),
        networks: flags.read("libprocess_networks", str::parse)?,
        tls: security.tls().map(|server| server.client().clone()),
    })
}
