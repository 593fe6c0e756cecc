//! `mesolith agent`: from flags to a running agent.

use std::{collections::BTreeMap, ffi::OsString, net::SocketAddr, ops::RangeInclusive, path::Path, process::ExitCode};

use mesolith_agent::{Config, Containers, Reconfiguration, Recovery, Running, StartError, publish_authorities};
use mesolith_containerizer::collector;
use mesolith_detector::Detector;
use mesolith_hooks::{Chain, Daemon, Registry};
use mesolith_model::{Attributes, Domain, Resources, Role, quoted};
use tokio::signal::unix::SignalKind;

use crate::{
    Error,
    endpoint::{Endpoint, Reach},
    flags::{Flags, tables},
    hooks, logging, process,
    resources::{Declared, Machine, PORTS},
    security::{self, Security},
    work_dir,
};

/// An agent in this process.
pub struct Agent {
    running: Running,
    address: SocketAddr,
    resources: Resources,
    security: Security,
}

impl Agent {
    /// Starts an agent with the flags of `mesolith agent`, inside an actix system. It reads no `MESOS_*` variable.
    pub fn start(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, Error> {
        Self::start_with_hooks(flags, &Registry::default())
    }

    /// Like [`start`](Self::start), with the Rust hooks of `registry` for `--hooks` to choose from.
    pub fn start_with_hooks(
        flags: impl IntoIterator<Item = impl Into<OsString>>,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let words: Vec<_> = flags.into_iter().map(Into::into).collect();
        Plan::new(Flags::parse(&tables::AGENT, &words, &[])?, Reach::Loopback, registry)?.start(PORTS)
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What it offers, given and detected.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Waits until the master has admitted it.
    pub async fn registered(&self) {
        self.running.registered().await;
    }

    /// Waits for an error after which it cannot go on.
    pub async fn failed(&self) -> Error {
        Error(self.running.failed().await)
    }

    /// Kills all its tasks, and waits for their end.
    pub async fn end_tasks(&self) {
        self.running.end_tasks().await;
    }

    /// Has it end its tasks and leave the cluster. Its next start registers as a new agent.
    pub fn leave(&self) {
        self.running.leave();
    }

    /// Waits until it has left the cluster and its tasks have ended: after [`leave`](Self::leave), on the master's
    /// order, or with `--recover=cleanup`.
    pub async fn departed(&self) {
        tracing::warn!("the agent ends its tasks and stops, since {}", self.running.departing().await);
        self.running.departed().await;
    }

    /// Reads its credentials, ACLs and certificates again, as SIGHUP has a daemon do. What fails stays as it was.
    pub fn reload(&self) -> Result<(), Error> {
        self.security.reload()
    }

    /// Stops it. The tasks of checkpointing frameworks run on, for the next agent in the same `--work_dir`.
    pub async fn stop(self) {
        self.running.stop().await;
    }
}

/// Runs an agent until a signal comes, it leaves the cluster or it fails.
pub(crate) fn main(flags: Flags, reach: Reach, registry: &Registry) -> Result<ExitCode, Error> {
    let plan = Plan::new(flags, reach, registry)?;
    logging::for_daemon(&plan.flags, "agent")?;
    Ok(process::serve(async |mut signals| {
        let mut leave = process::catch(SignalKind::user_defined1())?;
        let hangups = process::catch(SignalKind::hangup())?;
        let agent = plan.start(PORTS)?;
        tokio::select! {
            signal = signals.next() => tracing::info!("stopping on {signal}"),
            () = agent.departed() => {}
            () = async { while leave.recv().await.is_some() { agent.leave() } } => {}
            error = agent.failed() => return Err(error),
            never = agent.security.follow(hangups) => match never {},
        }
        signals.interrupt(agent.stop()).await;
        Ok(())
    }))
}

/// An agent whose flags have passed every check. Nothing is bound or created yet.
pub(crate) struct Plan {
    flags: Flags,
    detector: Detector,
    declared: Declared,
    attributes: Attributes,
    domain: Option<Domain>,
    variables: BTreeMap<String, String>,
    hooks: Chain,
    security: Security,
    endpoint: Endpoint,
    libprocess: mesolith_libprocess::Settings,
    containers: Containers,
}

impl Plan {
    pub fn new(flags: Flags, reach: Reach, registry: &Registry) -> Result<Self, Error> {
        let detector =
            flags.read("master", str::parse::<Detector>)?.with_session_timeout(flags.get("zk_session_timeout"));
        let default_role = flags.read("default_role", Role::parse)?;
        let reach = if reach == Reach::Loopback { Reach::of(detector.host()) } else { reach };
        let security = Security::read(&flags, &security::AGENT)?;
        Ok(Self {
            detector,
            declared: flags.read("resources", |text| Declared::parse(text, default_role))?,
            attributes: flags.read("attributes", str::parse)?,
            domain: crate::sharing::domain(&flags)?,
            variables: flags.read("executor_environment_variables", variables)?,
            hooks: hooks::load::chain(&flags, registry, Daemon::Agent)?,
            libprocess: crate::libprocess::read(&flags, &security)?,
            security,
            endpoint: Endpoint::resolve(&flags, reach)?,
            containers: crate::containers::settings(&flags)?,
            flags,
        })
    }

    /// Starts it. It offers `ports` unless its flags name some.
    pub fn start(self, ports: RangeInclusive<u64>) -> Result<Agent, Error> {
        let Self {
            flags,
            detector,
            declared,
            mut attributes,
            domain,
            variables,
            hooks,
            mut security,
            endpoint,
            libprocess,
            containers,
        } = self;
        hooks.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let (jwt_secret_key, doubts) = security::token_key::read(&flags)?;
        doubts.iter().for_each(|doubt| tracing::warn!("{doubt}"));
        let (listener, listening) = endpoint.listen(&flags)?;
        let work_dir = work_dir::prepare(&flags)?;
        security.reload_webhooks(&hooks);
        let detector = speak_tls(detector, &mut security, &work_dir, &variables);
        let machine = Machine::measure(&work_dir, ports).map_err(|error| flags.error("work_dir", error))?;
        let mut resources = declared.complete(&machine).map_err(|fault| flags.error("resources", fault))?;
        hooks::startup::describe_agent(&hooks, &listening.node, &mut resources, &mut attributes)?;
        crate::disks::check(&resources, &work_dir).map_err(|fault| flags.error("resources", fault))?;
        let config = Config {
            node: listening.node.clone(),
            local_ip: listening.local_ip(),
            work_dir,
            resources: resources.clone(),
            attributes,
            domain,
            flags: flags.to_map(),
            switch_user: flags.get("switch_user"),
            task_path: task_path(),
            executor_environment_variables: variables,
            executor_registration_timeout: flags.get("executor_registration_timeout"),
            executor_reregistration_timeout: flags.get("executor_reregistration_timeout"),
            executor_shutdown_grace_period: flags.get("executor_shutdown_grace_period"),
            recovery_timeout: flags.get("recovery_timeout"),
            registration_backoff_factor: flags.get("registration_backoff_factor"),
            max_completed_executors_per_framework: flags.get("max_completed_executors_per_framework"),
            executor_stats: stats_bounds(&flags),
            executor_stats_poll_interval: flags.get("executor_stats_poll_interval"),
            max_request_size: flags.get("max_request_size"),
            max_stream_buffer: flags.get("max_stream_buffer"),
            credential: security.own_credential(),
            jwt_secret_key,
            gate: security.gate(&listening.node),
            libprocess,
            hooks,
            recovery: recovery(&flags),
            containers,
            collection: collector::Policy {
                delay: flags.get("gc_delay"),
                disk_headroom: flags.read("gc_disk_headroom", |text| text.trim().parse::<f64>())?,
                disk_watch_interval: flags.get("disk_watch_interval"),
            },
        };
        let running = mesolith_agent::start(config, detector, listener).map_err(|error| match error {
            StartError::Store(_) => flags.error("work_dir", error),
            _ => Error(error.to_string()),
        })?;
        listening.announce("agent", &flags, &security);
        tracing::info!("the agent offers {resources}");
        Ok(Agent { running, address: listening.address, resources, security })
    }
}

/// With TLS, the link has it too, and the tasks' copy of the authorities follows a reload.
fn speak_tls(
    master: Detector,
    security: &mut Security,
    work_dir: &Path,
    variables: &BTreeMap<String, String>,
) -> Detector {
    let (Some(tls), work_dir) = (security.tls().cloned(), work_dir.to_owned()) else { return master };
    if tls.settings().require_client_cert && !variables.contains_key("LIBPROCESS_SSL_CERT_FILE") {
        tracing::warn!(
            "with --tls_require_client_cert, executors and exports need a certificate of their own: name it in \
             --executor_environment_variables, as LIBPROCESS_SSL_CERT_FILE and LIBPROCESS_SSL_KEY_FILE"
        );
    }
    let master = master.with_tls(tls.client().clone());
    security.also_reload(move || publish_authorities(&tls, &work_dir).map_err(|error| Error(error.to_string())));
    master
}

fn recovery(flags: &Flags) -> Recovery {
    let reconfiguration = match flags.text("reconfiguration_policy") {
        Some("additive") => Reconfiguration::Additive,
        Some("fit") => Reconfiguration::Fit,
        _ => Reconfiguration::Equal,
    };
    Recovery { cleans_up: flags.text("recover") == Some("cleanup"), strict: flags.get("strict"), reconfiguration }
}

fn stats_bounds(flags: &Flags) -> mesolith_stats::Config {
    mesolith_stats::Config {
        max_size: flags.get("executor_stats_max_size"),
        max_rate: flags.get::<u32>("executor_stats_max_rate").try_into().expect("the flag's row excludes zero"),
        memory: flags.get("executor_stats_memory"),
        retention: flags.get("executor_stats_retention"),
    }
}

fn variables(text: &str) -> Result<BTreeMap<String, String>, String> {
    if text.is_empty() {
        return Ok(BTreeMap::new());
    }
    let object: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|fault| fault.to_string())?;
    let check = |(name, value): (String, _)| match value {
        _ if name.is_empty() || name.contains(['=', '\0']) => {
            Err(format!("no variable can be named {}", quoted(&name)))
        }
        serde_json::Value::String(value) if !value.contains('\0') => Ok((name, value)),
        _ => Err(format!("the value of {} must be a string, without NUL characters", quoted(&name))),
    };
    object.into_iter().map(check).collect()
}

/// The system's folders, and last that of this binary, so that a task can run `mesolith export`.
fn task_path() -> String {
    use std::os::unix::fs::MetadataExt;
    const SYSTEM: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    let binary = std::env::current_exe().unwrap_or_default();
    // In a folder such as /tmp, anyone could plant a program for another user's tasks.
    let is_safe = |folder: &&std::path::Path| folder.metadata().is_ok_and(|own| own.mode() & 0o002 == 0);
    let folder = binary.parent().filter(is_safe).and_then(|own| own.to_str()).filter(|_| binary.ends_with("mesolith"));
    match folder.filter(|folder| !folder.contains(':') && SYSTEM.split(':').all(|own| own != *folder)) {
        Some(folder) => format!("{SYSTEM}:{folder}"),
        None => SYSTEM.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tests::agent;

    fn plan(argument: &str) -> Result<Plan, Error> {
        Plan::new(agent(&[argument])?, Reach::Loopback, &Registry::default())
    }

    #[test]
    fn variables_for_executors_are_an_object_of_strings() {
        let plan = plan(r#"--executor_environment_variables={"A": "1", "b.c": ""}"#).unwrap();
        assert_eq!(plan.variables, [("A".into(), "1".into()), ("b.c".into(), String::new())].into());

        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"{"A": "2"}"#).unwrap();
        let plan = self::plan(&format!("--executor_environment_variables={}", file.path().display())).unwrap();
        assert_eq!(plan.variables, [("A".into(), "2".into())].into());
    }

    #[test]
    fn a_fault_in_a_notation_names_the_flag_and_the_value() {
        for (flag, value, fault) in [
            ("resources", "cpus:four", "expected a number, ranges or a set"),
            ("resources", "cpus:1;mem:1GB", "\"mem:1GB\": expected a number of MB"),
            ("attributes", "rack", "expected a name and a value"),
            ("default_role", "a b", "is not a valid role"),
            ("executor_environment_variables", "[]", "expected a JSON object"),
            ("executor_environment_variables", "/no/variables", "cannot read the file"),
            ("executor_environment_variables", r#"{"A": 1}"#, "the value of \"A\" must be a string"),
            ("executor_environment_variables", r#"{"A": "\u0000"}"#, "without NUL"),
            ("executor_environment_variables", r#"{"A=B": ""}"#, "no variable can be named \"A=B\""),
        ] {
            let error = plan(&format!("--{flag}={value}")).err().unwrap().0;
            assert!(error.starts_with(&format!("--{flag}: {value:?}")) && error.contains(fault), "{error}");
        }
    }

    #[test]
    fn a_bad_flag_stops_the_start_before_anything_is_created_and_shows_no_password() {
        let folder = tempfile::tempdir().unwrap();
        let work_dir = folder.path().join("new");
        let flags = ["--master=zk://me:hunter2@localhost:port/mesos", "--work_dir", work_dir.to_str().unwrap()];
        let error = Agent::start(flags).err().unwrap().0;
        assert!(error.starts_with("--master: ") && !error.contains("hunter2"), "{error}");
        assert!(!work_dir.exists());
    }
}
