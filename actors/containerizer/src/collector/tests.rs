use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::mpsc,
    time::{Duration, SystemTime},
};

use super::{Collector, Figures, Policy};

const HOUR: Duration = Duration::from_secs(3600);

fn create(sandbox: &std::path::Path) {
    let spec = crate::protocol::Spec { sandbox: sandbox.as_os_str().as_encoded_bytes().into(), ..Default::default() };
    crate::sandbox::create(&spec).unwrap_or_else(|failure| panic!("{}", failure.message));
}

fn sandbox(root: &Path, executor: &str, age: Duration) -> PathBuf {
    let path = root.join(format!("a/frameworks/f/executors/{executor}/runs/c"));
    create(&path);
    File::open(&path).unwrap().set_modified(SystemTime::now() - age).unwrap();
    path
}

/// The collector, and a function that waits until so many sandboxes are removed and pending.
fn start(root: &Path, policy: Policy, in_use: &[&PathBuf]) -> (Collector, impl Fn(u64, u64) + use<>) {
    let (sender, figures) = mpsc::channel::<Figures>();
    let in_use = in_use.iter().copied().cloned().collect();
    let collector = Collector::start(root.into(), policy, in_use, move |own| _ = sender.send(own)).unwrap();
    let until = move |removed, pending| {
        let mut seen = std::iter::from_fn(|| figures.recv_timeout(HOUR / 60).ok());
        assert!(seen.any(|own| (own.removed, own.pending) == (removed, pending)));
    };
    (collector, until)
}

#[test]
fn the_allowed_age_falls_to_nothing_as_the_disk_fills() {
    let policy = Policy { delay: HOUR * 8, disk_headroom: 0.25, ..Policy::default() };
    assert_eq!([0.0, 0.5, 0.75, 1.0].map(|usage| policy.allowed_age(usage)), [6, 2, 0, 0].map(|hours| HOUR * hours));
    assert_eq!(Policy { delay: Duration::MAX, disk_headroom: 0.0, ..policy }.allowed_age(0.0), Duration::MAX);
}

#[test]
fn old_sandboxes_from_before_a_restart_go_with_their_folders_and_one_in_use_ages_from_its_end() {
    let root = tempfile::tempdir().unwrap();
    (0..10).for_each(|number| _ = sandbox(root.path(), &format!("old{number}"), HOUR * 2));
    let (young, used) = (sandbox(root.path(), "young", HOUR / 2), sandbox(root.path(), "used", HOUR * 2));
    let (collector, until) = start(root.path(), Policy { delay: HOUR, ..Policy::default() }, &[&used]);
    until(10, 1);
    collector.release(used.clone());
    until(10, 2);
    assert!(young.exists() && used.exists());
    assert_eq!(fs::read_dir(root.path().join("a/frameworks/f/executors")).unwrap().count(), 2);
}

#[test]
fn more_sandboxes_than_are_listed_all_go() {
    let root = tempfile::tempdir().unwrap();
    (0..10).for_each(|number| _ = sandbox(root.path(), &number.to_string(), Duration::ZERO));
    let (_collector, until) =
        start(root.path(), Policy { delay: Duration::from_millis(300), ..Policy::default() }, &[]);
    until(10, 0);
}

#[test]
fn a_full_disk_takes_young_sandboxes_but_not_the_folders_that_a_launch_needs() {
    let root = tempfile::tempdir().unwrap();
    let (ended, policy) = (sandbox(root.path(), "e", Duration::ZERO), Policy::default());
    let policy = Policy { disk_headroom: 1.0, disk_watch_interval: Duration::from_millis(1), ..policy };
    let (collector, until) = start(root.path(), policy, &[&ended]);
    let next = ended.with_file_name("next");
    collector.keep(next.clone());
    collector.release(ended.clone());
    until(1, 0);
    assert!(!ended.exists() && ended.parent().unwrap().exists());

    create(&next);
    collector.release(next);
    until(2, 0);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}
