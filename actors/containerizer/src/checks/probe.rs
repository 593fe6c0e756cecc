//! HTTP and TCP probes, from inside a task's network.

use std::{
    fs::{self, File},
    io,
    net::{IpAddr, SocketAddr},
    os::{fd::AsFd, unix::fs::MetadataExt},
    sync::LazyLock,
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

/// It keeps no connection, so each probe makes its own, in the network of the thread that runs it.
/// A task's certificate is not for a loopback address, and goes unchecked.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    let builder = client_builder().no_proxy().pool_max_idle_per_host(0).tls_danger_accept_invalid_certs(true);
    builder.redirect(redirect::Policy::custom(follow_within_the_task)).build().map_err(|error| root_cause(&error))
});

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
        Some(request) => get(address, request).await.map_or_else(Outcome::Failed, Outcome::Answered),
        None => match TcpStream::connect(address).await {
            // A connection to a free port in the ephemeral range can be given that very port, and meet itself.
            Ok(stream) if stream.local_addr().ok() == Some(address) => Outcome::Refused("connection refused".into()),
            Ok(_) => Outcome::Connected,
            // The agent's want of descriptors says nothing about the task.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => Outcome::Unknown,
            Err(error) => Outcome::Refused(cause(error)),
        },
    }
}

async fn get(address: SocketAddr, Request { is_https, path }: Request) -> Result<u16, String> {
    let failed = |error: reqwest::Error| root_cause(&error.without_url());
    let url = format!("{}://{address}{path}", if is_https { "https" } else { "http" });
    let mut response = CLIENT.as_ref()?.get(url).send().await.map_err(failed)?;
    let mut length = 0;
    while length < MAX_BODY {
        let Some(chunk) = response.chunk().await.map_err(failed)? else { break };
        length += chunk.len();
    }
    Ok(response.status().as_u16())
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
