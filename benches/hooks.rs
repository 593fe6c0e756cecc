//! What hooks cost real daemons: `cargo bench --bench hooks`.
//!
//! The daemons are this program again, since an embedder's hook needs a binary of its own. The settings take turns, so
//! that a change in the machine's load meets them all, and each figure is a median.

#[path = "harness/daemon.rs"]
mod daemon;

use std::{
    env, fs,
    process::ExitCode,
    time::{Duration, Instant},
};

use mesolith::hooks::{Context, Hook, Point, Points, Registry, Verdict};
use mesolith_driver::{Event, Events, Framework, Plan, SchedulerDriver, argv, shell, v1};
use serde_json::json;
use tempfile::TempDir;
use tokio::time::sleep;

use self::daemon::Daemon;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: usize = 5;
const SLOTS: usize = 32;
const SHORT_TASKS: usize = 2000;

/// Adds a label, so that its result is checked like any change.
struct Label;

impl Hook for Label {
    fn points(&self) -> Points {
        Points::from_iter([Point::PreMasterLaunchTask])
    }

    async fn pre_master_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
        task.labels.get_or_insert_default().labels.push(v1::Label { key: "team".into(), value: Some("x".into()) });
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    mesolith::run_helper_if_asked();
    if env::args().nth(1).is_some_and(|word| word == "master" || word == "agent") {
        let mut registry = Registry::default();
        return Ok(mesolith::main_with_hooks(env::args_os().collect(), registry.register("label", |_| Ok(Label))));
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure())?;
    Ok(ExitCode::SUCCESS)
}

async fn measure() -> Result<()> {
    let load = || fs::read_to_string("/proc/loadavg");
    println!("{} cores, shared with this program; load {}", std::thread::available_parallelism()?, load()?.trim());
    for (batch, count) in [(500, 20_000), (SLOTS, 20_000), (1, 5000)] {
        let [none, shipped, own] =
            medians(["", "stamp", "label"], async |hook| launch_cost(hook, batch, count).await).await?;
        println!("the master's CPU for a launch, {batch} in an ACCEPT: {none:.1} us with no hooks");
        println!(
            "  a shipped hook adds {:.1} us, an embedder's {:.1} us (target: under 20)",
            shipped - none,
            own - none
        );
    }
    let [none, python] = medians(["", "team"], throughput).await?;
    println!("short tasks a second, {SLOTS} at a time: {none:.0} with no hooks");
    println!("  {python:.0} with a Python hook, or {:.0}% (target: at least 80%)", python / none * 100.0);
    println!("load {}", load()?.trim());
    Ok(())
}

async fn medians<const N: usize>(hooks: [&str; N], run: impl AsyncFn(&str) -> Result<f64>) -> Result<[f64; N]> {
    let mut figures = hooks.map(|_| Vec::new());
    for index in (0..ROUNDS).flat_map(|_| 0..N) {
        figures[index].push(run(hooks[index]).await?);
    }
    Ok(figures.map(|mut figures| *figures.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1))
}

/// In microseconds. The tasks go to an executor that never subscribes, so that nothing but launches takes time.
async fn launch_cost(hook: &str, batch: usize, count: usize) -> Result<f64> {
    let mut cluster = Cluster::start(hook, count + 1).await?;
    let (executor_id, command) = (v1::ExecutorId { value: "e".into() }, Some(argv(["sleep", "600"])));
    let executor = v1::ExecutorInfo { executor_id, command, ..Default::default() };
    let before = cluster.master.processor_time()?;
    loop {
        match cluster.next().await? {
            Event::Offers(_) if cluster.launched == count => break,
            Event::Offers(offers) => {
                let most = batch.min(count - cluster.launched);
                cluster.launch(&offers[0], most, |task| task.executor = Some(executor.clone().into()))?;
            }
            Event::Update(status) => return Err(format!("a task has failed: {}", status.message()).into()),
            _ => {}
        }
    }
    Ok((cluster.master.processor_time()? - before) * 1e6 / count as f64)
}

/// Finished tasks a second.
async fn throughput(hook: &str) -> Result<f64> {
    let mut cluster = Cluster::start(hook, SLOTS).await?;
    let (mut start, mut finished) = (None, 0);
    while finished < SHORT_TASKS {
        match cluster.next().await? {
            Event::Offers(offers) if cluster.launched < SHORT_TASKS => {
                start.get_or_insert_with(Instant::now);
                cluster
                    .launch(&offers[0], SHORT_TASKS - cluster.launched, |task| task.command = Some(shell("true")))?;
            }
            Event::Update(status) => match status.state() {
                v1::TaskState::TaskFinished => finished += 1,
                v1::TaskState::TaskStarting | v1::TaskState::TaskRunning => {}
                _ => return Err(format!("a task has failed: {}", status.message()).into()),
            },
            _ => {}
        }
    }
    Ok(SHORT_TASKS as f64 / start.ok_or("no offer came")?.elapsed().as_secs_f64())
}

/// A master with one hook or none, an agent with room for some tasks, and a framework.
struct Cluster {
    driver: SchedulerDriver,
    events: Events,
    launched: usize,
    master: Daemon,
    _agent: Daemon,
    _folder: TempDir,
}

impl Cluster {
    async fn start(hook: &str, room: usize) -> Result<Self> {
        let (folder, program) = (tempfile::tempdir()?, env::current_exe()?);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/hooks/team.py");
        let team = json!({"name": "team", "program": [script], "points": ["pre_master_launch_task"], "parameters": {"team": "x"}});
        let (hooks, modules) = (format!("--hooks={hook}"), format!("--modules={}", json!({"hooks": [team]})));
        let master = Daemon::start(&program, "master", folder.path(), &[&hooks, &modules]).await?;
        let (address, resources) =
            (format!("--master={}", master.address), format!("--resources=cpus:{room};mem:{}", room * 32));
        let flags = [&address, &resources, "--no-switch_user", "--executor_registration_timeout=10mins"];
        let agent = Daemon::start(&program, "agent", folder.path(), &flags).await?;
        let mut framework = Framework::new("hooks");
        // The example vetoes root.
        framework.info.user = "nobody".into();
        let (driver, events) = SchedulerDriver::connect(master.address.parse()?, framework).await?;
        // Python has to start.
        sleep(Duration::from_millis(500)).await;
        Ok(Self { driver, events, launched: 0, master, _agent: agent, _folder: folder })
    }

    async fn next(&mut self) -> Result<Event> {
        Ok(self.events.next().await?.ok_or("the scheduler has stopped")?)
    }

    /// Launches as many tasks as fit, up to `most`.
    fn launch(&mut self, offer: &v1::Offer, most: usize, fill: impl Fn(&mut v1::TaskInfo)) -> Result<()> {
        let (mut plan, needs) = (Plan::new(offer), "cpus:1;mem:32".parse()?);
        for _ in 0..most {
            let Some(task) = plan.add_task(&self.launched.to_string(), &needs) else { break };
            fill(task);
            self.launched += 1;
        }
        drop(self.driver.launch(plan, Duration::ZERO));
        Ok(())
    }
}
