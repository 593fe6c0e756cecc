//! Providers come, state their resources and go. Every other one is then marked gone.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use mesolith_driver::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::sleep,
};

use crate::{Result, daemon::Daemon, start_agent, start_master, start_provider};

const AT_ONCE: usize = 32;
const QUIET: Duration = Duration::from_secs(1);

/// Lies between agent and master.
#[derive(Default)]
struct Tap {
    cut: Notify,
    /// From the agent, on its present link.
    bytes: AtomicUsize,
}

pub async fn run(count: usize) -> Result<()> {
    let (folder, listener) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0").await?);
    let (master, tap, address) = (start_master(folder.path()).await?, Arc::<Tap>::default(), listener.local_addr()?);
    tokio::spawn(tap.clone().serve(listener, master.address.clone()));
    let agent = start_agent(folder.path(), &address.to_string()).await?;
    let _resident = start_provider(&agent.address).await?;
    #[expect(deprecated, reason = "reqwest needs a provider even where it speaks no TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;

    println!("{count} providers come and go, {AT_ONCE} at a time, beside one that stays");
    println!("  providers  seconds  master's processor s  master MB  agent MB  bytes to register");
    let (mut done, mut seconds) = (0, 0.0);
    for target in [0, count / 100, count / 10, count / 2, count] {
        let (next, start) = (AtomicUsize::new(done), Instant::now());
        try_join_all((0..AT_ONCE).map(|_| come_and_go(&client, &agent.address, &next, target))).await?;
        (done, seconds) = (target, seconds + start.elapsed().as_secs_f64());
        let (bytes, busy) = (tap.registration().await, master.processor_time()?);
        let (master, agent) = (resident(&master)?, resident(&agent)?);
        println!("  {done:9}  {seconds:7.1}  {busy:20.1}  {master:9.1}  {agent:8.1}  {bytes:17}");
    }
    Ok(())
}

async fn come_and_go(client: &reqwest::Client, agent: &str, next: &AtomicUsize, end: usize) -> Result<()> {
    while let number = next.fetch_add(1, Ordering::Relaxed)
        && number < end
    {
        let (_, id) = start_provider(agent).await?;
        let gone = json!({"resource_provider_id": {"value": id.value}});
        let call = json!({"type": "MARK_RESOURCE_PROVIDER_GONE", "mark_resource_provider_gone": gone}).to_string();
        let post = || client.post(format!("http://{agent}/api/v1")).header("Content-Type", "application/json");
        if number % 2 == 1 {
            continue;
        }
        loop {
            match post().body(call.clone()).send().await?.status().as_u16() {
                200 => break,
                // The agent has yet to see the disconnect.
                409 => sleep(Duration::from_millis(1)).await,
                other => return Err(format!("MARK_RESOURCE_PROVIDER_GONE got {other}").into()),
            }
        }
    }
    Ok(())
}

/// In MB.
fn resident(daemon: &Daemon) -> Result<f64> {
    let pages = fs::read_to_string(format!("/proc/{}/statm", daemon.child.id()))?;
    Ok(pages.split(' ').nth(1).unwrap_or_default().parse::<f64>()? * rustix::param::page_size() as f64 / 1048576.0)
}

impl Tap {
    async fn serve(self: Arc<Self>, listener: TcpListener, master: String) -> Result<()> {
        loop {
            let (mut agent, mut master) = (listener.accept().await?.0, TcpStream::connect(&master).await?);
            let ((mut from_agent, mut to_agent), (mut from_master, mut to_master)) = (agent.split(), master.split());
            let count = async {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(size @ 1..) = from_agent.read(&mut buffer).await
                    && to_master.write_all(&buffer[..size]).await.is_ok()
                {
                    self.bytes.fetch_add(size, Ordering::Relaxed);
                }
            };
            tokio::select! {
                () = count => {}
                _ = copy(&mut from_master, &mut to_agent) => {}
                () = self.cut.notified() => {}
            }
            self.bytes.store(0, Ordering::Relaxed);
        }
    }

    /// Breaks the link, and returns all that the agent sends to come back, its handshake included.
    async fn registration(&self) -> usize {
        sleep(QUIET).await;
        self.cut.notify_one();
        let mut last = 0;
        loop {
            sleep(QUIET).await;
            match self.bytes.load(Ordering::Relaxed) {
                bytes @ 1.. if bytes == last => return bytes,
                bytes => last = bytes,
            }
        }
    }
}
