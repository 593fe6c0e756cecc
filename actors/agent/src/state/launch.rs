//! Launching: a task gets a process of its own, or a place on an executor.

use std::sync::Arc;

use mesolith_containerizer::{Download, Launch};
use mesolith_hooks::Point;
use mesolith_model::{
    AgentId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Invalid, Program, Role, Run, Runner, Task, TaskSpec,
};
use mesolith_stats::Change;
use mesolith_wire::{
    link::{self, to_master::Message},
    v1::{self, TaskState, task_status::Reason},
};
use tracing::{debug, error};

use super::{
    Agent,
    container::{Container, ContainerFacts},
    updates::{News, TaskEntry},
};

/// What the tasks of one order share.
#[derive(Clone, Debug)]
pub(super) struct Owner {
    pub agent: AgentId,
    pub id: FrameworkId,
    pub spec: Arc<Framework>,
    pub role: Role,
}

/// A task that is recorded, and has no container yet.
#[derive(Debug)]
pub(super) struct Arrival {
    pub owner: Owner,
    pub run: Run,
    pub spec: TaskSpec,
    pub executor_run: Option<Run>,
}

impl Arrival {
    pub fn record(&self) -> Task {
        let Owner { agent, id, role, .. } = self.owner.clone();
        Task::new(&self.spec, self.run, id, agent, role)
    }
}

impl Agent {
    pub(super) fn launch(&mut self, launch: link::Launch) {
        let owner = self.owner(launch.framework, &launch.role);
        for order in launch.tasks {
            let (run, executor_run, may_start) = (Run(order.run), order.executor_run.map(Run), order.starts_executor());
            let task_id = order.task.task_id.clone();
            match owner.clone().and_then(|owner| Ok((TaskSpec::parse(order.task, owner.id.as_str())?, owner))) {
                Ok((spec, owner)) => self.receive(Arrival { owner, run, spec, executor_run }, may_start),
                Err(fault) => self.reject_unreadable(run, task_id, &fault),
            }
            if let Some(run) = executor_run.filter(|run| may_start && !self.is_promised(*run)) {
                self.report_unless_started(run);
            }
        }
    }

    /// Frees what the master has set aside for an executor, if no task has started it.
    pub(super) fn report_unless_started(&mut self, executor: Run) {
        if !self.containers.contains_key(&executor) {
            self.report(Message::ExecutorExited(link::ExecutorExited { run: executor.0, status: None }));
        }
    }

    fn owner(&self, info: v1::FrameworkInfo, role: &str) -> Result<Owner, Invalid> {
        let mut spec = Framework::parse(info)?;
        let (Some(agent), Some(id)) = (self.id.clone(), spec.id().cloned()) else {
            return Err(Invalid("the agent or the framework has no id".into()));
        };
        if let Some(known) = self.frameworks.get(&id) {
            spec.keep_fixed_fields(&known.spec);
        }
        Ok(Owner { agent, id, spec: spec.into(), role: Role::parse(role)? })
    }

    /// A master of a later version may pass what this agent cannot read.
    fn reject_unreadable(&mut self, run: Run, task_id: v1::TaskId, fault: &Invalid) {
        error!(task = ?task_id.value, %fault, "cannot read a launch");
        let news =
            News::from_agent(TaskState::TaskError, Reason::TaskInvalid, format!("The agent cannot run it: {fault}"));
        let status = self.stamp(news, task_id);
        self.report(Message::Update(link::Update { run: run.0, latest_state: status.state, status }));
    }

    fn receive(&mut self, arrival: Arrival, may_start: bool) {
        debug!(framework = %arrival.owner.id, task = %arrival.spec.id, "launching a task");
        self.welcome_framework(&arrival.owner.id, arrival.owner.spec.clone());
        self.add_task(TaskEntry::new(arrival.record(), None));
        match self.hooks.points.has(Point::PreAgentLaunchTask) && !self.closing {
            true => self.await_hooks(arrival, may_start),
            false => self.place(arrival, may_start),
        }
    }

    /// Gives a task its container, or else drops it.
    pub(super) fn place(&mut self, Arrival { owner, run, spec, executor_run }: Arrival, may_start: bool) {
        let place = match &spec.runner {
            _ if self.closing => Err((Reason::AgentRemoved, "The agent is stopping".into())),
            _ if self.drain.is_some() => Err((Reason::AgentDraining, "The agent is being drained".into())),
            Runner::Command(_) => Ok(run),
            Runner::Executor(executor) | Runner::Member(executor, _) => {
                let place = self.place_on_executor(&owner, &spec, executor, executor_run, may_start);
                place.map_err(|message| (Reason::ExecutorTerminated, message))
            }
        };
        let container = match place {
            Ok(container) => container,
            Err((reason, message)) => {
                return self.announce(run, News::from_agent(TaskState::TaskDropped, reason, message));
            }
        };
        if let Runner::Command(program) = &spec.runner {
            let facts =
                ContainerFacts { time_allowed: spec.max_completion_time, ..self.facts(&owner, (&spec.id).into()) };
            self.start_container(&owner, run, facts, program);
        }
        self.containers.entry(container).and_modify(|own| _ = own.tasks.insert(spec.id.clone(), run));
        self.tasks.entry(run).and_modify(|task| task.container = Some(container));
        self.store_task(run);
        self.tell_stats(run, Change::TaskStarted);
        if container != run {
            self.hand_over(container, run, spec.into_wire(&owner.spec, &owner.role));
        } else if self.hooks.points.has(Point::PostAgentLaunchTask) {
            self.tasks.entry(run).and_modify(|task| task.info = Some(spec.into_wire(&owner.spec, &owner.role).into()));
        }
    }

    fn place_on_executor(
        &mut self,
        owner: &Owner,
        task: &TaskSpec,
        executor: &ExecutorSpec,
        run: Option<Run>,
        may_start: bool,
    ) -> Result<Run, String> {
        let id = &executor.id;
        let current = self.frameworks[&owner.id].executors.get(id).map(|run| (*run, &self.containers[run]));
        match (current, run) {
            (None, Some(run)) if may_start => {
                let facts = ContainerFacts { executor: Some(executor.clone().into()), ..self.facts(owner, id.clone()) };
                let program = executor.program.as_ref().ok_or("The DEFAULT executor is not supported")?;
                self.start_container(owner, run, facts, program);
                Ok(run)
            }
            (None, _) => Err(format!("The executor {id} exited while the task was on its way")),
            (Some((current, container)), _) if Some(current) != run || container.ending.is_some() => {
                Err(format!("The executor {id} is shutting down; launch the task again once it has exited"))
            }
            (Some((_, container)), _) if container.tasks.contains_key(&task.id) => {
                Err(format!("The executor {id} still has an earlier task with this id"))
            }
            (Some((current, _)), _) => Ok(current),
        }
    }

    fn facts(&mut self, owner: &Owner, executor_id: ExecutorId) -> ContainerFacts {
        let (id, framework, role) = ((self.new_uuid)().into(), owner.id.clone(), owner.role.clone());
        let export_token = self.new_export_token();
        ContainerFacts { id, framework, executor_id, role, executor: None, time_allowed: None, export_token }
    }

    fn start_container(&mut self, owner: &Owner, run: Run, facts: ContainerFacts, program: &Program) {
        let sandbox = self.sandbox(&facts);
        let download = |uri: &v1::command_info::Uri| Download {
            uri: uri.value.trim().into(),
            executable: uri.executable(),
            extract: uri.extract(),
            cache: uri.cache(),
            output_file: uri.output_file.clone(),
        };
        let launch = Launch {
            container: facts.id.clone(),
            user: self.config.switch_user.then(|| program.user.as_ref().unwrap_or(&owner.spec.info().user).clone()),
            program: program.path.clone(),
            argv: program.argv.clone(),
            environment: self.environment(&owner.agent, &facts, &sandbox, program),
            sandbox,
            downloads: program.uris.iter().map(download).collect(),
            survives_agent: owner.spec.checkpoints(),
            wants_stderr: true,
            pauses: false,
            confinement: Default::default(),
        };
        self.add_container(run, Container::new(facts));
        self.enrol_exporter(run);
        self.prepare(run, launch);
        self.store_container(run);
    }
}
