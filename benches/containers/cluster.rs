//! A master and an agent as child processes, and a checkpointing framework that runs tasks to their end.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use mesolith_driver::{Event, Events, Framework, Plan, SchedulerDriver, v1};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Result, daemon::Daemon};

/// Dropping it kills the daemons. The keeper then ends by itself.
pub struct Cluster {
    driver: SchedulerDriver,
    events: Events,
    /// Those that have come and are not used yet.
    offers: Vec<v1::Offer>,
    launched: usize,
    _daemons: [Daemon; 2],
    _folder: TempDir,
}

impl Cluster {
    /// The flags are the agent's.
    pub async fn start(flags: &[&str]) -> Result<Self> {
        let (folder, program) = (tempfile::tempdir()?, Path::new(env!("CARGO_BIN_EXE_mesolith")));
        let master = Daemon::start(program, "master", folder.path(), &[]).await?;
        let usual = [&format!("--master={}", master.address), "--resources=cpus:64;mem:4096", "--no-switch_user"];
        let agent = Daemon::start(program, "agent", folder.path(), &[&usual, flags].concat()).await?;
        let mut framework = Framework::new("containers");
        framework.info.checkpoint = Some(true);
        let (driver, events) = SchedulerDriver::connect(master.address.parse()?, framework).await?;
        Ok(Self { driver, events, offers: Vec::new(), launched: 0, _daemons: [agent, master], _folder: folder })
    }

    /// Runs `count` tasks with the `command` and `container` in `fields`, and returns how long that took.
    pub async fn run(&mut self, count: usize, at_once: usize, mut fields: Value) -> Result<Duration> {
        (fields["name"], fields["task_id"], fields["agent_id"]) =
            ("".into(), json!({"value": ""}), json!({"value": ""}));
        let model: v1::TaskInfo = mesolith_wire::json::from_slice(fields.to_string().as_bytes())?.message;
        let (mut began, mut started, mut finished) = (None, 0, 0);
        while finished < count {
            let launched = self.launch(&model, (count - started).min(at_once - (started - finished))).await?;
            started += launched;
            began = began.or_else(|| (launched > 0).then(Instant::now));
            match self.events.next().await?.ok_or("the scheduler has stopped")? {
                Event::Offers(offers) => self.offers.extend(offers),
                Event::Update(status) => match status.state() {
                    v1::TaskState::TaskFinished => finished += 1,
                    v1::TaskState::TaskStarting | v1::TaskState::TaskRunning => {}
                    _ => return Err(format!("a task has failed: {}", status.message()).into()),
                },
                _ => {}
            }
        }
        Ok(began.map_or(Duration::ZERO, |began| began.elapsed()))
    }

    /// Launches as many as the offers have room for, up to `most`.
    async fn launch(&mut self, model: &v1::TaskInfo, most: usize) -> Result<usize> {
        let Some(first) = self.offers.first().filter(|_| most > 0) else { return Ok(0) };
        let (mut plan, needs) = (Plan::new(first), "cpus:1;mem:64".parse()?);
        self.offers.drain(..).skip(1).for_each(|offer| _ = plan.merge(&offer));
        for _ in 0..most {
            let Some(task) = plan.add_task(&self.launched.to_string(), &needs) else { break };
            (task.command, task.container) = (model.command.clone(), model.container.clone());
            self.launched += 1;
        }
        let count = plan.tasks().len();
        self.driver.launch(plan, Duration::ZERO).await?;
        Ok(count)
    }
}
