//! The master's flags for its registry and for the election of a leader.

use super::{NO_MODULES, NO_ZOOKEEPER};
use crate::flags::{
    kind::{COUNT, DURATION, Kind::*, TEXT},
    row::{Flag, ignored, refused, works},
};

const NO_REGISTRY: &str = "there is one master, whose registry holds only weights and quota";

#[rustfmt::skip]
pub const ELECTION: &[Flag] = &[
    works("registry", OneOf(&["sqlite", "in_memory", "replicated_log"]), "Where weights and quota are kept: in \
        registry.db in --work_dir, or in memory. replicated_log means sqlite.").default("sqlite"),
    ignored("log_auto_initialize", Switch, NO_REGISTRY).default("true"),
    ignored("quorum", COUNT, NO_REGISTRY),
    ignored("registry_fetch_timeout", DURATION, NO_REGISTRY).default("1mins"),
    ignored("registry_store_timeout", DURATION, NO_REGISTRY).default("20secs"),
    refused("master_contender", TEXT, NO_MODULES),
    refused("registry_strict", Switch, NO_REGISTRY).default("false"),
    refused("zk", TEXT, NO_ZOOKEEPER),
];
