//! Clients read `/state` without a pause, while a scheduler asks about a task and launches others.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use super::{Size, Stage, check_state};
use crate::{
    Result,
    emulation::{ANY, Pace},
    http::Client,
    process::MIB,
    report::Row,
    transport::Transport,
};

const TASKS_ON_EACH: usize = 20;
const QUESTIONS_A_SECOND: usize = 200;
const LAUNCHES_A_SECOND: usize = 100;

pub fn run(size: Size) -> Result<Vec<Row>> {
    let (mut stage, agents) = (Stage::new()?, size.of(5000));
    let (cluster, tasks) = (&mut stage.cluster, agents * TASKS_ON_EACH);
    let crowd = cluster.populate(20, ANY, agents, TASKS_ON_EACH)?;
    cluster.launch(crowd, Pace::at_once(tasks, TASKS_ON_EACH))?;
    let team = cluster.populate(1, "caller", 100, 8)?;
    cluster.launch(team, Pace::at_once(1, 1))?;
    cluster.settle()?;
    cluster.fleet.lifetime = Some(Duration::from_secs(1));
    let page = check_state(&stage.master, tasks + 1)?;

    let mut rows = Vec::new();
    for (clients, time) in [(0, size.seconds(3.0)), (10, size.seconds(12.0))] {
        let (address, is_over, began) = (stage.master.address, AtomicBool::new(false), Instant::now());
        let pages = thread::scope(|scope| -> Result<usize> {
            let pollers: Vec<_> = (0..clients).map(|_| scope.spawn(|| poll(address, page, &is_over))).collect();
            let outcome = call(&mut stage, team, time);
            is_over.store(true, Relaxed);
            outcome?;
            pollers.into_iter().map(|poller| poller.join().map_err(|_| "a client has panicked")?).sum()
        })?;
        let caller = &mut stage.cluster.teams[team];
        rows.push(
            Row::new(format!("{clients} clients"))
                .count("clients", clients)
                .count("tasks", tasks)
                .latencies("call", std::mem::take(&mut caller.answer_times))
                .latencies("launch", std::mem::take(&mut caller.launch_times))
                .with("page_mib", page as f64 / MIB)
                .with("pages_per_s", pages as f64 / began.elapsed().as_secs_f64())
                .with("master_mib", stage.master.process.peak()? / MIB),
        );
    }
    stage.cluster.verify().map(|()| rows)
}

fn call(Stage { cluster, .. }: &mut Stage, team: usize, time: Duration) -> Result<()> {
    cluster.teams[team].ask(Pace::steady(QUESTIONS_A_SECOND, time, 1), cluster.transport.now());
    cluster.launch(team, Pace::steady(LAUNCHES_A_SECOND, time, 1))?;
    cluster.run_until("the answers", |own| own.teams[team].has_its_answers()).map(drop)
}

/// Returns how many pages it has read. None may be shorter than the one that was checked, which had fewer tasks.
fn poll(master: SocketAddr, least: usize, is_over: &AtomicBool) -> Result<usize> {
    let (mut client, mut pages) = (Client::connect(master)?, 0);
    while !is_over.load(Relaxed) {
        match client.get("/state", |_| {})? {
            size if size < least => return Err(format!("/state has {size} bytes, and had {least}").into()),
            _ => pages += 1,
        }
    }
    Ok(pages)
}
