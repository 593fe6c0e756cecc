//! `mesolith local`: a master and its agents in one process, on loopback.

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::ExitCode,
};

use futures::future::{join_all, select_all};
use mesolith_hooks::Registry;
use mesolith_model::{Resources, Role};

use crate::{
    Agent, Error, Master, agent,
    endpoint::Reach,
    flags::{Flags, tables},
    logging, process,
    resources::{Declared, PORTS},
    secure::Keys,
    work_dir::{self, Temporary},
};

/// The most agents that a local cluster can have.
pub const MOST_AGENTS: usize = 100;
const USUAL_PORT: u16 = 5050;
/// More agents than this could run out of the 1,024 descriptors that most systems start a process with.
const FEW_AGENTS: usize = 8;
/// What lets an agent run every kind of container.
pub(crate) const WITH_DOCKER: &[&str] = &["--containerizers=docker,mesos", "--image_providers=docker"];

/// What a [`LocalCluster`] is to be like.
#[derive(Clone, Debug)]
pub struct LocalOptions {
    /// How many agents it has, from 1 to [`MOST_AGENTS`]. The default is 1.
    pub agents: usize,
    /// The master's port. The default, 0, is any.
    pub port: u16,
    /// Where it keeps sandboxes and state. The default is a temporary folder, which is removed when it stops.
    pub work_dir: Option<PathBuf>,
    /// The `--resources` of each agent. The rest is detected, and the agents divide the usual ports among them.
    pub resources: Option<String>,
}

impl Default for LocalOptions {
    fn default() -> Self {
        Self { agents: 1, port: 0, work_dir: None, resources: None }
    }
}

/// A master and its agents in this process.
pub struct LocalCluster {
    master: Master,
    agents: Vec<Agent>,
    work_dir: PathBuf,
    _temporary: Option<Temporary>,
}

impl LocalCluster {
    /// Starts it inside an actix system, and waits until all agents have registered.
    pub async fn start(options: LocalOptions) -> Result<Self, Error> {
        Self::start_with(options, &[], None).await
    }

    /// The same, with further flags for the agents, and closed by `keys`.
    pub(crate) async fn start_with(
        options: LocalOptions,
        agent_flags: &[&str],
        keys: Option<&Keys>,
    ) -> Result<Self, Error> {
        if !(1..=MOST_AGENTS).contains(&options.agents) {
            return Err(Error(format!("a local cluster has 1 to {MOST_AGENTS} agents, not {}", options.agents)));
        }
        // Tasks inherit the limit, so it stays as it is where that is enough.
        if options.agents > FEW_AGENTS {
            process::raise_descriptor_limit();
        }
        let (work_dir, temporary) = folder(options.work_dir.as_deref())?;
        let mut flags = daemon_flags(&work_dir.join("master"), options.port);
        flags.extend(temporary.is_some().then(|| "--registry=in_memory".into()));
        let [for_master, for_agents] = keys.map(Keys::flags).unwrap_or_default();
        flags.extend(for_master.into_iter().map(OsString::from));
        let agent_flags = Vec::from_iter(for_agents.iter().map(String::as_str).chain(agent_flags.iter().copied()));
        let master = Master::start(flags)?;
        let mut cluster = Self { master, agents: Vec::new(), work_dir, _temporary: temporary };
        match cluster.add_agents(&options, &agent_flags).await {
            Ok(()) => Ok(cluster),
            Err(error) => {
                cluster.stop().await;
                Err(error)
            }
        }
    }

    async fn add_agents(&mut self, options: &LocalOptions, flags: &[&str]) -> Result<(), Error> {
        let mut shared = vec![format!("--master={}", self.address()), format!("--switch_user={}", can_switch_user())];
        shared.extend(flags.iter().map(ToString::to_string));
        shared.extend(options.resources.iter().map(|resources| format!("--resources={resources}")));
        for index in 0..options.agents {
            let work_dir = self.work_dir.join(format!("agent-{index}"));
            // An agent takes up the tasks of its last run only on the same port.
            let port_file = work_dir.join("port");
            let earlier_port = fs::read_to_string(&port_file).ok().and_then(|text| text.parse().ok());
            let mut words = daemon_flags(&work_dir, earlier_port.map_or(0, if_free));
            words.extend(shared.iter().map(OsString::from));
            let plan =
                agent::Plan::new(Flags::parse(&tables::AGENT, &words, &[])?, Reach::Loopback, &Registry::default())?;
            let agent = plan.start(share_of_ports(index, options.agents))?;
            let _ = fs::write(port_file, agent.address().port().to_string());
            self.agents.push(agent);
        }
        tokio::select! {
            _ = join_all(self.agents.iter().map(Agent::registered)) => Ok(()),
            error = self.failed() => Err(error),
        }
    }

    /// The master's address.
    pub fn address(&self) -> SocketAddr {
        self.master.address()
    }

    /// What the first agent offers. The others differ in nothing but their ports.
    pub fn resources(&self) -> &Resources {
        self.agents[0].resources()
    }

    /// The folder that holds the `--work_dir` of each daemon.
    pub fn work_dir(&self) -> &Path {
        &self.work_dir
    }

    /// Waits for an error after which the master or an agent cannot go on.
    pub async fn failed(&self) -> Error {
        tokio::select! {
            error = self.master.failed() => error,
            (error, ..) = select_all(self.agents.iter().map(|agent| Box::pin(agent.failed()))) => error,
        }
    }

    /// Ends all tasks, stops the daemons, and removes the folder if it is a temporary one.
    pub async fn stop(self) {
        join_all(self.agents.iter().map(Agent::end_tasks)).await;
        // Whichever daemon goes first, the other would warn about its loss.
        logging::be_quiet();
        join_all(self.agents.into_iter().map(Agent::stop)).await;
        self.master.stop().await;
    }
}

fn folder(given: Option<&Path>) -> Result<(PathBuf, Option<Temporary>), Error> {
    match given {
        Some(path) => match work_dir::create(path) {
            Ok(path) => Ok((path, None)),
            Err(error) => Err(Error(format!("--work_dir: {path:?}: {error}"))),
        },
        None => match Temporary::new() {
            Ok(temporary) => Ok((temporary.path().to_owned(), Some(temporary))),
            Err(error) => {
                Err(Error(format!("cannot create a temporary folder: {error}; set TMPDIR to a writable one")))
            }
        },
    }
}

fn daemon_flags(work_dir: &Path, port: u16) -> Vec<OsString> {
    vec!["--ip=127.0.0.1".into(), format!("--port={port}").into(), "--work_dir".into(), work_dir.into()]
}

/// The port if nothing listens on it, and else 0 for any.
fn if_free(port: u16) -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_or(0, |_| port)
}

/// Anyone but a root that has a name runs all tasks as itself, whatever user a framework asks for.
fn can_switch_user() -> bool {
    let own = nix::unistd::geteuid();
    own.is_root() && nix::unistd::User::from_uid(own).is_ok_and(|entry| entry.is_some())
}

/// The agents share one network, so no two may offer the same port.
fn share_of_ports(index: usize, agents: usize) -> RangeInclusive<u64> {
    let first = |index: usize| PORTS.start() + (PORTS.count() * index / agents) as u64;
    first(index)..=first(index + 1) - 1
}

/// Runs a cluster until a signal comes or a daemon fails.
pub(crate) fn main(flags: Flags) -> Result<ExitCode, Error> {
    flags.read("resources", |text| Declared::parse(text, Role::any()))?;
    let options = LocalOptions {
        agents: flags.get("agents"),
        port: flags.get::<Option<u16>>("port").unwrap_or_else(|| if_free(USUAL_PORT)),
        work_dir: flags.text("work_dir").map(PathBuf::from),
        resources: flags.text("resources").map(String::from),
    };
    let agent_flags = if flags.get("docker") { WITH_DOCKER } else { &[] };
    let keys =
        flags.is_given("secure").then(|| flags.read("secure", |path| Keys::existing(Path::new(path)))).transpose()?;
    logging::to_stderr(&flags);
    Ok(process::serve(async |signals| {
        let mut signals = signals.and_hangup();
        let Some(cluster) =
            signals.interrupt(LocalCluster::start_with(options, agent_flags, keys.as_ref())).await.transpose()?
        else {
            return Ok(());
        };
        let _ = io::stdout().write_all(welcome(&cluster, keys.as_ref()).as_bytes());
        let failure = signals.interrupt(cluster.failed()).await;
        signals.interrupt(cluster.stop()).await;
        failure.map_or(Ok(()), Err)
    }))
}

fn welcome(cluster: &LocalCluster, keys: Option<&Keys>) -> String {
    let (address, resources, folder) = (cluster.address(), cluster.resources(), cluster.work_dir().display());
    let (address, login) = match keys {
        Some(keys) => (format!("https://{address}"), format!(". {}\n    ", keys.word("operator.env"))),
        None => (address.to_string(), String::new()),
    };
    let agents = match cluster.agents.len() {
        1 => format!("1, with {resources}"),
        count => format!("{count}, the first with {resources}"),
    };
    format!(
        "Master:    {address}\nAgents:    {agents}\nSandboxes: {folder}\n\n\
         Run a first task from another terminal:\n\n    {login}mesolith run --master {address} -- echo hello\n\n\
         Ctrl-C ends the cluster and its tasks.\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(options: LocalOptions) -> String {
        actix::System::new().block_on(LocalCluster::start(options)).err().unwrap().0
    }

    #[test]
    fn the_agents_divide_all_ports_among_them() {
        for agents in 1..=MOST_AGENTS {
            let shares = || (0..agents).map(|index| share_of_ports(index, agents));
            assert!(shares().all(|share| !share.is_empty()) && shares().flatten().eq(PORTS), "{agents} agents");
        }
    }

    #[test]
    fn a_taken_port_gives_way_to_any() {
        let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        assert_eq!(if_free(taken.local_addr().unwrap().port()), 0);
    }

    #[test]
    fn bad_options_are_errors_that_name_the_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let usual = LocalOptions::default;
        assert_eq!(refusal(LocalOptions { agents: 0, ..usual() }), "a local cluster has 1 to 100 agents, not 0");
        assert!(refusal(LocalOptions { work_dir: Some(file.path().into()), ..usual() }).ends_with("is not a folder"));
        assert!(
            refusal(LocalOptions { resources: Some("cpus".into()), ..usual() }).starts_with("--resources: \"cpus\"")
        );
    }
}
