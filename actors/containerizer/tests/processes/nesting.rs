//! Containers within containers, and streams that do not lead to the sandbox. None of this needs isolation.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::symlink,
    time::Duration,
};

use mesolith_containerizer::{Command, Event, Launch, Stage, Streams};
use rustix::{
    fs::{CWD, FileType, Mode, mknodat},
    pty,
};

use crate::{
    agent::{self, Agent, DAEMON, id, is_alive, nobody, wait_gone},
    isolated::IDLE,
};

tests![
    nested_containers_end_with_their_parent_and_are_told_first,
    a_visit_makes_nothing_and_takes_only_its_own_processes_along,
    a_nested_sandbox_is_made_for_any_user_and_never_through_a_link,
    a_container_without_a_program_outlasts_agents_until_the_recovery_timeout,
    a_signal_reaches_the_main_process_and_a_stand_in_is_asked_to_end,
    streams_lead_to_pipes_or_a_terminal,
];

fn nested_containers_end_with_their_parent_and_are_told_first() {
    let (_work_dir, agent) = agent::start();
    assert_eq!(agent.launch(agent.hollow("pod")), 0);
    let member = agent.launch(agent.nested("pod", "member", IDLE));
    let inner = agent.launch(agent.nested("member", "inner", IDLE));
    assert_eq!(agent.statistics("pod", 0).processes, Some(2));
    agent.send([Command::Launch(Launch { pauses: true, ..agent.nested("pod", "late", "") })]);
    assert_eq!(agent.next(), Event::Prepared(id("late")));
    agent.send([Command::Terminate(id("pod"))]);
    assert!(matches!(agent.next(), Event::Failed { stage: Stage::Cancelled, .. }));
    assert_eq!(["inner", "member", "pod"].map(|name| agent.status(name)), [Some(9), Some(9), Some(0)]);
    assert!(!is_alive(member) && !is_alive(inner) && !agent.sandbox("pod/containers/latest").exists());
    agent.assert_fails(agent.nested("pod", "homeless", ""), Stage::Isolation, "does not run");
}

fn a_visit_makes_nothing_and_takes_only_its_own_processes_along() {
    let (_work_dir, agent) = agent::start();
    let main = agent.launch(agent.shell("a", &format!("(setsid {DAEMON} daemon &); {IDLE}")));
    let daemon = agent.pid_in("a", "daemon");
    agent.launch(agent.visit("a", "visit", &format!("echo unseen; setsid {DAEMON} guest & wait")));
    let guest = agent.pid_in("a", "guest");
    agent.send([Command::Kill(id("visit"))]);
    assert_eq!(agent.status("visit"), Some(9));
    wait_gone(&[guest]);
    assert!(is_alive(main) && is_alive(daemon));
    assert_eq!(fs::read(agent.sandbox("a/stdout")).unwrap(), b"");
}

fn a_nested_sandbox_is_made_for_any_user_and_never_through_a_link() {
    let (work_dir, agent) = agent::start();
    ["pod", "trap"].into_iter().for_each(|name| _ = agent.launch(agent.hollow(name)));
    symlink(work_dir.path(), agent.sandbox("trap/containers")).unwrap();
    agent.assert_fails(agent.nested("trap", "a", ""), Stage::Sandbox, "\"containers\" is a link");
    assert!(!work_dir.path().join("a").exists());
    if nobody().is_some() {
        let launch =
            Launch { user: Some("nobody".into()), ..agent.nested("pod", "b", "touch $MESOS_SANDBOX/x; id -un") };
        assert_eq!(agent.output(launch), "nobody\n");
    }
}

fn a_container_without_a_program_outlasts_agents_until_the_recovery_timeout() {
    let (work_dir, agent) = agent::start();
    agent.launch(Launch { survives_agent: true, ..agent.hollow("pod") });
    let first = agent.keeper("a");
    drop(agent);
    let agent = Agent::try_start(&work_dir, &["pod"], Duration::ZERO).unwrap();
    assert_eq!(agent.next(), Event::Started { container: id("pod"), pid: 0 });
    agent.output(agent.nested("pod", "member", ""));
    wait_gone(&[first]);
    let second = agent.keeper("b");
    drop(agent);
    wait_gone(&[second]);
    let agent = Agent::recover(&work_dir, &["pod"]);
    assert_eq!((agent.next(), agent.status("pod")), (Event::Expired(id("pod")), Some(0)));
}

fn a_signal_reaches_the_main_process_and_a_stand_in_is_asked_to_end() {
    let (_work_dir, agent) = agent::start();
    agent.launch(agent.shell("a", IDLE));
    agent.send([Command::Signal(id("a"), 1000), Command::Signal(id("a"), libc::SIGHUP)]);
    assert_eq!(agent.status("a"), Some(libc::SIGHUP));
    let mut launch = agent.shell("b", "trap 'exit 3' USR1; echo $$ > main; sleep 600 & wait");
    launch.confinement.stands_in = true;
    agent.launch(launch);
    agent.pid_in("b", "main");
    agent.send([Command::Kill(id("b"))]);
    assert_eq!(agent.status("b"), Some(3 << 8));
}

fn streams_lead_to_pipes_or_a_terminal() {
    let (work_dir, agent) = agent::start();
    let through = |name, script, streams| {
        let mut launch = agent.shell(name, script);
        launch.confinement.streams = streams;
        launch
    };
    let line = |file: &File| BufReader::new(file).lines().next().unwrap().unwrap();
    let paths = ["in", "out", "err"].map(|name| work_dir.path().join(name));
    paths.iter().for_each(|path| mknodat(CWD, path, FileType::Fifo, Mode::RWXU, 0).unwrap());
    let [stdin, stdout, stderr] = paths.clone();
    let pipes = Streams::Pipes { stdin, stdout, stderr };
    agent.assert_fails(through("early", "", pipes.clone()), Stage::Exec, "for its input or output");
    let [mut input, output, errors] = paths.map(|path| File::options().read(true).write(true).open(path).unwrap());
    agent.launch(through("piped", "read word; echo $word; echo oh >&2", pipes));
    input.write_all(b"hello\n").unwrap();
    assert_eq!((agent.status("piped"), line(&output), line(&errors)), (Some(0), "hello".into(), "oh".into()));

    let master =
        File::from(pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC).unwrap());
    pty::unlockpt(&master).unwrap();
    let terminal = Streams::Terminal(pty::ptsname(&master, []).unwrap().into_string().unwrap().into());
    agent.launch(through("typed", "test -t 0 && echo controlling > /dev/tty; exec sleep 600", terminal));
    assert_eq!(line(&master), "controlling");
    (&master).write_all(b"\x03").unwrap();
    assert!(agent.status("typed").is_some_and(|status| [libc::SIGINT, 130 << 8].contains(&status)));
}
