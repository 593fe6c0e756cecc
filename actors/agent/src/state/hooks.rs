//! The agent's calls to its hooks, and what it does with their answers.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_hooks::{Answer, Call, Outcome, Point, Points, Subject};
use mesolith_model::{Format, FrameworkId, Run, Task};
use mesolith_runtime::Time;
use mesolith_wire::v1;

use super::{Agent, Effect, updates::News};

#[derive(Debug, Default)]
pub(super) struct HookCalls {
    pub points: Points,
    /// The calls whose answers matter. Each call is answered, so none stays.
    tickets: BTreeMap<u64, Ticket>,
    issued: u64,
    agent: Option<Arc<v1::AgentInfo>>,
}

/// What a call is about.
#[derive(Debug)]
pub(super) enum Ticket {
    /// A task that waits for its pre hooks.
    Launch(Run),
    /// A task that has started in that container, and whose labels the post hooks may change.
    Labels { framework: FrameworkId, container: Run, task: Run },
    /// A container whose environment is not settled.
    Environment(Run),
    /// A container whose files are fetched, and whose program waits.
    Fetched(Run),
    /// The oldest update of a task.
    Status(Run),
}

impl Agent {
    /// Has the agent call its hooks at these points.
    #[must_use]
    pub fn with_hooks(mut self, points: Points) -> Self {
        self.hooks.points = points;
        self
    }

    /// Takes the hooks' answer to a call. What it concerns may be gone by now.
    pub fn hook_answered(&mut self, Answer { ticket, outcome }: Answer, now: Time) {
        self.now = now;
        match (self.hooks.tickets.remove(&ticket), outcome) {
            (Some(Ticket::Launch(run)), outcome) => self.vetted(run, outcome),
            (Some(Ticket::Environment(run)), outcome) => self.environment_settled(run, outcome),
            (Some(Ticket::Fetched(run)), outcome) => self.resume(run, News::of_objection(outcome)),
            (Some(Ticket::Status(run)), Outcome::Passed { subject: Some(Subject::Status(status)), .. }) => {
                self.status_labelled(run, Some(status.labels));
            }
            (Some(Ticket::Status(run)), _) => self.status_labelled(run, None),
            (
                Some(Ticket::Labels { framework, container, task }),
                Outcome::Passed { subject: Some(Subject::Task(info)), .. },
            ) => {
                self.relabel(&framework, container, task, info.labels);
            }
            _ => {}
        }
    }

    pub(super) fn ask(&mut self, point: Point, framework: &FrameworkId, subject: Subject, about: Option<Ticket>) {
        let (ticket, framework) = (self.hooks.issued, self.frameworks.get(framework).map(|own| own.spec.clone()));
        self.hooks.issued += 1;
        self.hooks.tickets.extend(about.map(|about| (ticket, about)));
        let agent =
            self.hooks.agent.get_or_insert_with(|| self.config.info(self.id.as_ref(), Format::Refined).into()).clone();
        self.effects.push(Effect::Hook(Call { ticket, point, framework, agent, subject }.into()));
    }

    pub(super) fn tell_hooks_of_start(&mut self, container: Run, task: Run, info: &v1::TaskInfo) {
        if self.hooks.points.has(Point::PostAgentLaunchTask) {
            let framework = self.tasks[&task].record.framework_id.clone();
            let ticket = Ticket::Labels { framework: framework.clone(), container, task };
            self.ask(Point::PostAgentLaunchTask, &framework, Subject::Task(info.clone().into()), Some(ticket));
        }
    }

    /// Calls the hooks of a point that concerns a sandbox, and returns whether there are any.
    pub(super) fn ask_about_sandbox(&mut self, point: Point, run: Run, ticket: Option<Ticket>) -> bool {
        if self.hooks.points.has(point) {
            let facts = self.containers[&run].facts.clone();
            let (executor, directory) = (self.executor_info(run), self.sandbox(&facts));
            self.ask(
                point,
                &facts.framework,
                Subject::Sandbox { executor, container_id: facts.wire_id(), directory },
                ticket,
            );
        }
        self.hooks.points.has(point)
    }

    pub(super) fn executor_info(&self, run: Run) -> Box<v1::ExecutorInfo> {
        let run = self.containers[&run].pod().unwrap_or(run);
        let (facts, task) = (&self.containers[&run].facts, self.tasks.get(&run).map(|task| &*task.record));
        facts.executor_info(&self.frameworks[&facts.framework].spec, task).into()
    }

    fn relabel(&mut self, framework: &FrameworkId, container: Run, run: Run, labels: Option<v1::Labels>) {
        if let Some(task) = self.tasks.get_mut(&run) {
            Arc::make_mut(&mut task.record).set_labels(labels);
            self.store_task(run);
        } else if let Some(record) = self.completed_task(framework, container, run) {
            Arc::make_mut(record).set_labels(labels);
        }
    }

    /// A short task may be history before the answer comes.
    fn completed_task(&mut self, framework: &FrameworkId, container: Run, run: Run) -> Option<&mut Arc<Task>> {
        if let Some(container) = self.containers.get_mut(&container) {
            return container.completed.iter_mut().rfind(|task| task.run == run);
        }
        let earlier = self.completed_frameworks.iter_mut().filter(|history| history.spec.id() == Some(framework));
        let histories = self.frameworks.get_mut(framework).map(|own| &mut own.completed).into_iter();
        let mut views = histories.chain(earlier.map(|history| &mut history.completed)).flatten();
        let view = views.rfind(|view| view.completed_tasks.iter().any(|task| task.run == run))?;
        Arc::make_mut(view).completed_tasks.iter_mut().find(|task| task.run == run)
    }
}

impl News {
    /// For a task whose launch a hook has stopped, if the outcome is that.
    pub fn of_objection(outcome: Outcome) -> Option<Self> {
        outcome.objection().map(|(state, reason, message)| Self::from_agent(state, reason, message))
    }
}
