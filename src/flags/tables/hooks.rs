//! The flags that choose hooks, and those of `mesolith hooks try`.

use super::{FORMATS, LEVELS};
use crate::flags::{
    kind::Kind::*,
    row::{Flag, Table, works},
};

pub static HOOKS_TRY: Table = Table {
    command: "hooks try",
    usage: "--hooks=NAME,... [--modules=FILE] [FLAGS]",
    about: "Runs hooks on a made-up task, with no cluster, and shows what they change at each of their points. The \
        hooks themselves are real, and do what they always do. The exit status is 1 if one vetoes or fails.",
    reads_variables: false,
    parts: &[&[HOOKS.required(), MODULES, MODULES_DIR], OWN, super::tls::FILES],
};

pub const HOOKS: Flag =
    works("hooks", List, "The hooks to run, in order: names from --modules, or audit, policy and stamp.");
pub const MODULES: Flag = works("modules", Document, "Defines hooks, as docs/hooks.md describes.");
pub const MODULES_DIR: Flag = works("modules_dir", Form("FOLDER"), "Each *.json file here is read like --modules.");

#[rustfmt::skip]
const OWN: &[Flag] = &[
    works("task", Document, "The TaskInfo to launch. Its ids, name, resources and command are made up if it has none."),
    works("points", List, "Run no other points than these."),
    works("logging_level", LEVELS, "The lowest level that is logged.").default("INFO"),
    works("log_format", FORMATS, "Log lines of text, or a JSON object on each line.").default("text"),
];
