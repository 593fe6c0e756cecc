//! What one reader may see. Lists leave out the rest, while sums and counts still include it.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use mesolith_access::{Action, Caller};
use mesolith_model::{Framework, FrameworkId, Resource, Resources, Task};
use mesolith_wire::v1;

use super::{
    Master,
    snapshot::{Executor, FrameworkView, Snapshot},
};

/// A caller under the `view_*` rules. What it may see all of costs no look at a rule.
#[derive(Clone, Debug)]
pub(crate) struct Sight {
    pub caller: Caller,
    all_frameworks: bool,
    all_tasks: bool,
    all_executors: bool,
    all_roles: bool,
}

/// The ids of the frameworks that a reader may see, unless it may see all.
#[derive(Debug)]
pub(crate) struct SeenFrameworks(Option<BTreeSet<FrameworkId>>);

impl SeenFrameworks {
    pub fn has(&self, id: &str) -> bool {
        self.0.as_ref().is_none_or(|ids| ids.contains(id))
    }
}

impl From<Caller> for Sight {
    fn from(caller: Caller) -> Self {
        Self {
            all_frameworks: caller.may_all(Action::ViewFramework),
            all_tasks: caller.may_all(Action::ViewTask),
            all_executors: caller.may_all(Action::ViewExecutor),
            all_roles: caller.may_all(Action::ViewRole),
            caller,
        }
    }
}

impl Sight {
    pub fn sees_all_frameworks(&self) -> bool {
        self.all_frameworks
    }

    pub fn sees_all_roles(&self) -> bool {
        self.all_roles
    }

    pub fn sees_framework(&self, framework: &Framework) -> bool {
        self.all_frameworks || self.caller.may(Action::ViewFramework, Some(&framework.info().user))
    }

    /// `user` is the task's own. A task of a framework that is not known is seen only by those who see all.
    pub fn sees_task(&self, framework: Option<&Framework>, user: Option<&str>) -> bool {
        let Some(framework) = framework else { return self.all_frameworks && self.all_tasks };
        self.sees_framework(framework) && self.sees_user(framework, user)
    }

    fn sees_user(&self, framework: &Framework, user: Option<&str>) -> bool {
        self.all_tasks || self.caller.may(Action::ViewTask, user.or(Some(&framework.info().user)))
    }

    pub fn sees_role(&self, role: &str) -> bool {
        self.all_roles || self.caller.may(Action::ViewRole, Some(role))
    }

    pub fn sees_resource(&self, resource: &Resource) -> bool {
        resource.reservations().iter().all(|own| self.sees_role(own.role.as_str()))
    }

    /// Whether it sees every role that a resource, which has its `reservations`, is reserved for or allocated to.
    pub fn sees_message(&self, resource: &v1::Resource) -> bool {
        let allocated = resource.allocation_info.iter().map(|own| own.role());
        resource.reservations.iter().map(|own| own.role()).chain(allocated).all(|role| self.sees_role(role))
    }

    pub fn resources<'a>(&self, all: &'a Resources) -> Cow<'a, Resources> {
        if self.all_roles { Cow::Borrowed(all) } else { Cow::Owned(all.filter(|own| self.sees_resource(own))) }
    }

    pub fn conceal(&self, all: &mut Vec<v1::Resource>) {
        all.retain(|own| self.all_roles || self.sees_message(own));
    }

    pub fn messages(&self, mut all: Vec<v1::Resource>) -> Vec<v1::Resource> {
        self.conceal(&mut all);
        all
    }

    pub fn frameworks<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a FrameworkView> + Clone {
        snapshot.frameworks.iter().filter(|view| self.sees_framework(&view.spec))
    }

    pub fn completed<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a FrameworkView> + Clone {
        snapshot.completed.iter().map(Arc::as_ref).filter(|view| self.sees_framework(&view.spec))
    }

    /// From one of the lists of a framework that it sees.
    pub fn tasks<'a>(
        &'a self,
        view: &'a FrameworkView,
        all: &'a [Arc<Task>],
    ) -> impl Iterator<Item = &'a Task> + Clone {
        all.iter().map(Arc::as_ref).filter(|task| self.all_tasks || self.sees_user(&view.spec, user_of(task)))
    }

    /// Of a framework that it sees.
    pub fn executors<'a>(&'a self, view: &'a FrameworkView) -> impl Iterator<Item = &'a Executor> + Clone {
        view.executors.iter().map(Arc::as_ref).filter(|executor| {
            let user = || executor.spec.program.as_ref().and_then(|own| own.user.as_deref());
            self.all_executors || self.caller.may(Action::ViewExecutor, user().or(Some(&view.spec.info().user)))
        })
    }
}

/// The user that a task or its executor names.
pub(crate) fn user_of(task: &Task) -> Option<&str> {
    task.details()?.user.as_deref()
}

impl Master {
    pub(crate) fn seen_frameworks(&self, sight: &Sight) -> SeenFrameworks {
        let all = self.frameworks.values().map(|own| &own.spec).chain(self.completed.iter().map(|own| &own.0.spec));
        let ids = all.filter(|spec| sight.sees_framework(spec)).filter_map(|spec| spec.id().cloned());
        SeenFrameworks((!sight.all_frameworks).then(|| ids.collect()))
    }
}
