//! Backups of the registry, stores of earlier releases, and stores that fail.

use std::{
    fs::{self, OpenOptions},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::Signal;
use zookeeper_client::{Acls, CreateMode};

use crate::{
    harness::{BINARY, Cluster},
    zookeeper::{self, await_lead, has, inspect, set_weight, weighted_roles},
};

const BACKUP: &str = include_str!("../fixtures/registry/backup-2.jsonl");
const HEAD: &str = "/mesos/log_replicas/registry";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/registry").join(name)
}

/// Standard output, or what a failure prints.
fn registry(cluster: &Cluster, words: &[&str]) -> Result<String, String> {
    let output = Command::new(BINARY).arg("registry").args(words).current_dir(cluster.path("")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
fn assert_refused(cluster: &Cluster, words: &[&str], cause: &str) {
    let complaint = registry(cluster, words).unwrap_err();
    assert!(complaint.contains(cause), "{complaint}");
}

fn copy_store(from: &Path, to: &Path) -> String {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
    format!("--work_dir={}", to.display())
}

/// The number in SQLite's header, which is current once the log is gone.
fn format_of(file: &Path) -> u8 {
    fs::read(file).unwrap()[63]
}

#[test]
fn files_of_every_format_open_whole_and_are_raised_only_by_a_master() {
    let cluster = Cluster::new();
    let is_old =
        |line: &&str| ["agent", "framework", "maintenance"].iter().all(|new| !line.contains(&format!("\"{new}/")));
    let old: String = BACKUP.split_inclusive('\n').filter(is_old).collect();
    for (name, expected) in [("format-1", old.as_str()), ("format-2", BACKUP)] {
        let place = copy_store(&fixture(name), &cluster.path(name));
        let contents = || {
            ["registry.db", "registry.db-wal"].map(|file| fs::read(cluster.path(name).join(file)).unwrap_or_default())
        };
        let before = contents();
        assert_eq!(registry(&cluster, &["export", &place, "-"]).unwrap(), expected);
        assert!(contents() == before);
        let master = cluster.master(&[&place]);
        assert_eq!(weighted_roles(&master.address), ["eng/web"]);
        assert!(master.get("/quota").text().contains("512"));
        drop(master);
        let file = cluster.path(name).join("registry.db");
        drop(mesolith_registry::Registry::open(Some(&file)).unwrap());
        assert_eq!(format_of(&file), 2);
    }
}

#[test]
fn a_backup_of_a_running_master_restores_it_and_nothing_is_overwritten_unasked() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let place = format!("--work_dir={}", master.work_dir.display());
    assert_eq!(set_weight(&master.address, "kept"), Some(200));
    registry(&cluster, &["export", &place, "backup"]).unwrap();
    assert_eq!(set_weight(&master.address, "later"), Some(200));
    assert_refused(&cluster, &["export", &place, "backup"], "backup exists; give --replace");
    assert_refused(&cluster, &["export", "--work_dir=misspelt", "other"], "registry.db: cannot read it: No such file");
    assert_refused(&cluster, &["import", &place, "--replace", "backup"], "uses this folder");
    master.stop(Signal::KILL);
    assert_refused(&cluster, &["import", &place, "backup"], "not empty");
    fs::write(cluster.path("cut"), &BACKUP[..BACKUP.len() / 2]).unwrap();
    assert_refused(&cluster, &["import", &place, "--replace", "cut"], "cut short");
    assert!(registry(&cluster, &["export", &place, "-"]).unwrap().contains("weight/later"));

    registry(&cluster, &["import", &place, "--replace", "backup"]).unwrap();
    master.start(&[]);
    assert_eq!(weighted_roles(&master.address), ["kept"]);
}

#[test]
fn a_store_that_is_cut_short_or_newer_stops_the_start_and_a_backup_mends_it() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    assert_eq!(set_weight(&master.address, "a"), Some(200));
    master.stop(Signal::KILL);
    let (crashed, clean, backup) = (master.work_dir.clone(), fixture("format-2"), fixture("backup-2.jsonl"));
    let cuts = [
        (&crashed, "-wal", 0),
        (&crashed, "-wal", 5000),
        (&crashed, "", 0),
        (&clean, "", 0),
        (&clean, "", 4096),
        (&clean, "", 8000),
    ];
    for (case, (origin, suffix, length)) in cuts.into_iter().enumerate() {
        let folder = cluster.path(&format!("cut-{case}"));
        let place = copy_store(origin, &folder);
        OpenOptions::new()
            .write(true)
            .open(folder.join(format!("registry.db{suffix}")))
            .unwrap()
            .set_len(length)
            .unwrap();
        assert_refused(&cluster, &["export", &place, "-"], "damaged");
        assert!(master.complaint(&[&place]).contains("registry.db: the file is damaged"), "{case}");
        assert_refused(&cluster, &["import", &place, backup.to_str().unwrap()], "damaged");
        registry(&cluster, &["import", &place, "--replace", backup.to_str().unwrap()]).unwrap();
        assert!(
            registry(&cluster, &["export", &place, "-"]).unwrap() == BACKUP
                && folder.join("registry.db.damaged").exists()
        );
    }

    let (place, file) = (copy_store(&clean, &cluster.path("newer")), cluster.path("newer/registry.db"));
    let mut bytes = fs::read(&file).unwrap();
    bytes[63] = 99;
    fs::write(&file, &bytes).unwrap();
    assert!(master.complaint(&[&place]).contains("format version 99"));
    assert_refused(&cluster, &["import", &place, "--replace", backup.to_str().unwrap()], "format version 99");
    assert!(fs::read(&file).unwrap() == bytes);
}

/// The script has a file system of 1 MB at `disk`, which only it sees.
#[test]
fn a_full_or_read_only_disk_ends_the_master_with_the_cause_and_loses_nothing_that_was_confirmed() {
    const SCRIPT: &str = r#"
        mkdir disk && mount -t tmpfs -o size=1m none disk || exit
        "$0" master --work_dir=disk --port=0 2> log &
        until address=$(grep -so 'listens on [0-9.:]*' log); do sleep 0.05; done
        weigh() { "$0" weights --master="${address##* }" set "$1=2" > /dev/null 2>&1 && echo "$1" >> confirmed; }
        weigh early
        cat /dev/zero > disk/filler
        for role in $(seq 1 100); do weigh "late$role" || break; done
        wait $!; echo "exit $?" >> log
        "$0" master --work_dir=disk --port=0 2> full
        rm disk/filler
        "$0" registry export --work_dir=disk after
        "$0" registry import --work_dir=disk/clean after
        mount -o remount,ro disk
        "$0" master --work_dir=disk --port=0 2> read-only
        "$0" registry export --work_dir=disk crashed && "$0" registry export --work_dir=disk/clean clean
    "#;
    let can_mount = Command::new("unshare").args(["--mount", "true"]).output().is_ok_and(|own| own.status.success());
    let Some(()) = has("root, to mount a file system", can_mount) else { return };
    let cluster = Cluster::new();
    let mut shell = Command::new("timeout");
    shell.args(["120", "unshare", "--mount", "sh", "-c", SCRIPT, BINARY]).current_dir(cluster.path(""));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let read = |name| fs::read_to_string(cluster.path(name)).unwrap();
    let log = read("log");
    assert!(
        log.matches("registry.db: cannot write there: the disk is full").count() == 1 && log.ends_with("exit 1\n"),
        "{log}"
    );
    assert!(read("full").contains("the disk is full"), "{}", read("full"));
    assert!(read("read-only").contains("Read-only file system"));
    assert!(read("confirmed").lines().all(|role| read("after").contains(&format!("\"weight/{role}\""))));
    assert_eq!([read("crashed"), read("clean")], [read("after"), read("after")]);
}

#[test]
fn a_cluster_moves_from_one_master_to_zookeeper_and_back() {
    let Some((cluster, server)) = zookeeper::start() else { return };
    let zk = format!("--zk={}", server.url());
    let mut master = cluster.master(&[]);
    assert_eq!(set_weight(&master.address, "alone"), Some(200));
    assert_refused(&cluster, &["export", &zk, "-"], "there is no registry");
    master.stop(Signal::TERM);
    registry(&cluster, &["export", &format!("--work_dir={}", master.work_dir.display()), "one"]).unwrap();
    registry(&cluster, &["import", &zk, "one"]).unwrap();
    assert_refused(&cluster, &["import", &zk, "one"], "not empty");

    master.start(&[&zk]);
    await_lead(&master);
    assert_refused(&cluster, &["import", &zk, "--replace", "one"], "masters are running");
    assert_eq!(set_weight(&master.address, "elected"), Some(200));
    registry(&cluster, &["export", &zk, "several"]).unwrap();
    registry(&cluster, &["import", "--work_dir=new", "several"]).unwrap();
    assert_eq!(weighted_roles(&cluster.master(&["--work_dir=new"]).address), ["alone", "elected"]);
}

#[test]
fn nodes_of_format_2_open_whole_and_damaged_or_newer_ones_end_the_master() {
    let Some((cluster, server)) = zookeeper::start() else { return };
    let (zk, backup) = (format!("--zk={}", server.url()), fixture("backup-2.jsonl"));
    let node = |name: &str| fs::read(fixture("zookeeper-2").join(name)).unwrap();
    inspect(&server, async |client| {
        let options = CreateMode::Persistent.with_acls(Acls::anyone_all());
        client.mkdir(HEAD, &options).await.unwrap();
        client.set_data(HEAD, &node("head"), None).await.unwrap();
        for name in ["1", "2"] {
            client.create(&format!("{HEAD}/{name}"), &node(name), &options).await.unwrap();
        }
    });
    assert_eq!(registry(&cluster, &["export", &zk, "-"]).unwrap(), BACKUP);
    let mut master = cluster.master(&[&zk]);
    await_lead(&master);
    assert_eq!(weighted_roles(&master.address), ["eng/web"]);
    master.stop(Signal::TERM);

    let restore = ["import", &zk, "--replace", backup.to_str().unwrap()];
    inspect(&server, async |client| client.delete(&format!("{HEAD}/1"), None).await.unwrap());
    assert!(master.complaint(&[]).contains("the registry is damaged (/log_replicas/registry/1 is missing)"));
    inspect(&server, async |client| client.set_data(HEAD, b"junk", None).await.unwrap());
    assert_refused(&cluster, &["export", &zk, "-"], "damaged");
    registry(&cluster, &restore).unwrap();
    assert_eq!(registry(&cluster, &["export", &zk, "-"]).unwrap(), BACKUP);
    inspect(&server, async |client| client.set_data(HEAD, br#"{"format":99}"#, None).await.unwrap());
    assert!(master.complaint(&[]).contains("format version 99"));
    assert_refused(&cluster, &restore, "format version 99");
}
