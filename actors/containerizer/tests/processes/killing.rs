//! A container ends with all its processes, and with no others.

use std::fs;

use mesolith_containerizer::{Command, Event, Launch, Stage};

use crate::agent::{self, DAEMON, id, is_alive, wait_gone};

tests![
    terminate_reaches_children_orphans_and_other_sessions,
    kill_reaches_a_child_that_left_the_tree_after_terminate,
    what_a_container_leaves_behind_ends_but_the_daemons_of_others_do_not,
    a_signal_before_the_start_cancels_the_launch,
];

fn terminate_reaches_children_orphans_and_other_sessions() {
    let (_work_dir, agent) = agent::start();
    let script = format!(
        "{DAEMON} child & ({DAEMON} orphan &); env -i setsid {DAEMON} session & (setsid {DAEMON} daemon &);
         trap '' TERM; echo $$ > main; exec sleep 60"
    );
    agent.launch(agent.shell("a", &script));
    let [main, others @ ..] = ["main", "child", "orphan", "session", "daemon"].map(|file| agent.pid_in("a", file));
    agent.send([Command::Terminate(id("a"))]);
    wait_gone(&others);
    assert!(is_alive(main));
    agent.send([Command::Kill(id("a")), Command::Terminate(id("a"))]);
    assert_eq!(agent.status("a"), Some(9));
}

fn kill_reaches_a_child_that_left_the_tree_after_terminate() {
    let (_work_dir, agent) = agent::start();
    let bystander = agent.launch(agent.shell("bystander", "exec sleep 60"));
    let script = format!(
        "( (trap '' TERM; exec env -i setsid {DAEMON} deaf) & wait) & echo $! > parent;
         trap '' TERM; echo $$ > main; exec sleep 60"
    );
    agent.launch(agent.shell("a", &script));
    let [_, parent, deaf] = ["main", "parent", "deaf"].map(|file| agent.pid_in("a", file));
    agent.send([Command::Terminate(id("a"))]);
    wait_gone(&[parent]);
    agent.send([Command::Kill(id("a"))]);
    wait_gone(&[deaf]);
    assert!(is_alive(bystander));
}

fn what_a_container_leaves_behind_ends_but_the_daemons_of_others_do_not() {
    let (_work_dir, agent) = agent::start();
    let script = format!(
        "env -i {DAEMON} child & (setsid {DAEMON} named &); (env -i setsid {DAEMON} nameless &);
         until test -e end; do sleep 0.01; done"
    );
    let start = |name| {
        agent.launch(agent.shell(name, &script));
        ["child", "named", "nameless"].map(|file| agent.pid_in(name, file))
    };
    let end = |name| {
        fs::write(agent.sandbox(name).join("end"), "").unwrap();
        assert_eq!(agent.status(name), Some(0));
    };
    let (first, second) = (start("a"), start("b"));
    end("a");
    wait_gone(&first[..2]);
    std::thread::sleep(std::time::Duration::from_millis(50));
    let later = agent.launch(agent.shell("later", "exec sleep 60"));
    assert!(second.into_iter().all(is_alive));
    end("b");
    wait_gone(&[first, second].concat());
    assert!(is_alive(later));
}

fn a_signal_before_the_start_cancels_the_launch() {
    let (_work_dir, agent) = agent::start();
    for user in [None, Some("root".to_owned())] {
        let launch = Launch { user, ..agent.shell("a", "") };
        agent.send([Command::Kill(id("unknown")), Command::Launch(launch), Command::Terminate(id("a"))]);
        assert!(matches!(agent.next(), Event::Failed { stage: Stage::Cancelled, .. }));
    }
    agent.output(agent.shell("b", ""));
    assert!(!agent.sandbox("a").exists());
}
