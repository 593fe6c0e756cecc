//! A Docker task, from its launch to its TASK_FINISHED, against `docker run` with the same image and command.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::symlink,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{Result, cluster::Cluster};

const ROUNDS: usize = 15;

fn docker(words: &[&str]) -> Result<()> {
    let mut command = Command::new("docker");
    let output = command.arg("--host=unix:///var/run/docker.sock").args(words).stdin(Stdio::null()).output()?;
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).trim().into())
}

/// Static busybox, under a name that leads to no registry but a port of this process.
struct Image {
    name: String,
    _port: TcpListener,
}

impl Image {
    fn import() -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?);
        let (bin, archive) = (folder.path().join("bin"), folder.path().join("image.tar"));
        fs::create_dir(&bin)?;
        fs::copy("/bin/busybox", bin.join("busybox"))?;
        symlink("busybox", bin.join("sh"))?;
        Command::new("tar").arg("-C").arg(folder.path()).arg("-cf").arg(&archive).arg("bin").status()?;
        let name = format!("{}/mesolith-bench", port.local_addr()?);
        docker(&["import", &archive.to_string_lossy(), &name])?;
        Ok(Self { name, _port: port })
    }

    /// On the host's network, as the task is, and removed as its container is.
    fn run(&self, at_once: usize) -> Result<Duration> {
        let began = Instant::now();
        thread::scope(|scope| {
            let one = || docker(&["run", "--rm", "--network=host", &self.name, "/bin/sh", "-c", "true"]);
            let runs: Vec<_> = (0..at_once).map(|_| scope.spawn(one)).collect();
            runs.into_iter().try_for_each(|run| run.join().map_err(|_| "a thread has panicked")?)
        })?;
        Ok(began.elapsed())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        _ = docker(&["rmi", &self.name]);
    }
}

/// The two take turns, and the medians count.
pub async fn run() -> Result<()> {
    let image = match Image::import() {
        Ok(image) => image,
        Err(reason) => {
            println!("skipped Docker: {reason}");
            return Ok(());
        }
    };
    let mut cluster = Cluster::start(&["--containerizers=docker,mesos"]).await?;
    let task = json!({"command": {"value": "true"}, "container": {"type": "DOCKER", "docker": {"image": image.name}}});
    for at_once in [1, 8] {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            times[0].push(cluster.run(at_once, at_once, task.clone()).await?);
            times[1].push(image.run(at_once)?);
        }
        let [ours, plain] = times.map(|mut times| {
            times.sort();
            times[ROUNDS / 2].as_secs_f64() * 1e3
        });
        println!(
            "Docker, {at_once} at once: tasks {ours:.0} ms, `docker run` {plain:.0} ms, ratio {:.2}",
            ours / plain
        );
    }
    Ok(())
}
