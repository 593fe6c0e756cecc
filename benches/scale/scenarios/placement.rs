//! Fills a cluster as fast as the master can, until every update is acknowledged.

use std::time::Duration;

use super::{Size, Stage};
use crate::{
    Result,
    emulation::{ANY, Pace},
    process::MIB,
    report::Row,
};

const FRAMEWORKS: usize = 20;
const TASKS_ON_EACH: usize = 200;

pub fn run(size: Size) -> Result<Vec<Row>> {
    let (mut stage, agents) = (Stage::new()?, size.of(5000));
    let (team, tasks) = (stage.cluster.populate(FRAMEWORKS, ANY, agents, TASKS_ON_EACH)?, agents * TASKS_ON_EACH);
    stage.cluster.transport.pause = Duration::from_millis(5);
    let cost = stage.measure(|cluster| {
        cluster.launch(team, Pace::at_once(tasks, TASKS_ON_EACH))?;
        cluster.settle().map(drop)
    })?;
    stage.cluster.verify()?;
    let row = Row::new(format!("{agents} agents"))
        .count("agents", agents)
        .count("tasks", tasks)
        .with("seconds", cost.time.as_secs_f64())
        .with("tasks_per_s", tasks as f64 / cost.time.as_secs_f64())
        .each("master_cpu_us", cost.master, tasks)
        .each("generator_cpu_us", cost.generator, tasks)
        .with("master_mib", stage.master.process.peak()? / MIB);
    Ok(vec![row])
}
