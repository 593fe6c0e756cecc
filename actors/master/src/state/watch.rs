//! The changes that operators follow. They cost nothing while nobody does.

use std::sync::Arc;

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, Framework, FrameworkId, Task};
use mesolith_wire::v1::{self, TaskState};

use super::{
    Effect, Master,
    sight::user_of,
    snapshot::{AgentView, FrameworkView, Snapshot},
};

#[derive(Debug)]
pub(crate) enum Happening {
    /// All that came before, for the subscriber with this ticket.
    Snapshot(u64, Snapshot),
    TaskAdded(Arc<Task>, Option<Arc<Framework>>),
    TaskUpdated {
        spec: Option<Arc<Framework>>,
        /// The user that the task names.
        user: Option<String>,
        framework: FrameworkId,
        status: v1::TaskStatus,
        state: TaskState,
    },
    /// With what is in use on it. It comes again when the agent changes.
    AgentAdded(AgentView, Vec<Holding>),
    AgentRemoved(AgentId),
    FrameworkAdded(FrameworkView),
    FrameworkUpdated(FrameworkView),
    FrameworkRemoved(Arc<Framework>),
}

/// A change, for the operators' event stream.
#[derive(Clone, Debug)]
pub struct News(Arc<Happening>);

impl News {
    pub(crate) fn open(self) -> Option<Happening> {
        Arc::into_inner(self.0)
    }
}

impl PartialEq for News {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Master {
    /// Publishes a snapshot, and every change from now on.
    pub(crate) fn watch(&mut self, ticket: u64) {
        self.is_watched = true;
        self.publish(|master| Happening::Snapshot(ticket, master.snapshot()));
    }

    pub(crate) fn unwatch(&mut self) {
        self.is_watched = false;
    }

    pub(super) fn publish(&mut self, happening: impl FnOnce(&Self) -> Happening) {
        if self.is_watched {
            self.effects.push(Effect::Publish(News(happening(self).into())));
        }
    }

    pub(super) fn publish_status(&mut self, task: &Task, status: impl FnOnce(&Self) -> v1::TaskStatus) {
        let (framework, state) = (&task.framework_id, task.state);
        self.publish(|master| Happening::TaskUpdated {
            spec: master.spec_of(framework),
            user: user_of(task).map(String::from),
            framework: framework.clone(),
            status: status(master),
            state,
        });
    }

    pub(super) fn spec_of(&self, framework: &FrameworkId) -> Option<Arc<Framework>> {
        self.frameworks.get(framework).map(|entry| entry.spec.clone())
    }

    pub(super) fn publish_framework(&mut self, id: &FrameworkId, happening: fn(FrameworkView) -> Happening) {
        self.publish(|master| happening(master.view_of(&master.frameworks[id])));
    }

    pub(super) fn publish_agent(&mut self, id: &AgentId) {
        if self.agents.contains_key(id) {
            self.publish(|own| Happening::AgentAdded(own.agent_view(&own.agents[id]), own.in_use_on(&own.agents[id])));
        }
    }

    /// Has an agent published once, however often it changes before the next effects go out.
    pub(super) fn note_agent_changed(&mut self, id: &AgentId) {
        self.due.changed.extend(self.is_watched.then(|| id.clone()));
    }
}
