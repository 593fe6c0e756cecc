//! What isolation costs a short task: `cargo bench --bench containers`. The part with cgroups needs root.
//! With `-- docker` behind that, only the part with Docker runs.

#[path = "containers/bare.rs"]
mod bare;
#[path = "containers/cluster.rs"]
mod cluster;
#[path = "harness/daemon.rs"]
#[expect(dead_code, reason = "this benchmark counts tasks, and not processor time")]
mod daemon;
#[path = "containers/docker.rs"]
mod docker;

use std::{fs, time::Duration};

use serde_json::json;

use self::{bare::Bare, cluster::Cluster};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const TASKS: usize = 3000;
const AT_ONCE: usize = 32;
const CGROUPS: &str = "cgroups/cpu,cgroups/mem,cgroups/pids";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    docker::run().await?;
    if std::env::args().any(|word| word == "docker") {
        return Ok(());
    }
    let root = format!("mesolith-bench-{}", std::process::id());
    let root_flag = format!("--cgroups_root={root}");
    println!("{TASKS} tasks that run `sh -c true`, {AT_ONCE} at a time");
    show("no isolation", rate(&mut Cluster::start(&[]).await?).await?);
    match Cluster::start(&[&format!("--isolation={CGROUPS}"), &root_flag]).await {
        Ok(cluster) => against_a_bare_loop(cluster, &root).await?,
        Err(reason) => println!("skipped cgroups: {reason}"),
    }
    match Cluster::start(&[&format!("--isolation={CGROUPS},namespaces/pid,namespaces/ipc"), &root_flag]).await {
        Ok(mut cluster) => show("cgroups and namespaces", rate(&mut cluster).await?),
        Err(reason) => println!("skipped namespaces: {reason}"),
    }
    Ok(())
}

fn per_second(took: Duration) -> f64 {
    TASKS as f64 / took.as_secs_f64()
}

fn show(what: &str, rate: f64) {
    println!("{what:<28}{rate:>6.0} a second");
}

async fn rate(cluster: &mut Cluster) -> Result<f64> {
    cluster.run(TASKS, AT_ONCE, json!({"command": {"value": "true"}})).await.map(per_second)
}

/// The two take turns, and the round with the median ratio counts.
async fn against_a_bare_loop(mut cluster: Cluster, root: &str) -> Result<()> {
    let note = tempfile::NamedTempFile::new()?;
    cluster.run(1, 1, json!({"command": {"value": format!("cat /proc/self/cgroup > {:?}", note.path())}})).await?;
    let bare = Bare::beside(&fs::read_to_string(note.path())?, root)?;
    let mut rounds = Vec::new();
    for _ in 0..3 {
        rounds.push((rate(&mut cluster).await?, per_second(bare.run(TASKS, AT_ONCE)?)));
    }
    rounds.sort_by(|one, other| (one.0 / one.1).total_cmp(&(other.0 / other.1)));
    let (ours, floor) = rounds[1];
    show("cgroups", ours);
    show("a bare loop with cgroups", floor);
    println!("{:<28}{:>6.2}", "ratio", ours / floor);
    Ok(())
}
