//! The flags of the fetcher.

use std::{
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    time::Duration,
};

use mesolith_containerizer::fetcher::Config;

use crate::{Error, flags::Flags};

pub(super) fn settings(flags: &Flags) -> Result<Config, Error> {
    let folder = |name| {
        let given = flags.text(name).filter(|text| !text.is_empty());
        given.map(std::path::absolute).transpose().map_err(|error| flags.error(name, error))
    };
    let work_dir = folder("work_dir")?.unwrap_or_default();
    let cache_dir = match folder("fetcher_cache_dir")? {
        Some(shared) if shared.exists() && !shared.is_dir() => {
            return Err(flags.error("fetcher_cache_dir", "it exists, and is not a folder"));
        }
        Some(shared) => shared.join(own_name(&work_dir)),
        None => work_dir.join("fetcher_cache"),
    };
    let bytes = |path: PathBuf| path.into_os_string().into_vec();
    let stall_timeout = flags.get::<Duration>("fetcher_stall_timeout").as_nanos().div_ceil(1_000_000);
    Ok(Config {
        cache_dir: bytes(cache_dir),
        cache_size: flags.get::<usize>("fetcher_cache_size") as u64,
        stall_timeout_ms: stall_timeout.try_into().unwrap_or(u64::MAX),
        frameworks_home: bytes(folder("frameworks_home")?.unwrap_or_default()),
        max_unpacked_bytes: flags.get::<usize>("fetcher_max_unpacked_size") as u64,
        max_unpacked_entries: flags.get::<u32>("fetcher_max_unpacked_entries").into(),
    })
}

/// Differs between the agents of a machine. The hash is FNV-1a, so that the next version finds the same folder.
fn own_name(work_dir: &Path) -> String {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let path = PathBuf::from_iter(work_dir.components());
    format!("agent-{:016x}", path.as_os_str().as_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tests::agent;

    #[test]
    fn the_defaults_of_the_flags_are_those_of_the_library() {
        let config = settings(&agent(&[]).unwrap()).unwrap();
        assert!(config.cache_dir.ends_with(b"/fetcher_cache"));
        assert_eq!(Config { cache_dir: Vec::new(), ..config }, Config { cache_size: 2 << 30, ..Config::default() });
    }

    #[test]
    fn a_file_in_place_of_the_cache_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let flags = agent(&[&format!("--fetcher_cache_dir={}", file.path().display())]).unwrap();
        assert!(settings(&flags).unwrap_err().0.ends_with("it exists, and is not a folder"));
    }
}
