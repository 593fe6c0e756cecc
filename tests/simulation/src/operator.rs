//! What an operator does.

use mesolith_master::{Command, PolicyChange};
use mesolith_model::{Name, Operation, Quota, ResourceProviderId, Role, Scalar};
use mesolith_wire::v1::{
    self,
    maintenance::{Schedule, Window},
};

use crate::{
    scheduler::plans,
    settings::{self, ROLES},
    world::World,
};

pub fn machine(host: usize) -> Vec<v1::MachineId> {
    vec![v1::MachineId { hostname: Some(settings::hostname(host)), ip: Some("127.0.0.1".into()) }]
}

impl World {
    pub fn operate(&mut self) -> Option<()> {
        match self.env.rng.u8(..16) {
            0 => self.dismiss_agent(),
            1..4 => self.remove_provider(),
            4 => self.change_quota(),
            5 | 6 => self.change_reservation(),
            7 => self.maintain(),
            _ => self.command(),
        }
    }

    fn command(&mut self) -> Option<()> {
        let (env, leader) = (&mut self.env, self.leader.as_mut()?);
        let agent = env.pick(leader.registry.agents())?;
        let (name, command) = match env.rng.u8(..8) {
            0 => ("an operator tears a framework down", Command::Teardown(env.pick(leader.registry.frameworks())?)),
            1 => ("an agent is marked gone", Command::MarkGone(agent)),
            2 | 3 => {
                let config = v1::DrainConfig { max_grace_period: None, mark_gone: Some(env.one_in(3)) };
                ("an agent is drained", Command::Drain(agent, config))
            }
            4 => ("an agent is deactivated", Command::Deactivate(agent)),
            5 => {
                let (task, truth) = env.rng.choice(&env.oracle.tasks)?;
                ("an operator kills a task", Command::Kill { framework: truth.framework.clone(), task: task.clone() })
            }
            _ => ("an agent is reactivated", Command::Reactivate(agent)),
        };
        leader.command(command, env).then(|| env.note(name))
    }

    /// Schedules a machine for maintenance and mostly takes it down, or brings it up again.
    fn maintain(&mut self) -> Option<()> {
        let (env, leader) = (&mut self.env, self.leader.as_mut()?);
        let machine = machine(env.rng.usize(..self.hosts.len()));
        if leader.command(Command::StopMaintenance(machine.clone()), env) {
            return Some(());
        }
        let window = Window { machine_ids: machine.clone(), unavailability: Default::default() };
        leader.command(Command::Schedule(Schedule { windows: vec![window] }), env);
        (!env.one_in(3) && leader.command(Command::StartMaintenance(machine), env))
            .then(|| env.note("a machine goes down for maintenance"))
    }

    /// SIGUSR1.
    fn dismiss_agent(&mut self) -> Option<()> {
        let host = self.env.pick(&mut self.hosts)?;
        let daemon = host.daemon.as_mut()?;
        self.env.note("an agent is asked to leave");
        daemon.agent.leave(self.env.now);
        daemon.flush(&mut host.machine, &mut self.env);
        Some(())
    }

    fn remove_provider(&mut self) -> Option<()> {
        let (env, hosts) = (&mut self.env, &mut self.hosts);
        let host = env.pick(hosts)?;
        let provider = env.pick(&mut host.machine.providers)?;
        let (id, daemon) = (ResourceProviderId::parse(&provider.id.as_ref()?.value).unwrap(), host.daemon.as_mut()?);
        // The manager refuses while it has resources and is connected.
        provider.crash(env);
        daemon.manager.take_calls(&mut host.machine, env);
        daemon.manager.mark_gone(&id, &mut host.machine, env);
        Some(())
    }

    fn change_quota(&mut self) -> Option<()> {
        let role = Role::parse(self.env.pick(ROLES)?).unwrap();
        let quota = Quota { guarantees: "cpus:1".parse().unwrap(), limits: [(Name::CPUS, Scalar::whole(3))].into() };
        self.set_quotas(vec![(role, quota)])
    }

    pub fn set_quotas(&mut self, quotas: Vec<(Role, Quota)>) -> Option<()> {
        let leader = self.leader.as_mut()?;
        leader.master.change_policy(PolicyChange::Quotas { quotas, force: true }, self.env.now).unwrap();
        leader.collect(&mut self.env);
        Some(())
    }

    fn change_reservation(&mut self) -> Option<()> {
        let (env, leader) = (&mut self.env, self.leader.as_mut()?);
        let host = env.pick(&self.hosts)?;
        let (agent, resources) = (host.id()?.as_str(), host.resources());
        let subject = env.pick(resources.iter().filter(|own| [Name::CPUS, Name::DISK].contains(own.name())))?;
        let operation = Operation::parse(&plans::operation_on(subject, ROLES[0], env)).unwrap();
        // What an operator reserves ends with no framework.
        operation.conversion.produced.iter().all(|own| !plans::is_bound(own)).then_some(())?;
        env.oracle.intend(None, agent, host.machine.index, &operation.conversion);
        let outcome = leader.master.operate(agent, &operation, env.now);
        env.trace("master <-", &(agent, &operation.info, &outcome));
        leader.collect(env);
        outcome.ok().map(|()| env.note("an operator changes a reservation or a volume"))
    }
}
