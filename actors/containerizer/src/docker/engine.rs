//! Calls to the daemon about containers that exist.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use bollard::{
    ClientVersion, Docker,
    errors::Error,
    models::{ContainerInspectResponse, ContainerState, ContainerSummary, ContainerUpdateBody},
    query_parameters::{KillContainerOptions, ListContainersOptions, RemoveContainerOptions},
};
use mesolith_model::ContainerId;
use tokio::time::{sleep, timeout};

use super::{
    plan::{CONTAINER_LABEL, DOOR_LABEL, FIXED_LABEL, Limits, OWNER_LABEL, PARENT_LABEL, name_of},
    state::{Remains, Sighting},
};
use crate::protocol::cause;

/// The first that can give an exec its working directory.
const OLDEST: ClientVersion = ClientVersion { major_version: 1, minor_version: 35 };
/// How long an answer may take to begin, in seconds.
const PATIENCE: u64 = 300;
/// How long the start of the agent, or the news of an exit, waits for the daemon.
const SHORT_PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Engine(pub Docker);

/// What a starting agent learns from the daemon.
pub struct Survey {
    pub engine: Engine,
    /// Whether it can put an init process into a container.
    pub has_init: bool,
    pub own: Vec<Survivor>,
}

/// A container of an earlier agent in this work_dir.
pub struct Survivor {
    pub id: ContainerId,
    pub parent: Option<ContainerId>,
    pub door: Option<SocketAddr>,
}

impl Engine {
    /// Sends nothing yet.
    pub fn new(socket: &Path, version: &ClientVersion) -> Result<Self, String> {
        let docker = Docker::connect_with_unix(&socket.to_string_lossy(), PATIENCE, version).map_err(explain)?;
        // bollard writes plain base64, and the daemon reads the kind for URLs.
        Ok(Self(docker.with_request_modifier(|mut request| {
            if let Some(header) = request.headers_mut().get_mut("X-Registry-Auth")
                && let Ok(mended) = header.to_str().unwrap_or_default().replace('+', "-").replace('/', "_").parse()
            {
                *header = mended;
            }
            request
        })))
    }

    /// Agrees on a version, and lists the containers that have `owner` as their label.
    pub async fn survey(socket: &Path, owner: &str) -> Result<Survey, String> {
        let survey = async {
            let docker =
                Self::new(socket, bollard::API_DEFAULT_VERSION)?.0.negotiate_version().await.map_err(explain)?;
            if docker.client_version() < OLDEST {
                return Err(format!(
                    "it has the API {}, and {OLDEST} is the oldest that works",
                    docker.client_version()
                ));
            }
            let components = docker.version().await.map_err(explain)?.components.unwrap_or_default();
            let filters = HashMap::from([("label".to_owned(), vec![format!("{OWNER_LABEL}={owner}")])]);
            let options = ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
            let own = docker.list_containers(Some(options)).await.map_err(explain)?;
            Ok(Survey {
                engine: Self(docker),
                has_init: components.iter().any(|component| component.name == "docker-init"),
                own: own.into_iter().filter_map(survivor).collect(),
            })
        };
        timeout(SHORT_PATIENCE, survey).await.unwrap_or_else(|_| Err(explain(Error::RequestTimeoutError)))
    }

    pub async fn inspect(&self, name: &str) -> Result<ContainerInspectResponse, Error> {
        self.0.inspect_container(name, None).await
    }

    /// Waits until a container has started, or is gone. A look during the start itself is answered at its end.
    pub async fn await_start(&self, name: &str) -> Option<Sighting> {
        let mut pause = Duration::from_millis(10);
        loop {
            match self.inspect(name).await {
                Ok(found) if found.state.as_ref().is_some_and(has_started) => return Some(sighting(found)),
                Err(error) if is_missing(&error) => return None,
                _ => sleep(pause).await,
            }
            pause = (pause * 3 / 2).min(Duration::from_secs(1));
        }
    }

    /// Learns how a container has ended, and removes it unless it `stays` and has ended by itself.
    /// Also returns whether it is still there.
    pub async fn close(&self, name: &str, stays: bool) -> (Remains, bool) {
        let (remains, is_running) = match timeout(SHORT_PATIENCE, self.inspect(name)).await {
            Ok(Ok(found)) => (remains(&found), found.state.and_then(|state| state.running) == Some(true)),
            Ok(Err(error)) => return (Remains::Unknown, !is_missing(&error)),
            Err(_) => return (Remains::Unknown, true),
        };
        let stays = stays && !is_running && matches!(remains, Remains::Ended { .. });
        (remains, stays || !matches!(timeout(SHORT_PATIENCE, self.remove(name)).await, Ok(Ok(()))))
    }

    /// Kills it if need be. Its anonymous volumes go with it.
    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        self.0
            .remove_container(name, Some(options))
            .await
            .or_else(|error| is_missing(&error).then_some(()).ok_or(error))
    }

    /// Tries until it is gone, ever less often.
    pub async fn remove_at_last(&self, name: &str) {
        let mut pause = RETRY;
        while let Err(error) = self.remove(name).await {
            tracing::warn!(container = name, error = explain(error), "cannot remove a Docker container yet");
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(600));
        }
    }

    /// `signal` is a name or a number.
    pub async fn signal(&self, name: &str, signal: &str) -> Result<(), Error> {
        self.0.kill_container(name, Some(KillContainerOptions { signal: signal.into() })).await
    }

    /// The hard limit of memory is never lowered, since that would kill a container that still uses it.
    pub async fn resize(&self, name: &str, limits: Limits) -> Result<(), Error> {
        let found = self.inspect(name).await?;
        let fixed = found.config.and_then(|config| config.labels?.remove(FIXED_LABEL)).unwrap_or_default();
        let is_free = |field: &str| !fixed.split(',').any(|own| own == field);
        // Zero is no limit here, and "as it is" in an update.
        let present = found.host_config.and_then(|host| host.memory).filter(|memory| *memory > 0).unwrap_or(i64::MAX);
        let may_grow = is_free("Memory") && is_free("MemorySwap");
        let memory = Some(limits.memory.unwrap_or(1 << 61)).filter(|memory| may_grow && *memory > present);
        let change = ContainerUpdateBody {
            cpu_shares: is_free("CpuShares").then_some(limits.shares),
            cpu_quota: is_free("CpuQuota").then_some(limits.quota.unwrap_or(-1)),
            memory,
            memory_swap: memory.map(|memory| limits.with_swap(memory)),
            memory_reservation: is_free("MemoryReservation")
                .then_some(limits.reservation.min(memory.unwrap_or(present))),
            ..Default::default()
        };
        self.0.update_container(name, change).await
    }
}

/// A container from an image that was committed from one of ours has our labels too, but not the name.
fn survivor(summary: ContainerSummary) -> Option<Survivor> {
    let labels = summary.labels?;
    let id = ContainerId::parse(labels.get(CONTAINER_LABEL)?).ok()?;
    let parent = labels.get(PARENT_LABEL).and_then(|text| ContainerId::parse(text).ok());
    let door = labels.get(DOOR_LABEL).and_then(|address| address.parse().ok());
    summary.names?.contains(&format!("/{}", name_of(&id))).then_some(Survivor { id, parent, door })
}

fn has_started(state: &ContainerState) -> bool {
    state.started_at.as_ref().is_some_and(|time| !time.starts_with("0001-"))
}

fn sighting(found: ContainerInspectResponse) -> Sighting {
    let mut addresses = Vec::new();
    for (network, endpoint) in found.network_settings.and_then(|settings| settings.networks).unwrap_or_default() {
        let own = [endpoint.ip_address, endpoint.global_ipv6_address].into_iter().flatten();
        addresses.extend(own.filter_map(|text| text.parse::<IpAddr>().ok()).map(|address| (network.clone(), address)));
    }
    addresses.sort();
    let pid = found.state.and_then(|state| u32::try_from(state.pid?).ok()).filter(|pid| *pid != 0);
    Sighting { pid, addresses }
}

fn remains(found: &ContainerInspectResponse) -> Remains {
    let limit = found.host_config.as_ref().and_then(|host| u64::try_from(host.memory?).ok()).unwrap_or(0);
    match &found.state {
        None => Remains::Unknown,
        Some(state) if !has_started(state) => {
            Remains::NeverStarted(state.error.clone().filter(|text| !text.is_empty()))
        }
        Some(state) if state.running == Some(true) => Remains::Ended { code: KILLED, exhausted: None },
        Some(state) => {
            let code = state.exit_code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX);
            Remains::Ended { code, exhausted: (state.oom_killed == Some(true) && code != 0).then_some(limit) }
        }
    }
}

/// The code of a container that SIGKILL has ended.
pub const KILLED: u8 = 137;

pub fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

/// An error as the end of a message.
pub fn explain(error: Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message.trim().chars().take(2048).collect()
        }
        Error::RequestTimeoutError => "the Docker daemon does not answer".into(),
        Error::SocketNotFoundError(_) => "there is no such socket".into(),
        Error::HyperLegacyError { .. } | Error::HyperResponseError { .. } | Error::IOError { .. } => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let root = causes.last().map(ToString::to_string).unwrap_or_default();
            format!("cannot reach the Docker daemon: {}", cause(std::io::Error::other(root)))
        }
        other => other.to_string(),
    }
}
