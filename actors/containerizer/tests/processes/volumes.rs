//! Volumes of all kinds, and the watch on disks.

use std::{fs, os::unix::fs::symlink, path::Path, time::Duration};

use mesolith_containerizer::{
    Allowance, Command, Event, Launch, Limit, Stage, Volume,
    volumes::{self, Link},
};
use serde_json::{Value, json};

use crate::{
    agent::{Agent, eventually, id},
    isolated::{IDLE, MEGABYTE, Machine, asking, limited},
};

tests![
    paths_of_the_host_and_the_sandbox_appear_where_asked_and_may_be_read_only,
    a_secret_is_in_memory_and_only_for_its_user,
    a_volume_that_cannot_be_made_is_named_with_the_cause,
    no_link_that_a_parent_has_planted_is_followed,
    a_persistent_volume_is_read_only_while_it_is_to_be_and_a_nested_container_can_share_it,
    without_a_mount_namespace_only_a_link_to_the_parent_is_possible,
    a_container_that_outgrows_its_sandbox_or_its_volume_is_killed,
];

fn volume(mode: &str, place: &str, path: impl AsRef<Path>) -> Value {
    json!({"mode": mode, "container_path": place, "host_path": path.as_ref()})
}

fn parents(mode: &str, place: &str, path: &str) -> Value {
    let source = json!({"type": "SANDBOX_PATH", "sandbox_path": {"type": "PARENT", "path": path}});
    json!({"mode": mode, "container_path": place, "source": source})
}

fn with(launch: Launch, volumes: &[Value]) -> Launch {
    asking(launch, json!({"volumes": volumes}))
}

fn as_nobody(launch: Launch) -> Launch {
    Launch { user: Some("nobody".into()), ..launch }
}

fn paths_of_the_host_and_the_sandbox_appear_where_asked_and_may_be_read_only() {
    let mut machine = Machine::new("filesystem/linux");
    let [host, place, made] = ["host", "place", "made"].map(|name| machine.folder(name));
    machine.config.host_path_creation = vec![made.clone()];
    let Some(agent) = machine.start() else { return };
    fs::write(host.join("note"), "hello\n").unwrap();
    let volumes = [
        volume("RO", "rw/inner", &host),
        volume("RW", "rw", &host),
        volume("RO", "deep/file", host.join("note")),
        volume("RW", place.to_str().unwrap(), "own"),
        volume("RW", "new", made.join("a/b")),
    ];
    let script = format!("cat deep/file rw/inner/note && ! touch rw/inner/no && touch rw/yes {}/mine", place.display());
    assert_eq!(agent.output(with(as_nobody(agent.shell("a", &script)), &volumes)), "hello\nhello\n");
    assert!(host.join("yes").exists() && agent.sandbox("a/own/mine").exists() && made.join("a/b").exists());
    assert!(!host.join("no").exists() && !place.join("mine").exists() && !agent.sandbox("a/rw/note").exists());
}

fn a_secret_is_in_memory_and_only_for_its_user() {
    let machine = Machine::new("volume/secret,namespaces/pid");
    let Some(agent) = machine.start() else { return };
    let source = json!({"type": "SECRET", "secret": {"type": "VALUE", "value": {"data": "c2VzYW1lCg=="}}});
    let secret = json!({"mode": "RO", "container_path": "keys/one", "source": source});
    let launch =
        as_nobody(agent.shell("a", "cat keys/one; stat -c '%a %U' keys/one; test -e /proc/1 && ! touch keys/one"));
    assert_eq!(agent.output(with(launch, &[secret])), "sesame\n600 nobody\n");
    assert_eq!(fs::read(agent.sandbox("a/keys/one")).unwrap(), b"");
}

fn a_volume_that_cannot_be_made_is_named_with_the_cause() {
    let machine = Machine::new("filesystem/linux");
    let Some(agent) = machine.start() else { return };
    let host = machine.folder("host");
    let cases = [
        (volume("RW", "data", host.join("missing")), "missing\": no such file"),
        (volume("RW", host.join("missing").to_str().unwrap(), &host), "must exist on the agent"),
        (volume("RW", "/dev/null", &host), "is a folder, and the other is not"),
        (parents("RW", "data", "data"), "only a nested container"),
    ];
    for (number, (volume, words)) in cases.into_iter().enumerate() {
        agent.assert_fails(with(agent.shell(&number.to_string(), ""), &[volume]), Stage::Isolation, words);
    }
}

fn no_link_that_a_parent_has_planted_is_followed() {
    let machine = Machine::new("filesystem/linux");
    let Some(agent) = machine.start() else { return };
    let outside = machine.folder("outside");
    agent.launch(agent.hollow("pod"));
    symlink(&outside, agent.sandbox("pod/trap")).unwrap();
    for (name, path) in [("a", "trap"), ("b", "trap/inner")] {
        let launch = with(agent.nested("pod", name, ""), &[parents("RW", "data", path)]);
        agent.assert_fails(launch, Stage::Isolation, "\"trap\" is a link");
    }
    agent.send([Command::Launch(with(
        Launch { pauses: true, ..agent.nested("pod", "c", "") },
        &[parents("RW", "trap/data", "x")],
    ))]);
    assert_eq!(agent.next(), Event::Prepared(id("c")));
    symlink(&outside, agent.sandbox("pod/containers/c/trap")).unwrap();
    agent.send([Command::Resume(id("c"))]);
    assert!(matches!(agent.next(), Event::Failed { message, .. } if message.contains("is a link")));
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

fn persistent(machine: &Machine, read_only: bool) -> Volume {
    Volume { folder: machine.folder("volume"), mount_point: "data".into(), read_only, size: MEGABYTE }
}

/// Launches as the agent does, which links the volume while the launch pauses.
fn launch_on(agent: &Agent, mut launch: Launch, volume: Volume) {
    let (name, sandbox) = (launch.container.clone(), launch.sandbox.clone());
    let link = Link { folder: volume.folder.clone(), place: volume.mount_point.clone(), hand_over: true };
    launch.confinement.volumes = vec![volume];
    agent.send([Command::Launch(Launch { pauses: true, ..launch })]);
    assert_eq!(agent.next(), Event::Prepared(name.clone()));
    volumes::link(&sandbox, &link).unwrap();
    agent.send([Command::Resume(name)]);
    assert!(matches!(agent.next(), Event::Started { .. }));
}

fn a_persistent_volume_is_read_only_while_it_is_to_be_and_a_nested_container_can_share_it() {
    let machine = Machine::new("filesystem/linux");
    let Some(agent) = machine.start() else { return };
    launch_on(&agent, agent.shell("a", IDLE), persistent(&machine, true));
    for (round, read_only) in [true, false, true].into_iter().enumerate() {
        if round > 0 {
            agent.send([Command::Resize(id("a"), Allowance::default(), vec![persistent(&machine, read_only)])]);
        }
        let [visit, nested] = ["visit", "nested"].map(|name| format!("{name}-{round}"));
        let sharing =
            with(agent.nested("a", &nested, &format!("touch mine/{nested}")), &[parents("RW", "mine", "data")]);
        for (name, launch) in [(&visit, agent.visit("a", &visit, &format!("touch data/{visit}"))), (&nested, sharing)] {
            agent.launch(launch);
            assert_eq!(agent.status(name) == Some(0), !read_only, "{name}");
            assert_eq!(machine.folder("volume").join(name).exists(), !read_only, "{name}");
        }
    }
}

fn without_a_mount_namespace_only_a_link_to_the_parent_is_possible() {
    let machine = Machine::new("volume/sandbox_path");
    let agent = machine.try_start(&[]).unwrap();
    agent.launch(agent.hollow("pod"));
    agent.output(with(agent.nested("pod", "a", "touch data/note"), &[parents("RW", "data", "shared")]));
    assert!(agent.sandbox("pod/shared/note").exists());
    let secret = json!({"type": "SECRET", "secret": {"type": "VALUE", "value": {"data": ""}}});
    let cases = [
        (parents("RO", "data", "shared"), "lacks filesystem/linux"),
        (volume("RW", "data", machine.folder("host")), "lacks volume/host_path"),
        (json!({"mode": "RW", "container_path": "key", "source": secret}), "lacks volume/secret"),
    ];
    for (volume, words) in cases {
        agent.assert_fails(with(agent.nested("pod", "b", ""), &[volume]), Stage::Isolation, words);
    }
    let mut launch = agent.shell("c", "");
    launch.confinement.volumes = vec![persistent(&machine, true)];
    agent.assert_fails(launch, Stage::Isolation, "a read-only volume is not supported on this agent");
}

fn a_container_that_outgrows_its_sandbox_or_its_volume_is_killed() {
    let mut machine = Machine::new("disk/du");
    (machine.config.disk_watch_interval, machine.config.enforce_disk_quota) = (Duration::from_millis(20), true);
    let agent = machine.try_start(&[]).unwrap();
    let fill = |file| format!("head -c 3000000 /dev/urandom > {file}; {IDLE}");
    let sized = |mut launch: Launch, megabytes| {
        launch.confinement.allowance.disk = megabytes * MEGABYTE;
        launch
    };
    agent.launch(sized(agent.shell("roomy", &fill("big")), 10));
    eventually(|| agent.statistics("roomy", 0).disk_used_bytes > Some(2 * MEGABYTE));
    assert_eq!(agent.statistics("roomy", 0).disk_limit_bytes, Some(10 * MEGABYTE));

    agent.launch(sized(agent.hollow("pod"), 1));
    agent.launch(agent.nested("pod", "member", &fill("big")));
    assert!(limited(&agent, "pod", Limit::Disk).message.starts_with("Disk limit exceeded: its sandbox may take 1MB"));
    assert!(limited(&agent, "member", Limit::Disk).used > MEGABYTE);
    assert_eq!((agent.status("member"), agent.status("pod")), (Some(9), Some(0)));

    launch_on(&agent, sized(agent.shell("hoarder", &fill("data/big")), 10), persistent(&machine, false));
    assert!(limited(&agent, "hoarder", Limit::Disk).message.contains("its volume \"data\" may take 1MB"));
    assert_eq!(agent.status("hoarder"), Some(9));
}
