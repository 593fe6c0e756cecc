//! Many short tasks: real processes and tasks of an executor on a real agent, and the rest on emulated agents.

use std::{fs, path::Path, time::Duration};

use super::{Size, Stage};
use crate::{
    Result,
    emulation::{Cluster, Pace, executor, slots},
    process::{MIB, Server},
    report::Row,
    transport::{Sockets, Transport},
};

/// The role of each kind of task, its launches in a second, and the most in an ACCEPT.
const KINDS: [(&str, usize, usize); 3] = [("processes", 250, 5), ("executor", 1250, 25), ("emulated", 3500, 25)];
const SECONDS: usize = 200;
const SAMPLES: usize = 100;

/// A gauge levels off if its peak in the last quarter passes that in the second by at most this share, or its slack.
const TOLERANCE: f64 = 0.05;

struct Reading {
    name: String,
    value: f64,
    slack: f64,
}

pub fn run(size: Size) -> Result<Vec<Row>> {
    let mut stage = Stage::new()?;
    let agent = set_up(&mut stage)?;
    let (time, now) = (Duration::from_secs(size.of(SECONDS) as u64), stage.cluster.transport.now());
    let paces = KINDS.map(|(_, rate, batch)| Pace::steady(rate, time, batch));
    stage.cluster.teams.iter_mut().zip(paces).for_each(|(team, pace)| team.launch(pace, now));

    let mut samples = Vec::new();
    for sample in 1..=SAMPLES {
        // All three kinds must have come so far, lest one that lags leaves the last samples idle.
        stage.cluster.run_until("the tasks", |own| {
            own.teams.iter().zip(paces).all(|(team, pace)| team.seen.finished >= pace.count * sample / SAMPLES)
        })?;
        samples.push(read(&stage, &agent)?);
    }
    let time = stage.cluster.transport.now() - now;
    stage.cluster.verify()?;
    let [processes, hosted, emulated] = paces.map(|pace| pace.count);
    println!("  {processes} processes, {hosted} tasks of an executor and {emulated} emulated ones in {time:.0?}");
    wind_up(&mut stage.cluster)?;
    Ok((0..samples[0].len())
        .map(|gauge| judge(&samples, gauge).count("tasks", processes + hosted + emulated))
        .collect())
}

fn set_up(Stage { master, cluster, folder }: &mut Stage) -> Result<Server> {
    let [(processes, ..), (hosted, ..), (emulated, ..)] = KINDS;
    cluster.add_team(1, processes)?;
    let team = cluster.add_team(1, hosted)?;
    let task = &mut cluster.teams[team].task;
    (task.command, task.executor) = (None, Some(executor::info()?.into()));
    cluster.populate(10, emulated, 200, 32)?;
    cluster.fleet.lifetime = Some(Duration::from_millis(500));

    let resources = format!("--resources={};{}", slots(32, processes), slots(500, hosted));
    let flags = [&format!("--master={}", master.address), &resources, "--gc_delay=5secs", "--no-switch_user"];
    Server::start("agent", folder.path(), &flags)
}

/// The keeper would keep the executor of a checkpointing framework after the agent is killed.
fn wind_up(cluster: &mut Cluster<Sockets>) -> Result<()> {
    cluster.teams.iter_mut().for_each(|team| team.tear_down(&mut cluster.outbox));
    cluster.settle().map(drop)
}

fn read(stage: &Stage, agent: &Server) -> Result<Vec<Reading>> {
    let mut readings = Vec::new();
    let mut note = |name: String, value, slack| readings.push(Reading { name, value, slack });
    let keeper = agent.process.first_child()?;
    for (name, process) in [("master", stage.master.process), ("agent", agent.process), ("keeper", keeper)] {
        note(format!("{name}: memory in MiB"), process.resident()? / MIB, 0.25);
        note(format!("{name}: descriptors"), process.descriptors()? as f64, 32.0);
    }
    for (name, folder) in [("master", "master"), ("agent", "agent/meta"), ("keeper", "agent/meta/keepers")] {
        note(format!("{name}: stores in MiB"), size_of_files(&stage.folder.path().join(folder))? / MIB, 0.25);
    }
    Ok(readings)
}

/// Of those directly in a folder.
fn size_of_files(folder: &Path) -> Result<f64> {
    let entries = fs::read_dir(folder).map_err(|fault| format!("{}: {fault}", folder.display()))?;
    Ok(entries
        .filter_map(|entry| entry.ok()?.metadata().ok())
        .filter(|own| own.is_file())
        .map(|own| own.len() as f64)
        .sum())
}

fn judge(samples: &[Vec<Reading>], gauge: usize) -> Row {
    let peak = |quarter: &[Vec<Reading>]| quarter.iter().map(|sample| sample[gauge].value).fold(0.0, f64::max);
    let peaks: Vec<_> = samples.chunks(SAMPLES / 4).map(peak).collect();
    let Reading { name, slack, .. } = &samples[0][gauge];
    let levels_off = peaks[3] - peaks[1] <= slack.max(peaks[1] * TOLERANCE);
    let row =
        peaks.iter().zip(1..).fold(Row::new(name), |row, (peak, number)| row.with(&format!("quarter_{number}"), *peak));
    row.count("levels_off", levels_off.into())
}
