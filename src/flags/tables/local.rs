//! The flags of `mesolith local`.

use super::{FORMATS, LEVELS};
use crate::{
    flags::{
        kind::{Kind::*, PORT},
        row::{Flag, Table, works},
    },
    local::MOST_AGENTS,
};

pub static LOCAL: Table = Table {
    command: "local",
    usage: "[FLAGS]",
    about: "Runs a master and agents in one process, on loopback. Ctrl-C ends the cluster and its tasks.",
    reads_variables: false,
    parts: &[OWN],
};

#[rustfmt::skip]
const OWN: &[Flag] = &[
    works("agents", Between(1, MOST_AGENTS as u64), "How many agents to run, up to 100.").default("1"),
    works("port", PORT, "The master's port; 0 is any. Without the flag it is 5050 if that is free, and else any."),
    works("work_dir", Folder, "Keep sandboxes here, and not in a temporary folder that is removed at the end."),
    works("resources", Form("RESOURCES"), "What each agent offers, such as cpus:4;mem:8192. The rest is detected."),
    works("docker", Switch, "Also run tasks that have an image, on this machine's Docker daemon.").default("false"),
    works("secure", Folder, "Close the cluster with the files that `mesolith secure init` has written here."),
    works("logging_level", LEVELS, "The lowest level that is logged.").default("WARNING"),
    works("log_format", FORMATS, "Log lines of text, or a JSON object on each line.").default("text"),
];
