//! What exports cost a real agent with default bounds: `cargo bench --bench export`.
//!
//! The executors' processes only sleep, and this program makes their calls: each over a connection of its own, the
//! next as soon as the last is answered, and without regard to `Retry-After`.

#[path = "export/client.rs"]
mod client;
#[path = "export/cluster.rs"]
mod cluster;
#[path = "harness/daemon.rs"]
mod daemon;

use std::{
    collections::BTreeMap,
    fs,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use mesolith_wire::Encoding;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::sleep;
use uuid::Uuid;

use self::{
    client::{Connection, Executor},
    cluster::Cluster,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ENCODINGS: [Encoding; 2] = [Encoding::Protobuf, Encoding::Json];
const LOAD_TIME: Duration = Duration::from_secs(5);
/// Lets the keeper finish starting processes.
const SETTLING_TIME: Duration = Duration::from_secs(3);
const LIST: &[u8] = b"GET /executors/exported.json HTTP/1.1\r\nHost: agent\r\n\r\n";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let load = fs::read_to_string("/proc/loadavg")?;
    println!("{} cores, shared with this program; load {}", thread::available_parallelism()?, load.trim());
    steady().await?;
    for encoding in ENCODINGS {
        flood(encoding).await?;
    }
    Ok(())
}

async fn steady() -> Result<()> {
    let (cluster, executors) = start(1000).await?;
    for encoding in ENCODINGS {
        let before = cluster.agent.processor_time()?;
        let (statuses, seconds) = finish(load(&cluster, &executors, encoding, 1024))?;
        let cores = (cluster.agent.processor_time()? - before) / seconds;
        let rate = f64::from(statuses.get(&202).copied().unwrap_or(0)) / seconds;
        println!("1,000 executors export 1 KB in {encoding:?}: answers {statuses:?}");
        println!("  stored a second: {rate:.0} (target: at least 20000), with {cores:.2} cores for the agent");
    }
    let (mut connection, mut times, mut size) = (Connection::open(&cluster.agent.address).await?, Vec::new(), 0);
    for _ in 0..200 {
        let start = Instant::now();
        (_, size) = connection.ask(LIST).await?;
        times.push(start.elapsed());
    }
    println!("/executors/exported.json for 1,000 executors, {size} bytes");
    println!("  {} (target: under 10 ms)", spread(times));
    Ok(())
}

async fn flood(encoding: Encoding) -> Result<()> {
    let (mut cluster, executors) = start(501).await?;
    let (mut connection, mut times) = (Connection::open(&cluster.agent.address).await?, Vec::new());
    let before = cluster.agent.memory("VmRSS")?;
    let flood = load(&cluster, &executors[1..], encoding, 256 << 10);
    while !flood.is_finished() {
        let (uuid, start) = (Uuid::new_v4().into_bytes(), Instant::now());
        connection.ask(&executors[0].update(&uuid)).await?;
        cluster.update(&uuid).await?;
        times.push(start.elapsed());
        sleep(Duration::from_millis(10)).await;
    }
    let ((statuses, _), growth) = (finish(flood)?, cluster.agent.memory("VmHWM")? - before);
    println!("500 executors export 256 KB in {encoding:?}: answers {statuses:?}");
    println!("  the agent grows from {before:.0} MB by at most {growth:.0} MB (target: under 128 MB)");
    println!("  a status update, executor to scheduler: {} (target: under 50 ms)", spread(times));
    Ok(())
}

async fn start(count: usize) -> Result<(Cluster, Vec<Executor>)> {
    let (cluster, mut executors) = (Cluster::start(count).await?, Vec::new());
    for number in 0..count {
        executors.push(Executor::subscribe(&cluster, number).await?);
    }
    sleep(SETTLING_TIME).await;
    Ok((cluster, executors))
}

/// How often each HTTP status came, and in how many seconds.
type Tally = (BTreeMap<u16, u32>, f64);

/// Has all executors export `size` bytes again and again, from another thread.
fn load(cluster: &Cluster, executors: &[Executor], encoding: Encoding, size: usize) -> JoinHandle<Result<Tally>> {
    let (address, json) = (cluster.agent.address.clone(), document(size));
    let requests: Vec<_> = executors.iter().map(|executor| executor.export(encoding, &json)).collect();
    thread::spawn(move || {
        let start = Instant::now();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let senders = requests.into_iter().map(|request| runtime.spawn(repeat(address.clone(), request, start)));
        let mut tally = BTreeMap::new();
        for statuses in runtime.block_on(try_join_all(senders))? {
            statuses?.into_iter().for_each(|status| *tally.entry(status).or_default() += 1);
        }
        Ok((tally, start.elapsed().as_secs_f64()))
    })
}

async fn repeat(address: String, request: Vec<u8>, start: Instant) -> Result<Vec<u16>> {
    let (mut connection, mut statuses) = (Connection::open(&address).await?, Vec::new());
    while start.elapsed() < LOAD_TIME {
        statuses.push(connection.ask(&request).await?.0);
    }
    Ok(statuses)
}

fn finish(load: JoinHandle<Result<Tally>>) -> Result<Tally> {
    load.join().map_err(|_| "the load has panicked")?
}

/// An object of exactly `size` bytes. Many small members cost more to check than one long string.
fn document(size: usize) -> String {
    let members = (0..size / 32 - 1).map(|number| format!("\"queue{number:05}\":{{\"depth\":{:8}}},", number * 7));
    let text = format!("{{{}\"rest\":\"", members.collect::<String>());
    format!("{text}{}\"}}", "x".repeat(size - text.len() - 2))
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    format!("median {:.1} ms, 99th percentile {:.1} ms, worst of {} {:.1} ms", at(50), at(99), times.len(), at(100))
}
