//! The flags that master and agent share.

use super::{FORMATS, INTERNAL, LEVELS, NO_MODULES};
use crate::flags::{
    kind::{COUNT, DURATION, Kind::*, TEXT},
    row::{Flag, ignored, refused, works},
};

#[rustfmt::skip]
pub const DAEMON: &[Flag] = &[
    works("ip", Ip, "The address to listen on; 0.0.0.0 is all. Without it the daemon listens on 127.0.0.1, or on all \
        if it is started under a mesos-* name or with --zk, or if its --master is not a loopback address."),
    works("ip_discovery_command", Form("COMMAND"), "A shell command that prints the address, in place of --ip."),
    works("advertise_ip", Ip, "The address that others are told to use, if it is not the one listened on."),
    works("advertise_port", Between(1, 65535), "The port that others are told to use, if it is not the one \
        listened on."),
    works("hostname", Form("NAME"), "What the daemon calls its host."),
    works("hostname_lookup", Switch, "Without --hostname, look up the name of the advertised address. If this is off, \
        the address is the name.").default("true"),
    works("domain", Json, "The daemon's region and zone, as a DomainInfo. Agents outside the master's region are \
        offered only to frameworks that are REGION_AWARE."),
    works("max_request_size", Size(1 << 10, 1 << 30), "The largest request body, from 1KB to 1GB.").default("16MB"),
    works("max_stream_buffer", Size(1 << 10, 1 << 30), "How much may wait for one reader of events before it is \
        disconnected, from 1KB to 1GB.").default("8MB"),
    works("libprocess", Switch, "Serve schedulers and executors on the v0 protocol of libmesos.").default("true"),
    works("libprocess_networks", Form("NETWORKS"), "Where else a v0 driver may ask to be answered than at the address \
        that its message came from: addresses or networks with commas between, such as 10.0.0.0/8."),
    works("zk_session_timeout", DURATION, "The session timeout to ask ZooKeeper for. A leader that is silent for so \
        long is replaced.").default("10secs"),
    super::hooks::HOOKS,
    super::hooks::MODULES,
    super::hooks::MODULES_DIR,
    works("logging_level", LEVELS, "The lowest level that is logged.").default("INFO"),
    works("log_format", FORMATS, "Log lines of text, or a JSON object on each line.").default("text"),
    works("log_dir", Folder, "Also append the log to mesolith-master.log or mesolith-agent.log in this folder."),
    works("external_log_file", File, "A file that something else writes the log to. /files serves it, in place \
        of the one in --log_dir."),
    works("quiet", Switch, "Log nothing but errors to stderr. The file in --log_dir still gets all.").default("false"),

    ignored("initialize_driver_logging", Switch, INTERNAL).default("true"),
    ignored("logbufsecs", COUNT, INTERNAL).default("0"),
    ignored("memory_profiling", Switch, INTERNAL).default("false"),

    refused("firewall_rules", Json, "Mesolith cannot switch endpoints off"),
    refused("master_detector", TEXT, NO_MODULES),
];
