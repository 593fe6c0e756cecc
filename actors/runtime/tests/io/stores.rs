//! The store, its writer and the folder lock.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use mesolith_runtime::store::{self, Durability, Entry, Error, Fault, Options, Store, Write};
use tempfile::TempDir;

use crate::harness::receive;

fn new_path() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("meta/store.db");
    (folder, path)
}

fn open(path: &Path, format: u32) -> Result<Store, Error> {
    Store::open(path, Options { durability: Durability::ProcessCrash, format })
}

fn put(key: &str, value: &str) -> Write {
    Write::Put(key.into(), value.into())
}

fn entry(key: &str, value: &str) -> Entry {
    (key.into(), value.into())
}

#[track_caller]
fn assert_refused(path: &Path, words: &str) {
    let error = open(path, 1).unwrap_err().to_string();
    assert!(error.contains(words) && error.contains(path.to_str().unwrap()), "{error}");
}

#[test]
fn writes_apply_in_order_and_load_in_key_order_from_a_private_file() {
    let (_folder, path) = new_path();
    let writes = [put("b", "1"), put("c", "2"), put("b", ""), put("", "3"), Write::Delete("c".into())];
    open(&path, 1).unwrap().write_now(&writes).unwrap();
    assert_eq!(open(&path, 1).unwrap().load().unwrap(), [entry("", "3"), entry("b", "")]);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn waiting_batches_share_a_transaction_and_dropping_the_writer_commits_them() {
    for durability in [Durability::ProcessCrash, Durability::PowerLoss] {
        let (_folder, path) = new_path();
        let ((report, commits), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let on_commit = move |ticket: Result<u64, Error>| {
            report.send(ticket.unwrap()).unwrap();
            let _ = released.recv();
        };
        let writer = Store::open(&path, Options { durability, format: 1 }).unwrap().into_writer(on_commit).unwrap();
        assert_eq!((writer.submit(vec![]), receive(&commits)), (1, 1));
        assert_eq!(["1", "2", "3"].map(|value| writer.submit(vec![put("a", value)])), [2, 3, 4]);
        drop((release, writer));
        assert_eq!(commits.iter().collect::<Vec<_>>(), [4]);
        assert_eq!(open(&path, 1).unwrap().load().unwrap(), [entry("a", "3")]);
    }
}

#[test]
fn a_reported_commit_is_in_the_files_that_a_crash_would_leave() {
    let (folder, path) = new_path();
    let (report, commits) = mpsc::channel();
    let writer = open(&path, 1).unwrap().into_writer(move |ticket| report.send(ticket).unwrap()).unwrap();
    assert_eq!(writer.submit(vec![put("a", "1")]), receive(&commits).unwrap());
    for name in ["store.db", "store.db-wal"] {
        fs::copy(path.with_file_name(name), folder.path().join(name)).unwrap();
    }
    assert_eq!(open(&folder.path().join("store.db"), 1).unwrap().load().unwrap(), [entry("a", "1")]);
}

#[test]
fn the_log_stays_bounded_under_constant_writes() {
    let (_folder, path) = new_path();
    let (report, commits) = mpsc::channel();
    let writer = open(&path, 1).unwrap().into_writer(move |ticket| report.send(ticket).unwrap()).unwrap();
    for round in 0..600u32 {
        writer.submit(vec![Write::Put(vec![round as u8 % 4], round.to_le_bytes().repeat(64 * 1024))]);
        receive(&commits).unwrap();
        assert!(fs::metadata(path.with_extension("db-wal")).unwrap().len() < 66 << 20);
    }
    drop(writer);
    assert_eq!(open(&path, 1).unwrap().load().unwrap()[3].1[..4], 599u32.to_le_bytes());
}

#[test]
fn a_failed_batch_is_undone_whole_and_no_later_ticket_is_reported() {
    let (_folder, path) = new_path();
    let store = open(&path, 1).unwrap();
    let trap = "CREATE TRIGGER trap BEFORE INSERT ON entries WHEN new.key = x'62' BEGIN SELECT raise(ABORT, 'no'); END";
    rusqlite::Connection::open(&path).unwrap().execute_batch(trap).unwrap();
    let (report, commits) = mpsc::channel();
    let writer = store.into_writer(move |ticket| report.send(ticket).unwrap()).unwrap();
    writer.submit(vec![put("a", "1"), put("b", "2")]);
    assert_eq!(receive(&commits).unwrap_err().path, path);
    writer.submit(vec![put("c", "3")]);
    drop(writer);
    assert!(commits.recv().is_err() && open(&path, 1).unwrap().load().unwrap().is_empty());
}

#[test]
fn an_older_format_is_raised_and_a_newer_one_is_refused() {
    let (_folder, path) = new_path();
    open(&path, 1).unwrap();
    open(&path, 2).unwrap();
    assert_refused(&path, "format version 2, and this release reads only up to 1");
}

#[test]
fn a_damaged_or_foreign_file_is_refused() {
    let (_folder, path) = new_path();
    let writes: Vec<Write> = (0..2000).map(|n| put(&n.to_string(), "a value")).collect();
    open(&path, 1).unwrap().write_now(&writes).unwrap();
    fs::OpenOptions::new().write(true).open(&path).unwrap().write_all_at(&[0xff; 4096], 3 * 4096).unwrap();
    assert_refused(&path, "damaged");
    fs::write(&path, "text ".repeat(100)).unwrap();
    assert_refused(&path, "damaged");
    fs::remove_file(&path).unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch("CREATE TABLE other (a)").unwrap();
    assert_refused(&path, "another program's");
}

#[test]
fn a_place_that_cannot_be_written_is_named() {
    let (folder, path) = new_path();
    fs::write(path.parent().unwrap(), "").unwrap();
    assert_refused(&path, "cannot write there");
    assert_refused(folder.path(), "cannot write there");
    assert!(matches!(store::lock_dir(&path).unwrap_err().fault, Fault::Io(_)));
}

#[test]
fn a_folder_is_locked_until_its_lock_is_dropped() {
    let (_folder, path) = new_path();
    let lock = store::lock_dir(&path).unwrap();
    let expected = format!("{}: another daemon (process {}) uses this folder", path.display(), std::process::id());
    assert_eq!(store::lock_dir(&path).unwrap_err().to_string(), expected);
    drop(lock);
    store::lock_dir(&path).unwrap();
}
