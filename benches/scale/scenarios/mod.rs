//! The scenarios, and what they start with.

mod churn;
mod growth;
mod overload;
mod placement;
mod polling;
mod restart;
mod security;
mod soak;

use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{
    Result,
    emulation::Cluster,
    http::Client,
    pass::Pass,
    process::{Process, Server},
    report::Row,
    transport::Sockets,
};

pub struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(Size) -> Result<Vec<Row>>,
}

const fn scenario(name: &'static str, run: fn(Size) -> Result<Vec<Row>>, about: &'static str) -> Scenario {
    Scenario { name, about, run }
}

pub const SCENARIOS: [Scenario; 11] = [
    scenario("churn", churn::over_sockets, "15,000 agents and 200 frameworks, 3,000 launches a second of 30 s tasks"),
    scenario("churn-in-process", churn::in_process, "The CPU for a launch of such churn, at 5,000 and 50,000 agents"),
    scenario("placement", placement::run, "1,000,000 tasks on 5,000 agents, as fast as they go"),
    scenario("restart", restart::over_sockets, "10,000 agents with 100,000 tasks come back to a new master"),
    scenario("restart-in-process", restart::in_process, "40,000 agents with 400,000 tasks come back"),
    scenario("polling", polling::run, "A scheduler's latency while ten clients poll /state at 100,000 tasks"),
    scenario("growth", growth::run, "The master's CPU and memory for each task and agent, at ten times the size"),
    scenario("latency", churn::by_size, "1,000 launches a second, on 150 to 15,000 agents"),
    scenario("overload", overload::run, "A bystander's latency while another framework misbehaves"),
    scenario("security", security::run, "The rate of launches with TLS and authentication, over that without"),
    scenario("soak", soak::run, "1,000,000 real and emulated tasks: do memory, descriptors and stores level off?"),
];

/// The factor of `--size`.
#[derive(Clone, Copy)]
pub struct Size(f64);

impl Size {
    pub fn parse(text: &str) -> Result<Self> {
        let factor = text.parse().ok().filter(|factor| (0.001..=100.0).contains(factor));
        Ok(Self(factor.ok_or("expected a number from 0.001 to 100")?))
    }

    fn of(self, count: usize) -> usize {
        ((count as f64 * self.0).round() as usize).max(1)
    }

    /// A small run is shorter, but still long enough to have percentiles.
    fn seconds(self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds * self.0.clamp(0.25, 1.0))
    }
}

/// A master with the default flags, and the emulation that is connected to it.
struct Stage {
    master: Server,
    cluster: Cluster<Sockets>,
    folder: TempDir,
}

impl Stage {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let master = Server::start("master", folder.path(), &[])?;
        Ok(Self { cluster: Cluster::new(Sockets::new(master.address)?), master, folder })
    }

    /// With TLS, and authentication of all callers.
    fn closed() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (pass, flags) = Pass::issue(folder.path())?;
        let master = Server::start("master", folder.path(), &Vec::from_iter(flags.iter().map(String::as_str)))?;
        Ok(Self { cluster: Cluster::new(Sockets::with_pass(master.address, pass)?), master, folder })
    }

    fn measure(&mut self, work: impl FnOnce(&mut Cluster<Sockets>) -> Result<()>) -> Result<Cost> {
        let master = self.master.process;
        let (bytes, cpu, own) = (master.resident()?, master.cpu()?, Process::own().cpu()?);
        let began = Instant::now();
        work(&mut self.cluster)?;
        Ok(Cost {
            time: began.elapsed(),
            master: master.cpu()?.saturating_sub(cpu),
            generator: Process::own().cpu()?.saturating_sub(own),
            bytes: master.resident()? - bytes,
        })
    }
}

/// What a piece of work has taken.
struct Cost {
    time: Duration,
    /// The CPU of each process.
    master: Duration,
    generator: Duration,
    /// How much the master has grown.
    bytes: f64,
}

/// Fails unless `/state` has that many running tasks. Returns its size in bytes.
fn check_state(master: &Server, tasks: usize) -> Result<usize> {
    #[derive(serde::Deserialize)]
    struct State {
        frameworks: Vec<Framework>,
    }
    #[derive(serde::Deserialize)]
    struct Framework {
        tasks: Vec<serde::de::IgnoredAny>,
    }
    let (state, size) = Client::connect(master.address)?.get_json::<State>("/state")?;
    match state.frameworks.iter().map(|own| own.tasks.len()).sum::<usize>() {
        listed if listed == tasks => Ok(size),
        listed => Err(format!("/state lists {listed} tasks, and should list {tasks}").into()),
    }
}
