//! Custom executors: their resources, their exits, and messages to and from them.

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, ExecutorId, FrameworkId, Run, quoted};
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{self, scheduler::call},
};

use super::{Master, agent::Occupant, events, framework::Executor, metrics::Counter};

impl Master {
    /// Records an executor whose resources the caller has accounted for.
    pub(super) fn add_executor(&mut self, framework: &FrameworkId, executor: Executor) {
        let id = executor.spec.id.clone();
        self.occupy(&executor.agent, executor.run, Occupant::Executor(framework.clone(), id.clone()));
        if let Some(framework) = self.frameworks.get_mut(framework) {
            framework.executors.or_default(executor.agent.clone()).insert(id, executor.into());
        }
    }

    /// Forgets an executor, and leaves what it held to the caller.
    pub(super) fn remove_executor(
        &mut self,
        framework: &FrameworkId,
        agent: &AgentId,
        id: &ExecutorId,
    ) -> Option<Holding> {
        let all = &mut self.frameworks.get_mut(framework)?.executors;
        let executor = all.get_mut(agent)?.remove(id)?;
        if all[agent].is_empty() {
            all.remove(agent);
        }
        self.vacate(agent, executor.run);
        Some(executor.holding(framework))
    }

    pub(super) fn executor_exited(&mut self, agent: &AgentId, run: Run, status: Option<i32>) {
        self.counters.count(Counter::ExitedExecutor);
        let Some(Occupant::Executor(framework, id)) = self.occupant(agent, run).cloned() else {
            return self.release_abandoned(agent, run);
        };
        if let Some(holding) = self.remove_executor(&framework, agent, &id) {
            self.release(agent, holding, None);
        }
        self.notify(&framework, events::failure(agent, Some(&id), status));
    }

    pub(super) fn shut_down_executor(&mut self, framework: &FrameworkId, call: &call::Shutdown) -> Result<(), String> {
        let order = |run| Message::ShutdownExecutor(link::ShutdownExecutor { run });
        // A command task is its own executor.
        let task =
            self.frameworks[framework].tasks.get(call.executor_id.value.as_str()).map(|task| task.record.clone());
        match task.filter(|task| task.executor_id.is_none() && task.agent_id.as_str() == call.agent_id.value) {
            Some(task) => self.order_or_explain(&task.agent_id, order(task.run.0)),
            None => self.order_executor(framework, &call.agent_id, &call.executor_id, order),
        }
    }

    pub(super) fn relay_to_executor(&mut self, framework: &FrameworkId, call: call::Message) -> Result<(), String> {
        let order = |run| Message::Data(link::Data { run, data: call.data });
        let outcome = self.order_executor(framework, &call.agent_id, &call.executor_id, order);
        self.counters.count(if outcome.is_ok() { Counter::ValidToExecutor } else { Counter::InvalidToExecutor });
        outcome
    }

    pub(super) fn relay_to_scheduler(&mut self, agent: &AgentId, data: link::Data) {
        self.counters.count(Counter::ToFramework);
        match self.occupant(agent, Run(data.run)).cloned() {
            Some(Occupant::Executor(framework, id)) if self.frameworks[&framework].stream().is_some() => {
                self.counters.count(Counter::ValidToFramework);
                self.notify(&framework, events::message(agent, &id, data.data));
            }
            _ => self.counters.count(Counter::InvalidToFramework),
        }
    }

    fn order_executor(
        &mut self,
        framework: &FrameworkId,
        agent: &v1::AgentId,
        id: &v1::ExecutorId,
        order: impl FnOnce(u64) -> Message,
    ) -> Result<(), String> {
        let Some(executor) = self.frameworks[framework].executor(&agent.value, &id.value).cloned() else {
            return Err(format!(
                "the call was dropped: no executor {} runs on the agent {}",
                quoted(&id.value),
                quoted(&agent.value)
            ));
        };
        self.order_or_explain(&executor.agent, order(executor.run.0))
    }

    fn order_or_explain(&mut self, agent: &AgentId, order: Message) -> Result<(), String> {
        self.order(agent, order)
            .then_some(())
            .ok_or_else(|| format!("the call was dropped: the agent {agent} is disconnected"))
    }
}
