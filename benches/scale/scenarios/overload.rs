//! A framework launches tasks at a steady rate, while another misbehaves on agents of its own.

use std::time::Duration;

use super::{Size, Stage};
use crate::{
    Result,
    emulation::{Pace, flood, flood::Flood},
    process::MIB,
    report::Row,
    transport::Transport,
};

const BYSTANDER: usize = 0;
const LAUNCHES_A_SECOND: usize = 200;
const CULPRIT: &str = "culprit";

pub fn run(size: Size) -> Result<Vec<Row>> {
    let mut stage = Stage::new()?;
    stage.cluster.populate(1, "bystander", 100, 8)?;
    stage.cluster.add_agents(size.of(1000), 8, CULPRIT)?;
    stage.cluster.fleet.lifetime = Some(Duration::from_secs(1));
    let time = size.seconds(4.0);
    let mut rows = vec![watch(&mut stage, "alone", time, |_| Ok(0))?];

    let floods = [
        ("KILL", flood::kill()),
        ("DECLINE", flood::decline()),
        ("REVIVE", flood::revive()),
        ("RECONCILE", flood::reconcile(1000)),
    ];
    for (name, call) in floods {
        let flood = Flood::start(stage.master.address, CULPRIT, call)?;
        rows.push(watch(&mut stage, &format!("{name} flood"), time, move |_| flood.accepted())?);
    }
    stage.cluster.verify()?;

    // Long enough for the agents to repeat their first updates.
    let (cluster, time) = (&mut stage.cluster, Duration::from_secs(10) + time);
    let mute = cluster.add_team(1, CULPRIT)?;
    cluster.fleet.lifetime = Some(Duration::from_secs(1));
    cluster.teams[mute].acknowledges = false;
    cluster.teams[mute].launch(Pace::steady(size.of(2000), time, 4), cluster.transport.now());
    rows.push(watch(&mut stage, "never acknowledges", time, |stage| Ok(stage.cluster.teams[mute].seen.starting))?);
    Ok(rows)
}

/// `harm` counts the other framework's calls or launches so far. It is dropped after `time`, and a flood with it, so
/// that a bystander that starves still comes to its end.
fn watch(stage: &mut Stage, case: &str, time: Duration, harm: impl Fn(&Stage) -> Result<usize>) -> Result<Row> {
    let (before, began) = (harm(stage)?, stage.cluster.transport.now());
    stage.cluster.teams[BYSTANDER].launch(Pace::steady(LAUNCHES_A_SECOND, time, 1), began);
    stage.cluster.run_until("the end", |own| own.transport.now() >= began + time)?;
    let row = Row::new(case).with("culprit_per_s", (harm(stage)? - before) as f64 / time.as_secs_f64());
    drop(harm);
    stage.cluster.run_until("the launches", |own| own.teams[BYSTANDER].has_launched())?;
    let times = std::mem::take(&mut stage.cluster.teams[BYSTANDER].launch_times);
    Ok(row.latencies("launch", times).with("master_mib", stage.master.process.resident()? / MIB))
}
