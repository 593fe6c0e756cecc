//! Steady churn: tasks come and go at a fixed rate, one to an ACCEPT, on agents that are three quarters full.

use std::time::Duration;

use super::{Size, Stage};
use crate::{
    Result,
    emulation::{ANY, Cluster, Pace},
    process::MIB,
    report::Row,
    transport::{InProcess, Transport},
};

const FRAMEWORKS: usize = 200;
const SLOTS: usize = 8;
const TASKS_ON_EACH: usize = 6;
/// The rate at which tasks last 30 s is the number of agents over this.
const AGENTS_FOR_A_LAUNCH_A_SECOND: usize = 5;
/// In process, the clock moves by this many launches at a time, whatever the size.
const LAUNCHES_IN_A_TICK: u32 = 10;

pub fn over_sockets(size: Size) -> Result<Vec<Row>> {
    Ok(vec![measure(size.of(15_000), size.of(15_000 / AGENTS_FOR_A_LAUNCH_A_SECOND), size.seconds(20.0), size)?])
}

pub fn by_size(size: Size) -> Result<Vec<Row>> {
    let row = |agents| measure(size.of(agents), size.of(1000), size.seconds(5.0), size);
    [150, 500, 1500, 5000, 15_000].into_iter().map(row).collect()
}

fn measure(agents: usize, rate: usize, time: Duration, size: Size) -> Result<Row> {
    let (mut stage, pace) = (Stage::new()?, Pace::steady(rate, time, 1));
    fill(&mut stage.cluster, agents, rate, size)?;
    let cost = stage.measure(|cluster| cluster.launch(0, pace).map(drop))?;
    stage.cluster.verify()?;
    Ok(Row::new(format!("{agents} agents"))
        .count("agents", agents)
        .with("launches_per_s", pace.count as f64 / cost.time.as_secs_f64())
        .latencies("launch", std::mem::take(&mut stage.cluster.teams[0].launch_times))
        .each("master_cpu_us", cost.master, pace.count)
        .each("generator_cpu_us", cost.generator, pace.count)
        .with("master_mib", stage.master.process.peak()? / MIB))
}

pub fn in_process(size: Size) -> Result<Vec<Row>> {
    let row = |agents| {
        let (agents, rate) = (size.of(agents), size.of(agents / AGENTS_FOR_A_LAUNCH_A_SECOND));
        let pace = Pace::steady(rate, Duration::from_secs_f64(size.of(50_000) as f64 / rate as f64), 1);
        let mut cluster = Cluster::new(InProcess::new(Vec::new())?);
        fill(&mut cluster, agents, rate, size)?;
        let master = &mut cluster.transport;
        (master.cpu, master.allocator_cpu) = Default::default();
        master.tick = Duration::from_secs(1) * LAUNCHES_IN_A_TICK / rate as u32;
        cluster.launch(0, pace)?;
        let row = Row::new(format!("{agents} agents")).count("agents", agents).count("launches_per_s", rate);
        let row = row.each("cpu_us", cluster.transport.cpu, pace.count);
        let row = row.each("allocator_cpu_us", cluster.transport.allocator_cpu, pace.count);
        cluster.verify().map(|()| row)
    };
    [5000, 50_000].into_iter().map(row).collect()
}

/// Fills a cluster with tasks that end at this rate.
fn fill(cluster: &mut Cluster<impl Transport>, agents: usize, rate: usize, size: Size) -> Result<()> {
    let (team, tasks) = (cluster.populate(size.of(FRAMEWORKS), ANY, agents, SLOTS)?, agents * TASKS_ON_EACH);
    cluster.launch(team, Pace::at_once(tasks, TASKS_ON_EACH))?;
    cluster.settle()?;
    cluster.fleet.begin_churn(Duration::from_secs_f64(tasks as f64 / rate as f64), cluster.transport.now());
    Ok(())
}
