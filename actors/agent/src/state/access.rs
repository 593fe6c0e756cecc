//! The users by which ACLs know the containers, the agent's own `run_tasks`, and the tokens of executors.

use mesolith_access::{Action, Caller, Claims, Denied};
use mesolith_containerizer::{Command, Launch};
use mesolith_model::{CallError, Run};
use mesolith_wire::v1::{TaskState, task_status::Reason};

use super::{Agent, Effect, launch::Arrival, updates::News};

const TOKEN: &str = "MESOS_EXECUTOR_AUTHENTICATION_TOKEN";

impl Agent {
    /// The user that the command of a container names, or else that of its framework.
    pub(super) fn user_of(&self, run: Run) -> &str {
        let container = &self.containers[&run];
        container.login.user.as_ref().unwrap_or(&self.frameworks[&container.facts.framework].spec.info().user)
    }

    /// Likewise for a task.
    pub(super) fn user_of_task(&self, run: Run) -> &str {
        let task = &self.tasks[&run].record;
        let named = task.details().and_then(|own| own.user.as_ref());
        named.unwrap_or(&self.frameworks[&task.framework_id].spec.info().user)
    }

    /// The user of the executor or command task with this container, if the agent still remembers it.
    pub(crate) fn user_of_sandbox(&self, framework: &str, container: &str) -> Option<String> {
        let entry = self.frameworks.get(framework);
        let mut runs = entry.into_iter().flat_map(|own| &own.runs);
        let live = runs.find(|run| self.containers.get(run).is_some_and(|own| own.facts.id.as_str() == container));
        let ended = || {
            let earlier = self.completed_frameworks.iter().map(|own| (&own.spec, &own.completed));
            entry.map(|own| (&own.spec, &own.completed)).into_iter().chain(earlier).find_map(|(spec, views)| {
                Some(views.iter().find(|view| view.facts.id.as_str() == container)?.user(spec))
            })
        };
        live.map(|run| self.user_of(*run)).or_else(ended).map(String::from)
    }

    /// The user to note on a sandbox whose owner will not tell it. Where no rule is likely to ask, that is spared.
    pub(super) fn sandbox_label(&self, run: Run) -> Option<String> {
        let container = &self.containers[&run];
        let is_of_use = || {
            let framework = self.frameworks[&container.facts.framework].spec.info();
            framework.principal.is_some() || self.config.gate.guard.policy().acls.is_some()
        };
        (!self.config.switch_user && container.pod().is_none() && is_of_use()).then(|| self.user_of(run).into())
    }

    /// Applies the agent's `run_tasks` to a task or to all of a group, and to their custom executor.
    pub(super) fn authorize(&self, arrivals: &[Arrival]) -> Result<(), News> {
        let Some(Arrival { owner, spec, group, .. }) = arrivals.first() else { return Ok(()) };
        let framework = owner.spec.info();
        let caller = self.config.gate.guard.caller(framework.principal.as_deref());
        if caller.may_all(Action::RunTask) {
            return Ok(());
        }
        let executor = spec.executor().and_then(|own| own.program.as_ref());
        let mut users = (arrivals.iter().map(|own| self.user_of_task(own.run)))
            .chain(executor.map(|own| own.user.as_deref().unwrap_or(&framework.user)));
        users.try_for_each(|user| caller.check(Action::RunTask, Some(user))).map_err(|denied| {
            let reason = if group.is_some() { Reason::TaskGroupUnauthorized } else { Reason::TaskUnauthorized };
            News::from_agent(TaskState::TaskError, reason, format!("On this agent, {denied}"))
        })
    }

    /// Has a container launched. A custom executor gets its token only now, so that no hook, store or session has it.
    pub(super) fn dispatch(&mut self, run: Run, mut launch: Launch) {
        if let Some(key) = &self.config.jwt_secret_key
            && self.contact(run).is_some()
        {
            let facts = &self.containers[&run].facts;
            let (framework, executor) = (facts.framework.to_string(), facts.executor_id.to_string());
            let token = key.sign(&Claims { framework, executor, container: facts.id.to_string() });
            launch.environment.retain(|(name, _)| name != TOKEN);
            launch.environment.push((TOKEN.into(), token));
        }
        self.effects.push(Effect::Container(Command::Launch(launch)));
    }

    /// Refuses a call of the executor API that comes with the token of an ended container.
    pub(crate) fn vouch(&self, caller: &Caller) -> Result<(), CallError> {
        Ok(self.bearer(caller).map(drop)?)
    }

    /// The executor whose token a caller has shown, if it has shown one. That of an ended container is refused.
    pub(super) fn bearer(&self, caller: &Caller) -> Result<Option<Run>, Denied> {
        let Some(Claims { framework, executor, container }) = caller.claims() else { return Ok(None) };
        let run = self.frameworks.get(framework.as_str()).and_then(|own| own.executors.get(executor.as_str()));
        match run.filter(|run| self.containers[run].facts.id.as_str() == container) {
            Some(run) => Ok(Some(*run)),
            None => Err(caller.refuse("use this token: its container does not run on this agent")),
        }
    }
}
