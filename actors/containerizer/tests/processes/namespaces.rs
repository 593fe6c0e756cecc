//! What a container sees of the processes and the shared memory of others.

use std::{fs, path::Path};

use mesolith_containerizer::{Command, Event, Launch, Stage};
use serde_json::json;

use crate::{
    agent::{self, eventually, id},
    isolated::{IDLE, Machine, WAIT, asking, go},
};

tests![
    in_a_pid_namespace_signals_and_statuses_are_as_without_and_orphans_are_reaped,
    nested_containers_share_what_they_ask_for_and_a_visit_shares_all,
    a_private_dev_shm_has_its_size_and_is_seen_only_by_those_within,
    a_pod_keeps_its_namespaces_while_the_agent_restarts,
    a_namespace_that_is_off_or_forbidden_is_named,
];

const SHOW: &str = "for kind in pid ipc mnt; do readlink /proc/self/ns/$kind; done";

fn of(pid: u32) -> Vec<String> {
    let link = |kind| fs::read_link(format!("/proc/{pid}/ns/{kind}")).unwrap().display().to_string();
    ["pid", "ipc", "mnt"].map(link).into()
}

/// Which of the namespaces that `SHOW` has printed are those of the process.
fn shared(shown: &str, pid: u32) -> Vec<bool> {
    shown.lines().zip(of(pid)).map(|(own, other)| own == other).collect()
}

fn in_a_pid_namespace_signals_and_statuses_are_as_without_and_orphans_are_reaped() {
    let machine = Machine::new("namespaces/pid");
    let Some(agent) = machine.start() else { return };
    assert_eq!(agent.output(agent.shell("alone", "cd /proc; echo [0-9]*")), "1 2\n");
    agent.output(agent.shell("orphan", "(true & echo $! > pid); while test -e /proc/$(cat pid); do sleep 0.02; done"));
    for (name, script, status) in [("exit", "sleep 600 & exit 137", 137 << 8), ("hup", "kill -HUP $$", 1)] {
        agent.launch(agent.shell(name, script));
        assert_eq!(agent.status(name), Some(status));
    }
    agent.launch(Launch {
        program: "sleep".into(),
        argv: vec!["sleep".into(), "600".into()],
        ..agent.shell("term", "")
    });
    agent.send([Command::Terminate(id("term"))]);
    assert_eq!(agent.status("term"), Some(15));
    let sharing = asking(agent.shell("sharing", SHOW), json!({"linux_info": {"share_pid_namespace": true}}));
    assert_eq!(shared(&agent.output(sharing), std::process::id()), [true, true, false]);
}

fn nested_containers_share_what_they_ask_for_and_a_visit_shares_all() {
    let machine = Machine::new("namespaces/pid,namespaces/ipc");
    let Some(agent) = machine.start() else { return };
    let pod = agent.launch(agent.hollow("pod"));
    assert_eq!(shared(&of(pod).join("\n"), std::process::id()), [false; 3]);
    assert_eq!(shared(&agent.output(agent.nested("pod", "usual", SHOW)), pod), [false, true, false]);
    let other = json!({"linux_info": {"share_pid_namespace": true, "ipc_mode": "PRIVATE"}});
    let script = format!("grep -q init /proc/1/cmdline && {SHOW}");
    assert_eq!(shared(&agent.output(asking(agent.nested("pod", "other", &script), other)), pod), [true, false, false]);

    let mut attendant = agent.nested("pod", "attendant", SHOW);
    attendant.confinement.stands_in = true;
    assert_eq!(shared(&agent.output(attendant), std::process::id()), [true; 3]);

    let member = agent.launch(agent.nested("pod", "member", IDLE));
    let sandbox = agent.sandbox("pod/containers/member");
    agent.launch(Launch { sandbox: sandbox.clone(), ..agent.visit("member", "visit", &format!("({SHOW}) > seen")) });
    assert_eq!(agent.status("visit"), Some(0));
    assert_eq!(shared(&fs::read_to_string(sandbox.join("seen")).unwrap(), member), [true; 3]);
    agent.send([Command::Terminate(id("pod"))]);
    assert_eq!((agent.status("member"), agent.status("pod")), (Some(9), Some(0)));
}

fn a_private_dev_shm_has_its_size_and_is_seen_only_by_those_within() {
    let machine = Machine::new("namespaces/ipc");
    let Some(agent) = machine.start() else { return };
    let file = Path::new("/dev/shm").join(&machine.config.cgroups_root);
    let note = file.display();
    let script = format!("echo hello > {note}; head -c 3000000 /dev/zero > {note}.big || echo $$ > full; {IDLE}");
    agent.launch(asking(agent.shell("a", &script), json!({"linux_info": {"ipc_mode": "PRIVATE", "shm_size": 2}})));
    agent.pid_in("a", "full");
    let sharing =
        asking(agent.nested("a", "b", &format!("cat {note}")), json!({"linux_info": {"ipc_mode": "SHARE_PARENT"}}));
    assert_eq!((agent.output(sharing).as_str(), file.exists()), ("hello\n", false));
}

fn a_pod_keeps_its_namespaces_while_the_agent_restarts() {
    let machine = Machine::new("namespaces/pid,namespaces/ipc");
    let Some(agent) = machine.start() else { return };
    let pod = agent.launch(Launch { survives_agent: true, ..agent.hollow("pod") });
    agent.launch(Launch { survives_agent: true, ..agent.nested("pod", "old", &format!("{WAIT}; exit 7")) });
    drop(agent);
    let agent = machine.try_start(&["pod", "old"]).unwrap();
    (0..2).for_each(|_| assert!(matches!(agent.next(), Event::Started { .. })));
    assert_eq!(shared(&agent.output(agent.nested("pod", "new", SHOW)), pod), [false, true, false]);
    go(&agent, "pod/containers/old");
    assert_eq!(agent.status("old"), Some(7 << 8));
    agent.send([Command::Kill(id("pod"))]);
    assert_eq!(agent.status("pod"), Some(0));
    eventually(|| !agent::is_alive(pod));
}

fn a_namespace_that_is_off_or_forbidden_is_named() {
    let mut machine = Machine::new("");
    (machine.config.disallow_sharing_pids, machine.config.disallow_sharing_ipc) = (true, true);
    let agent = machine.try_start(&[]).unwrap();
    let cases = [
        (json!({"share_pid_namespace": false}), "--isolation lacks namespaces/pid"),
        (json!({"ipc_mode": "PRIVATE"}), "--isolation lacks namespaces/ipc"),
        (json!({"share_pid_namespace": true}), "share its pid namespace"),
        (json!({"ipc_mode": "SHARE_PARENT"}), "share its IPC namespace"),
    ];
    for (linux, words) in cases {
        agent.assert_fails(asking(agent.shell("a", ""), json!({"linux_info": linux})), Stage::Isolation, words);
    }
}
