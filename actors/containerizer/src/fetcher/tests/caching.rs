use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    sync::atomic::{AtomicUsize, Ordering},
};

use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::TempDir;

use crate::fetcher::{
    Config,
    cache::{Cache, Key, Lookup},
};

fn config(folder: &TempDir) -> Config {
    Config { cache_dir: folder.path().join("cache").into_os_string().into_vec(), cache_size: 10, ..Config::default() }
}

fn content(text: &str) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn hit(cache: &Cache, key: &Key) -> Option<String> {
    match cache.look_up(key).unwrap() {
        Lookup::Hit(file) => Some(io::read_to_string(file).unwrap()),
        Lookup::Miss(_) => None,
    }
}

#[test]
fn an_entry_is_its_users_alone_and_goes_when_the_cache_is_cleared() {
    let folder = tempfile::tempdir().unwrap();
    let (config, mine) = (config(&folder), Key::new(1, "uri"));
    let cache = Cache::open(&config).unwrap();
    cache.insert(&mine, &content("text")).unwrap();
    assert_eq!((hit(&cache, &mine), hit(&cache, &Key::new(2, "uri"))), (Some("text".into()), None));
    config.clear_cache();
    assert_eq!((hit(&cache, &mine), config.cache_used()), (None, 0));
}

#[test]
fn of_many_who_want_one_entry_one_downloads_it() {
    let (folder, downloads) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
    let fetch = || {
        let (cache, key) = (Cache::open(&config(&folder)).unwrap(), Key::new(1, "uri"));
        if let Lookup::Miss(_turn) = cache.look_up(&key).unwrap() {
            downloads.fetch_add(1, Ordering::Relaxed);
            cache.insert(&key, &content("text")).unwrap();
        }
    };
    std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(fetch))));
    assert_eq!(downloads.into_inner(), 1);
}

#[test]
fn the_room_that_a_killed_fetcher_had_claimed_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, part) = (Cache::open(&config(&folder)).unwrap(), folder.path().join("cache/1-0.part"));
    fs::write(&part, "12345678").unwrap();
    let writer = File::open(&part).unwrap();
    writer.lock().unwrap();
    let insert = || cache.insert(&Key::new(1, "uri"), &content("text"));
    assert!(insert().unwrap_err().to_string().starts_with("there is no room for 4 bytes"));
    writer.unlock().unwrap();
    insert().unwrap();
    assert_eq!((cache.used().unwrap(), part.exists()), (4, false));
}

#[test]
fn a_folder_that_others_can_enter_or_a_link_is_not_used() {
    let folder = tempfile::tempdir().unwrap();
    let (path, elsewhere) = (folder.path().join("cache"), folder.path().join("elsewhere"));
    fs::create_dir(&path).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    assert!(Cache::open(&config(&folder)).is_err());
    fs::set_permissions(&path, Permissions::from_mode(0o700)).unwrap();
    assert!(Cache::open(&config(&folder)).is_ok());
    fs::rename(&path, &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &path).unwrap();
    assert!(Cache::open(&config(&folder)).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn it_holds_what_was_used_last_and_fits(lengths in prop::collection::vec(0..12usize, 0..30)) {
        let folder = tempfile::tempdir().unwrap();
        let (cache, mut model) = (Cache::open(&config(&folder)).unwrap(), Vec::new());
        for length in lengths {
            let text = "x".repeat(length);
            let key = Key::new(1, &text);
            prop_assert_eq!(hit(&cache, &key), model.contains(&length).then(|| text.clone()));
            prop_assert_eq!(cache.insert(&key, &content(&text)).is_ok(), length <= 10);
            model.retain(|other| *other != length);
            model.extend((length <= 10).then_some(length));
            while model.iter().sum::<usize>() > 10 {
                model.remove(0);
            }
            prop_assert_eq!(config(&folder).cache_used(), model.iter().sum::<usize>() as u64);
        }
    }
}
