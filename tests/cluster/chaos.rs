//! Three masters, ZooKeeper and five agents, each in a network namespace, are killed, frozen and cut off at random
//! while a framework runs tasks and an operator sets weights.
//!
//! `CHAOS_SEED`, `CHAOS_TASKS` and `CHAOS_SECONDS` choose the faults and the size. With `CHAOS_LOGS`, a folder, the
//! daemons' logs outlast the test.

mod network;
mod workload;

use std::{
    collections::BTreeMap,
    env,
    fs::{self, OpenOptions},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use fastrand::Rng;
use mesolith_driver::TaskState;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use self::{network::Machine, workload::Outcomes};
use crate::{
    harness::{BINARY, Cluster, eventually, request},
    zookeeper::{has, server::ZooKeeper, set_weight, weighted_roles},
};

const SESSION_TIMEOUT: Duration = Duration::from_secs(2);
/// The machines by their places in a list, in which ZooKeeper's is last.
const MASTERS: std::ops::Range<usize> = 0..3;
const AGENTS: std::ops::Range<usize> = 3..8;
const ZOOKEEPER: usize = 8;

fn setting(name: &str, usual: u64) -> u64 {
    env::var(name).map_or(usual, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    /// It hears none of the machines whose bits are set, and if this is mutual they do not hear it.
    Partition {
        others: u16,
        is_mutual: bool,
    },
}

/// The processes, and what harms them.
struct Stage<'a> {
    cluster: &'a Cluster,
    hub: &'a Machine,
    machines: &'a [Machine],
    zookeeper: ZooKeeper,
    /// The cluster ends them.
    daemons: BTreeMap<usize, Child>,
}

fn name(index: usize) -> String {
    let kind = if MASTERS.contains(&index) {
        "master"
    } else if AGENTS.contains(&index) {
        "agent"
    } else {
        "zookeeper"
    };
    format!("{kind}-{index}")
}

fn address(machine: &Machine) -> String {
    format!("{}:5050", machine.ip)
}

/// The place and the metrics of the master that says that it leads.
fn leader(machines: &[Machine]) -> Option<(usize, Value)> {
    MASTERS.into_iter().find_map(|index| {
        let reply = request(&address(&machines[index]), "GET", "/metrics/snapshot", &[], b"").ok()?;
        let metrics: Value = serde_json::from_slice(&reply.body).ok()?;
        (metrics["master/elected"] == 1.0).then_some((index, metrics))
    })
}

impl Stage<'_> {
    fn start(&mut self, index: usize) {
        let machine = &self.machines[index];
        if index == ZOOKEEPER {
            self.zookeeper =
                machine.within(|| ZooKeeper::spawn(&self.cluster.path("zookeeper"), self.zookeeper.address));
            return;
        }
        let (mut command, url) = (Command::new(BINARY), self.zookeeper.url());
        if MASTERS.contains(&index) {
            command.args(["master", &format!("--zk={url}"), "--allocation_interval=100ms"]);
            command.args(["--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=3"]);
        } else {
            command.args(["agent", &format!("--master={url}"), "--resources=cpus:4;mem:4096", "--no-switch_user"]);
        }
        command.args(["--port=5050", "--no-hostname_lookup", &format!("--ip={}", machine.ip)]);
        command.args([
            format!("--work_dir={}", name(index)),
            format!("--zk_session_timeout={}secs", SESSION_TIMEOUT.as_secs()),
        ]);
        let log = OpenOptions::new().create(true).append(true).open(self.log(index)).unwrap();
        command.current_dir(self.cluster.path("")).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::null()).stderr(log);
        self.daemons.insert(index, machine.within(|| command.spawn().unwrap()));
    }

    fn log(&self, index: usize) -> PathBuf {
        env::var_os("CHAOS_LOGS").map_or(self.cluster.path(""), PathBuf::from).join(name(index) + ".log")
    }

    fn child(&mut self, index: usize) -> &mut Child {
        self.daemons.get_mut(&index).unwrap_or(&mut self.zookeeper.child)
    }

    fn signal(&mut self, index: usize, signal: Signal) {
        kill_process(Pid::from_child(self.child(index)), signal).unwrap();
    }

    fn inflict(&mut self, index: usize, fault: Fault) {
        match fault {
            Fault::Kill => {
                self.signal(index, Signal::KILL);
                self.child(index).wait().unwrap();
            }
            Fault::Freeze => self.signal(index, Signal::STOP),
            Fault::Partition { others, is_mutual } => {
                let chosen = self.machines.iter().chain([self.hub]).enumerate();
                for (_, other) in chosen.filter(|(place, _)| *place != index && others >> place & 1 == 1) {
                    self.machines[index].ignore(other);
                    is_mutual.then(|| other.ignore(&self.machines[index]));
                }
            }
        }
    }

    fn heal(&mut self, index: usize, fault: Fault) {
        match fault {
            Fault::Kill => self.start(index),
            Fault::Freeze => self.signal(index, Signal::CONT),
            Fault::Partition { .. } => self.machines.iter().chain([self.hub]).for_each(Machine::hear_all),
        }
    }

    /// Harms up to three machines at once, for a time that may be shorter or longer than any timeout.
    fn round(&mut self, random: &mut Rng) {
        let (leader, mut faults) = (leader(self.machines).map_or(0, |(index, _)| index), BTreeMap::new());
        for _ in 0..random.u8(1..=3) {
            let victims =
                [leader, leader, random.usize(MASTERS), ZOOKEEPER, random.usize(AGENTS), random.usize(AGENTS)];
            let others = if random.bool() { u16::MAX } else { random.u16(..) };
            let kinds = [Fault::Kill, Fault::Freeze, Fault::Partition { others, is_mutual: random.bool() }];
            faults.insert(random.choice(victims).unwrap(), random.choice(kinds).unwrap());
        }
        let length = Duration::from_millis(random.u64(..5000));
        let named: BTreeMap<_, _> = faults.iter().map(|(index, fault)| (name(*index), fault)).collect();
        println!("{:?} for {length:?}: {named:?}", std::time::UNIX_EPOCH.elapsed().unwrap());
        faults.iter().for_each(|(index, fault)| self.inflict(*index, *fault));
        sleep(length);
        faults.iter().for_each(|(index, fault)| self.heal(*index, *fault));
        sleep(Duration::from_millis(random.u64(200..2000)));
        self.assert_alive();
    }

    fn assert_alive(&mut self) {
        for index in 0..=ZOOKEEPER {
            if let Some(status) = self.child(index).try_wait().unwrap() {
                let log = fs::read_to_string(self.log(index)).unwrap_or_default();
                panic!(
                    "{} has ended by itself, {status}: {:#?}",
                    name(index),
                    log.lines().rev().take(10).collect::<Vec<_>>()
                );
            }
        }
    }
}

/// Sets weights until `end`, and returns the roles of those that were confirmed.
fn operate(machines: &[Machine], end: Instant) -> Vec<String> {
    let rounds = (0..).take_while(|_| Instant::now() < end).inspect(|_| sleep(Duration::from_millis(50)));
    let is_confirmed =
        |round: &usize| set_weight(&address(&machines[round % MASTERS.len()]), &format!("r{round}")) == Some(200);
    rounds.filter(is_confirmed).map(|round| format!("r{round}")).collect()
}

/// Each task that is said to have finished ran once, and no other ran at all.
fn audit(outcomes: &Outcomes, record: &str, jobs: usize) {
    let mut runs = BTreeMap::new();
    record.lines().for_each(|id| *runs.entry(id).or_insert(0) += 1);
    let mut counts = BTreeMap::new();
    for (id, status) in outcomes {
        let expected = usize::from(status.state() == TaskState::TaskFinished);
        assert_eq!(runs.remove(id.as_str()).unwrap_or(0), expected, "the runs of a task with {status:?}");
        *counts.entry(status.state().as_str_name()).or_insert(0) += 1;
    }
    println!("{counts:?}");
    assert_eq!((counts["TASK_FINISHED"], runs), (jobs, BTreeMap::new()));
}

#[test]
fn every_job_runs_exactly_once_and_no_confirmed_change_is_lost() {
    let hub = ZooKeeper::is_installed().then(Machine::hub).flatten();
    let Some(hub) = has("root, zookeeper, iproute2 and nftables", hub.is_some()).and(hub) else { return };
    let (seed, jobs) = (setting("CHAOS_SEED", 1), setting("CHAOS_TASKS", 2000) as usize);
    let duration = Duration::from_secs(setting("CHAOS_SECONDS", 60));
    println!("CHAOS_SEED={seed}");
    let (cluster, machines) =
        (Cluster::new(), (1..=9).map(|number| Machine::attached_to(&hub, number)).collect::<Vec<_>>());
    let own = &machines[ZOOKEEPER];
    let zookeeper = own.within(|| ZooKeeper::spawn(&cluster.path("zookeeper"), (own.ip, 2181).into()));
    let (url, record) = (zookeeper.url(), cluster.path("record"));
    let mut stage = Stage { cluster: &cluster, hub: &hub, machines: &machines, zookeeper, daemons: BTreeMap::new() };
    let await_calm = || {
        let is_calm = |metrics: &Value| metrics["master/slaves_active"] == 5.0 && metrics["master/cpus_used"] == 0.0;
        eventually("a leader with five idle agents", || leader(&machines).filter(|(_, metrics)| is_calm(metrics))).0
    };

    hub.within(|| {
        stage.zookeeper.await_service();
        (0..ZOOKEEPER).for_each(|index| stage.start(index));
        await_calm();
        let (mut random, end) = (Rng::with_seed(seed), Instant::now() + duration);
        let (outcomes, confirmed) = thread::scope(|scope| {
            let framework = scope.spawn(|| actix::System::new().block_on(workload::run(&url, jobs, duration, &record)));
            let operator = scope.spawn(|| operate(&machines, end));
            while Instant::now() < end {
                stage.round(&mut random);
            }
            (framework.join().unwrap(), operator.join().unwrap())
        });
        let stored = weighted_roles(&address(&machines[await_calm()]));
        stage.assert_alive();
        audit(&outcomes, &fs::read_to_string(&record).unwrap(), jobs);
        assert!(
            !confirmed.is_empty() && confirmed.iter().all(|role| stored.contains(role)),
            "{confirmed:?} {stored:?}"
        );
    });
}
