use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn sandbox() -> (tempfile::TempDir, PathBuf) {
    let runs = tempfile::tempdir().unwrap();
    let sandbox = runs.path().canonicalize().unwrap().join("run");
    fs::create_dir_all(sandbox.join("logs")).unwrap();
    fs::write(sandbox.join("logs/out"), "0123456789").unwrap();
    fs::write(runs.path().join("run-secret"), "secret").unwrap();
    (runs, sandbox)
}

fn error(sandbox: &Path, relative: &str) -> FileError {
    read(sandbox, Path::new(relative), Some(0), 10).unwrap_err()
}

#[test]
fn a_read_gives_the_size_and_the_part_that_exists() {
    let (_runs, sandbox) = sandbox();
    let cases = [(None, 5, ""), (Some(2), 3, "234"), (Some(8), usize::MAX, "89"), (Some(u64::MAX), 1, "")];
    for (offset, length, data) in cases {
        let chunk = read(&sandbox, Path::new("logs/out"), offset, length).unwrap();
        assert_eq!(chunk, Chunk { size: 10, data: data.into() });
    }
}

#[test]
fn links_that_stay_inside_are_followed() {
    let (runs, sandbox) = sandbox();
    symlink("../logs/./out", sandbox.join("logs/relative")).unwrap();
    symlink(sandbox.join("logs"), sandbox.join("logs/absolute")).unwrap();
    symlink("run", runs.path().join("latest")).unwrap();
    for path in ["logs/relative", "logs/absolute/out", "./logs/../logs/out"] {
        assert_eq!(read(&runs.path().join("latest"), Path::new(path), None, 0).unwrap().size, 10, "{path}");
    }
}

#[test]
fn no_path_or_link_leads_outside() {
    let (runs, sandbox) = sandbox();
    symlink("..", sandbox.join("up")).unwrap();
    symlink(runs.path().join("run-secret"), sandbox.join("absolute")).unwrap();
    symlink(sandbox.join("../run-secret"), sandbox.join("through")).unwrap();
    for path in ["../run-secret", "logs/../../run-secret", "up/run-secret", "absolute", "through", "/logs/out"] {
        assert!(matches!(error(&sandbox, path), FileError::Outside), "{path}");
    }
}

#[test]
fn only_regular_files_are_read() {
    let (_runs, sandbox) = sandbox();
    rustix::fs::mknodat(rustix::fs::CWD, sandbox.join("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    symlink("loop", sandbox.join("loop")).unwrap();
    for path in ["pipe", "logs", ""] {
        assert!(matches!(error(&sandbox, path), FileError::NotAFile), "{path}");
    }
    for path in ["missing", "logs/out/below", "nul\0"] {
        assert!(matches!(error(&sandbox, path), FileError::NotFound), "{path}");
    }
    assert!(matches!(error(&sandbox, "loop"), FileError::Io(_)));
}

#[test]
fn a_listing_is_sorted_describes_links_as_links_and_stays_inside() {
    let (_runs, sandbox) = sandbox();
    symlink("..", sandbox.join("above")).unwrap();
    symlink("logs", sandbox.join("near")).unwrap();
    let root = Root::open(&sandbox).unwrap();
    let list = |path: &str| {
        let describe = |entry: Entry| (entry.name.into_string().unwrap(), FileType::from_raw_mode(entry.stat.st_mode));
        root.list(Path::new(path)).map(|entries| entries.into_iter().map(describe).collect::<Vec<_>>())
    };
    let top = [("above", FileType::Symlink), ("logs", FileType::Directory), ("near", FileType::Symlink)];
    assert_eq!(list("").unwrap(), top.map(|(name, kind)| (name.to_owned(), kind)));
    assert_eq!(list("near").unwrap(), [("out".to_owned(), FileType::RegularFile)]);
    assert_eq!(list("logs/out").unwrap(), []);
    assert!(matches!((list("above"), list("logs/../..")), (Err(FileError::Outside), Err(FileError::Outside))));
}

#[test]
fn a_root_narrows_through_folders_and_through_an_alias_of_a_sibling_only() {
    let (runs, _) = sandbox();
    for (name, target) in [("latest", "run"), ("deep", "run/logs"), ("far", "/etc"), ("up", ".."), ("twice", "latest")]
    {
        symlink(target, runs.path().join(name)).unwrap();
    }
    let root = || Root::open(runs.path()).unwrap();
    for name in ["run", "latest"] {
        assert!(root().enter_alias(name).unwrap().file(Path::new("logs/out")).is_ok(), "{name}");
    }
    for name in ["deep", "far", "up", "twice", "run-secret", "..", "run/logs"] {
        assert!(root().enter_alias(name).is_err(), "{name}");
    }
    assert!(root().enter("latest").is_err());
}

#[test]
fn a_folder_that_keeps_changing_places_with_a_link_never_leads_outside() {
    let (runs, sandbox) = sandbox();
    fs::write(runs.path().join("out"), "secret").unwrap();
    symlink(runs.path(), sandbox.join("link")).unwrap();
    let done = AtomicBool::new(false);
    let seen: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (cwd, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
            while !done.load(Ordering::Relaxed) {
                rustix::fs::renameat_with(cwd, sandbox.join("logs"), cwd, sandbox.join("link"), exchange).unwrap();
            }
        });
        let seen = (0..2000).filter_map(|_| read(&sandbox, Path::new("logs/out"), Some(0), 10).ok()).collect();
        done.store(true, Ordering::Relaxed);
        seen
    });
    assert!(seen.iter().all(|chunk| chunk.data == b"0123456789"));
}

#[test]
fn a_hard_link_to_a_private_file_of_another_user_is_outside() {
    if !rustix::process::geteuid().is_root() {
        assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "this test needs root");
        return eprintln!("skipped: only root can give a folder to another user");
    }
    let (runs, sandbox) = sandbox();
    let secret = runs.path().join("run-secret");
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o600)).unwrap();
    fs::hard_link(&secret, sandbox.join("hard")).unwrap();
    assert_eq!(read(&sandbox, Path::new("hard"), None, 0).unwrap().size, 6);
    std::os::unix::fs::chown(&sandbox, Some(65534), None).unwrap();
    assert!(matches!(error(&sandbox, "hard"), FileError::Outside));
    assert_eq!(read(&sandbox, Path::new("logs/out"), None, 0).unwrap().size, 10);
}
