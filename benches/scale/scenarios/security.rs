//! Launches as fast as the master can, on an open cluster and on one with TLS and authentication.

use std::time::Duration;

use super::{Size, Stage};
use crate::{
    Result,
    emulation::{ANY, Pace},
    report::Row,
};

const FRAMEWORKS: usize = 20;
const RUNS: usize = 11;

#[derive(Clone, Copy)]
struct Load {
    agents: usize,
    tasks_on_each: usize,
    /// How many tasks an ACCEPT has.
    batch: usize,
}

pub fn run(size: Size) -> Result<Vec<Row>> {
    let load = |(agents, tasks_on_each, batch)| Load { agents: size.of(agents), tasks_on_each, batch };
    [(1000, 200, 200), (2500, 8, 1)].map(load).into_iter().map(compare).collect()
}

/// Open and closed runs take turns, so that a change in the machine's load affects both.
fn compare(load @ Load { agents, tasks_on_each, batch }: Load) -> Result<Row> {
    let (mut open, mut closed) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        open.push(measure(Stage::new()?, load)?);
        closed.push(measure(Stage::closed()?, load)?);
    }
    let ([open_time, open_cpu], [closed_time, closed_cpu]) = (medians(&open), medians(&closed));
    let tasks = agents * tasks_on_each;
    Ok(Row::new(format!("{batch} to an ACCEPT"))
        .count("batch", batch)
        .count("agents", agents)
        .count("tasks", tasks)
        .with("open_per_s", tasks as f64 / open_time.as_secs_f64())
        .with("closed_per_s", tasks as f64 / closed_time.as_secs_f64())
        .with("closed_over_open", open_time.div_duration_f64(closed_time))
        .each("open_master_cpu_us", open_cpu, tasks)
        .each("closed_master_cpu_us", closed_cpu, tasks))
}

/// The time until every update is acknowledged, and the master's CPU.
fn measure(mut stage: Stage, Load { agents, tasks_on_each, batch }: Load) -> Result<[Duration; 2]> {
    let team = stage.cluster.populate(FRAMEWORKS, ANY, agents, tasks_on_each)?;
    let cost = stage.measure(|cluster| {
        cluster.launch(team, Pace::at_once(agents * tasks_on_each, batch))?;
        cluster.settle().map(drop)
    })?;
    stage.cluster.verify().map(|()| [cost.time, cost.master])
}

fn medians(runs: &[[Duration; 2]]) -> [Duration; 2] {
    [0, 1].map(|figure| {
        let mut all: Vec<_> = runs.iter().map(|run| run[figure]).collect();
        *all.select_nth_unstable(runs.len() / 2).1
    })
}
