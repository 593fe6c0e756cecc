//! The lists of the agent's GET_STATE and of its parts, written from a snapshot.

use std::{io, sync::Arc};

use mesolith_model::Task;
use mesolith_runtime::http::{Fields, listed};
use mesolith_wire::v1::agent::response::{get_executors::Executor, get_frameworks::Framework};

use crate::state::snapshot::{ContainerView, FrameworkView, Snapshot};

pub(super) type Listing = fn(&mut Fields, &Snapshot) -> io::Result<()>;

pub(super) fn state(fields: &mut Fields, snapshot: &Snapshot) -> io::Result<()> {
    let parts: [(_, Listing); 3] =
        [(("get_tasks", 1), tasks), (("get_executors", 2), executors), (("get_frameworks", 3), frameworks)];
    parts.into_iter().try_for_each(|(field, write)| fields.nest(field, |fields| write(fields, snapshot)))
}

/// Every container that is remembered, with its framework.
fn remembered(snapshot: &Snapshot) -> impl Iterator<Item = (&FrameworkView, &ContainerView)> {
    let frameworks = snapshot.frameworks.iter().chain(&snapshot.completed_frameworks);
    frameworks.flat_map(|own| own.containers.iter().chain(&own.completed).map(move |view| (own, &**view)))
}

pub(super) fn tasks(fields: &mut Fields, snapshot: &Snapshot) -> io::Result<()> {
    fields.list(("pending_tasks", 1), snapshot.frameworks.iter().flat_map(|own| listed::tasks(&own.pending_tasks)))?;
    let mut list = |field, pick: fn(&ContainerView) -> &[Arc<Task>]| {
        fields.list(field, remembered(snapshot).flat_map(|(_, view)| listed::tasks(pick(view))))
    };
    list(("queued_tasks", 2), |view| &view.queued_tasks)?;
    list(("launched_tasks", 3), |view| &view.tasks)?;
    list(("terminated_tasks", 4), |view| &view.terminated_tasks)?;
    list(("completed_tasks", 5), |view| &view.completed_tasks)
}

pub(super) fn executors(fields: &mut Fields, snapshot: &Snapshot) -> io::Result<()> {
    let those = |ended| {
        let views = remembered(snapshot).filter(move |(_, view)| view.ended == ended);
        views.map(|(framework, view)| Executor { executor_info: listed::executor(view.executor_info(&framework.spec)) })
    };
    fields.list(("executors", 1), those(false))?;
    fields.list(("completed_executors", 2), those(true))
}

pub(super) fn frameworks(fields: &mut Fields, snapshot: &Snapshot) -> io::Result<()> {
    let message = |view: &FrameworkView| Framework { framework_info: view.spec.info().clone() };
    fields.list(("frameworks", 1), snapshot.frameworks.iter().map(message))?;
    fields.list(("completed_frameworks", 2), snapshot.completed_frameworks.iter().map(message))
}
