//! Containers outlive agents and keepers.

use std::{fs, thread::sleep, time::Duration};

use mesolith_containerizer::{Command, Event, Launch, Stage, StartError};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::agent::{self, Agent, DAEMON, eventually, id, is_alive, signal, wait_gone};

tests![
    a_container_is_followed_across_agents_to_its_true_status,
    an_exit_without_an_agent_is_told_until_it_is_forgotten,
    a_recovered_container_can_be_terminated_and_an_unexpected_one_is_killed,
    the_recovery_timeout_runs_only_while_there_is_no_agent,
    a_killed_keeper_is_replaced_and_its_containers_are_followed,
    a_container_is_recovered_though_agent_and_keeper_both_died,
    a_container_is_found_though_its_journal_was_cut_short,
    a_second_agent_and_a_newer_journal_are_refused,
    a_container_that_runs_on_is_noticed_before_a_keeper_would_kill_it,
];

const UNTIL_TOLD: &str = "for i in $(seq 3000); do test -e end && break; sleep 0.01; done; echo why >&2; exit 7";

fn surviving(agent: &Agent, name: &str, script: &str) -> u32 {
    agent.launch(Launch { survives_agent: true, wants_stderr: true, ..agent.shell(name, script) })
}

fn exited(name: &str) -> Event {
    Event::Exited { container: id(name), status: Some(7 << 8), stderr_tail: Some("why\n".into()) }
}

/// Older kernels may have forgotten it.
fn assert_status_of_orphan(status: Option<i32>, expected: i32) {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map(|part| part.trim().parse().unwrap()).collect();
    assert!(status == Some(expected) || status.is_none() && version < vec![6, 15], "{status:?}");
}

fn journals(work_dir: &TempDir) -> usize {
    let entries = fs::read_dir(work_dir.path().join("meta/keepers")).unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().path().extension().unwrap() == "journal").count()
}

fn a_container_is_followed_across_agents_to_its_true_status() {
    let (work_dir, mut agent) = agent::start();
    let pid = surviving(&agent, "a", UNTIL_TOLD);
    let mut gone = vec![agent.launch(agent.shell("mortal", "exec sleep 60"))];
    let parent = agent.keeper("parent");
    for name in ["second", "third"] {
        drop(agent);
        wait_gone(&gone);
        agent = Agent::recover(&work_dir, &["a"]);
        assert_eq!(agent.next(), Event::Started { container: id("a"), pid });
        gone = vec![agent.keeper(name)];
    }
    fs::write(agent.sandbox("a").join("end"), "").unwrap();
    assert_eq!(agent.next(), exited("a"));
    wait_gone(&[parent]);
    eventually(|| journals(&work_dir) == 1);
}

fn an_exit_without_an_agent_is_told_until_it_is_forgotten() {
    let (work_dir, agent) = agent::start();
    surviving(&agent, "a", UNTIL_TOLD);
    let (keeper, end) = (agent.keeper("parent"), agent.sandbox("a").join("end"));
    drop(agent);
    fs::write(end, "").unwrap();
    wait_gone(&[keeper]);
    assert_eq!(Agent::recover(&work_dir, &["a"]).next(), exited("a"));
    let agent = Agent::recover(&work_dir, &["a"]);
    assert_eq!(agent.next(), exited("a"));
    agent.send([Command::Forget(id("a"))]);
    agent.keeper("last");
    eventually(|| journals(&work_dir) == 1);
    drop(agent);
    eventually(|| journals(&work_dir) == 0);
    assert_eq!(Agent::recover(&work_dir, &["a"]).status("a"), None);
}

fn a_recovered_container_can_be_terminated_and_an_unexpected_one_is_killed() {
    let (work_dir, agent) = agent::start();
    let script = format!("(setsid {DAEMON} daemon &); trap '' TERM; echo $$ > main; exec sleep 60");
    let [[pid, daemon], unexpected] = ["a", "b"].map(|name| {
        surviving(&agent, name, &script);
        ["main", "daemon"].map(|file| agent.pid_in(name, file))
    });
    drop(agent);
    let agent = Agent::recover(&work_dir, &["a"]);
    assert_eq!(agent.next(), Event::Started { container: id("a"), pid });
    wait_gone(&unexpected);
    assert!(is_alive(daemon));
    agent.send([Command::Terminate(id("a"))]);
    wait_gone(&[daemon]);
    agent.send([Command::Kill(id("a"))]);
    assert_eq!(agent.status("a"), Some(9));
}

fn the_recovery_timeout_runs_only_while_there_is_no_agent() {
    let (work_dir, timeout) = (tempfile::tempdir().unwrap(), Duration::from_millis(1500));
    let agent = Agent::try_start(&work_dir, &[], timeout).unwrap();
    let pid = surviving(&agent, "a", "exec sleep 60");
    drop(agent);
    let agent = Agent::recover(&work_dir, &["a"]);
    sleep(timeout + Duration::from_millis(500));
    assert!(is_alive(pid));
    drop(agent);
    wait_gone(&[pid]);
    let agent = Agent::recover(&work_dir, &["a"]);
    assert_eq!((agent.next(), agent.status("a")), (Event::Expired(id("a")), Some(9)));
}

fn a_killed_keeper_is_replaced_and_its_containers_are_followed() {
    let (_work_dir, agent) = agent::start();
    agent.launch(agent.shell("a", &format!("env -i {DAEMON} child & {UNTIL_TOLD}")));
    let mortal = agent.launch(agent.shell("b", "exec sleep 60"));
    let (keeper, child) = (agent.keeper("parent"), agent.pid_in("a", "child"));
    signal(keeper, Signal::STOP);
    agent.send([Command::Launch(agent.shell("in-flight", ""))]);
    agent.assert_fails(Launch { user: Some("\0".into()), ..agent.shell("behind", "") }, Stage::User, "no user");
    signal(keeper, Signal::KILL);
    assert!(
        matches!(agent.next(), Event::Failed { container, stage: Stage::Exec, .. } if container == id("in-flight"))
    );
    assert_ne!(agent.keeper("next"), keeper);
    fs::write(agent.sandbox("a").join("end"), "").unwrap();
    assert_status_of_orphan(agent.status("a"), 7 << 8);
    wait_gone(&[child]);
    assert!(is_alive(mortal) && !agent.sandbox("in-flight").exists());
    drop(agent);
    wait_gone(&[mortal]);
}

fn a_container_is_recovered_though_agent_and_keeper_both_died() {
    let (work_dir, agent) = agent::start();
    let pid = surviving(&agent, "a", "exec sleep 60");
    let keeper = agent.keeper("parent");
    drop(agent);
    signal(keeper, Signal::KILL);
    let agent = Agent::recover(&work_dir, &["a"]);
    assert_eq!(agent.next(), Event::Started { container: id("a"), pid });
    agent.send([Command::Terminate(id("a"))]);
    assert_status_of_orphan(agent.status("a"), 15);
    eventually(|| journals(&work_dir) == 1);
}

fn a_container_is_found_though_its_journal_was_cut_short() {
    let (work_dir, agent) = agent::start();
    let pid = surviving(&agent, "a", &format!("(setsid {DAEMON} daemon &); {UNTIL_TOLD}"));
    agent.pid_in("a", "daemon");
    drop(agent);
    for entry in fs::read_dir(work_dir.path().join("meta/keepers")).unwrap() {
        fs::File::options().write(true).open(entry.unwrap().path()).unwrap().set_len(9).unwrap();
    }
    let agent = Agent::recover(&work_dir, &["a"]);
    assert_eq!(agent.next(), Event::Started { container: id("a"), pid });
    fs::write(agent.sandbox("a").join("end"), "").unwrap();
    assert_status_of_orphan(agent.status("a"), 7 << 8);
}

fn a_second_agent_and_a_newer_journal_are_refused() {
    let (work_dir, agent) = agent::start();
    assert!(matches!(Agent::try_start(&work_dir, &[], Duration::ZERO), Err(StartError::InUse(_))));
    agent.keeper("parent");
    drop(agent);
    fs::write(work_dir.path().join("meta/keepers/v2-1-1.journal"), "").unwrap();
    assert!(matches!(Agent::try_start(&work_dir, &[], Duration::ZERO), Err(StartError::Format(_))));
}

fn a_container_that_runs_on_is_noticed_before_a_keeper_would_kill_it() {
    let (work_dir, agent) = agent::start();
    let pid = surviving(&agent, "a", "exec sleep 60");
    drop(agent);
    let unexpected = |name| mesolith_containerizer::unexpected_survivors(work_dir.path(), [id(name)].iter());
    assert_eq!((unexpected("a"), unexpected("b")), (0, 1));
    signal(pid, Signal::KILL);
    eventually(|| unexpected("b") == 0);
}
