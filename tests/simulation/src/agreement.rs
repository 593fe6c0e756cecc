//! What must come about once the faults have stopped.

use std::time::Duration;

use mesolith_master::Command;
use mesolith_model::{OperationStateExt, Quota, Resources, Role, TaskStateExt, scheduler::Call};
use mesolith_runtime::Time;
use mesolith_wire::v1::{OperationState, TaskState};

use crate::{
    operator,
    oracle::{Promise, host_of},
    scheduler::{Scheduler, plans},
    settings::ROLES,
    world::World,
};

/// Long enough for every timeout, and too short for a status that has been repeated a few times.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const MOST_STEPS_WITHOUT_REST: usize = 20_000;

/// What is still amiss, if anything.
type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($complaint:tt)+) => {
        if !$condition {
            return Err(format!($($complaint)+));
        }
    };
}

impl World {
    pub fn agree(&mut self) {
        self.heal();
        self.await_that("all are back", Self::all_are_back);
        self.await_that("nothing is stuck", Self::nothing_is_stuck);
        self.schedulers.iter_mut().for_each(|scheduler| scheduler.reconcile(&mut self.env));
        self.await_that("frameworks know the truth", Self::frameworks_know_the_truth);
        if self.env.rng.bool() {
            self.kill_all();
            self.await_that("every task ends", Self::no_task_runs);
        }
        self.tear_down_all();
        self.await_that("nothing is left behind", Self::nothing_is_left);
        self.schedulers.push(Scheduler::with(&ROLES, Vec::new()));
        self.await_that("all resources are offered", Self::all_is_offered);
    }

    fn heal(&mut self) {
        self.env.note("the faults stop");
        self.env.is_calm = true;
        self.env.links.values_mut().for_each(|link| link.wire.delay(Time::default()));
        self.env.streams.values_mut().for_each(|stream| stream.delay(Time::default()));
        while self.leader.is_none() {
            self.deliver();
        }
        for host in 0..self.hosts.len() {
            self.leader.as_mut().unwrap().command(Command::StopMaintenance(operator::machine(host)), &mut self.env);
        }
    }

    /// Lets time pass until a condition holds while no message is on its way.
    fn await_that(&mut self, name: &str, condition: fn(&mut Self) -> Verdict) {
        self.env.trace("awaiting:", &name);
        let limit = self.env.now + LONGEST_WAIT;
        loop {
            let steps = (0..MOST_STEPS_WITHOUT_REST).map_while(|_| self.deliver()).count();
            assert!(steps < MOST_STEPS_WITHOUT_REST, "the cluster never comes to rest");
            self.leader.as_ref().unwrap().agreed_holdings();
            let Err(complaint) = condition(self) else { return };
            assert!(self.env.now < limit, "it never comes about that {name}: {complaint}");
            if self.deliver().is_none() {
                self.env.now = self.next_deadline().unwrap_or(limit).max(self.env.now + Duration::from_millis(1));
            }
        }
    }

    fn is_present(&self, agent: &str) -> bool {
        self.hosts.iter().any(|host| host.id().is_some_and(|id| id.as_str() == agent))
    }

    fn all_are_back(&mut self) -> Verdict {
        for host in &self.hosts {
            let is_back =
                host.daemon.as_ref().is_some_and(|own| own.agent.is_registered() && own.agent.departure().is_none());
            require!(is_back, "host {} is not registered", host.machine.index);
        }
        require!(self.schedulers.iter().all(|scheduler| scheduler.is_subscribed), "a framework is not subscribed");
        let (links, registered) = self.leader.as_ref().unwrap().master.agent_links();
        require!(
            [links.len(), registered] == [self.hosts.len(); 2],
            "the master has {registered} agents, and {links:?}"
        );
        Ok(())
    }

    /// This takes no further call of a framework.
    fn nothing_is_stuck(&mut self) -> Verdict {
        let oracle = &self.env.oracle;
        for (id, task) in oracle.tasks.iter().filter(|(_, task)| task.is_running) {
            require!(
                task.was_unreachable || !oracle.has_promised(&Promise::Killed(id.clone())),
                "{id} runs after its kill"
            );
            require!(
                self.schedulers.iter().any(|own| own.tasks.contains_key(id)),
                "{id} runs after its framework's removal"
            );
            let has_failed = |id: &String| {
                matches!(oracle.tasks[id].reported_end, Some(TaskState::TaskFailed | TaskState::TaskKilled))
            };
            require!(!task.group.iter().any(has_failed), "{id} runs after a failure in its group");
        }
        for (id, belief) in self.schedulers.iter().flat_map(|scheduler| &scheduler.tasks) {
            let task = &oracle.tasks[id];
            let is_open = !belief.state.is_terminal()
                && !matches!(belief.state, TaskState::TaskUnreachable | TaskState::TaskUnknown);
            require!(task.is_running || !is_open, "{id} does not run, and stays {:?}", belief.state);
            require!(
                task.is_running || !task.has_started || task.is_excused || belief.has_end,
                "the end of {id} has not come"
            );
        }
        for (id, (_, state)) in self.schedulers.iter().flat_map(|scheduler| &scheduler.operations) {
            let operation = &oracle.operations[id];
            require!(*state != OperationState::OperationPending || operation.is_excused, "{id} stays pending");
            require!(
                operation.end.is_none() || operation.is_excused || state.is_terminal(),
                "the end of {id} has not come"
            );
        }
        for scheduler in &self.schedulers {
            require!(scheduler.riddles.is_empty(), "the questions about {:?} have no answer", scheduler.riddles);
        }
        Ok(())
    }

    /// The master cannot know what has become of an agent whose id is in use no more.
    fn frameworks_know_the_truth(&mut self) -> Verdict {
        for (id, belief) in self.schedulers.iter().flat_map(|scheduler| &scheduler.tasks) {
            let (is_running, state) = (self.env.oracle.tasks[id].is_running, belief.state);
            require!(is_running == (state == TaskState::TaskRunning), "{id} is believed {state:?}, which is wrong");
            let is_over = state.is_terminal() || state == TaskState::TaskUnknown || !self.is_present(&belief.agent);
            require!(is_running || is_over, "{id} stays {state:?}");
        }
        for (id, (named, state)) in self.schedulers.iter().flat_map(|scheduler| &scheduler.operations) {
            let is_over = state.is_terminal() || *state == OperationState::OperationUnknown;
            require!(is_over || !self.is_present(named.agent.as_ref().unwrap()), "{id} stays {state:?}");
        }
        Ok(())
    }

    fn kill_all(&mut self) {
        for scheduler in &self.schedulers {
            let running = scheduler.tasks.iter().filter(|(_, belief)| belief.state == TaskState::TaskRunning);
            running.for_each(|(id, _)| scheduler.kill(id, &mut self.env));
        }
    }

    fn no_task_runs(&mut self) -> Verdict {
        require!(self.env.oracle.tasks.values().all(|task| !task.is_running), "a task runs");
        self.nothing_is_stuck()
    }

    fn tear_down_all(&mut self) {
        for mut scheduler in self.schedulers.drain(..) {
            if self.env.rng.bool() {
                scheduler.send(Call::Teardown, &mut self.env);
            } else {
                scheduler.disconnect(&mut self.env);
            }
        }
        self.set_quotas(ROLES.map(|role| (Role::parse(role).unwrap(), Quota::default())).into());
    }

    fn nothing_is_left(&mut self) -> Verdict {
        let (leader, env) = (self.leader.as_mut().unwrap(), &mut self.env);
        let frameworks: Vec<_> = leader.registry.frameworks().collect();
        frameworks.iter().for_each(|id| _ = leader.command(Command::Teardown(id.clone()), env));
        require!(frameworks.is_empty(), "the frameworks {frameworks:?} are not removed");
        let held = leader.agreed_holdings();
        require!(held.is_empty(), "the master counts {held} as in use");
        self.all_are_back()?;
        for host in &self.hosts {
            let (machine, daemon) = (&host.machine, host.daemon.as_ref().unwrap());
            require!(machine.keeper.is_empty() && daemon.agent.processes().len() == 0, "a process is left");
            require!(machine.disk.tasks.rows.is_empty(), "the store of tasks is not empty");
            require!(daemon.agent.next_deadline().is_none(), "an agent still waits for something");
            require!(
                machine.providers.iter().all(|own| own.operations.is_empty()),
                "a provider still has an operation"
            );
            let (view, resources) = (daemon.manager.state.snapshot(), host.resources());
            require!(view.operations.is_empty(), "a provider manager still has {:?}", view.operations);
            let provided = resources.filter(|own| own.provider().is_some());
            require!(view.total == provided, "a provider manager has {}, and its providers {provided}", view.total);
            require!(!resources.iter().any(plans::is_bound), "a reservation outlives its framework: {resources}");
        }
        Ok(())
    }

    /// A new framework in all roles sees what master and allocator have.
    fn all_is_offered(&mut self) -> Verdict {
        for host in &self.hosts {
            let id = host.id().ok_or("an agent is down")?.to_string();
            self.leader.as_mut().unwrap().command(Command::Reactivate(id), &mut self.env);
        }
        for host in &self.hosts {
            let offers = self.schedulers[0].offers.iter().filter(|offer| host_of(offer) == host.machine.index);
            let parts: Vec<_> =
                offers.map(|offer| Resources::from_wire(&offer.resources).unwrap().exclusive()).collect();
            let (offered, resources) = (parts.iter().sum::<Resources>(), host.resources().exclusive());
            require!(offered == resources, "host {} has {resources}, and the offers {offered}", host.machine.index);
        }
        Ok(())
    }
}
