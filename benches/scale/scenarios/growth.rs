//! The life of a cluster, at a base size, with ten times the agents, and with ten times the tasks on each.

use super::{Cost, Size, Stage, check_state};
use crate::{
    Result,
    emulation::{ANY, Cluster, Pace},
    http::Client,
    report::Row,
    transport::{Sockets, Transport},
};

const FRAMEWORKS: usize = 10;
const TASKS_IN_AN_ACCEPT: usize = 10;

pub fn run(size: Size) -> Result<Vec<Row>> {
    Ok(vec![
        // Some of its steps take only milliseconds.
        Row::median_of_three(|| live(Row::new("base"), size.of(1000), 10))?,
        live(Row::new("10 times the agents"), size.of(10_000), 10)?,
        live(Row::new("10 times the tasks"), size.of(1000), 100)?,
    ])
}

fn live(row: Row, agents: usize, each: usize) -> Result<Row> {
    let (mut stage, tasks) = (Stage::new()?, agents * each);
    stage.cluster.add_team(FRAMEWORKS, ANY)?;
    let join = stage.measure(|cluster| {
        cluster.add_agents(agents, each, ANY)?;
        cluster.run_until("the first offers", |own| own.teams[0].offers.slots() == tasks).map(drop)
    })?;
    let launch = stage.measure(|cluster| {
        cluster.launch(0, Pace::at_once(tasks, TASKS_IN_AN_ACCEPT))?;
        cluster.settle().map(drop)
    })?;
    let reconcile = stage.measure(|cluster| {
        cluster.teams[0].reconcile(&mut cluster.outbox);
        cluster.run_until("the answers", |own| own.teams[0].seen.answers == tasks).map(drop)
    })?;
    let mut client = Client::connect(stage.master.address)?;
    let state = stage.measure(|_| client.get("/state", |_| {}).map(drop))?;
    check_state(&stage.master, tasks)?;
    let (loss, lost) = lose_half(&mut stage, agents)?;
    let teardown = tear_down(&mut stage)?;
    Ok(row
        .count("agents", agents)
        .count("tasks", tasks)
        .each("register_cpu_us_per_agent", join.master, agents)
        .with("bytes_per_agent", join.bytes / agents as f64)
        .each("launch_cpu_us", launch.master, tasks)
        .with("bytes_per_task", launch.bytes / tasks as f64)
        .each("reconcile_cpu_us", reconcile.master, tasks)
        .each("state_cpu_us", state.master, tasks)
        .each("loss_cpu_us", loss.master, lost)
        .each("teardown_cpu_us", teardown.master, tasks - lost)
        .each("launch_us", launch.time, tasks)
        .each("reconcile_us", reconcile.time, tasks)
        .each("state_us", state.time, tasks)
        .each("loss_us", loss.time, lost)
        .each("teardown_us", teardown.time, tasks - lost)
        .with("peak_bytes_per_task", stage.master.process.peak()? / tasks as f64))
}

/// Every other agent leaves, until the frameworks have heard of each lost task. Returns the number of those too.
fn lose_half(stage: &mut Stage, agents: usize) -> Result<(Cost, usize)> {
    let cluster = &mut stage.cluster;
    let lost = (0..agents).step_by(2).map(|agent| cluster.fleet.leave(agent, &mut cluster.outbox)).sum();
    let cost =
        stage.measure(|cluster| cluster.run_until("the losses", |own| own.teams[0].seen.lost == lost).map(drop))?;
    stage.cluster.verify().map(|()| (cost, lost))
}

/// Tears the frameworks down, until the master has the resources of their tasks back.
fn tear_down(stage: &mut Stage) -> Result<Cost> {
    stage.measure(|cluster| {
        cluster.teams[0].tear_down(&mut cluster.outbox);
        cluster.run_until("the ends of the tasks", |own| own.fleet.tasks() == 0 && own.outbox.is_empty())?;
        cluster.settle()?;
        let is_free = |own: &Cluster<Sockets>| {
            own.transport.metrics().is_ok_and(|metrics| metrics.get("master/cpus_used") == Some(&0.0))
        };
        cluster.run_until("the resources", is_free).map(drop)
    })
}
