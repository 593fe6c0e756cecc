use std::{fs, path::Path};

use mesolith_model::{Format, Name, Resources, Scalar};
use mesolith_wire::{json, v1};
use serde_json::{Value, json};
use v1::OperationState::{OperationFailed, OperationFinished};

use super::*;

fn open(root: &Path, capacity: u64) -> Result<Provider, Error> {
    let (profile, name) = ("folder".into(), "disk".into());
    let settings = Settings { root: root.into(), capacity: Scalar::whole(capacity), profile, name, rejoin: false };
    let mut provider = Provider::open(Folder::open(root)?, settings)?;
    provider.take_id("P".into()).map(|()| provider)
}

fn operation(number: u8, kind: &str, payload: Value) -> v1::Operation {
    let info = json!({"type": kind, kind.to_lowercase(): payload});
    let info = json::from_slice(info.to_string().as_bytes()).unwrap().message;
    v1::Operation { info, uuid: v1::Uuid { value: vec![number; 16] }, ..Default::default() }
}

fn raw(size: u64) -> Value {
    let disk = json!({"source": {"type": "RAW", "profile": "folder"}});
    json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size}, "provider_id": {"value": "P"}, "disk": disk,
        "reservations": [{"type": "DYNAMIC", "role": "dev"}], "allocation_info": {"role": "dev"}})
}

/// Returns what the operation has produced.
fn finish(provider: &mut Provider, operation: v1::Operation) -> Value {
    let status = &provider.apply(operation).unwrap().latest_status;
    assert_eq!(status.state(), OperationFinished, "{status:?}");
    serde_json::from_slice(&json::to_vec(&status.converted_resources[0])).unwrap()
}

/// Returns a disk of 40 MB, its volume, and a file on that.
fn make_volume(provider: &mut Provider) -> (Value, Value, PathBuf) {
    finish(provider, operation(1, "RESERVE", json!({"resources": [raw(40)]})));
    let disk = finish(provider, operation(2, "CREATE_DISK", json!({"source": raw(40), "target_type": "MOUNT"})));
    let mut volume = disk.clone();
    volume["disk"]["persistence"] = json!({"id": "v"});
    volume["disk"]["volume"] = json!({"container_path": "data", "mode": "RW"});
    finish(provider, operation(3, "CREATE", json!({"volumes": [volume]})));
    let file = provider.total.volumes().next().unwrap().volume_folder(Path::new("/absent")).unwrap().join("file");
    fs::write(&file, "data").unwrap();
    (disk, volume, file)
}

#[test]
fn a_disk_lies_where_the_agent_looks_and_loses_its_data_with_its_volume() {
    let root = tempfile::tempdir().unwrap();
    let mut provider = open(root.path(), 100).unwrap();
    let before = provider.total.clone();
    let (disk, volume, file) = make_volume(&mut provider);
    assert_eq!(disk["allocation_info"]["role"], "dev");
    provider.check_ready(&provider.total.to_wire(Format::Refined, None)).unwrap();

    finish(&mut provider, operation(4, "DESTROY", json!({"volumes": [volume]})));
    assert!(!file.exists() && file.parent().unwrap().is_dir());
    finish(&mut provider, operation(5, "DESTROY_DISK", json!({"source": disk})));
    finish(&mut provider, operation(6, "UNRESERVE", json!({"resources": [raw(40)]})));
    assert!(!file.ancestors().nth(2).unwrap().exists());
    assert_eq!(provider.total, before);
}

#[test]
fn an_operation_that_was_interrupted_at_any_point_ends_as_it_would_have() {
    for has_changed_the_folder in [false, true] {
        let root = tempfile::tempdir().unwrap();
        let mut provider = open(root.path(), 100).unwrap();
        let (disk, volume, file) = make_volume(&mut provider);
        finish(&mut provider, operation(4, "RESERVE", json!({"resources": [raw(10)]})));
        for step in [
            operation(5, "CREATE_DISK", json!({"source": raw(10), "target_type": "MOUNT"})),
            operation(6, "DESTROY", json!({"volumes": [volume]})),
            operation(7, "DESTROY_DISK", json!({"source": disk})),
        ] {
            let origin = pool::Origin {
                provider: "P",
                profile: "folder",
                root: disk["disk"]["source"]["mount"]["root"].as_str().unwrap(),
            };
            let plan = origin.plan(&provider.total, &step).unwrap();
            drop(provider);
            let folder = Folder::open(root.path()).unwrap();
            let mut stored = folder.load().unwrap();
            stored.operations.push(step);
            folder.save(&stored).unwrap();
            plan.chores.iter().filter(|_| has_changed_the_folder).for_each(|chore| folder.carry_out(chore).unwrap());
            drop(folder);

            provider = open(root.path(), 100).unwrap();
            assert_eq!(provider.operations.last().unwrap().latest_status.state(), OperationFinished);
            assert_eq!(provider.total, plan.total);
            provider.check_ready(&provider.total.to_wire(Format::Refined, None)).unwrap();
        }
        assert!(!file.parent().unwrap().exists());
    }
}

#[test]
fn what_the_provider_cannot_do_fails_with_the_cause_and_changes_nothing() {
    let root = tempfile::tempdir().unwrap();
    let mut provider = open(root.path(), 100).unwrap();
    finish(&mut provider, operation(1, "RESERVE", json!({"resources": [raw(40)]})));
    let (before, mut stranger) = (provider.total.clone(), raw(40));
    stranger["disk"]["source"]["id"] = "..".into();
    for (step, cause) in [
        (operation(2, "CREATE_DISK", json!({"source": raw(41), "target_type": "MOUNT"})), "does not have"),
        (operation(3, "CREATE_DISK", json!({"source": raw(40), "target_type": "BLOCK"})), "only MOUNT"),
        (operation(4, "DESTROY_DISK", json!({"source": stranger})), "does not have"),
    ] {
        let status = &provider.apply(step).unwrap().latest_status;
        assert!(status.state() == OperationFailed && status.message().contains(cause), "{status:?}");
    }
    assert!(provider.total == before && root.path().join("provider.db").exists());
}

#[test]
fn a_disk_whose_folder_has_vanished_is_not_published() {
    let root = tempfile::tempdir().unwrap();
    let mut provider = open(root.path(), 100).unwrap();
    fs::remove_dir_all(make_volume(&mut provider).2.parent().unwrap()).unwrap();
    let fault = provider.check_ready(&provider.total.to_wire(Format::Refined, None)).unwrap_err();
    assert!(fault.0.ends_with("of a disk is missing"), "{fault}");
}

#[test]
fn disks_outlast_a_new_id_root_and_capacity_as_long_as_they_fit() {
    let parent = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| parent.path().join(name));
    let mut provider = open(&old, 100).unwrap();
    make_volume(&mut provider);
    assert!(open(&old, 100).err().unwrap().0.contains("uses this folder"));
    drop(provider);
    fs::rename(old, &new).unwrap();
    let refusal = open(&new, 39).err().unwrap().0;
    assert_eq!(refusal, "--capacity: disks and reservations take 40 MB, which is more than 39 MB");

    let mut provider = open(&new, 50).unwrap();
    provider.take_id("Q".into()).unwrap();
    let total: &Resources = &provider.total;
    assert!(total.iter().all(|own| own.provider() == Some("Q")) && provider.operations.is_empty());
    assert_eq!(total.quantity(&Name::DISK), Scalar::whole(50));
    assert!(total.volumes().next().unwrap().volume_folder(&new).unwrap().join("file").exists());
}

#[test]
fn bad_options_are_refused_with_the_reason() {
    for (words, reason) in [
        ("--capacity 100", "expected a number and a unit"),
        ("--capacity 5KB", "at least 1MB"),
        ("--capacity 1GB --agent somewhere", "expected HOST:PORT"),
        ("--capacity 1GB --agent a:1 --master b:1", "cannot be used with"),
    ] {
        let line = format!("provider disk --root x {words}");
        let refusal = command().try_get_matches_from(line.split(' ')).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn a_store_of_format_1_opens_with_its_id_its_disk_and_its_unacknowledged_operation() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("provider.db"), include_bytes!("../../tests/fixtures/disk-provider-1.db")).unwrap();
    let stored = Folder::open(root.path()).unwrap().load().unwrap();
    assert_eq!(stored.provider_id(), "429e07a9-8db8-4bde-a382-dc3cb902f62c");
    assert_eq!(stored.operations.iter().map(|own| own.latest_status.state()).collect::<Vec<_>>(), [OperationFinished]);
    assert_eq!(open(root.path(), 100).unwrap().total.to_string(), "disk[RAW]:60;disk[MOUNT]:40");
}
