//! What hooks cost real daemons: `cargo bench --bench hooks [-- ROUNDS]`.
//!
//! The daemons are this program again, since an embedder's hook needs a binary of its own. The settings run side by
//! side and take short turns, so that a change in the machine's load meets them all. What a hook adds is the median of
//! its differences from the setting with no hooks in the same turn.

#[path = "harness/daemon.rs"]
#[expect(dead_code, reason = "its count of processor time is too coarse for this benchmark")]
mod daemon;

use std::{
    env, fs,
    num::NonZero,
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

/// The value of `--hooks`, and its title.
const SETTINGS: [(&str, &str); 4] = [
    ("", "no hook"),
    ("stamp", "a shipped hook that sets labels"),
    ("variable", "a shipped hook that sets a variable"),
    ("label", "an embedder's hook"),
];
const ROUNDS: usize = 5;
const TURNS: usize = 12;
const SLOTS: usize = 32;
const SHORT_TASKS: usize = 1500;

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
    let rounds = env::args().skip(1).find(|word| word != "--bench").map(|word| word.parse::<NonZero<usize>>());
    let rounds = rounds.transpose().map_err(|error| format!("ROUNDS: {error}"))?.map_or(ROUNDS, NonZero::get);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure(rounds))?;
    Ok(ExitCode::SUCCESS)
}

async fn measure(rounds: usize) -> Result<()> {
    let load = || fs::read_to_string("/proc/loadavg");
    println!("{} cores, shared with this program; load {}", std::thread::available_parallelism()?, load()?.trim());
    for (batch, count) in [(500, 1000), (SLOTS, 20 * SLOTS), (1, 100)] {
        let turns = launch_costs(rounds, batch, count).await?;
        let show = |figure: &dyn Fn(&Turn) -> Cost| {
            let [low, time, high] = quartiles(turns.iter().map(|turn| figure(turn).microseconds));
            let [_, sleeps, _] = quartiles(turns.iter().map(|turn| figure(turn).sleeps));
            format!("{time:.1} us (quartiles {low:.1} and {high:.1}) and {sleeps:.2} wake-ups")
        };
        println!("the master's CPU for a launch, {batch} in an ACCEPT: {} with no hooks", show(&|turn| turn[0]));
        for (index, (_, title)) in SETTINGS.iter().enumerate().skip(1) {
            println!("  {title} adds {} (target: under 20 us)", show(&|turn| turn[index].since(turn[0], 1)));
        }
    }
    let mut rates = Vec::new();
    for _ in 0..rounds {
        rates.push((throughput("").await?, throughput("team").await?));
    }
    let [_, none, _] = quartiles(rates.iter().map(|(none, _)| *none));
    let [low, share, high] = quartiles(rates.iter().map(|(none, python)| python / none * 100.0));
    println!("short tasks a second, {SLOTS} at a time: {none:.0} with no hooks");
    println!("  a Python hook keeps {share:.0}% (quartiles {low:.0} and {high:.0}; target: at least 80%)");
    println!("load {}", load()?.trim());
    Ok(())
}

fn quartiles(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| figures[figures.len() * quarter / 4])
}

/// What all threads of a daemon have used.
#[derive(Clone, Copy, Default)]
struct Cost {
    microseconds: f64,
    sleeps: f64,
}

/// The cost of a launch in each setting, at nearly the same time.
type Turn = [Cost; SETTINGS.len()];

impl Cost {
    /// Reads the scheduler's own account, since a turn is too short for clock ticks.
    fn of(daemon: &Daemon) -> Result<Self> {
        let mut cost = Self::default();
        for thread in fs::read_dir(format!("/proc/{}/task", daemon.child.id()))? {
            let thread = thread?.path();
            let number = |file: &str, label: &str| -> Result<f64> {
                let text = fs::read_to_string(thread.join(file))?;
                let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
                Ok(word.ok_or("the kernel does not account for threads")?.parse()?)
            };
            cost.microseconds += number("schedstat", "")? / 1000.0;
            cost.sleeps += number("status", "\nvoluntary_ctxt_switches:")?;
        }
        Ok(cost)
    }

    fn since(self, earlier: Self, launches: usize) -> Self {
        let each = |now: f64, before: f64| (now - before) / launches as f64;
        Self { microseconds: each(self.microseconds, earlier.microseconds), sleeps: each(self.sleeps, earlier.sleeps) }
    }
}

/// Each round has new daemons, and each of their turns `count` launches.
async fn launch_costs(rounds: usize, batch: usize, count: usize) -> Result<Vec<Turn>> {
    let mut turns = Vec::new();
    for _ in 0..rounds {
        let mut clusters = Vec::new();
        for (hook, _) in SETTINGS {
            let mut cluster = Cluster::start(hook, (TURNS + 1) * count + 1).await?;
            let mut offer = cluster.offer().await?;
            // The first launches start the executor, and warm the daemons up.
            launch_cost(&mut cluster, &mut offer, batch, count).await?;
            clusters.push((cluster, offer));
        }
        for first in 0..TURNS {
            let mut turn = Turn::default();
            for index in (first..).take(SETTINGS.len()).map(|index| index % SETTINGS.len()) {
                let (cluster, offer) = &mut clusters[index];
                turn[index] = launch_cost(cluster, offer, batch, count).await?;
            }
            turns.push(turn);
        }
    }
    Ok(turns)
}

/// The tasks go to an executor that never subscribes, so that nothing but launches takes time.
async fn launch_cost(cluster: &mut Cluster, offer: &mut v1::Offer, batch: usize, count: usize) -> Result<Cost> {
    let (executor_id, command) = (v1::ExecutorId { value: "e".into() }, Some(argv(["sleep", "600"])));
    let executor = v1::ExecutorInfo { executor_id, command, ..Default::default() };
    let (before, launched) = (Cost::of(&cluster.master)?, cluster.launched);
    for _ in 0..count / batch {
        cluster.launch(offer, batch, |task| task.executor = Some(executor.clone().into()))?;
        *offer = cluster.offer().await?;
    }
    // The last tasks are still on their way to the agent.
    sleep(Duration::from_millis(10)).await;
    Ok(Cost::of(&cluster.master)?.since(before, cluster.launched - launched))
}

/// Finished tasks a second.
async fn throughput(hook: &str) -> Result<f64> {
    let mut cluster = Cluster::start(hook, SLOTS).await?;
    // Python has to start.
    sleep(Duration::from_millis(300)).await;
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
        let variable = json!({"name": "variable", "builtin": "stamp", "parameters": {"environment": {"TEAM": "x"}}});
        let (hooks, modules) = (format!("--hooks={hook}"), format!("--modules={}", json!({"hooks": [team, variable]})));
        let master = Daemon::start(&program, "master", folder.path(), &[&hooks, &modules]).await?;
        let (address, resources) =
            (format!("--master={}", master.address), format!("--resources=cpus:{room};mem:{}", room * 32));
        let flags = [&address, &resources, "--no-switch_user", "--executor_registration_timeout=10mins"];
        let agent = Daemon::start(&program, "agent", folder.path(), &flags).await?;
        let mut framework = Framework::new("hooks");
        // The example vetoes root.
        framework.info.user = "nobody".into();
        let (driver, events) = SchedulerDriver::connect(master.address.parse()?, framework).await?;
        Ok(Self { driver, events, launched: 0, master, _agent: agent, _folder: folder })
    }

    async fn next(&mut self) -> Result<Event> {
        Ok(self.events.next().await?.ok_or("the scheduler has stopped")?)
    }

    /// The next offer, while no task is to start or end.
    async fn offer(&mut self) -> Result<v1::Offer> {
        loop {
            match self.next().await? {
                Event::Offers(offers) => return Ok(offers.into_iter().next().ok_or("an event has no offer")?),
                Event::Update(status) => return Err(format!("a task has failed: {}", status.message()).into()),
                _ => {}
            }
        }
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
