//! What resource providers cost a real master: `cargo bench --bench providers [-- PROVIDERS AGENTS OPERATIONS]`.
//!
//! The providers and the scheduler run in this program, on the drivers.

#[path = "providers/churn.rs"]
mod churn;
#[path = "harness/daemon.rs"]
mod daemon;
#[path = "providers/reconcile.rs"]
mod reconcile;

use std::{fs, path::Path, thread};

use mesolith_driver::{ProviderEvent, ResourceProviderDriver, v1};

use self::daemon::Daemon;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let given: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let size = |index: usize, default| given.get(index).copied().unwrap_or(default);
    let load = fs::read_to_string("/proc/loadavg")?;
    println!("{} cores, shared with this program; load {}", thread::available_parallelism()?, load.trim());
    reconcile::run(size(1, 100), size(2, 10_000)).await?;
    churn::run(size(0, 100_000)).await
}

async fn start_master(folder: &Path) -> Result<Daemon> {
    Daemon::start(env!("CARGO_BIN_EXE_mesolith").as_ref(), "master", folder, &[]).await
}

async fn start_agent(folder: &Path, master: &str) -> Result<Daemon> {
    let master = format!("--master={master}");
    let flags = [&master, "--resources=cpus:1;mem:64;disk:0", "--no-switch_user", "--registration_backoff_factor=10ms"];
    fs::create_dir_all(folder)?;
    Daemon::start(env!("CARGO_BIN_EXE_mesolith").as_ref(), "agent", folder, &flags).await
}

/// A new provider whose agent has taken its state, of 1,000,000 MB of RAW disk.
async fn start_provider(agent: &str) -> Result<(ResourceProviderDriver, v1::ResourceProviderId)> {
    let info = v1::ResourceProviderInfo { r#type: "bench".into(), name: "disks".into(), ..Default::default() };
    let mut driver = ResourceProviderDriver::start(agent, info);
    let id = loop {
        if let ProviderEvent::Subscribed(id) = driver.next().await? {
            break id;
        }
    };
    let r#type = v1::resource::disk_info::source::Type::Raw.into();
    let source = Some(v1::resource::disk_info::Source { r#type, profile: Some("fast".into()), ..Default::default() });
    let raw = v1::Resource {
        name: "disk".into(),
        scalar: Some(v1::value::Scalar { value: 1e6 }),
        disk: Some(v1::resource::DiskInfo { source, ..Default::default() }.into()),
        provider_id: Some(id.clone()),
        ..Default::default()
    };
    driver.update_state(vec![raw], Vec::new()).await?;
    Ok((driver, id))
}
