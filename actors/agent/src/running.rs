//! Starts an agent: its stores, its actor with the containerizer and the link beside it, and its HTTP server.

use std::{io, net::TcpListener, sync::Arc};

use actix::{Addr, Arbiter, Context, dev::channel};
use mesolith_containerizer::Containerizer;
use mesolith_detector::Detector;
use mesolith_hooks::{HookManager, Hooks};
use mesolith_runtime::{Clock, http::Server, store::DirLock};
use mesolith_stats::Stats;
use tokio::sync::watch;
use uuid::Uuid;

use crate::{
    Agent, Config, StartError,
    actor::{AgentActor, Input, Peers, Status},
    channels::Channels,
    dialer, disk, http,
    stores::{Stored, Stores},
};

/// An agent that is serving.
pub struct Running {
    server: Server,
    arbiter: Arbiter,
    stats_arbiter: Arbiter,
    hooks: Hooks,
    agent: Addr<AgentActor>,
    status: watch::Receiver<Status>,
    _lock: DirLock,
}

/// Starts an agent on a socket, with the tasks that its work_dir holds. It must be called within an actix `System`,
/// in a program whose `main` begins with [`mesolith_containerizer::run_helper_if_asked`].
pub fn start(config: Config, master: Detector, listener: TcpListener) -> Result<Running, StartError> {
    let (config, clock) = (Arc::new(config), Clock::new());
    let stores = Stores::open(&config)?;
    let Stored { id, estate, records } = stores.load(&config)?;
    let mut state = Agent::new(config.clone(), id, Uuid::new_v4, clock.now()).with_hooks(config.hooks.points());
    if let Some(estate) = estate {
        state.restore_estate(&estate.estate).map_err(|fault| stores.damaged(fault))?;
        if !estate.chores.is_empty() {
            disk::settle(&stores.identity, estate)?;
        }
    }
    state.restore(records.iter().map(|(_, value)| value.as_slice())).map_err(|fault| stores.damaged(fault))?;

    // The store and the containerizer need the agent's address before it can be made, so its mailbox comes first.
    let (sender, mailbox) = channel::channel(0);
    let agent = Addr::<AgentActor>::new(sender);
    let (own, Stores { lock, identity, tasks, .. }) = (agent.downgrade(), stores);
    let tasks =
        tasks.into_writer(move |ticket| own.upgrade().map_or((), |own| own.do_send(Input::Committed(ticket))))?;
    let (status, watcher) = watch::channel(Status::default());
    let (arbiter, (outcome, started)) = (Arbiter::new(), std::sync::mpsc::channel());

    let hooks = HookManager::start(config.hooks.clone(), agent.clone().recipient())?;
    let stats_arbiter = Arbiter::new();
    let stats = Stats::start(config.executor_stats, clock.clone(), &stats_arbiter.handle());
    stats.apply(state.exporters());
    let channels = Channels::new(stats.clone(), stats_arbiter.handle());
    let edge = http::Edge { agent: agent.clone(), hooks: hooks.clone(), stats: stats.clone(), config: config.clone() };

    let (own, settings, own_hooks) = (agent.clone(), config, hooks.clone());
    arbiter.spawn_fn(move || {
        let keeper = mesolith_containerizer::Config {
            work_dir: settings.work_dir.clone(),
            recovery_timeout: settings.recovery_timeout,
        };
        let containerizer = Containerizer::start(keeper, state.processes().cloned().collect(), own.clone().recipient());
        _ = outcome.send(containerizer.map(|containerizer| {
            let peers = Peers { containerizer, hooks: own_hooks, stats, identity, tasks, status };
            Context::with_receiver(mailbox).run(AgentActor::new(state, clock, peers));
            actix::spawn(dialer::keep_linked(master, settings.registration_backoff_factor, own, channels));
        }));
    });
    let serve = || {
        started.recv().map_err(io::Error::other)??;
        Ok(http::serve(listener, edge)?)
    };
    let server = serve().inspect_err(|_: &StartError| _ = (arbiter.stop(), stats_arbiter.stop()))?;
    Ok(Running { server, arbiter, stats_arbiter, hooks, agent, status: watcher, _lock: lock })
}

impl Running {
    /// Waits until a master has admitted the agent.
    pub async fn registered(&self) {
        self.wait_for(|status| status.registered).await;
    }

    /// Waits for an error after which the agent cannot go on, such as a full disk, and returns it.
    pub async fn failed(&self) -> String {
        self.wait_for(|status| status.failure.is_some()).await;
        self.status.borrow().failure.clone().unwrap_or_else(|| "the agent has stopped".into())
    }

    /// Ends all tasks and executors with a short grace period, and waits until they are gone.
    pub async fn end_tasks(&self) {
        self.agent.do_send(Input::Close);
        self.wait_for(|status| status.closed || status.failure.is_some()).await;
    }

    /// Stops the agent. The tasks of frameworks that checkpoint run on, for the next agent in this work_dir.
    pub async fn stop(mut self) {
        self.server.stop().await;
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
