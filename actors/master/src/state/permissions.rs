//! What a framework may do, and the log of what it does. Both go by the principal in its FrameworkInfo, whatever
//! protocol it speaks.

use mesolith_access::{Acls, Action, Caller, Denied, Realm};
use mesolith_model::{
    AgentId, Framework, FrameworkId, Invalid, TaskSpec, quoted,
    scheduler::{Call, Rejected, Step},
};
use mesolith_wire::{link, v1::task_status::Reason};
use tracing::info;

use super::{Master, groups::about, launch::named};

const ROOT: &str = "root";

impl Master {
    /// The framework's principal, under the rules in force.
    pub(super) fn caller_for(&self, framework: &Framework) -> Caller {
        self.config.gate.guard.caller(framework.info().principal.as_deref())
    }

    /// Checks the user and the roles of a SUBSCRIBE or an UPDATE_FRAMEWORK.
    pub(super) fn permit_framework(&self, framework: &Framework) -> Result<(), Denied> {
        let caller = self.caller_for(framework);
        let earlier = framework.id().and_then(|id| self.frameworks.get(id)).map(|entry| &*entry.spec);
        earlier.into_iter().chain([framework]).try_for_each(|own| self.permit_root(&caller, &own.info().user))?;
        // As in Mesos, a rule that closes all other roles does not keep a framework from giving up its last one.
        if framework.roles().is_empty()
            && !self.config.gate.guard.policy().acls.as_ref().is_none_or(Acls::is_permissive)
        {
            return caller.check(Action::RegisterFramework, None);
        }
        framework.roles().iter().try_for_each(|role| caller.check(Action::RegisterFramework, Some(role.as_str())))
    }

    /// The caller whose tasks must pass [`permit_step`](Self::permit_step), unless it may run them as anybody.
    pub(super) fn restricted_launcher(&self, framework: &FrameworkId) -> Option<Caller> {
        let guard = &self.config.gate.guard;
        let is_open = self.config.sharing.root_submissions && guard.policy().acls.is_none();
        (!is_open).then(|| self.caller_for(&self.frameworks[framework].spec))
    }

    /// Checks the users of a step's tasks. One that is refused takes its group along.
    pub(super) fn permit_step(
        &self,
        caller: &Caller,
        framework: &FrameworkId,
        step: &Step,
    ) -> Result<(), Vec<Rejected>> {
        let fallback = &self.frameworks[framework].spec.info().user;
        let permit = |user| self.permit_root(caller, user).and_then(|()| caller.check(Action::RunTask, Some(user)));
        let refusal = |task| Some((task, users(task, fallback).try_for_each(permit).err()?));
        let Some((task, Denied(cause))) = step.tasks().iter().find_map(refusal) else { return Ok(()) };
        let (reason, fault) = match step {
            Step::Group(_) => (Reason::TaskGroupUnauthorized, Invalid(cause).within(about(task))),
            _ => (Reason::TaskUnauthorized, Invalid(cause)),
        };
        Err(step.tasks().iter().map(|task| Rejected { task: named(task), reason, fault: fault.clone() }).collect())
    }

    /// Rejects the tasks that are forbidden as they were sent, so that no hook is called for them.
    pub(super) fn screen(&self, framework: &FrameworkId, steps: Vec<Step>) -> Vec<Step> {
        let Some(caller) = self.restricted_launcher(framework) else { return steps };
        let screen = |step| match self.permit_step(&caller, framework, &step) {
            Ok(()) => vec![step],
            Err(all) => all.into_iter().map(Step::Rejected).collect(),
        };
        steps.into_iter().flat_map(screen).collect()
    }

    pub(super) fn log_launch(&self, framework: &FrameworkId, agent: &AgentId, tasks: &[link::LaunchTask]) {
        if let Some(principal) = self.accountable(framework) {
            let tasks = Vec::from_iter(tasks.iter().map(|own| &own.task.task_id.value));
            info!(%framework, principal, %agent, ?tasks, "a framework launches tasks");
        }
    }

    /// Logs a call that ends a task or an executor.
    pub(super) fn log_call(&self, framework: &FrameworkId, call: &Call) {
        let (deed, subject) = match call {
            Call::Kill { task, .. } => ("kills the task", task.task.as_str()),
            Call::Shutdown(shutdown) => ("shuts down the executor", shutdown.executor_id.value.as_str()),
            _ => return,
        };
        if let Some(principal) = self.accountable(framework) {
            info!(%framework, principal, "a framework {deed} {}", quoted(subject));
        }
    }

    /// The principal to log a framework's tasks under. Where none is proven, such lines would only slow launches.
    fn accountable(&self, framework: &FrameworkId) -> Option<&str> {
        let is_proven =
            [Realm::Frameworks, Realm::Drivers].into_iter().any(|own| self.config.gate.guard.is_closed(own));
        is_proven.then(|| self.frameworks[framework].spec.info().principal.as_deref())?
    }

    fn permit_root(&self, caller: &Caller, user: &str) -> Result<(), Denied> {
        match user == ROOT && !self.config.sharing.root_submissions {
            true => Err(caller.refuse("run anything as the user root: the master has --no-root_submissions")),
            false => Ok(()),
        }
    }
}

/// Whom a task's processes run as. Mesos looks only at the task's own command if that names a user, and so misses the
/// custom executor of a group.
fn users<'a>(task: &'a TaskSpec, fallback: &'a str) -> impl Iterator<Item = &'a str> {
    let program = task.program().or_else(|| task.executor()?.program.as_ref());
    let started = program.and_then(|own| own.user.as_deref()).unwrap_or(fallback);
    let stated = task.info.command.as_ref().and_then(|command| command.user.as_deref());
    stated.into_iter().filter(move |user| *user != started).chain([started])
}
