//! `mesolith master`: from flags to a running master.

use std::{ffi::OsString, net::SocketAddr, path::Path, process::ExitCode};

use mesolith_detector::zookeeper::Url;
use mesolith_hooks::{Chain, Daemon, Registry};
use mesolith_master::{Config, Election, Running};
use mesolith_model::{Invalid, Name};
use mesolith_registry::file;
use mesolith_runtime::store::{DirLock, lock_dir};
use tokio::signal::unix::SignalKind;

use crate::{
    Error,
    endpoint::{Endpoint, Reach},
    flags::{Flags, tables},
    hooks, logging, process,
    security::{self, Security},
    work_dir,
};

/// A master in this process.
pub struct Master {
    running: Running,
    address: SocketAddr,
    security: Security,
    _lock: DirLock,
}

impl Master {
    /// Starts a master with the flags of `mesolith master`, inside an actix system. It reads no `MESOS_*` variable.
    pub fn start(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, Error> {
        Self::start_with_hooks(flags, &Registry::default())
    }

    /// Like [`start`](Self::start), with the Rust hooks of `registry` for `--hooks` to choose from.
    pub fn start_with_hooks(
        flags: impl IntoIterator<Item = impl Into<OsString>>,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let words: Vec<_> = flags.into_iter().map(Into::into).collect();
        Plan::new(Flags::parse(&tables::MASTER, &words, &[])?, Reach::Loopback, registry)?.start()
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Resolves if it has had to stop, for instance because its disk is full. The cause is logged if nobody waits here.
    pub async fn failed(&self) -> Error {
        Error(format!("the master has stopped: {}", self.running.failed().await))
    }

    /// Reads its credentials, ACLs and certificates again, as SIGHUP has a daemon do. What fails stays as it was.
    pub fn reload(&self) -> Result<(), Error> {
        self.security.reload()
    }

    /// Closes its port and its connections. Tasks run on.
    pub async fn stop(self) {
        self.running.stop().await;
    }
}

/// Runs a master until a signal comes.
pub(crate) fn main(flags: Flags, reach: Reach, registry: &Registry) -> Result<ExitCode, Error> {
    let plan = Plan::new(flags, reach, registry)?;
    logging::for_daemon(&plan.flags, "master")?;
    process::raise_descriptor_limit();
    Ok(process::serve(async |mut signals| {
        let hangups = process::catch(SignalKind::hangup())?;
        let master = plan.start()?;
        let signal = tokio::select! {
            signal = signals.next() => signal,
            error = master.failed() => return Err(error),
            never = master.security.follow(hangups) => match never {},
        };
        tracing::info!("stopping on {signal}");
        signals.interrupt(master.stop()).await;
        Ok(())
    }))
}

/// A master whose flags have passed every check. Nothing is bound or created yet.
struct Plan {
    flags: Flags,
    allocator: mesolith_allocator::Config,
    hooks: Chain,
    sharing: mesolith_master::Sharing,
    recovery: mesolith_master::Recovery,
    serving: mesolith_master::Serving,
    security: Security,
    zk: Option<Url>,
    endpoint: Endpoint,
    libprocess: mesolith_libprocess::Settings,
}

impl Plan {
    fn new(flags: Flags, reach: Reach, registry: &Registry) -> Result<Self, Error> {
        let allocator = mesolith_allocator::Config {
            allocation_interval: flags.get("allocation_interval"),
            min_allocatable_resources: flags.read("min_allocatable_resources", |text| list(text, '|', str::parse))?,
            filter_gpu_resources: flags.get("filter_gpu_resources"),
            fair_sharing_excluded_resource_names: flags
                .read("fair_sharing_excluded_resource_names", |text| list(text, ',', Name::parse))?,
        };
        let zk = read_zk(&flags)?;
        let security = Security::read(&flags, &security::MASTER)?;
        Ok(Self {
            allocator,
            hooks: hooks::load::chain(&flags, registry, Daemon::Master)?,
            sharing: crate::sharing::read(&flags)?,
            recovery: crate::recovery::read(&flags)?,
            serving: crate::serving::read(&flags)?,
            libprocess: crate::libprocess::read(&flags, &security)?,
            security,
            endpoint: Endpoint::resolve(&flags, if zk.is_some() { Reach::Network } else { reach })?,
            zk,
            flags,
        })
    }

    fn start(self) -> Result<Master, Error> {
        let Self { flags, allocator, hooks, sharing, recovery, serving, mut security, zk, endpoint, libprocess } = self;
        security.reload_webhooks(&hooks);
        hooks.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let (listener, listening) = endpoint.listen(&flags)?;
        let folder = work_dir::prepare(&flags)?;
        let lock = lock_dir(&folder).map_err(|error| flags.error("work_dir", error.fault))?;
        let config = Config {
            node: listening.node.clone(),
            cluster: flags.text("cluster").filter(|name| !name.is_empty()).map(String::from),
            flags: flags.to_map(),
            offer_timeout: flags.get("offer_timeout"),
            agent_ping_timeout: flags.get("agent_ping_timeout"),
            max_agent_ping_timeouts: flags.get("max_agent_ping_timeouts"),
            max_completed_frameworks: flags.get("max_completed_frameworks"),
            max_completed_tasks_per_framework: flags.get("max_completed_tasks_per_framework"),
            max_unreachable_tasks_per_framework: flags.get("max_unreachable_tasks_per_framework"),
            max_request_size: flags.get("max_request_size"),
            max_stream_buffer: flags.get("max_stream_buffer"),
            gate: security.gate(&listening.node),
            libprocess,
            hooks,
            registry: (flags.text("registry") != Some("in_memory")).then(|| folder.join(file::NAME)),
            sharing,
            recovery,
            serving,
            allocator,
        };
        let running = match zk {
            Some(url) => mesolith_master::stand(config, election(url, &flags, &folder), listener),
            None => {
                mesolith_master::start(config, listener).map_err(|error| Error(format!("cannot start: {error}")))?
            }
        };
        listening.announce("master", &flags, &security);
        Ok(Master { running, address: listening.address, security, _lock: lock })
    }
}

fn read_zk(flags: &Flags) -> Result<Option<Url>, Error> {
    let Some(text) = flags.text("zk").filter(|text| !text.is_empty()) else { return Ok(None) };
    if flags.is_given("registry") && flags.text("registry") == Some("sqlite") {
        return Err(flags.error("registry", "several masters cannot share a file; with --zk, leave this flag out"));
    }
    text.parse().map(Some).map_err(|error| match error {
        mesolith_detector::Error::Invalid { problem, .. } => flags.error("zk", problem),
        other => flags.error("zk", other),
    })
}

fn election(url: Url, flags: &Flags, work_dir: &Path) -> Election {
    let unused = work_dir.join(file::NAME);
    if unused.exists() {
        let file = unused.display();
        tracing::warn!("with --zk, {file} is not read; `mesolith registry` moves its facts to ZooKeeper, if need be");
    }
    Election {
        url,
        zk_session_timeout: flags.get("zk_session_timeout"),
        registry_fetch_timeout: flags.get("registry_fetch_timeout"),
        registry_store_timeout: flags.get("registry_store_timeout"),
        id_file: work_dir.join("candidate_ids"),
    }
}

pub(crate) fn list<T, C: FromIterator<T>>(
    text: &str,
    separator: char,
    parse: fn(&str) -> Result<T, Invalid>,
) -> Result<C, Invalid> {
    text.split([separator, '\n']).map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tests::master;

    fn allocator(arguments: &[&str]) -> Result<mesolith_allocator::Config, Error> {
        Plan::new(master(arguments)?, Reach::Loopback, &Registry::default()).map(|plan| plan.allocator)
    }

    #[test]
    fn the_lists_of_the_allocator_are_split_and_checked() {
        let config = allocator(&["--fair_sharing_excluded_resource_names=gpus, disk"]).unwrap();
        assert_eq!(config.min_allocatable_resources, ["cpus:0.01".parse().unwrap(), "mem:32".parse().unwrap()]);
        assert_eq!(config.fair_sharing_excluded_resource_names, [Name::GPUS, Name::DISK].into());
        assert_eq!(allocator(&["--min_allocatable_resources="]).unwrap().min_allocatable_resources, []);
        let error = allocator(&["--min_allocatable_resources=cpus:1|mem"]).unwrap_err();
        assert!(error.0.starts_with("--min_allocatable_resources: \"cpus:1|mem\": \"mem\": expected"), "{error}");
    }

    #[test]
    fn a_bad_zk_is_named_without_its_password() {
        let fault = |arguments: &[&str]| read_zk(&master(arguments).unwrap()).unwrap_err().0;
        let expected = "--zk: \"zk://(hidden)@a:x/m\": the port must be a number from 1 to 65535";
        assert_eq!(fault(&["--zk=zk://u:secret@a:x/m"]), expected);
        assert!(fault(&["--zk=a:2181"]).ends_with("expected zk://HOST:PORT,.../PATH"));
        assert!(fault(&["--zk=zk://a/m", "--registry=sqlite"]).contains("cannot share a file"));
        assert_eq!(read_zk(&master(&["--zk="]).unwrap()), Ok(None));
    }

    #[test]
    fn a_work_dir_holds_one_master_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let flags = ["--port=0", "--work_dir", folder.path().to_str().unwrap()];
        actix::System::new().block_on(async {
            let first = Master::start(flags).unwrap();
            let error = Master::start(flags).err().unwrap();
            assert!(error.0.starts_with("--work_dir: ") && error.0.ends_with("uses this folder"), "{error}");
            first.stop().await;
            Master::start(flags).unwrap().stop().await;
        });
    }
}
