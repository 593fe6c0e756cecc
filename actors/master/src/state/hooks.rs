//! The master's calls to its hooks, and what it does with their answers.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_hooks::{Answer, Call, Outcome, Point, Points, Subject};
use mesolith_model::{Format, FrameworkId, Run};
use mesolith_runtime::Time;
use mesolith_wire::v1;

use super::{Effect, Master, accept::Pool, agent::AgentFacts, waiting::Place};

#[derive(Debug, Default)]
pub(super) struct HookCalls {
    pub points: Points,
    /// The calls whose answers matter. Each call is answered, so none stays.
    tickets: BTreeMap<u64, Ticket>,
    issued: u64,
}

#[derive(Debug)]
pub(super) enum Ticket {
    /// A task that waits for its pre hooks.
    Launch(Place),
    /// A task on its way, whose labels the post hooks may change.
    Labels(FrameworkId, String, Run),
}

impl Master {
    /// Has the master call its hooks at these points.
    #[must_use]
    pub fn with_hooks(mut self, points: Points) -> Self {
        self.hooks.points = points;
        self
    }

    /// Takes the hooks' answer to a call. What it concerns may be gone by now.
    pub fn hook_answered(&mut self, Answer { ticket, outcome }: Answer, now: Time) {
        self.now = now;
        match (self.hooks.tickets.remove(&ticket), outcome) {
            (Some(Ticket::Launch(place)), outcome) => self.vetted(&place, outcome),
            (Some(Ticket::Labels(framework, id, run)), Outcome::Passed { subject: Some(Subject::Task(task)), .. }) => {
                self.relabel(&framework, &id, run, task.labels);
            }
            _ => {}
        }
    }

    pub(super) fn ask_about_task(&mut self, point: Point, pool: &Pool, task: v1::TaskInfo, ticket: Ticket) {
        let framework = Some(self.frameworks[&pool.holding.framework].spec.clone());
        let (number, agent) = (self.hooks.issued, self.agents[&pool.agent].facts.info());
        self.hooks.tickets.insert(number, ticket);
        self.call_hooks(Call { ticket: number, point, framework, agent, subject: Subject::Task(task.into()) });
    }

    pub(super) fn tell_hooks_of_launch(&mut self, pool: &Pool, run: Run, task: &v1::TaskInfo) {
        if self.hooks.points.has(Point::PostMasterLaunchTask) {
            let ticket = Ticket::Labels(pool.holding.framework.clone(), task.task_id.value.clone(), run);
            self.ask_about_task(Point::PostMasterLaunchTask, pool, task.clone(), ticket);
        }
    }

    pub(super) fn tell_hooks_of_loss(&mut self, agent: &AgentFacts) {
        if self.hooks.points.has(Point::AgentLost) {
            let (ticket, agent) = (self.hooks.issued, agent.info());
            self.call_hooks(Call { ticket, point: Point::AgentLost, framework: None, agent, subject: Subject::Agent });
        }
    }

    fn call_hooks(&mut self, call: Call) {
        self.hooks.issued += 1;
        self.effects.push(Effect::Hook(call.into()));
    }

    /// A short task may be history before the answer comes.
    fn relabel(&mut self, framework: &FrameworkId, id: &str, run: Run, labels: Option<v1::Labels>) {
        let Some(framework) = self.frameworks.get_mut(framework) else { return };
        let live = framework.tasks.get_mut(id).map(|task| &mut task.record);
        if let Some(record) =
            live.into_iter().chain(framework.completed.iter_mut().rev()).find(|record| record.run == run)
        {
            Arc::make_mut(record).set_labels(labels);
        }
    }
}

impl AgentFacts {
    fn info(&self) -> Arc<v1::AgentInfo> {
        let describe = || v1::AgentInfo { resources: self.total.to_wire(Format::Refined, None), ..self.to_info() };
        self.described.get_or_init(|| describe().into()).clone()
    }
}
