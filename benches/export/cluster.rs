//! A master and an agent as child processes, and a framework whose executors only sleep.

use std::{fs, path::Path, time::Duration};

use mesolith_driver::{Event, Events, Framework, Plan, SchedulerDriver, argv, v1};
use tempfile::TempDir;

use crate::{Result, daemon::Daemon};

/// Dropping it kills the daemons, whereupon the keeper kills the executors.
pub struct Cluster {
    pub agent: Daemon,
    pub framework: v1::FrameworkId,
    events: Events,
    _master: Daemon,
    _folder: TempDir,
}

impl Cluster {
    /// The executors are named by their numbers, and each has a task of the same name. The agent has default bounds.
    pub async fn start(executors: usize) -> Result<Self> {
        let (folder, program) = (tempfile::tempdir()?, Path::new(env!("CARGO_BIN_EXE_mesolith")));
        let master = Daemon::start(program, "master", folder.path(), &[]).await?;
        let flags = [&format!("--master={}", master.address), "--resources=cpus:1000;mem:100000", "--no-switch_user"];
        let agent = Daemon::start(program, "agent", folder.path(), &flags).await?;
        let (driver, mut events) = SchedulerDriver::connect(master.address.parse()?, Framework::new("export")).await?;
        let offer = loop {
            if let Event::Offers(mut offers) = events.next().await?.ok_or("the scheduler has stopped")? {
                break offers.remove(0);
            }
        };
        let (mut plan, needs) = (Plan::new(&offer), "cpus:0.1;mem:32".parse()?);
        for id in (0..executors).map(|number| number.to_string()) {
            let task = plan.add_task(&id, &needs).ok_or("the offer is too small")?;
            let (executor_id, command) = (v1::ExecutorId { value: id }, Some(argv(["sleep", "600"])));
            task.executor = Some(v1::ExecutorInfo { executor_id, command, ..Default::default() }.into());
        }
        driver.launch(plan, Duration::from_secs(600)).await?;
        Ok(Self { agent, framework: offer.framework_id, events, _master: master, _folder: folder })
    }

    /// Waits until the scheduler has the status with this uuid.
    pub async fn update(&mut self, uuid: &[u8]) -> Result<()> {
        loop {
            match self.events.next().await?.ok_or("the scheduler has stopped")? {
                Event::Update(status) if status.uuid() == uuid => return Ok(()),
                Event::Update(status) => return Err(format!("a task has failed: {}", status.message()).into()),
                _ => {}
            }
        }
    }
}

impl Daemon {
    /// A line of the process's status in MB: `VmRSS` for its present size, `VmHWM` for its largest.
    pub fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find(|line| line.starts_with(field)).ok_or("the status lacks the field")?;
        Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1024.0)
    }
}
