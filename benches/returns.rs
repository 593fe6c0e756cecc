//! All agents come back to a restarted master at once: `cargo bench --bench returns [-- AGENTS TASKS_ON_EACH]`.
//!
//! The master is real. The agents speak its link from this program, and start no processes.

#[allow(dead_code, reason = "other benchmarks use the rest")]
#[path = "harness/daemon.rs"]
mod daemon;

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use mesolith_model::{
    Format, Resources,
    link::{PATH, PROTOCOL, REVISION},
};
use mesolith_runtime::link::{Receiver, Sender, dial};
use mesolith_wire::{
    link::{HeldTask, Register, ToAgent, ToMaster, to_agent, to_master},
    v1,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpStream, time::sleep};

use self::daemon::Daemon;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const RESTARTS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let (agents, tasks) = (given.first().copied().unwrap_or(10_000), given.get(1).copied().unwrap_or(10));
    let limit = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit })?;
    #[expect(deprecated, reason = "reqwest needs a provider even where it speaks no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    println!("{agents} agents with {tasks} tasks each; load {}", fs::read_to_string("/proc/loadavg")?.trim());

    let (folder, mut ids) = (tempfile::tempdir()?, vec![None; agents]);
    for start in 0..=RESTARTS {
        let accounts = ids.iter().enumerate().map(|(number, id)| account(number, id.clone(), tasks));
        let accounts = accounts.collect::<Result<Vec<_>>>()?;
        let began = Instant::now();
        let master = Daemon::start(Path::new(env!("CARGO_BIN_EXE_mesolith")), "master", folder.path(), &[]).await?;
        let mut slowest = Duration::ZERO;
        let links = tokio::select! {
            links = try_join_all(accounts.into_iter().map(|account| register(&master.address, account))) => links?,
            Err(fault) = call_again_and_again(&master.address, &mut slowest) => return Err(fault),
        };
        let (what, cpu) = (if start == 0 { "new, with no tasks" } else { "back" }, master.processor_time()?);
        println!(
            "all {what}: {:.2?}; the master's CPU {cpu:.2} s; slowest call meanwhile {slowest:.0?}",
            began.elapsed()
        );
        drop(master);
        ids = links.into_iter().map(|(id, ..)| Some(v1::AgentId { value: id })).collect();
    }
    Ok(())
}

fn account(number: usize, id: Option<v1::AgentId>, tasks: usize) -> Result<Register> {
    let resources = |text: &str| text.parse::<Resources>().map(|own| own.to_wire(Format::Refined, None));
    let (framework_id, used) = (v1::FrameworkId { value: "bench".into() }, resources("cpus:0.01;mem:1")?);
    let task = |agent: &v1::AgentId, index| v1::Task {
        task_id: v1::TaskId { value: format!("{number}-{index}") },
        framework_id: framework_id.clone(),
        agent_id: agent.clone(),
        state: v1::TaskState::TaskRunning.into(),
        resources: used.clone(),
        ..Default::default()
    };
    let held = |agent| (0..tasks).map(move |run| HeldTask { run: run as u64, task: task(agent, run), abandoned: None });
    Ok(Register {
        protocol: PROTOCOL,
        revision: Some(REVISION),
        address: v1::Address { ip: Some("127.0.0.1".into()), port: 5051, hostname: None },
        frameworks: vec![v1::FrameworkInfo {
            id: Some(framework_id.clone()),
            checkpoint: Some(true),
            ..Default::default()
        }],
        tasks: id.iter().flat_map(held).collect(),
        info: v1::AgentInfo {
            id: id.clone(),
            hostname: format!("host-{number}"),
            resources: resources("cpus:64;mem:65536")?,
            ..Default::default()
        },
        ..Default::default()
    })
}

async fn register(master: &str, account: Register) -> Result<(String, Sender<ToMaster>, Receiver<ToAgent>)> {
    let (reports, mut orders) = dial::<ToAgent, ToMaster>(TcpStream::connect(master).await?, master, PATH).await?;
    reports.send(&ToMaster { message: Some(to_master::Message::Register(account)) });
    loop {
        for order in orders.next().await? {
            match order.message {
                Some(to_agent::Message::Registered(own)) => return Ok((own.agent_id, reports, orders)),
                Some(to_agent::Message::Refused(own)) => return Err(own.reason.into()),
                _ => {}
            }
        }
    }
}

/// Reads the weights, which takes the master's actor, on a thread that the agents do not keep busy.
async fn call_again_and_again(master: &str, slowest: &mut Duration) -> Result<()> {
    let (url, (times, mut taken)) = (format!("http://{master}/weights"), tokio::sync::mpsc::unbounded_channel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    std::thread::spawn(move || {
        runtime.block_on(async {
            loop {
                let began = Instant::now();
                if times.send(client.get(&url).send().await.map(|_| began.elapsed())).is_err() {
                    break;
                }
                sleep(Duration::from_millis(10)).await;
            }
        });
    });
    while let Some(time) = taken.recv().await {
        *slowest = time?.max(*slowest);
    }
    Ok(())
}
