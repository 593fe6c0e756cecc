//! The agent's flags for the fetcher.

use crate::flags::{
    kind::{COUNT, DURATION, Kind, SIZE, TEXT},
    row::{Flag, ignored, works},
};

#[rustfmt::skip]
pub const FETCHER: &[Flag] = &[
    works("fetcher_cache_dir", Kind::Folder, "Where the cache of downloads is, in a subfolder of this agent's own. Without it, in --work_dir."),
    works("fetcher_cache_size", SIZE, "The most that the cache of downloads holds. 0B turns it off.").default("2GB"),
    works("fetcher_stall_timeout", DURATION, "A download fails when nothing has arrived for this long. 0 means never.").default("1mins"),
    works("fetcher_max_unpacked_size", SIZE, "The most that the archives of one task or executor may unpack to.").default("32GB"),
    works("fetcher_max_unpacked_entries", COUNT, "The most files, folders and links that the archives of one task or executor may hold.").default("1000000"),
    works("frameworks_home", Kind::Form("FOLDER"), "The folder in which a URI that is a relative path starts."),
    ignored("hadoop_home", TEXT, "the fetcher does not use Hadoop"),
];
