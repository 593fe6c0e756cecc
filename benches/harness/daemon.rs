//! A master or an agent as a child process.

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Command},
    time::Duration,
};

use tokio::time::sleep;

use crate::Result;

/// Dropping it kills it.
pub struct Daemon {
    pub child: Child,
    pub address: String,
}

impl Daemon {
    /// Waits until it listens. Its work_dir and its log are in `folder`.
    pub async fn start(program: &Path, kind: &str, folder: &Path, flags: &[&str]) -> Result<Self> {
        let (work_dir, log) =
            (format!("--work_dir={}", folder.join(kind).display()), folder.join(format!("{kind}.log")));
        let mut command = Command::new(program);
        command.args([kind, "--ip=127.0.0.1", &work_dir]).args(flags).env_clear();
        command.args(flags.iter().all(|flag| !flag.starts_with("--port=")).then_some("--port=0"));
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let mut daemon = Self { child: command.stderr(File::create(&log)?).spawn()?, address: String::new() };
        while daemon.child.try_wait()?.is_none() {
            let text = fs::read_to_string(&log)?;
            let rest = text.split_once("listens on ").and_then(|(_, rest)| rest.split_once([' ', ',', '\n']));
            if let Some((address, _)) = rest {
                daemon.address = address.into();
                return Ok(daemon);
            }
            sleep(Duration::from_millis(2)).await;
        }
        Err(format!("the {kind} has exited: {}", fs::read_to_string(&log)?).into())
    }

    /// The seconds that its threads have run for.
    pub fn processor_time(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks =
            stat.rsplit(") ").take(1).flat_map(|fields| fields.split(' ').skip(11).take(2)).map(str::parse::<f64>);
        Ok(ticks.sum::<std::result::Result<f64, _>>()? / rustix::param::clock_ticks_per_second() as f64)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
