//! The fetcher's settings.

/// The agent's settings for the fetcher. They reach it in its order.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Config {
    /// The absolute path of this agent's own folder of cached downloads. Empty means that nothing is cached.
    #[prost(bytes = "vec", tag = "1")]
    pub cache_dir: Vec<u8>,
    /// The most bytes that the cache holds.
    #[prost(uint64, tag = "2")]
    pub cache_size: u64,
    /// For how long a download may make no progress. Zero means for ever.
    #[prost(uint64, tag = "3", default = "60000")]
    pub stall_timeout_ms: u64,
    /// The absolute path of the folder in which relative paths start. Empty means that they are refused.
    #[prost(bytes = "vec", tag = "4")]
    pub frameworks_home: Vec<u8>,
    /// The most bytes that the archives of one container may unpack to.
    #[prost(uint64, tag = "5", default = "34359738368")]
    pub max_unpacked_bytes: u64,
    /// The most files, folders and links that they may hold.
    #[prost(uint64, tag = "6", default = "1000000")]
    pub max_unpacked_entries: u64,
}

impl Config {
    /// Forgets what an earlier run of the agent has cached.
    pub fn clear_cache(&self) {
        if let Err(error) = super::cache::Cache::open_existing(self).and_then(|cache| cache.clear())
            && error.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!("cannot use the fetcher's cache {:?}: {error}", crate::protocol::path(&self.cache_dir));
        }
    }

    /// The bytes that the cache holds.
    pub fn cache_used(&self) -> u64 {
        super::cache::Cache::open_existing(self).and_then(|cache| cache.used()).unwrap_or(0)
    }
}
