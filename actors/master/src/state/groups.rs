//! LAUNCH_GROUP: tasks that are checked, charged and sent together, or not at all.

use mesolith_model::{GroupSpec, Invalid, Task, TaskSpec, quoted, scheduler::Rejected};
use mesolith_wire::{
    link,
    v1::{self, task_status::Reason},
};

use super::{
    Master,
    accept::Pool,
    agent::Occupant,
    launch::{charge, named},
};

impl Master {
    pub(super) fn launch_group(
        &mut self,
        pool: &mut Pool,
        group: GroupSpec,
    ) -> Result<Vec<link::LaunchTask>, Vec<Rejected>> {
        let names: Vec<_> = group.tasks.iter().map(named).collect();
        // Hooks may have changed some of its tasks, and not the others.
        match GroupSpec::new(group.tasks).and_then(|group| self.charge_group(pool, &group).map(|()| group)) {
            Ok(group) => Ok(group.tasks.into_iter().map(|task| self.enter_task(pool, task)).collect()),
            Err(fault) => {
                let reject = |task| Rejected { task, reason: Reason::TaskGroupInvalid, fault: fault.clone() };
                Err(names.into_iter().map(reject).collect())
            }
        }
    }

    /// Takes what the group needs from the pool, or else takes nothing.
    fn charge_group(&self, pool: &mut Pool, group: &GroupSpec) -> Result<(), Invalid> {
        let (mut left, mut executor) = (pool.holding.resources.clone(), self.new_executor(pool, &group.tasks[0]));
        for task in &group.tasks {
            let charged = self.check_task(pool, task).and_then(|()| charge(&mut left, task, executor.take()));
            charged.map_err(|fault| fault.within(about(task)))?;
        }
        let wish = shares_cgroups(group.tasks[0].info.container.as_deref());
        let container = |task: &Task| shares_cgroups(task.details().and_then(|own| own.container.as_ref()));
        if self.latest_task_of_executor(pool, group).is_some_and(|task| container(task) != wish) {
            let executor = &group.executor().id;
            return Err(Invalid(format!("'share_cgroups' must be the same for all tasks of the executor {executor}")));
        }
        pool.holding.resources = left;
        Ok(())
    }

    fn latest_task_of_executor(&self, pool: &Pool, group: &GroupSpec) -> Option<&Task> {
        let framework = &self.frameworks[&pool.holding.framework];
        let executor = framework.executor(pool.agent.as_str(), group.executor().id.as_str())?;
        let task = |occupant: &Occupant| match occupant {
            Occupant::Task(owner, id) if *owner == framework.id => Some(&*framework.tasks[id].record),
            _ => None,
        };
        let mut later = self.agents[&pool.agent].runs.range(executor.run..).rev().filter_map(|(_, own)| task(own));
        later.find(|task| task.executor_id.as_ref() == Some(&executor.spec.id))
    }
}

/// Names the task that is the cause of its whole group's end.
pub(super) fn about(task: &TaskSpec) -> String {
    format!("task {}", quoted(task.id.as_str()))
}

fn shares_cgroups(container: Option<&v1::ContainerInfo>) -> bool {
    container.and_then(|own| own.linux_info.as_ref()).is_none_or(|linux| linux.share_cgroups())
}
