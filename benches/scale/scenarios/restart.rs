//! The master is killed and started again, and all agents come back at once with their tasks.

use std::{
    net::SocketAddr,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use super::{Size, Stage};
use crate::{
    Result,
    emulation::{ANY, Cluster},
    http::Client,
    process::{Process, Server, thread_cpu},
    report::Row,
    transport::{InProcess, Mail, Sockets, Transport},
};

/// Each has tasks on every agent.
const FRAMEWORKS: usize = 5;
const SLOTS: usize = 16;
const TASKS_ON_EACH: usize = 10;

pub fn over_sockets(size: Size) -> Result<Vec<Row>> {
    let (Stage { master, mut cluster, folder }, agents) = (Stage::new()?, size.of(10_000));
    let accounts = prepare(&mut cluster, agents)?;
    let mut running = Some(master);
    let row = Row::median_of_three(|| {
        let old = running.take().ok_or("no master runs")?.address;
        // The old sockets are closed before the clock starts, as the agents' machines would have done meanwhile.
        cluster.transport = Sockets::new(old)?;
        cluster.outbox.clone_from(&accounts);
        let (began, own) = (Instant::now(), Process::own().cpu()?);
        let master = running.insert(Server::start("master", folder.path(), &[])?);
        let (address, (stop, stopped)) = (master.address, mpsc::channel());
        let caller = thread::spawn(move || slowest_call(address, &stopped));
        cluster.transport = Sockets::new(address)?;
        come_back(&mut cluster)?;
        let row = row(agents, began.elapsed(), master.process.cpu()?);
        let row = row.with("generator_cpu_s", Process::own().cpu()?.saturating_sub(own).as_secs_f64());
        drop(stop);
        let slowest = caller.join().map_err(|_| "the caller has panicked")??;
        verify(&cluster, agents).map(|()| row.with("slowest_call_ms", slowest.as_secs_f64() * 1e3))
    })?;
    Ok(vec![row])
}

pub fn in_process(size: Size) -> Result<Vec<Row>> {
    let (mut cluster, agents) = (Cluster::new(InProcess::new(Vec::new())?), size.of(40_000));
    cluster.outbox = prepare(&mut cluster, agents)?;
    let facts = std::mem::replace(&mut cluster.transport, InProcess::new(Vec::new())?).facts;
    let (began, cpu) = (Instant::now(), thread_cpu());
    cluster.transport = InProcess::new(facts)?;
    come_back(&mut cluster)?;
    let row = row(agents, began.elapsed(), thread_cpu() - cpu);
    verify(&cluster, agents).map(|()| vec![row])
}

/// Has the registry learn of agents and frameworks, and returns what the agents will say to the next master.
fn prepare(cluster: &mut Cluster<impl Transport>, agents: usize) -> Result<Mail> {
    cluster.populate(FRAMEWORKS, ANY, agents, SLOTS)?;
    cluster.fleet.accounts(&cluster.teams.remove(0).members, TASKS_ON_EACH)
}

fn come_back(cluster: &mut Cluster<impl Transport>) -> Result<()> {
    cluster.fleet.lose_master();
    cluster.run_until("the registrations", |own| own.fleet.is_registered()).map(drop)
}

fn verify(cluster: &Cluster<impl Transport>, agents: usize) -> Result<()> {
    let tasks = agents * TASKS_ON_EACH;
    cluster.expect(&[("slave_reregistrations", agents), ("slaves_active", agents), ("tasks_running", tasks)])
}

fn row(agents: usize, time: Duration, cpu: Duration) -> Row {
    Row::new(format!("{agents} agents"))
        .count("agents", agents)
        .count("tasks", agents * TASKS_ON_EACH)
        .with("seconds", time.as_secs_f64())
        .with("master_cpu_s", cpu.as_secs_f64())
}

/// Reads the weights, which takes the master's actor, until the channel closes.
fn slowest_call(master: SocketAddr, stopped: &Receiver<()>) -> Result<Duration> {
    let (mut client, mut slowest) = (Client::connect(master)?, Duration::ZERO);
    while stopped.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
        let began = Instant::now();
        client.get("/weights", |_| {})?;
        slowest = slowest.max(began.elapsed());
    }
    Ok(slowest)
}
