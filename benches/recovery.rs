//! How soon an agent is back after `kill -9`: `cargo bench --bench recovery [-- TASKS]`.
//!
//! The time runs from the start of the new process until the master offers what the tasks leave, and the agent has
//! found every task's process again.

#[allow(dead_code, reason = "other benchmarks use the rest")]
#[path = "harness/daemon.rs"]
mod daemon;

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use mesolith_driver::{Event, Events, Framework, Plan, SchedulerDriver, TaskState, argv, v1};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

use self::daemon::Daemon;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const RESTARTS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let tasks = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1000_usize);
    #[expect(deprecated, reason = "reqwest needs a provider even where it speaks no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (folder, program) = (tempfile::tempdir()?, Path::new(env!("CARGO_BIN_EXE_mesolith")));
    let master = Daemon::start(program, "master", folder.path(), &[]).await?;
    let (address, resources) =
        (format!("--master={}", master.address), format!("--resources=cpus:{};mem:1000000", tasks + 1));
    let flags = [&address, &resources, "--no-switch_user", "--recovery_timeout=3secs"];
    let mut agent = Daemon::start(program, "agent", folder.path(), &flags).await?;
    let port = format!("--port={}", agent.address.rsplit(':').next().unwrap_or_default());

    let mut framework = Framework::new("recovery");
    framework.info.checkpoint = Some(true);
    let (driver, mut events) = SchedulerDriver::connect(master.address.parse()?, framework).await?;
    timeout(PATIENCE, fill(&driver, &mut events, tasks)).await??;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    println!("{tasks} running tasks; load {}", fs::read_to_string("/proc/loadavg")?.trim());
    for _ in 0..RESTARTS {
        // The last offer, and the acknowledgements, arrive meanwhile.
        _ = timeout(Duration::from_secs(2), async { while events.next().await.is_ok_and(|own| own.is_some()) {} })
            .await;
        drop(agent);
        let began = Instant::now();
        agent = Daemon::start(program, "agent", folder.path(), &[&flags[..], &[&port]].concat()).await?;
        timeout(PATIENCE, next_offer(&mut events)).await??;
        timeout(PATIENCE, until_found(&client, &agent, tasks)).await??;
        println!("  back in {:.3} s (target: under 1 s with 1,000 tasks)", began.elapsed().as_secs_f64());
    }
    kill_process(Pid::from_child(&agent.child), Signal::USR1)?;
    agent.child.wait()?;
    Ok(())
}

async fn next(events: &mut Events) -> Result<Event> {
    match events.next().await?.ok_or("the scheduler has stopped")? {
        Event::Update(status) if ![TaskState::TaskStarting, TaskState::TaskRunning].contains(&status.state()) => {
            Err(format!("a task has ended: {}", status.message()).into())
        }
        other => Ok(other),
    }
}

async fn next_offer(events: &mut Events) -> Result<v1::Offer> {
    loop {
        if let Event::Offers(mut offers) = next(events).await? {
            return Ok(offers.remove(0));
        }
    }
}

async fn fill(driver: &SchedulerDriver, events: &mut Events, tasks: usize) -> Result<()> {
    let (mut plan, needs) = (Plan::new(&next_offer(events).await?), "cpus:1;mem:32".parse()?);
    for number in 0..tasks {
        plan.add_task(&number.to_string(), &needs).ok_or("the offer is too small")?.command =
            Some(argv(["sleep", "600"]));
    }
    driver.launch(plan, Duration::ZERO).await?;
    let mut running = 0;
    while running < tasks {
        running +=
            usize::from(matches!(next(events).await?, Event::Update(own) if own.state() == TaskState::TaskRunning));
    }
    Ok(())
}

async fn until_found(client: &reqwest::Client, agent: &Daemon, tasks: usize) -> Result<()> {
    let url = format!("http://{}/metrics/snapshot", agent.address);
    loop {
        let metrics: serde_json::Value = serde_json::from_slice(&client.get(&url).send().await?.bytes().await?)?;
        if metrics["slave/executors_running"].as_f64() == Some(tasks as f64) {
            return Ok(());
        }
        sleep(Duration::from_millis(5)).await;
    }
}
