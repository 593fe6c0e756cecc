//! Launching: a task gets a process of its own, a place on an executor, or both.

use std::{path::PathBuf, sync::Arc};

use mesolith_containerizer::{Confinement, Download, Launch};
use mesolith_hooks::Point;
use mesolith_model::{
    AgentId, ContainerId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Invalid, Program, Role, Run, Task, TaskSpec,
};
use mesolith_stats::Change;
use mesolith_wire::{
    link::{self, to_master::Message},
    store::Login,
    v1::{self, TaskState, task_status::Reason},
};
use tracing::{debug, error};

use super::{
    Agent, Effect,
    checking::Checks,
    container::{Container, ContainerFacts},
    groups::Membership,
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
    /// The run of the first task of its group.
    pub group: Option<Run>,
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
        launch.tasks.into_iter().for_each(|order| self.launch_together(&owner, vec![order], None));
    }

    pub(super) fn launch_group(&mut self, launch: link::Launch) {
        let (owner, first) = (self.owner(launch.framework, &launch.role), launch.tasks.first().map(|own| Run(own.run)));
        self.launch_together(&owner, launch.tasks, first);
    }

    fn launch_together(&mut self, owner: &Result<Owner, Invalid>, orders: Vec<link::LaunchTask>, group: Option<Run>) {
        let Some(executor_run) = orders.first().map(|first| first.executor_run.map(Run)) else { return };
        let may_start = orders.iter().any(link::LaunchTask::starts_executor);
        let names: Vec<_> = orders.iter().map(|order| (Run(order.run), order.task.task_id.clone())).collect();
        let parse = if group.is_some() { TaskSpec::parse_member } else { TaskSpec::parse };
        let read = |order: link::LaunchTask| {
            let owner = owner.clone()?;
            Ok(Arrival { run: Run(order.run), spec: parse(order.task, owner.id.as_str())?, owner, executor_run, group })
        };
        match orders.into_iter().map(read).collect() {
            Ok(arrivals) => self.receive(arrivals, may_start),
            Err(fault) => names.into_iter().for_each(|(run, id)| self.reject_unreadable(run, id, &fault)),
        }
        if let Some(run) = executor_run.filter(|run| may_start && !self.is_promised(*run)) {
            self.report_unless_started(run);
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

    fn receive(&mut self, arrivals: Vec<Arrival>, may_start: bool) {
        for arrival in &arrivals {
            debug!(framework = %arrival.owner.id, task = %arrival.spec.id, "launching a task");
            self.welcome_framework(&arrival.owner.id, arrival.owner.spec.clone());
            self.add_task(TaskEntry::new(arrival.record(), None));
        }
        match self.hooks.points.has(Point::PreAgentLaunchTask) && !self.closing {
            true => arrivals.into_iter().for_each(|arrival| self.await_hooks(arrival, may_start)),
            false => self.place(arrivals, may_start),
        }
    }

    /// Gives a task, or all those of a group, their containers; or else ends them all.
    pub(super) fn place(&mut self, arrivals: Vec<Arrival>, may_start: bool) {
        let Some(first) = arrivals.first() else { return };
        if let Err(news) = self.admit(&arrivals, may_start) {
            self.counters.launch_errors += u64::from(news.reason == Some(Reason::ContainerLaunchFailed));
            return arrivals.iter().for_each(|own| self.announce(own.run, news.clone()));
        }
        let (Some(executor), Some(run)) = (first.spec.executor(), first.executor_run) else {
            return arrivals.into_iter().for_each(|arrival| self.start_command(arrival, None));
        };
        let is_new = !self.containers.contains_key(&run);
        if is_new {
            self.add_executor(&first.owner, run, executor);
        }
        arrivals.iter().for_each(|arrival| self.join(run, arrival.run));
        if is_new {
            self.start_container(run, executor.program.as_ref(), None);
        }
        if executor.is_default() {
            let parent = self.containers[&run].facts.id.clone();
            let membership = Membership { executor: run, parent, group: first.run };
            arrivals.into_iter().for_each(|arrival| self.start_command(arrival, Some(membership.clone())));
        } else {
            arrivals.iter().for_each(|arrival| self.seat(arrival.run, run));
            self.hand_over(run, arrivals);
        }
    }

    fn add_executor(&mut self, owner: &Owner, run: Run, spec: &ExecutorSpec) {
        let facts = ContainerFacts { executor: Some(spec.clone().into()), ..self.facts(owner, spec.id.clone()) };
        let login = spec.program.as_ref().map(login).unwrap_or_default();
        self.add_container(run, Container { login, ..Container::new(facts) });
        self.enrol_exporter(run);
    }

    fn start_command(&mut self, Arrival { owner, run, spec, .. }: Arrival, membership: Option<Membership>) {
        let Some(program) = spec.program() else { return };
        let executor_id = spec.executor().map_or_else(|| (&spec.id).into(), |own| own.id.clone());
        let facts =
            ContainerFacts { time_allowed: spec.max_completion_time, membership, ..self.facts(&owner, executor_id) };
        let container = Container { login: login(program), checks: Checks::of(&spec.info), ..Container::new(facts) };
        self.add_container(run, container);
        self.enrol_exporter(run);
        self.seat(run, run);
        self.start_container(run, Some(program), spec.info.container.as_deref());
        if self.hooks.points.has(Point::PostAgentLaunchTask) {
            self.tasks.entry(run).and_modify(|task| task.info = Some(spec.into_wire(&owner.spec, &owner.role).into()));
        }
    }

    /// Records the container in which a task runs.
    fn seat(&mut self, run: Run, container: Run) {
        let Some(task) = self.tasks.get_mut(&run) else { return };
        task.container = Some(container);
        self.containers.entry(container).and_modify(|own| _ = own.tasks.insert(task.record.id.clone(), run));
        self.store_task(run);
        self.tell_stats(run, Change::TaskStarted);
        self.effects.extend(self.stranger(run).map(Effect::Stats));
    }

    fn facts(&mut self, owner: &Owner, executor_id: ExecutorId) -> ContainerFacts {
        let (id, framework, role) = ((self.new_uuid)().into(), owner.id.clone(), owner.role.clone());
        let (export_token, executor, membership, time_allowed) = (self.new_export_token(), None, None, None);
        ContainerFacts { id, framework, executor_id, role, executor, membership, time_allowed, export_token }
    }

    /// The DEFAULT executor has no program.
    fn start_container(&mut self, run: Run, program: Option<&Program>, stated: Option<&v1::ContainerInfo>) {
        let container = &self.containers[&run];
        let (facts, login) = (&container.facts, &container.login);
        let launch = Launch {
            wants_stderr: program.is_some(),
            confinement: Confinement { label: self.sandbox_label(run), ..self.confinement(run, stated) },
            ..self.launch_within(run, facts.id.clone(), self.sandbox(facts), login, program, self.has_image(run))
        };
        self.note_mounts(run, &launch.confinement.volumes);
        self.prepare(run, launch);
        self.store_container(run);
    }

    /// A plain launch of a program on behalf of the container `run`, which may be its own.
    pub(super) fn launch_within(
        &self,
        run: Run,
        container: ContainerId,
        sandbox: PathBuf,
        login: &Login,
        program: Option<&Program>,
        has_image: bool,
    ) -> Launch {
        let framework = &self.frameworks[&self.containers[&run].facts.framework].spec;
        let download = |uri: &v1::command_info::Uri| Download {
            uri: uri.value.trim().into(),
            executable: uri.executable(),
            extract: uri.extract(),
            cache: uri.cache(),
            output_file: uri.output_file.clone(),
        };
        Launch {
            container,
            user: self.config.switch_user.then(|| login.user.as_ref().unwrap_or(&framework.info().user).clone()),
            program: program.map(|own| own.path.clone()).unwrap_or_default(),
            argv: program.map(|own| own.argv.clone()).unwrap_or_default(),
            environment: self.environment(run, &sandbox, login, has_image),
            sandbox,
            downloads: program.iter().flat_map(|own| &own.uris).map(download).collect(),
            survives_agent: framework.checkpoints(),
            wants_stderr: false,
            pauses: false,
            confinement: Default::default(),
        }
    }
}

pub(super) fn login(program: &Program) -> Login {
    Login { user: program.user.clone(), variables: program.environment.iter().cloned().collect() }
}

/// For a program that is run beside another, as if from within it.
pub(super) fn inherited(parent: &Login, program: &Program) -> Login {
    let variables = parent.variables.clone().into_iter().chain(program.environment.iter().cloned()).collect();
    Login { user: program.user.clone().or_else(|| parent.user.clone()), variables }
}
