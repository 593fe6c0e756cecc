//! One run of an agent. It stands in for the actix shell and the dialer.

use std::{collections::VecDeque, convert::Infallible};

use mesolith_agent::{Agent, Effect, Outbox};
use mesolith_allocator::AgentKey;
use mesolith_containerizer::Command;
use mesolith_runtime::Time;
use mesolith_wire::link::{ToAgent, to_agent, to_master};

use super::{Lane, Machine, manager::ManagerShell};
use crate::{
    env::Env,
    hooks::Hooks,
    network::{Arrival, Link},
    settings::{PATIENCE, TIME_TO_REGISTER},
};

pub struct Daemon {
    pub agent: Agent,
    pub manager: ManagerShell,
    outbox: Outbox,
    hooks: Hooks,
    commands: VecDeque<Command>,
    link: Option<AgentKey>,
    /// When it gives up on a silent master.
    patience: Time,
    next_dial: Time,
}

impl Daemon {
    pub fn start(machine: &mut Machine, env: &mut Env) -> Self {
        let (config, stored, now) = (machine.config.clone(), machine.disk.open(), env.now);
        env.trace("starts: host", &machine.index);
        let agent = Agent::new(config.clone(), None, env.uuids(), now).with_hooks(config.hooks.points());
        let agent = agent.recover(&stored).expect("an agent can read what it has stored");
        machine.keeper.greet(&agent, env);
        let (manager, hooks) = (ManagerShell::start(&machine.disk.providers, env), Hooks::new(&config.hooks));
        let (outbox, commands, link) = Default::default();
        let mut daemon = Self { agent, manager, outbox, hooks, commands, link, patience: now, next_dial: now };
        daemon.flush(machine, env);
        daemon
    }

    /// The process is gone. Some of its last commands have reached the keeper.
    pub fn end(mut self, machine: &mut Machine, env: &mut Env) {
        self.commands.truncate(env.rng.usize(..=self.commands.len()));
        self.commands.into_iter().for_each(|command| machine.keeper.obey(command, env));
        machine.keeper.orphan(env);
        self.link
            .and_then(|key| env.links.get_mut(&key))
            .into_iter()
            .for_each(|link| link.wire.client_leaves(&mut env.rng));
    }

    /// It may not wait for the master to end the link.
    pub fn has_departed(&self, env: &mut Env) -> bool {
        let is_done = self.agent.departure().is_some() && self.agent.is_closed() && self.outbox.is_empty();
        is_done && (self.link.is_none() || env.mishap(8))
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let others = [self.hooks.next_deadline(), self.manager.state.next_deadline(), self.link.map(|_| self.patience)];
        others.into_iter().flatten().chain(self.agent.next_deadline()).min()
    }

    pub fn step(&mut self, lane: Lane, machine: &mut Machine, env: &mut Env) -> Option<()> {
        let now = env.now;
        match lane {
            Lane::Start | Lane::ProviderEvents | Lane::ProviderWork => return None,
            Lane::Hooks => return self.hooks.work(env),
            Lane::Requests => return self.manager.take_requests(machine, env),
            Lane::ManagerCommit => return self.manager.commit(machine, env),
            Lane::ProviderCalls => return self.manager.take_calls(machine, env),
            Lane::Keeper if self.commands.is_empty() => return machine.keeper.work(env),
            Lane::Keeper => return self.commands.pop_front().map(|command| machine.keeper.obey(command, env)),
            Lane::Commit => {
                self.outbox.committed(machine.disk.tasks.commit(env)?);
                self.release(machine, env);
                return Some(());
            }
            Lane::Dial => self.dial(machine, env)?,
            Lane::Orders => self.listen(machine, env)?,
            Lane::Wake => self.agent.next_deadline().filter(|due| *due <= now).map(|_| self.agent.wake(now))?,
            Lane::Answers => self.agent.hook_answered(self.hooks.next_answer()?, now),
            Lane::Events => self.agent.container_event(machine.keeper.next_event(env)?, now),
            Lane::Executors => machine.keeper.executors().find_map(|own| own.speak(&mut self.agent, env))?,
            Lane::Reports => {
                for report in self.manager.reports.pop_front()? {
                    self.agent.providers_reported(report, now);
                }
            }
        }
        self.flush(machine, env);
        Some(())
    }

    fn dial(&mut self, machine: &mut Machine, env: &mut Env) -> Option<()> {
        (self.link.is_none() && self.agent.departure().is_none() && env.is_past(self.next_dial)).then_some(())?;
        let (key, link) =
            (AgentKey(env.serial()), Link { host: machine.index, wire: Default::default(), dialled: Some(env.now) });

        env.links.insert(key, link);
        self.replace_link(Some(key), machine, env);
        self.patience = env.now + PATIENCE;
        self.agent.link_opened(env.now);
        Some(())
    }

    fn listen(&mut self, machine: &mut Machine, env: &mut Env) -> Option<()> {
        let key = self.link?;
        let mut arrival = env.links.get_mut(&key)?.wire.down.receive(env.now);
        if arrival.is_none() {
            (self.patience < env.now).then(|| env.note("an agent gives up on a silent master"))?;
        }
        while let Some(Arrival::Message(order)) = arrival {
            assert!(!matches!(*order, to_agent::Message::Refused(_)), "the master refuses an agent: {order:?}");
            env.trace("agent <-", &(machine.index, key, std::mem::discriminant(&*order)));
            self.patience = env.now + PATIENCE;
            self.agent.order(ToAgent { message: Some(*order) }, env.now);
            arrival = if env.one_in(4) { None } else { env.links.get_mut(&key)?.wire.down.receive(env.now) };
            if arrival.is_none() {
                return Some(());
            }
        }
        env.trace("agent: a link ends", &(machine.index, key));
        env.links.get_mut(&key)?.wire.client_leaves(&mut env.rng);
        self.replace_link(None, machine, env);
        self.next_dial = if env.one_in(3) { env.later() } else { env.now };
        self.agent.link_closed(env.now);
        Some(())
    }

    fn replace_link(&mut self, link: Option<AgentKey>, machine: &mut Machine, env: &mut Env) {
        self.submit(machine, env);
        self.outbox.forget_link();
        self.link = link;
    }

    /// Carries out the agent's effects as far as its stores allow, and checks its state.
    pub fn flush(&mut self, machine: &mut Machine, env: &mut Env) {
        self.submit(machine, env);
        self.agent.assert_consistent();
        self.release(machine, env);
    }

    fn submit(&mut self, machine: &mut Machine, env: &mut Env) {
        let (mut durable, index) = (Vec::new(), machine.index);
        let settle = |effects| {
            durable = effects;
            Ok::<_, Infallible>(())
        };
        _ = self.outbox.take(self.agent.effects(), settle, |writes| machine.disk.tasks.submit(writes));
        durable.iter().for_each(|effect| machine.disk.settle(effect, index, env));
        if self.agent.departure().is_some() {
            env.oracle.excuse(|task| task.host == index);
            env.oracle.operations.values_mut().for_each(|own| own.is_excused |= own.host == index);
        }
    }

    fn report(&self, report: Box<to_master::Message>, host: usize, env: &mut Env) {
        let mut lingers = false;
        if let to_master::Message::Register(account) = &*report {
            env.oracle.judge_account(host, account);
            lingers = env.mishap(10);
        }
        let Some(link) = self.link.and_then(|key| env.links.get_mut(&key)) else { return };
        link.wire.up.send(report);
        if lingers {
            // The link breaks for the agent, and the master may still get this, even after the next registration.
            link.wire.up.due = env.now + TIME_TO_REGISTER.mul_f64(env.rng.f64());
            link.wire.down.close();
        }
    }

    fn release(&mut self, machine: &mut Machine, env: &mut Env) {
        let mut has_linked = false;
        for effect in self.outbox.release() {
            match effect {
                Effect::Report(report) => self.report(report, machine.index, env),
                Effect::DropLink => {
                    env.note("an agent drops its link");
                    let Some(link) = self.link.and_then(|key| env.links.get_mut(&key)) else { continue };
                    link.wire.up.close();
                    link.wire.down.cut(&mut env.rng);
                }
                Effect::Providers(request) => self.manager.requests.push_back(request),
                Effect::Container(command) => self.commands.push_back(command),
                Effect::Hook(call) => self.hooks.call(*call, env),
                Effect::Link { run, .. } => {
                    has_linked = true;
                    self.agent.linked(
                        run,
                        if env.mishap(12) { Err("as the seed wills".into()) } else { Ok(()) },
                        env.now,
                    );
                }
                Effect::Event(stream, event) => {
                    if let Some(executor) = machine.keeper.executor_on(stream) {
                        executor.wire.down.send(event);
                    }
                }
                Effect::AwaitReader(stream) => {
                    machine.keeper.executor_on(stream).into_iter().for_each(|own| own.is_awaited = true)
                }
                Effect::EndStream(stream) => {
                    machine.keeper.executor_on(stream).into_iter().for_each(|own| own.wire.down.close())
                }
                _ => {}
            }
        }
        if has_linked {
            self.flush(machine, env);
        }
    }
}
