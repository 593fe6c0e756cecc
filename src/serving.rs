//! Reads the flags of the master's routes.

use mesolith_master::{RateLimits, Serving};

use crate::{Error, flags::Flags};

pub(crate) fn read(flags: &Flags) -> Result<Serving, Error> {
    let limits = |text: &str| if text.trim().is_empty() { Ok(RateLimits::default()) } else { text.parse() };
    Ok(Serving {
        max_subscribers: flags.get("max_operator_event_stream_subscribers"),
        per_framework_metrics: flags.get("publish_per_framework_metrics"),
        rate_limits: flags.read("rate_limits", limits)?,
    })
}
