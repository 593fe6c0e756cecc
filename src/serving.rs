//! Reads the flags of the master's routes.

use mesolith_master::Serving;

use crate::flags::Flags;

pub(crate) fn read(flags: &Flags) -> Serving {
    Serving {
        max_subscribers: flags.get("max_operator_event_stream_subscribers"),
        per_framework_metrics: flags.get("publish_per_framework_metrics"),
    }
}
