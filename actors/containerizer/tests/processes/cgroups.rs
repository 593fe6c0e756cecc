//! Real cgroups, of the version that this machine has.

use std::fs;

use mesolith_containerizer::{Allowance, Command, Event, Launch, Limit, Stage, StartError};
use mesolith_wire::v1::ResourceStatistics;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    agent::{Agent, DAEMON, eventually, id, is_alive, signal, wait_gone},
    isolated::{IDLE, MEGABYTE, Machine, WAIT, asking, given, go, limited},
};

tests![
    a_task_over_its_memory_is_killed_whole_and_its_neighbour_is_not,
    sleepers_are_held_to_the_pids_limit_and_are_gone_with_a_daemon_when_the_end_is_told,
    shares_quota_and_limits_follow_the_allowance_as_it_changes,
    the_limit_on_memory_does_not_fall_below_what_is_used,
    nested_containers_die_together_of_a_limit_that_they_share,
    a_nested_container_with_cgroups_of_its_own_dies_alone,
    running_out_of_memory_is_told_although_the_agent_was_down,
    what_a_crash_of_agent_and_keeper_leaves_is_cleared_and_survivors_keep_their_cgroups,
    a_launch_that_fails_leaves_no_cgroup,
    the_figures_come_from_the_cgroups,
    an_isolator_that_cannot_work_stops_the_start,
];

const MEMORY: &[&str] = &["memory.limit_in_bytes", "memory.max"];
const QUOTA: &[&str] = &["cpu.cfs_quota_us", "cpu.max"];

fn hog(megabytes: u64) -> String {
    format!("dd if=/dev/zero of=/dev/null bs={megabytes}M count=1")
}

fn machine() -> Machine {
    let mut machine = Machine::new("cgroups/all");
    // Otherwise a machine with swap would only slow the hogs down.
    machine.config.limit_swap = true;
    machine
}

fn a_task_over_its_memory_is_killed_whole_and_its_neighbour_is_not() {
    let machine = machine();
    let Some(agent) = machine.start() else { return };
    agent.launch(given(agent.shell("neighbour", &format!("{WAIT}; {}", hog(100))), 1.0, 200));
    agent.launch(given(agent.shell("greedy", &format!("{}; {IDLE}", hog(100))), 1.0, 64));
    let limitation = limited(&agent, "greedy", Limit::Memory);
    assert!(
        limitation.message.starts_with("Memory limit exceeded: the limit is 64MB, and the peak was 6"),
        "{limitation:?}"
    );
    assert!((60 * MEGABYTE..70 * MEGABYTE).contains(&limitation.used), "{limitation:?}");
    assert_eq!(agent.status("greedy"), Some(9));
    go(&agent, "neighbour");
    assert_eq!(agent.status("neighbour"), Some(0));
}

fn sleepers_are_held_to_the_pids_limit_and_are_gone_with_a_daemon_when_the_end_is_told() {
    let mut machine = machine();
    machine.config.pids_limit = Some(50);
    let Some(agent) = machine.start() else { return };
    // A shell gives up at the first fork that fails, so each of the 200 has its own.
    let script = format!(
        "(env -i setsid {DAEMON} daemon &); until test -s daemon; do sleep 0.02; done; i=0
         while [ $i -lt 200 ]; do (sleep 600 & echo $! >> sleepers); i=$((i+1)); done; echo $$ > main; {IDLE}"
    );
    let main = agent.launch(given(agent.shell("a", &script), 1.0, 256));
    let daemon = agent.pid_in("a", "daemon");
    agent.pid_in("a", "main");
    let sleepers = fs::read_to_string(agent.sandbox("a").join("sleepers")).unwrap();
    let all: Vec<u32> = sleepers.lines().map(|pid| pid.parse().unwrap()).chain([main, daemon]).collect();
    assert!((45..=50).contains(&all.len()) && all.iter().copied().all(is_alive), "{}", all.len());
    assert_eq!(agent.statistics("a", main).processes, Some(all.len() as u32));
    agent.send([Command::Kill(id("a"))]);
    assert_eq!(agent.status("a"), Some(9));
    assert!(!machine.has_cgroup("a"));
    wait_gone(&all);
}

/// Returns once the keeper has done it, since it does things in order.
fn resize(agent: &Agent, name: &str, allowance: Allowance, marker: &str) {
    agent.send([Command::Resize(id(name), allowance, Vec::new())]);
    agent.output(agent.shell(marker, ""));
}

fn shares_quota_and_limits_follow_the_allowance_as_it_changes() {
    let mut machine = machine();
    machine.config.enable_cfs = true;
    let Some(agent) = machine.start() else { return };
    agent.launch(given(agent.shell("a", IDLE), 0.5, 64));
    let settings = || (machine.setting("a", QUOTA), machine.setting("a", MEMORY));
    let bytes = |megabytes: u64| (megabytes * MEGABYTE).to_string();
    assert!(["512", "50"].contains(&&*machine.setting("a", &["cpu.shares", "cpu.weight"])));
    assert_eq!(settings(), ("50000".into(), bytes(64)));

    let more = Allowance { cpus: 1.0, memory: 128 * MEGABYTE, ..Allowance::default() };
    resize(&agent, "a", Allowance { cpu_limit: Some(1.5), memory_limit: Some(256 * MEGABYTE), ..more }, "1");
    assert!(["1024", "100"].contains(&&*machine.setting("a", &["cpu.shares", "cpu.weight"])));
    assert_eq!(settings(), ("150000".into(), bytes(256)));
    resize(&agent, "a", Allowance { cpu_limit: Some(f64::INFINITY), memory_limit: Some(u64::MAX), ..more }, "2");
    let endless = agent.statistics("a", 0);
    assert_eq!((endless.cpus_limit, endless.mem_limit_bytes), (None, None));
    resize(&agent, "a", Allowance { cpus: 0.001, memory: 1, ..more }, "3");
    assert_eq!(settings(), ("1000".into(), bytes(32)));
}

fn the_limit_on_memory_does_not_fall_below_what_is_used() {
    let machine = machine();
    let Some(agent) = machine.start() else { return };
    let script = "dd if=/dev/zero bs=100M count=1 | (head -c 1 > /dev/null; echo $$ > full; exec sleep 600)";
    let main = agent.launch(given(agent.shell("a", script), 1.0, 200));
    agent.pid_in("a", "full");
    resize(&agent, "a", Allowance { cpus: 1.0, memory: 40 * MEGABYTE, ..Allowance::default() }, "1");
    assert_eq!((machine.setting("a", MEMORY), is_alive(main)), ((200 * MEGABYTE).to_string(), true));
}

fn nested_containers_die_together_of_a_limit_that_they_share() {
    let machine = machine();
    let Some(agent) = machine.start() else { return };
    assert_eq!(agent.launch(given(agent.hollow("pod"), 1.0, 64)), 0);
    agent.launch(agent.nested("pod", "idle", IDLE));
    agent.launch(given(agent.nested("pod", "greedy", &format!("{}; {IDLE}", hog(100))), 1.0, 1000));
    let events: Vec<_> = (0..4).map(|_| agent.next()).collect();
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Limited(..))).count(), 2, "{events:?}");
    assert!(limited(&agent, "pod", Limit::Memory).message.contains("64MB"));
    assert_eq!(agent.status("pod"), Some(0));
}

fn a_nested_container_with_cgroups_of_its_own_dies_alone() {
    let machine = machine();
    let Some(agent) = machine.start() else { return };
    let alone = |launch| asking(launch, json!({"linux_info": {"share_cgroups": false}}));
    agent.launch(given(agent.shell("outer", IDLE), 1.0, 400));
    agent.launch(alone(given(agent.nested("outer", "roomy", &format!("{WAIT}; {}", hog(100))), 0.5, 200)));
    agent.launch(alone(given(agent.nested("outer", "tight", &hog(100)), 0.5, 40)));
    assert!(limited(&agent, "tight", Limit::Memory).message.contains("the limit is 40MB"));
    agent.status("tight");
    agent.assert_fails(alone(agent.nested("roomy", "deeper", "")), Stage::Isolation, "share_cgroups");
    agent.launch(agent.visit("outer", "check", "true"));
    assert_eq!(agent.status("check"), Some(0));
    go(&agent, "outer/containers/roomy");
    assert_eq!(agent.status("roomy"), Some(0));
    agent.send([Command::Terminate(id("outer"))]);
    assert_eq!(agent.status("outer"), Some(15));
}

fn running_out_of_memory_is_told_although_the_agent_was_down() {
    for keeper_dies in [false, true] {
        let machine = machine();
        let Some(agent) = machine.start() else { return };
        let launch = given(agent.shell("a", &format!("{WAIT}; {}", hog(100))), 1.0, 64);
        let main = agent.launch(Launch { survives_agent: true, ..launch });
        let (keeper, sandbox) = (agent.keeper("b"), agent.sandbox("a"));
        drop(agent);
        if keeper_dies {
            signal(keeper, Signal::KILL);
        }
        fs::write(sandbox.join("go"), "").unwrap();
        wait_gone(&[main, keeper]);
        let agent = machine.try_start(&["a"]).unwrap();
        assert!(limited(&agent, "a", Limit::Memory).message.contains("the limit is 64MB"));
        assert_ne!(agent.status("a"), Some(0));
    }
}

fn what_a_crash_of_agent_and_keeper_leaves_is_cleared_and_survivors_keep_their_cgroups() {
    let machine = machine();
    let Some(agent) = machine.start() else { return };
    let script = format!("(env -i setsid {DAEMON} daemon &); {IDLE}");
    let [lost, kept] = [("lost", false), ("kept", true)].map(|(name, survives_agent)| {
        [agent.launch(Launch { survives_agent, ..agent.shell(name, &script) }), agent.pid_in(name, "daemon")]
    });
    let keeper = agent.keeper("b");
    signal(keeper, Signal::STOP);
    drop(agent);
    signal(keeper, Signal::KILL);
    wait_gone(&[keeper]);

    let agent = machine.try_start(&["kept"]).unwrap();
    assert_eq!(agent.next(), Event::Started { container: id("kept"), pid: kept[0] });
    wait_gone(&lost);
    eventually(|| !machine.has_cgroup("lost"));
    resize(&agent, "kept", Allowance { memory: 99 * MEGABYTE, ..Allowance::default() }, "1");
    assert_eq!((machine.setting("kept", MEMORY), is_alive(kept[1])), ((99 * MEGABYTE).to_string(), true));
    agent.send([Command::Kill(id("kept"))]);
    agent.status("kept");
    assert!(!machine.has_cgroup("kept"));
    wait_gone(&kept);
}

fn a_launch_that_fails_leaves_no_cgroup() {
    let machine = Machine::new("cgroups/all,namespaces/pid");
    let Some(agent) = machine.start() else { return };
    agent.assert_fails(Launch { program: "/missing".into(), ..agent.shell("a", "") }, Stage::Exec, "no such file");
    eventually(|| !machine.has_cgroup("a"));
}

fn the_figures_come_from_the_cgroups() {
    let mut machine = machine();
    machine.config.enable_cfs = true;
    let Some(agent) = machine.start() else { return };
    let main = agent.launch(given(agent.shell("a", "(sh -c 'while :; do :; done' &); exec sleep 600"), 0.05, 64));
    // A container that the containerizer does not know, as one of Docker's, is found by its process.
    for name in ["a", "unknown"] {
        let is_busy = |own: ResourceStatistics| own.cpus_nr_throttled > Some(0) && own.processes >= Some(2);
        eventually(|| {
            is_busy(agent.statistics(name, main)) && agent.statistics(name, main).cpus_user_time_secs > Some(0.0)
        });
        let figures = agent.statistics(name, main);
        assert_eq!((figures.cpus_limit, figures.mem_limit_bytes), (Some(0.05), Some(64 * MEGABYTE)), "{name}");
        assert!(figures.mem_total_bytes > Some(0), "{figures:?}");
    }
}

fn an_isolator_that_cannot_work_stops_the_start() {
    let mut machine = Machine::new("cgroups/mem");
    machine.config.cgroups_hierarchy = machine.folder("empty");
    let Err(StartError::Isolation(reason)) = machine.try_start(&[]) else { panic!("it has started") };
    assert!(reason.starts_with("cgroups/mem cannot work here: ") && reason.contains("/empty"), "{reason}");
}
