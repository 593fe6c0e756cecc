//! HTTP and TCP probes, from inside a task's network.

use std::{
    error::Error,
    fs::{self, File},
    io,
    net::{IpAddr, SocketAddr},
    os::{fd::AsFd, unix::fs::MetadataExt},
    sync::OnceLock,
};

use mesolith_model::check::{Endpoint, Request};
use reqwest::{Client, redirect};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::{net::TcpStream, sync::oneshot};

use super::Outcome;
use crate::{
    fetcher::web::{client_builder, root_cause},
    protocol::cause,
};

/// A longer body is not read to its end.
const MAX_BODY: usize = 256 * 1024;
const MAX_REDIRECTS: usize = 10;

/// How to reach a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    /// Its main process. Probes join the network namespace of that.
    pub pid: u32,
    /// Its own address, if it has one. Probes go there if the agent cannot join its namespace.
    pub address: Option<IpAddr>,
}

/// Tries an endpoint once. It waits as long as it takes: to end it, drop it.
pub async fn probe(mut endpoint: Endpoint, network: Network) -> Outcome {
    if let Some(namespace) = foreign_namespace(network.pid) {
        match probe_within(namespace, endpoint.clone()).await {
            Ok(outcome) => return outcome,
            Err(error) if is_own_fault(&error) => return Outcome::Unknown,
            Err(_) if network.address.is_some() => {}
            Err(error) => return Outcome::Failed(format!("cannot enter the task's network: {}", cause(error))),
        }
    }
    endpoint.address.set_ip(network.address.unwrap_or(endpoint.address.ip()));
    probe_from_here(endpoint).await
}

fn foreign_namespace(pid: u32) -> Option<File> {
    let namespace = File::open(format!("/proc/{pid}/ns/net")).ok()?;
    (namespace.metadata().ok()?.ino() != fs::metadata("/proc/thread-self/ns/net").ok()?.ino()).then_some(namespace)
}

/// Uses a thread of its own, which ends with the probe and so never has to come back.
async fn probe_within(namespace: File, endpoint: Endpoint) -> io::Result<Outcome> {
    let (mut sender, receiver) = oneshot::channel();
    std::thread::Builder::new().name("probe".into()).spawn(move || {
        let entered = move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network));
        let result = entered.map_err(io::Error::from).and_then(|()| {
            Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                tokio::select! {
                    outcome = probe_from_here(endpoint) => outcome,
                    () = sender.closed() => Outcome::Unknown,
                }
            }))
        });
        let _ = sender.send(result);
    })?;
    receiver.await.map_err(io::Error::other)?
}

async fn probe_from_here(Endpoint { address, request }: Endpoint) -> Outcome {
    match request {
        Some(request) => match get(address, request).await {
            Ok(code) => Outcome::Answered(code),
            Err(error) if is_own_fault(&error) => Outcome::Unknown,
            Err(error) => Outcome::Failed(root_cause(&error.without_url())),
        },
        None => match TcpStream::connect(address).await {
            // A connection to a free port in the ephemeral range can be given that very port, and meet itself.
            Ok(stream) if stream.local_addr().ok() == Some(address) => Outcome::Refused("connection refused".into()),
            Ok(_) => Outcome::Connected,
            Err(error) if is_own_fault(&error) => Outcome::Unknown,
            Err(error) => Outcome::Refused(cause(error)),
        },
    }
}

/// Whether the agent is out of descriptors or threads, which says nothing about the task.
fn is_own_fault(error: &(dyn Error + 'static)) -> bool {
    let number = error.downcast_ref().and_then(io::Error::raw_os_error);
    matches!(number, Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN)) || error.source().is_some_and(is_own_fault)
}

async fn get(address: SocketAddr, Request { is_https, path }: Request) -> reqwest::Result<u16> {
    let url = format!("{}://{address}{path}", if is_https { "https" } else { "http" });
    let mut response = client()?.get(url).send().await?;
    let mut length = 0;
    while length < MAX_BODY {
        let Some(chunk) = response.chunk().await? else { break };
        length += chunk.len();
    }
    Ok(response.status().as_u16())
}

/// It keeps no connection, so each probe makes its own, in the network of the thread that runs it.
/// A task's certificate is not for a loopback address, and goes unchecked.
fn client() -> reqwest::Result<&'static Client> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    let builder = client_builder().no_proxy().pool_max_idle_per_host(0).tls_danger_accept_invalid_certs(true);
    let client = builder.redirect(redirect::Policy::custom(follow_within_the_task)).build()?;
    Ok(CLIENT.get_or_init(|| client))
}

/// A task cannot send the agent to another host: such a redirect is itself the answer.
fn follow_within_the_task(attempt: redirect::Attempt) -> redirect::Action {
    let (first, next) = (attempt.previous().first().and_then(|url| url.host_str()), attempt.url().host_str());
    let is_loopback = |host| matches!(host, Some("127.0.0.1" | "[::1]" | "localhost"));
    if first != next && !(is_loopback(first) && is_loopback(next)) {
        attempt.stop()
    } else if attempt.previous().len() > MAX_REDIRECTS {
        attempt.error("too many redirects")
    } else {
        attempt.follow()
    }
}
