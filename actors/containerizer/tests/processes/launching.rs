//! What a program finds when it starts, and what is said when it cannot.

use std::{
    collections::HashMap,
    fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
};

use mesolith_containerizer::{Command, Event, Launch, Stage};
use rustix::{fs::Mode, process::umask};

use crate::agent::{self, id, nobody, set_mode};

tests![
    usage_counts_children_and_daemons_for_their_own_container,
    a_program_starts_alone_in_its_sandbox_and_inherits_nothing,
    an_exit_carries_the_raw_status_and_the_end_of_stderr,
    the_sandbox_has_its_modes_whatever_the_umask_and_latest_follows,
    a_program_is_found_by_path_or_relative_to_the_sandbox,
    a_program_that_cannot_run_is_named_with_the_cause,
    a_sandbox_that_cannot_be_made_and_an_unknown_user_are_named,
    a_program_runs_as_its_user_who_owns_the_sandbox,
    an_agent_that_is_not_root_cannot_switch_user,
    a_burst_larger_than_the_socket_gives_each_launch_its_two_events,
    debug_output_hides_the_values_of_variables,
];

fn a_program_starts_alone_in_its_sandbox_and_inherits_nothing() {
    let inheritable = rustix::io::dup(std::io::stdout()).unwrap();
    let (_work_dir, agent) = agent::start();
    drop(inheritable);
    let script = "pwd; readlink /proc/$$/fd/0; ls /proc/$$/fd; test $(cut -d' ' -f6 /proc/$$/stat) = $$";
    assert_eq!(
        agent.output(agent.shell("a", script)),
        format!("{}\n/dev/null\n0\n1\n2\n", agent.sandbox("a").display())
    );

    let signals = agent.output(agent.shell("b", "exec grep -E 'Sig(Blk|Ign)' /proc/self/status"));
    assert_eq!(signals, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");

    let environment = vec![("A".into(), "b=c\nd".into())];
    let launch = Launch { program: "env".into(), argv: Vec::new(), environment, ..agent.shell("c", "") };
    assert_eq!(agent.output(launch), "A=b=c\nd\n");
    assert_eq!(fs::read(format!("/proc/{}/cmdline", agent.keeper("d"))).unwrap(), b"mesolith keeper\0");
}

fn an_exit_carries_the_raw_status_and_the_end_of_stderr() {
    let (_work_dir, agent) = agent::start();
    agent.launch(Launch { wants_stderr: true, ..agent.shell("a", "printf %05000d 7 >&2; exit 42") });
    let stderr_tail = Some(format!("{:01024}", 7));
    assert_eq!(agent.next(), Event::Exited { container: id("a"), status: Some(42 << 8), stderr_tail });
    agent.launch(agent.shell("b", "echo unwanted >&2; kill -HUP $$"));
    assert_eq!(agent.next(), Event::Exited { container: id("b"), status: Some(1), stderr_tail: None });
}

fn the_sandbox_has_its_modes_whatever_the_umask_and_latest_follows() {
    let before = umask(Mode::from_raw_mode(0o077));
    let (work_dir, agent) = agent::start();
    umask(before);
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    for name in ["a", "b"] {
        assert_eq!(agent.output(agent.shell(name, "umask")), "0077\n");
        assert_eq!(agent.sandbox("latest").canonicalize().unwrap(), agent.sandbox(name));
        assert_eq!((mode(&agent.sandbox(name)), mode(&work_dir.path().join("executors"))), (0o750, 0o755));
    }
}

fn a_program_is_found_by_path_or_relative_to_the_sandbox() {
    let (_work_dir, agent) = agent::start();
    agent.output(agent.shell("a", "printf '#!/bin/sh\\necho ran' > tool; chmod +x tool"));
    assert_eq!(agent.output(Launch { program: "../a/tool".into(), ..agent.shell("b", "") }), "ran\n");
    let environment = vec![("PATH".into(), "/missing::../a".into())];
    assert_eq!(agent.output(Launch { program: "tool".into(), environment, ..agent.shell("c", "") }), "ran\n");
}

fn a_program_that_cannot_run_is_named_with_the_cause() {
    let (_work_dir, agent) = agent::start();
    agent.output(agent.shell("a", "echo '#!/missing' > script; echo text > text; chmod +x script text"));
    let program = |program: &str| Launch { program: program.into(), ..agent.shell("a", "") };
    let variable = |name: &str, value: &str| Launch { environment: vec![(name.into(), value.into())], ..program("sh") };
    let cases = [
        (program("/etc/passwd"), "cannot run \"/etc/passwd\": permission denied"),
        (program("/missing"), "cannot run \"/missing\": no such file"),
        (program("missing"), "directories of PATH"),
        (program("../a/script"), "its interpreter"),
        (program("../a/text"), "neither a binary"),
        (program("s\0h"), "its name contains a NUL byte"),
        (agent.shell("a", "\0"), "argument 2 contains a NUL byte"),
        (agent.shell("a", &"x".repeat(4 << 20)), "too long"),
        (variable("A", "secret\0"), "the variable \"A\" contains a NUL byte"),
        (variable("A=B", ""), "\"A=B\" contains \"=\""),
    ];
    for (number, (launch, words)) in cases.into_iter().enumerate() {
        agent.assert_fails(Launch { sandbox: agent.sandbox(&number.to_string()), ..launch }, Stage::Exec, words);
    }
}

fn a_sandbox_that_cannot_be_made_and_an_unknown_user_are_named() {
    let (work_dir, agent) = agent::start();
    fs::write(work_dir.path().join("executors"), "").unwrap();
    agent.assert_fails(agent.shell("a", ""), Stage::Sandbox, "runs/a\": not a directory");
    agent.assert_fails(Launch { sandbox: "runs/b".into(), ..agent.shell("b", "") }, Stage::Sandbox, "absolute");
    let launch = Launch { user: Some("no-such-user".into()), ..agent.shell("c", "") };
    agent.assert_fails(launch, Stage::User, "no user \"no-such-user\"");
}

fn a_program_runs_as_its_user_who_owns_the_sandbox() {
    let Some(nobody) = nobody() else { return };
    let (work_dir, agent) = agent::start();
    let launch = |name| Launch { user: Some("nobody".into()), ..agent.shell(name, "id -u; id -G") };
    assert_eq!(agent.output(launch("a")), format!("{}\n{}\n", nobody.uid, nobody.gid));
    for file in ["", "stdout", "stderr"] {
        assert_eq!(agent.sandbox("a").join(file).metadata().unwrap().uid(), nobody.uid.as_raw());
    }
    set_mode(work_dir.path(), 0o700);
    agent.assert_fails(launch("b"), Stage::Sandbox, "the user \"nobody\" cannot enter");
}

fn an_agent_that_is_not_root_cannot_switch_user() {
    if nix::unistd::geteuid().is_root() {
        let Some(nobody) = nobody() else { return };
        let mut again = std::process::Command::new("/proc/self/exe");
        again.arg("an_agent_that_is_not_root").uid(nobody.uid.into()).gid(nobody.gid.into()).env_remove("TMPDIR");
        let output = again.output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let (_work_dir, agent) = agent::start();
    agent.assert_fails(Launch { user: Some("root".into()), ..agent.shell("a", "") }, Stage::User, "--no-switch_user");
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().map(|user| user.name);
    agent.output(Launch { user, ..agent.shell("b", "") });
}

fn a_burst_larger_than_the_socket_gives_each_launch_its_two_events() {
    let (_work_dir, agent) = agent::start();
    let names: Vec<_> = (0..600).map(|number| number.to_string()).collect();
    let (long, short) = names.split_at(200);
    agent.send(long.iter().map(|name| Command::Launch(agent.shell(name, "exec sleep 60"))));
    let script = format!("printf %01024d 0 >&2 # {}", "x".repeat(2000));
    agent.send(short.iter().map(|name| Command::Launch(Launch { wants_stderr: true, ..agent.shell(name, &script) })));
    let mut started = HashMap::new();
    for step in 0..2 * names.len() {
        if step == long.len() + 2 * short.len() {
            agent.send(long.iter().map(|name| Command::Kill(id(name))));
        }
        match agent.next() {
            Event::Started { container, pid } => assert_eq!(started.insert(container, pid), None),
            Event::Exited { container, status: Some(0 | 9), .. } => assert!(started.remove(&container).is_some()),
            other => panic!("{other:?}"),
        }
    }
    assert!(started.is_empty());
}

fn debug_output_hides_the_values_of_variables() {
    let (_work_dir, agent) = agent::start();
    let shown = format!("{:?}", Launch { environment: vec![("KEY".into(), "secret".into())], ..agent.shell("a", "") });
    assert!(shown.contains("KEY") && !shown.contains("secret"));
}

fn usage_counts_children_and_daemons_for_their_own_container() {
    let (_work_dir, agent) = agent::start();
    let burn = "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done'";
    let script = format!("{burn}; (setsid {} daemon &); sleep 60 & echo $$ > main; exec sleep 60", agent::DAEMON);
    let busy = agent.launch(agent.shell("busy", &script));
    let idle = agent.launch(agent.shell("idle", "exec sleep 60"));
    ["main", "daemon"].into_iter().for_each(|file| _ = agent.pid_in("busy", file));
    let [busy, idle] = [(busy, "busy"), (idle, "idle")].map(|(pid, name)| (pid, agent.sandbox(name)));
    let usages = mesolith_containerizer::usage::measure(&[(busy.0, &busy.1), (idle.0, &idle.1)]);
    assert_eq!((usages[0].processes, usages[1].processes, usages[1].threads), (3, 1, 1));
    assert!(usages[0].user_time > usages[1].user_time && usages[0].resident > usages[1].resident, "{usages:?}");
}
