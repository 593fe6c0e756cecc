//! Starts an agent: its stores, its actor with the containerizer and the link beside it, and its HTTP server.

use std::{io, net::TcpListener, path::Path, sync::Arc, time::Duration};

use actix::{Addr, Arbiter, Context, Recipient, dev::channel};
use mesolith_access::Realm;
use mesolith_containerizer::{Commands, Containerizer, collector::Collector, docker};
use mesolith_detector::Detector;
use mesolith_hooks::{HookManager, Hooks};
use mesolith_providers::Providers;
use mesolith_runtime::{Clock, http::Server, store::DirLock};
use mesolith_stats::Stats;
use tokio::{sync::watch, time::timeout};
use uuid::Uuid;

use crate::{
    Agent, Config, StartError,
    actor::{AgentActor, Input, Peers, Status},
    channels::Channels,
    console,
    dialer::Dialer,
    http::{self, Edge},
    publish_authorities,
    stores::{Stores, open_or_set_aside},
};

/// How long an agent that leaves waits for its master to confirm that.
const FAREWELL: Duration = Duration::from_secs(5);

/// An agent that is serving.
pub struct Running {
    server: Server,
    arbiter: Arbiter,
    stats_arbiter: Arbiter,
    hooks: Hooks,
    providers: Providers,
    agent: Addr<AgentActor>,
    status: watch::Receiver<Status>,
    _lock: DirLock,
}

/// Starts an agent on a socket, with the tasks that its work_dir holds. It must be called within an actix `System`,
/// in a program whose `main` begins with [`mesolith_containerizer::run_helper_if_asked`].
pub fn start(mut config: Config, master: Detector, listener: TcpListener) -> Result<Running, StartError> {
    let stores = Stores::open(&config)?;
    if config.jwt_secret_key.is_none() && config.gate.guard.is_closed(Realm::Executors) {
        config.jwt_secret_key = Some(stores.token_key()?);
    }
    let (config, clock) = (Arc::new(config), Clock::new());
    let new = Agent::new(config.clone(), None, Uuid::new_v4, clock.now()).with_hooks(config.hooks.points());
    let mut state = stores.recover(new, &config)?;
    console::clear(&config.work_dir);
    config.gate.tls.iter().try_for_each(|tls| publish_authorities(tls, &config.work_dir))?;

    // The store and the containerizer need the agent's address before it can be made, so its mailbox comes first.
    let (sender, mailbox) = channel::channel(0);
    let agent = Addr::<AgentActor>::new(sender);
    let (own, Stores { lock, folder, durable, tasks, .. }) = (agent.downgrade(), stores);
    let tasks =
        tasks.into_writer(move |ticket| own.upgrade().map_or((), |own| own.do_send(Input::Committed(ticket))))?;
    let (status, watcher) =
        watch::channel(Status { departure: state.departure().map(String::from), ..Status::default() });
    let collector = collector(&config, &state, &agent)?;
    let (arbiter, (outcome, started)) = (Arbiter::new(), std::sync::mpsc::channel());

    let hooks = HookManager::start(config.hooks.clone(), agent.clone().recipient())?;
    let providers = providers(&config, &folder, &clock, &arbiter, &agent, &mut state);
    let providers = providers.inspect_err(|_| _ = (arbiter.stop(), hooks.stop()))?;
    let stats_arbiter = Arbiter::new();
    let stats = Stats::start(config.executor_stats, clock.clone(), &stats_arbiter.handle());
    stats.apply(state.exporters());
    let edge = Edge {
        agent: agent.clone(),
        executors: http::libprocess::adapter(&config, agent.clone()),
        hooks: hooks.clone(),
        providers: providers.clone(),
        stats: stats.clone(),
        meter: Arc::default(),
        config: config.clone(),
    };

    let channels = Channels::new(edge.clone(), stats_arbiter.handle());
    let credential = config.credential.clone();
    let dialer = Dialer { detector: master, credential, agent: agent.clone(), status: watcher.clone(), channels };
    let (own_hooks, own_providers, own_edge) = (hooks.clone(), providers.clone(), edge.clone());
    let executors = edge.executors.clone();
    let peers = move |containerizer| Peers {
        containerizer,
        executors,
        collector,
        providers: own_providers,
        hooks: own_hooks,
        stats,
        durable,
        tasks,
        status,
    };
    arbiter.spawn_fn(move || {
        _ = outcome.send(containerizer(&state, own_edge).map(|containerizer| {
            Context::with_receiver(mailbox).run(AgentActor::new(state, clock, peers(containerizer)));
            actix::spawn(dialer.keep_linked(config.registration_backoff_factor));
        }));
    });
    let serve = || {
        started.recv().map_err(io::Error::other)??;
        Ok(http::serve(listener, edge)?)
    };
    let server = serve().inspect_err(|_: &StartError| _ = (arbiter.stop(), stats_arbiter.stop()))?;
    Ok(Running { server, arbiter, stats_arbiter, hooks, providers, agent, status: watcher, _lock: lock })
}

/// With Docker, another actor stands in front of it.
fn containerizer(state: &Agent, edge: Edge) -> Result<Recipient<Commands>, StartError> {
    let (config, meter) = (edge.config.clone(), edge.meter.clone());
    let (work_dir, recovery_timeout) = (config.work_dir.clone(), config.recovery_timeout);
    let settings = mesolith_containerizer::Config {
        work_dir,
        recovery_timeout,
        isolation: config.containers.isolation.clone(),
        fetcher: config.containers.fetcher.clone(),
    };
    let (expected, events) = (state.processes().cloned().collect(), edge.agent.clone().recipient());
    let (commands, containerizer) = match config.containers.docker.clone() {
        Some(docker) => {
            let door = Box::new(move |listener| http::serve_containers(listener, edge.clone()).map(drop));
            docker::start(docker, settings, expected, events, door)?
        }
        None => Containerizer::start(settings, expected, events).map(|own| (own.clone().recipient(), own))?,
    };
    meter.get_or_init(|| containerizer.downgrade().recipient());
    Ok(commands)
}

fn providers(
    config: &Config,
    folder: &Path,
    clock: &Clock,
    thread: &Arbiter,
    agent: &Addr<AgentActor>,
    state: &mut Agent,
) -> Result<Providers, StartError> {
    let (store, max_stream_buffer, mut errors) = (folder.join("providers.db"), config.max_stream_buffer, 0);
    let providers = open_or_set_aside(&store, config, &mut errors, || {
        let settings =
            mesolith_providers::Config { store: store.clone(), max_stream_buffer, limits: Default::default() };
        Ok(Providers::start(settings, clock.clone(), &thread.handle(), agent.clone().recipient())?)
    });
    state.count_recovery_errors(errors);
    providers
}

fn collector(config: &Config, state: &Agent, agent: &Addr<AgentActor>) -> io::Result<Collector> {
    let agent = agent.downgrade();
    let tell = move |figures| agent.upgrade().map_or((), |agent| agent.do_send(Input::Collected(figures)));
    Collector::start(config.work_dir.join("slaves"), config.collection, state.sandboxes().collect(), tell)
}

impl Running {
    /// Waits until a master has admitted the agent.
    pub async fn registered(&self) {
        self.wait_for(|status| status.registered).await;
    }

    /// Waits for an error after which the agent cannot go on, such as a full disk, and returns it.
    pub async fn failed(&self) -> String {
        tokio::select! {
            () = self.wait_for(|status| status.failure.is_some()) => {}
            failure = self.providers.failed() => return failure,
        }
        self.status.borrow().failure.clone().unwrap_or_else(|| "the agent has stopped".into())
    }

    /// Ends all tasks and executors with a short grace period, and waits until they are gone.
    pub async fn end_tasks(&self) {
        self.agent.do_send(Input::Close);
        self.wait_for(|status| status.closed || status.failure.is_some()).await;
    }

    /// Has the agent end all its tasks and leave the cluster. [`departed`](Self::departed) waits for that.
    pub fn leave(&self) {
        self.agent.do_send(Input::Leave);
    }

    /// Waits until the agent begins to leave the cluster, whoever has asked for that, and returns why.
    pub async fn departing(&self) -> String {
        self.wait_for(|status| status.departure.is_some()).await;
        self.status.borrow().departure.clone().unwrap_or_else(|| "it has stopped".into())
    }

    /// Waits until the agent has left the cluster, and its last process has ended.
    pub async fn departed(&self) {
        self.wait_for(|status| status.departure.is_some() && status.closed).await;
        _ = timeout(FAREWELL, self.wait_for(|status| !status.linked)).await;
    }

    /// Stops the agent. The tasks of frameworks that checkpoint run on, for the next agent in this work_dir.
    pub async fn stop(mut self) {
        self.server.stop().await;
        self.providers.stop().await;
        self.arbiter.stop();
        self.stats_arbiter.stop();
        self.hooks.stop();
        // The status closes when the actor is dropped, which is after its store has been flushed.
        while self.status.changed().await.is_ok() {}
    }

    async fn wait_for(&self, condition: fn(&Status) -> bool) {
        _ = self.status.clone().wait_for(condition).await;
    }
}
