//! The master's flags for its registry and for the election of a leader.

use super::NO_MODULES;
use crate::flags::{
    kind::{COUNT, INTERVAL, Kind::*, TEXT},
    row::{Flag, ignored, refused, works},
};

#[rustfmt::skip]
pub const ELECTION: &[Flag] = &[
    works("zk", Form("URL"), "Makes this one of several masters: zk://[USER:PASSWORD@]HOST:PORT,.../PATH. ZooKeeper \
        then elects the leader and holds the registry."),
    works("registry", OneOf(&["sqlite", "in_memory", "replicated_log"]), "Where agents, frameworks, quota, weights and \
        maintenance are kept. Unless this is in_memory, it is ZooKeeper with --zk, and else registry.db in \
        --work_dir.").default("sqlite"),
    works("registry_fetch_timeout", INTERVAL, "How long a new leader may take to read the registry from ZooKeeper \
        before it makes way for another.").default("1mins"),
    works("registry_store_timeout", INTERVAL, "How long a write to the registry in ZooKeeper may take before the \
        leader steps down.").default("20secs"),
    ignored("log_auto_initialize", Switch, "a registry is created when it is first needed").default("true"),
    ignored("quorum", COUNT, "with --zk, ZooKeeper holds the registry and has a quorum of its own"),
    refused("master_contender", TEXT, NO_MODULES),
    refused("registry_strict", Switch, "agents that the registry does not know may always register").default("false"),
];
