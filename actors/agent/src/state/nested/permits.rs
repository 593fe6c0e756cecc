//! Who may make which call on a container. As in Mesos, the rules go by the user of the executor or command task that
//! it is, or lies within. An executor's token counts for its own container alone.

use mesolith_access::{Action, Caller, Denied};
use mesolith_model::{Run, quoted};

use super::{Address, Request};
use crate::state::Agent;

impl Agent {
    /// For any call but a launch.
    pub(crate) fn permit(&self, caller: &Caller, action: Action, address: &Address) -> Result<(), Denied> {
        let outermost = self.outermost(address);
        match self.bearer(caller)? {
            Some(own) if outermost != Some(own) => {
                Err(caller.refuse(format_args!("reach the container {address}, which is not within its own")))
            }
            Some(_) if action != Action::AttachInput => Ok(()),
            _ => caller.check(action, outermost.map(|run| self.user_of(run))),
        }
    }

    /// The user that counts is the one that it would run as, whether it names or inherits that.
    pub(crate) fn permit_launch(&self, caller: &Caller, request: &Request) -> Result<(), Denied> {
        let (under, as_user) = match request.is_session {
            true => (Action::LaunchSessionUnderUser, Action::LaunchSessionAsUser),
            false => (Action::LaunchNestedUnderUser, Action::LaunchNestedAsUser),
        };
        self.permit(caller, under, &request.address)?;
        let inherited = || {
            let parent = self.locate(&request.address.parent()?).ok()?;
            let framework = &self.containers[&self.outermost(&request.address)?].facts.framework;
            parent.login.user.or_else(|| Some(self.frameworks[framework].spec.info().user.clone()))
        };
        let user = request.program.user.clone().or_else(inherited);
        match (self.bearer(caller)?, user.as_deref()) {
            (Some(own), Some(user)) if self.config.switch_user && !self.has_user(own, user) => {
                let user = quoted(user);
                Err(caller.refuse(format_args!("launch a container as {user}, which is not its user or a task's")))
            }
            (Some(_), _) => Ok(()),
            (None, user) => caller.check(as_user, user),
        }
    }

    /// Whether an executor or one of its tasks has this user, which `run_tasks` has then allowed.
    fn has_user(&self, executor: Run, user: &str) -> bool {
        let mut tasks = self.containers[&executor].tasks.values();
        self.user_of(executor) == user || tasks.any(|task| self.user_of_task(*task) == user)
    }

    /// Also finds one that has ended, while containers within it are remembered.
    fn outermost(&self, address: &Address) -> Option<Run> {
        let remembered = || self.nested.within(address).next().map(|(_, own)| own.root);
        let run = self.processes.get(address.outermost()).copied().or_else(remembered)?;
        Some(self.containers[&run].pod().unwrap_or(run))
    }
}
