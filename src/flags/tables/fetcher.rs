//! The agent's flags for the fetcher.

use super::INTERNAL;
use crate::flags::{
    kind::{DURATION, SIZE, TEXT},
    row::{Flag, ignored, refused},
};

const NO_FETCHER_CACHE: &str = "the fetcher has no cache";

#[rustfmt::skip]
pub const FETCHER: &[Flag] = &[
    ignored("fetcher_cache_dir", TEXT, NO_FETCHER_CACHE).default("/tmp/mesos/fetch"),
    ignored("fetcher_cache_size", SIZE, NO_FETCHER_CACHE).default("2GB"),
    ignored("fetcher_stall_timeout", DURATION, INTERNAL).default("1mins"),
    ignored("hadoop_home", TEXT, "the fetcher does not use Hadoop"),
    refused("frameworks_home", TEXT, "the fetcher has no folder for relative paths"),
];
