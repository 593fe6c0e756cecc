//! Whether tasks can be given their containers.

use mesolith_containerizer::Stage;
use mesolith_model::{ExecutorSpec, Name, Program, Resources, Run, docker};
use mesolith_wire::v1::{self, TaskState, task_status::Reason};

use super::{Agent, launch::Arrival, updates::News};

impl Agent {
    /// Judges a task, or the tasks of a group. The error is what each of them is told.
    pub(super) fn admit(&self, arrivals: &[Arrival], may_start: bool) -> Result<(), News> {
        let dropped = |reason, message: &str| News::from_agent(TaskState::TaskDropped, reason, message);
        if self.closing {
            return Err(dropped(Reason::AgentRemoved, "The agent is stopping"));
        }
        if self.drain.is_some() {
            return Err(dropped(Reason::AgentDraining, "The agent is being drained"));
        }
        self.authorize(arrivals)?;
        for arrival in arrivals {
            self.find_room(arrival, may_start).map_err(|message| dropped(Reason::ExecutorTerminated, &message))?;
            self.check_runnable(arrival).map_err(|cause| match arrival.group {
                Some(_) => News::of_failed_start(Stage::Isolation, "group", &format!("{}: {cause}", arrival.spec.id)),
                None => News::of_failed_start(Stage::Isolation, "task", &cause),
            })?;
        }
        Ok(())
    }

    fn find_room(&self, Arrival { owner, spec, executor_run, .. }: &Arrival, may_start: bool) -> Result<(), String> {
        let Some(ExecutorSpec { id, .. }) = spec.executor() else { return Ok(()) };
        let current = self.frameworks[&owner.id].executors.get(id).map(|run| (*run, &self.containers[run]));
        match current {
            None if may_start && executor_run.is_some_and(|run| !self.containers.contains_key(&run)) => Ok(()),
            None => Err(format!("The executor {id} exited while the task was on its way")),
            Some((run, own)) if Some(run) != *executor_run || own.ending.is_some() || own.held_end.is_some() => {
                Err(format!("The executor {id} is shutting down; launch the task again once it has exited"))
            }
            Some((_, own)) if own.tasks.contains_key(&spec.id) => {
                Err(format!("The executor {id} still has an earlier task with this id"))
            }
            Some(_) => Ok(()),
        }
    }

    fn check_runnable(&self, Arrival { run, spec, executor_run, .. }: &Arrival) -> Result<(), String> {
        let default_info = self.config.containers.default_info.as_ref();
        check_devices(&spec.resources)?;
        if let Some(program) = spec.program() {
            self.check_program(program, spec.info.container.as_deref().or(default_info.filter(|_| !spec.in_group)))?;
        }
        let Some((executor, executor_run)) = spec.executor().zip(*executor_run) else { return Ok(()) };
        check_devices(&executor.resources)?;
        let Some(program) = &executor.program else { return Ok(()) };
        if self.containers.contains_key(&executor_run) {
            return self.check_late_volumes(executor_run, *run);
        }
        let info = executor.info.container.as_deref().or(default_info);
        let check_ports = |info| docker::check_ports(info, &[&executor.resources, &spec.resources].into_iter().sum());
        info.map_or(Ok(()), check_ports).map_err(|fault| fault.0)?;
        self.check_program(program, info)
    }

    pub(super) fn check_program(&self, program: &Program, info: Option<&v1::ContainerInfo>) -> Result<(), String> {
        if info.is_some_and(docker::has_image) && self.config.containers.docker.is_none() {
            return Err(
                "it has an image, and this agent runs none: that takes --containerizers=docker,mesos, or for a \
                        MESOS container --image_providers=docker"
                    .into(),
            );
        }
        program.unresolved.clone().map_or(Ok(()), Err)
    }

    /// For a task that joins a custom executor which has been launched.
    fn check_late_volumes(&self, executor: Run, task: Run) -> Result<(), String> {
        let volumes = self.volumes_for(task);
        if volumes.is_empty() {
            return Ok(());
        }
        if !self.has_image(executor) {
            return self.config.containers.isolation.check_volumes(&volumes);
        }
        let mounted = self.containers[&executor].load.as_ref().map_or(&[][..], |load| &load.mounted);
        match volumes.iter().find(|volume| !mounted.contains(volume)) {
            Some(new) => {
                Err(format!("its executor runs in an image, and cannot gain the volume {:?}", new.mount_point))
            }
            None => Ok(()),
        }
    }
}

fn check_devices(resources: &Resources) -> Result<(), String> {
    match resources.quantity(&Name::GPUS).is_zero() {
        true => Ok(()),
        false => Err("GPUs are not supported".into()),
    }
}
