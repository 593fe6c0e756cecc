//! How soon a standby serves when the leader is gone: `cargo bench --bench failover [-- AGENTS...]`.
//!
//! It needs Debian's `zookeeper`. Each argument is a number of agents in the registry, of which a tenth are admitted
//! and the rest unreachable. The clock starts when ZooKeeper reports the leader's node gone.

#[path = "harness/daemon.rs"]
#[allow(dead_code, reason = "other benchmarks use the rest")]
mod daemon;
#[path = "../tests/cluster/zookeeper/server.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod server;

use std::{
    env, fs,
    path::Path,
    time::{Duration, Instant, UNIX_EPOCH},
};

use mesolith_detector::zookeeper::{SESSION_TIMEOUT, Url, candidates};
use mesolith_model::{AgentId, Node};
use mesolith_registry::{Fact, zookeeper};
use mesolith_wire::registry::{Agent, agent::Standing};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use self::{daemon::Daemon, server::ZooKeeper};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROUNDS: usize = 5;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let sizes = env::args().skip(1).filter(|word| word != "--bench").map(|word| word.parse());
    let sizes = sizes.collect::<std::result::Result<Vec<usize>, _>>()?;
    if !ZooKeeper::is_installed() {
        return Err("this needs Debian's package zookeeper".into());
    }
    let folder = tempfile::tempdir()?;
    let server = ZooKeeper::on_loopback(&folder.path().join("zookeeper"));
    for size in if sizes.is_empty() { vec![0, 10_000, 100_000] } else { sizes } {
        let url = format!("{}/{size}", server.url());
        zookeeper::replace(&url.parse()?, &agents(size)?, true).await?;
        let mut rounds = failovers(&url, &folder.path().join(size.to_string())).await?;
        for (column, what) in ["a standby serves", "a running agent is back"].into_iter().enumerate() {
            rounds.sort_by_key(|round| round[column]);
            let [median, most] = [ROUNDS / 2, ROUNDS - 1].map(|place| rounds[place][column].as_millis());
            println!("{size} agents in the registry: {what} after {median} ms (the slowest of {ROUNDS}: {most} ms)");
        }
    }
    Ok(())
}

fn agents(count: usize) -> Result<Vec<Fact>> {
    let (master, since) = (uuid::Uuid::new_v4(), UNIX_EPOCH.elapsed()?.as_nanos() as u64);
    let fact = |number: usize| {
        let node = Node { hostname: format!("node-{number}.example.org"), address: ([192, 0, 2, 1], 5051).into() };
        let standing = if number.is_multiple_of(10) { Standing::Admitted } else { Standing::Unreachable };
        let agent = Agent { standing: standing.into(), since, address: node.to_wire(), ..Agent::default() };
        Ok(Fact::Agent(AgentId::parse(&format!("{master}-S{number}"))?, Some(agent.into())))
    };
    (0..count).map(fact).collect()
}

/// Kills leader after leader.
async fn failovers(url: &str, folder: &Path) -> Result<Vec<[Duration; 2]>> {
    let start = async |kind, number: usize, flags: &[&str]| {
        let own = folder.join(number.to_string());
        fs::create_dir_all(&own)?;
        Daemon::start(Path::new(env!("CARGO_BIN_EXE_mesolith")), kind, &own, flags).await
    };
    let master = async |number| start("master", number, &[&format!("--zk={url}"), "--zk_session_timeout=2secs"]).await;
    let client = url.parse::<Url>()?.connect(SESSION_TIMEOUT).await?;
    let await_candidates = async |count| loop {
        match candidates(&client).await? {
            (names, _) if names.len() == count => return Result::Ok(Instant::now()),
            (_, watch) => _ = watch.changed().await,
        }
    };
    let (mut leader, mut rounds) = (master(0).await?, Vec::new());
    let _agent = start("agent", 0, &[&format!("--master={url}"), "--no-switch_user"]).await?;
    await_one(&leader, "master/slaves_active").await?;
    for number in 1..=ROUNDS {
        let standby = master(number).await?;
        await_candidates(2).await?;
        drop(std::mem::replace(&mut leader, standby));
        let expired = await_candidates(1).await?;
        let (serves, agent) =
            (await_one(&leader, "master/elected").await?, await_one(&leader, "master/slaves_active").await?);
        rounds.push([serves - expired, agent - expired]);
    }
    Ok(rounds)
}

/// When a metric is first seen to be 1. A leader's metrics come from its state, so it has taken in the registry.
async fn await_one(master: &Daemon, metric: &str) -> Result<Instant> {
    let ask = async || {
        let (mut socket, mut answer) = (mesolith_detector::dial(&master.address).await?, String::new());
        socket.write_all(b"GET /metrics/snapshot HTTP/1.1\r\nHost: master\r\nConnection: close\r\n\r\n").await?;
        socket.read_to_string(&mut answer).await?;
        Result::Ok(serde_json::from_str::<Value>(answer.split_once("\r\n\r\n").unwrap_or_default().1)?)
    };
    let poll = async {
        while !ask().await.is_ok_and(|metrics| metrics[metric] == 1.0) {
            sleep(Duration::from_millis(2)).await;
        }
        Instant::now()
    };
    timeout(Duration::from_secs(60), poll).await.map_err(|_| format!("{metric} is not 1 after a minute").into())
}
