//! A machine: what outlasts its agent, and the agent's process while there is one.

mod daemon;
mod disk;
mod executor;
mod keeper;
mod manager;
mod provider;

use std::sync::Arc;

use mesolith_agent::Config;
use mesolith_hooks::Daemon as Kind;
use mesolith_model::{AgentId, Resources};
use mesolith_runtime::Time;

pub use self::provider::Provider;
use self::{daemon::Daemon, disk::Disk, keeper::Keeper};
use crate::{env::Env, hooks, settings};

/// What a host can do next.
#[derive(Clone, Copy)]
pub enum Lane {
    Start,
    Dial,
    Wake,
    Orders,
    Commit,
    Hooks,
    Answers,
    Keeper,
    Events,
    Executors,
    Requests,
    Reports,
    ManagerCommit,
    ProviderCalls,
    ProviderEvents,
    ProviderWork,
}

impl Lane {
    pub fn all() -> impl Iterator<Item = Self> {
        use Lane::*;
        let providers = [Requests, Reports, ManagerCommit, ProviderCalls, ProviderEvents, ProviderWork];
        [Start, Dial, Wake, Orders, Commit, Hooks, Answers, Keeper, Events, Executors].into_iter().chain(providers)
    }
}

/// All of a host but its agent's process.
pub struct Machine {
    pub index: usize,
    pub config: Arc<Config>,
    pub disk: Disk,
    pub keeper: Keeper,
    pub providers: Vec<Provider>,
    /// It cannot reach the master before this.
    pub cut_off_until: Time,
}

pub struct Host {
    pub machine: Machine,
    pub daemon: Option<Daemon>,
    down_until: Time,
}

impl Host {
    pub fn new(index: usize, env: &mut Env) -> Self {
        let config = settings::agent(index, hooks::chain(Kind::Agent, env), env).into();
        let providers = (0..env.rng.choice([0, 1, 1, 2]).unwrap()).map(|_| Provider::new(index)).collect();
        let (disk, keeper, now) = (Disk::default(), Keeper::new(index), env.now);
        Self {
            machine: Machine { index, config, disk, keeper, providers, cut_off_until: now },
            daemon: None,
            down_until: now,
        }
    }

    /// Returns None if there is nothing to do in that lane.
    pub fn step(&mut self, lane: Lane, has_master: bool, env: &mut Env) -> Option<()> {
        let machine = &mut self.machine;
        match (lane, &mut self.daemon) {
            (Lane::ProviderEvents, _) => machine.providers.iter_mut().find_map(|provider| provider.listen(env)),
            (Lane::ProviderWork, _) => machine.providers.iter_mut().find_map(|provider| provider.work(env)),
            (Lane::Start, None) => {
                env.is_past(self.down_until).then(|| self.daemon = Some(Daemon::start(machine, env)))
            }
            (Lane::Start, Some(daemon)) => daemon.has_departed(env).then(|| {
                env.note("an agent departs");
                self.stop(env);
            }),
            (_, None) => None,
            (Lane::Dial, _) if !has_master || !env.is_past(machine.cut_off_until) => None,
            (_, Some(daemon)) => daemon.step(lane, machine, env),
        }
    }

    /// Ends the agent's process, as `kill -9` does.
    pub fn stop(&mut self, env: &mut Env) {
        let Some(daemon) = self.daemon.take() else { return };
        let (index, machine) = (self.machine.index, &mut self.machine);
        env.trace("stops: host", &index);
        daemon.end(machine, env);
        machine.disk.crash(env);
        machine.providers.iter_mut().for_each(|provider| provider.wire.server_leaves(&mut env.rng));
        env.oracle.excuse(|task| task.host == index && !task.checkpoints);
        self.down_until = env.later();
    }

    pub fn lose_power(&mut self, env: &mut Env) {
        self.stop(env);
        let (machine, silent_until) = (&mut self.machine, env.later());
        env.oracle.power_lost(machine.index);
        machine.keeper.lose_power(env);
        machine.disk.lose_power(env);
        machine.providers.iter_mut().for_each(|provider| provider.crash(env));
        env.links.values_mut().filter(|link| link.host == machine.index).for_each(|link| link.wire.delay(silent_until));
    }

    pub fn id(&self) -> Option<&AgentId> {
        self.daemon.as_ref()?.agent.id()
    }

    /// What the agent has stored as its own, and what the providers have.
    pub fn resources(&self) -> Resources {
        let own = self.machine.disk.total.as_ref().unwrap_or(&self.machine.config.resources);
        self.machine.providers.iter().map(|provider| &provider.total).chain([own]).sum()
    }
}
