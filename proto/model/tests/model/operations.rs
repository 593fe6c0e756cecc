//! Operations on reservations and volumes, and the ledger of who made what.

use std::path::Path;

use mesolith_model::{Framework, FrameworkId, Invalid, Ledger, Name, Operation, Resources};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{assert_names, message, seeded};

fn disk(size: u32, roles: &[&str]) -> Value {
    let reservations: Vec<_> = roles.iter().map(|role| json!({"type": "DYNAMIC", "role": role})).collect();
    json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size}, "reservations": reservations})
}

fn volume(size: u32, roles: &[&str], id: &str) -> Value {
    let mut disk = disk(size, roles);
    disk["disk"] = json!({"persistence": {"id": id}, "volume": {"container_path": "data", "mode": "RW"}});
    disk
}

fn parse(kind: &str, payload: Value) -> Result<Operation, Invalid> {
    Operation::parse(&message(json!({"type": kind, kind.to_lowercase(): payload})))
}

fn with(mut value: Value, pointer: &str, new: Value) -> Value {
    let (parent, field) = pointer.rsplit_once('/').unwrap();
    value.pointer_mut(parent).unwrap()[field] = new;
    value
}

struct Estate(Resources, Ledger);

impl Estate {
    fn apply(&mut self, caller: Option<&str>, kind: &str, payload: Value) -> bool {
        let Ok(operation) = parse(kind, payload).and_then(|own| own.check_on(&self.0).map(|()| own)) else {
            return false;
        };
        let fits = operation.conversion.apply(&mut self.0);
        if fits {
            self.1.record(&operation.conversion, caller.map(|id| id.parse().unwrap()).as_ref(), 0);
        }
        fits
    }

    fn claims(&self) -> Vec<String> {
        self.1
            .claims()
            .map(|claim| {
                format!("{} {}", claim.owner.as_ref().map_or("operator", FrameworkId::as_str), claim.resources)
            })
            .collect()
    }
}

#[test]
fn a_faulty_operation_is_refused_with_the_cause() {
    let logs = || volume(8, &["dev"], "logs");
    let create = |volume| ("CREATE", json!({"volumes": volume}));
    let cases = [
        (("RESERVE", Value::Null), "needs the field 'reserve'"),
        (("RESERVE", json!({})), "empty"),
        (("RESERVE", json!({"resources": disk(1, &[])})), "DYNAMIC"),
        (("RESERVE", json!({"resources": disk(2, &["a"]), "source": disk(1, &["b"])})), "must differ in nothing but"),
        (
            (
                "RESERVE",
                json!({"resources": with(disk(1, &["a"]), "/reservations/0/principal", json!("p".repeat(9000)))}),
            ),
            "8192 bytes",
        ),
        (("UNRESERVE", json!({"resources": logs()})), "destroy the volume first"),
        (create(volume(8, &[], "logs")), "reserved disk"),
        (create(volume(8, &["dev"], "..")), "disk.persistence.id"),
        (create(volume(8, &[&"r".repeat(256)], "logs")), "255 bytes"),
        (create(json!([logs(), volume(4, &["dev"], "logs")])), "twice"),
        (create(with(logs(), "/disk/volume/container_path", json!("../x"))), "within the sandbox"),
        (create(with(logs(), "/disk/volume/container_path", json!("./stdout"))), "task's output"),
        (create(with(logs(), "/disk/volume/mode", json!("RO"))), "cannot be created read-only"),
        (create(with(logs(), "/disk/source", json!({"type": "RAW"}))), "file system"),
        (("DESTROY", json!({"volumes": disk(8, &["dev"])})), "no volume"),
        (("GROW_VOLUME", json!({"volume": logs(), "addition": disk(1, &[])})), "same reservation"),
        (
            ("GROW_VOLUME", json!({"volume": with(logs(), "/shared", json!({})), "addition": disk(1, &["dev"])})),
            "shared",
        ),
        (("SHRINK_VOLUME", json!({"volume": logs(), "subtract": {"value": 8}})), "between 0 and"),
    ];
    cases.into_iter().for_each(|((kind, payload), cause)| assert_names(parse(kind, payload), cause));
}

#[test]
fn a_framework_reserves_only_for_its_offers_role_in_its_own_name_and_within_its_capabilities() {
    let framework = Framework::parse(message(json!({"user": "", "name": "", "principal": "alice"}))).unwrap();
    let check = |kind, payload| parse(kind, payload).unwrap().check_for(&framework, &"a/b".parse().unwrap());
    assert_names(check("RESERVE", json!({"resources": disk(1, &["a"])})), "role of the offer");
    assert_names(check("RESERVE", json!({"resources": disk(1, &["a", "a/b"])})), "RESERVATION_REFINEMENT");
    assert_names(check("RESERVE", json!({"resources": disk(1, &["a/b"])})), "alice");
    assert_names(
        check("CREATE", json!({"volumes": with(volume(1, &["a"], "v"), "/shared", json!({}))})),
        "SHARED_RESOURCES",
    );
}

#[test]
fn a_volume_lies_under_its_disks_root_in_a_folder_for_its_role() {
    let folder = |source: Value| {
        let resources =
            Resources::from_wire(&[message(with(volume(1, &["a/b"], "v"), "/disk/source", source))]).unwrap();
        resources.iter().next().unwrap().volume_folder(Path::new("/w")).unwrap().display().to_string()
    };
    assert_eq!(folder(Value::Null), "/w/volumes/roles/a b/v");
    assert_eq!(folder(json!({"type": "PATH", "path": {"root": "/p"}})), "/p/volumes/roles/a b/v");
    assert_eq!(folder(json!({"type": "MOUNT", "mount": {"root": "/m"}})), "/m");
}

#[test]
fn an_unreserve_debits_its_caller_first_and_a_refinement_leaves_the_claim_beneath_it() {
    let mut estate = Estate("disk:100".parse().unwrap(), Ledger::default());
    for (caller, size) in [(None, 10), (Some("f"), 20), (Some("g"), 30)] {
        assert!(estate.apply(caller, "RESERVE", json!({"resources": disk(size, &["a"])})));
    }
    assert!(estate.apply(Some("g"), "UNRESERVE", json!({"resources": disk(35, &["a"])})));
    assert!(estate.apply(Some("h"), "RESERVE", json!({"resources": disk(4, &["a", "a/b"])})));
    assert!(estate.apply(Some("f"), "CREATE", json!({"volumes": volume(8, &["a"], "v")})));
    let expected =
        ["operator disk(a, dynamic):5", "f disk(a, dynamic)[volume v]:8;disk(a, dynamic):12", "h disk(a/b, dynamic):4"];
    assert_eq!(estate.claims(), expected);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_history_changes_the_size_of_the_disk_or_unbalances_the_ledger(
        steps in prop::collection::vec((0..8_u8, 0..3_usize, 0..3_usize, 1..4_u32, 1..3_u32), 0..60),
    ) {
        let mut estate = Estate("disk:20".parse().unwrap(), Ledger::default());
        for (kind, caller, stack, size, more) in steps {
            let (caller, roles) = ([None, Some("f"), Some("g")][caller], [&["a"][..], &["b"], &["a", "a/b"]][stack]);
            let (plain, volume) = (disk(size, roles), volume(size, roles, ["v", "w"][more as usize - 1]));
            match kind {
                0 | 1 => estate.apply(caller, "RESERVE", json!({"resources": plain})),
                2 => estate.apply(caller, "UNRESERVE", json!({"resources": plain})),
                3 => estate.apply(None, "RESERVE", json!({"source": plain, "resources": disk(size, &["b"])})),
                4 => estate.apply(caller, "CREATE", json!({"volumes": volume})),
                5 => estate.apply(caller, "DESTROY", json!({"volumes": volume})),
                6 => estate.apply(caller, "GROW_VOLUME", json!({"volume": volume, "addition": disk(more, roles)})),
                _ => estate.apply(caller, "SHRINK_VOLUME", json!({"volume": volume, "subtract": {"value": more}})),
            };
            prop_assert_eq!(estate.0.quantity(&Name::DISK).to_f64(), 20.0);
            let stored = Ledger::from_wire(&estate.1.to_wire(), &estate.0);
            prop_assert_eq!(stored.as_ref(), Ok(&estate.1));
        }
    }
}

fn provided(size: u32, source: Value) -> Value {
    with(with(disk(size, &[]), "/provider_id", json!({"value": "p"})), "/disk", json!({"source": source}))
}

#[test]
fn a_disk_operation_consumes_its_source_and_leaves_the_rest_to_the_provider() {
    let (raw, mount) =
        (provided(8, json!({"type": "RAW", "profile": "a"})), provided(8, json!({"type": "MOUNT", "id": "d"})));
    let create = json!({"source": raw, "target_type": "MOUNT"});
    for operation in [parse("CREATE_DISK", create.clone()), parse("DESTROY_DISK", json!({"source": mount}))] {
        let operation = operation.unwrap();
        assert!(!operation.is_speculative() && operation.conversion.produced.is_empty());
        assert_eq!(operation.conversion.provider(), Some("p"));
    }
    let reserved = with(raw.clone(), "/reservations", disk(1, &["dev"])["reservations"].take());
    for (kind, payload, cause) in [
        ("CREATE_DISK", with(create.clone(), "/source", disk(8, &[])), "no 'provider_id'"),
        ("CREATE_DISK", with(create.clone(), "/source", mount), "must be a RAW disk"),
        ("CREATE_DISK", with(create.clone(), "/target_type", json!("PATH")), "MOUNT or BLOCK"),
        ("CREATE_DISK", with(create.clone(), "/target_profile", json!("b")), "must be absent"),
        ("CREATE_DISK", with(create, "/source/disk/source/profile", json!(null)), "is needed"),
        ("DESTROY_DISK", json!({"source": raw}), "no disk that was created"),
        (
            "DESTROY_DISK",
            json!({"source": with(volume(8, &["dev"], "v"), "/provider_id", json!({"value": "p"}))}),
            "DESTROY that first",
        ),
        ("RESERVE", json!({"resources": [reserved, disk(8, &["dev"])]}), "one resource provider"),
    ] {
        let fault = parse(kind, payload).unwrap_err();
        assert!(fault.0.contains(cause), "{fault}");
    }
}

#[test]
fn a_provider_gets_an_operation_in_the_refined_format_with_its_allocation() {
    let legacy = json!({"name": "disk", "type": "SCALAR", "scalar": {"value": 8}, "role": "dev", "reservation": {}});
    let wire = parse("RESERVE", json!({"resources": [legacy]})).unwrap().to_wire(Some(&"dev".parse().unwrap()));
    assert_eq!(
        wire.reserve.unwrap().resources,
        [message(with(disk(8, &["dev"]), "/allocation_info", json!({"role": "dev"})))]
    );
}

#[test]
fn each_disk_of_a_provider_has_a_folder_of_its_own_whatever_its_id() {
    for (id, folder) in [("d.1", "/w/m/d.1/target"), ("..", "/w/m/%2E%2E/target"), ("../é", "/w/m/..%2F%C3%A9/target")]
    {
        let mut volume = with(volume(8, &["dev"], "v"), "/provider_id", json!({"value": "p"}));
        volume["disk"]["source"] = json!({"type": "MOUNT", "id": id, "mount": {"root": "m"}});
        let resource = mesolith_model::Resource::from_wire(&message(volume)).unwrap();
        assert_eq!(resource.volume_folder(Path::new("/w")).unwrap(), Path::new(folder));
    }
}

#[test]
fn a_ledger_follows_resources_that_have_changed_without_it() {
    let resources =
        |list: &[Value]| Resources::from_wire(&list.iter().cloned().map(message).collect::<Vec<_>>()).unwrap();
    let of_provider = |size| with(disk(size, &["dev"]), "/provider_id", json!({"value": "p"}));
    let mut estate = Estate("disk:100".parse().unwrap(), Ledger::default());
    assert!(estate.apply(Some("f"), "RESERVE", json!({"resources": [disk(10, &["dev"])]})));
    let total = resources(&[disk(4, &["dev"]), of_provider(6)]);
    estate.1.fit(&total, 1);
    assert!(estate.1.accounts_for(&total));
    assert_eq!(estate.1.claims().map(|claim| claim.owner.is_some()).collect::<Vec<_>>(), [true, false]);

    let mut stated = Ledger::default();
    stated.fit(&resources(&[of_provider(2)]), 2);
    estate.1.replace("p", &stated);
    assert!(estate.1.accounts_for(&resources(&[disk(4, &["dev"]), of_provider(2)])));
}
