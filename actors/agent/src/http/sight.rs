//! Takes out of a snapshot what its reader may not see.

use std::sync::Arc;

use mesolith_access::{Action, Caller};
use mesolith_model::{Framework, Task, named_resources};
use mesolith_wire::v1;

use crate::state::snapshot::{ContainerView, FrameworkView, Snapshot};

/// As in Mesos, an executor is hidden with its framework, and a task with its executor.
pub(super) fn narrow(snapshot: &mut Snapshot, caller: &Caller) {
    narrow_operations(&mut snapshot.operations, caller);
    if [Action::ViewFramework, Action::ViewExecutor, Action::ViewTask].into_iter().all(|own| caller.may_all(own)) {
        return;
    }
    for frameworks in [&mut snapshot.frameworks, &mut snapshot.completed_frameworks] {
        frameworks.retain(|own| caller.may(Action::ViewFramework, Some(&own.spec.info().user)));
        for FrameworkView { spec, pending_tasks, containers, completed } in frameworks {
            pending_tasks.retain(|task| shows(task, spec, caller));
            for views in [containers, completed] {
                views.retain(|view| caller.may(Action::ViewExecutor, Some(view.user(spec))));
                views.iter_mut().for_each(|view| narrow_tasks(view, spec, caller));
            }
        }
    }
}

fn narrow_tasks(view: &mut Arc<ContainerView>, framework: &Framework, caller: &Caller) {
    let ContainerView { queued_tasks, tasks, terminated_tasks, completed_tasks, .. } = Arc::make_mut(view);
    for tasks in [queued_tasks, tasks, terminated_tasks, completed_tasks] {
        tasks.retain(|task| shows(task, framework, caller));
    }
}

fn shows(task: &Task, framework: &Framework, caller: &Caller) -> bool {
    let named = task.details().and_then(|own| own.user.as_ref());
    caller.may(Action::ViewTask, Some(named.unwrap_or(&framework.info().user)))
}

/// The total stays whole. Whoever shows it by role must leave the hidden ones out.
pub(super) fn narrow_providers(snapshot: &mut mesolith_providers::Snapshot, caller: &Caller) {
    narrow_operations(&mut snapshot.operations, caller);
    snapshot.providers.retain(|_| caller.may(Action::ViewProvider, None));
    snapshot.providers.iter_mut().for_each(|own| narrow_resources(&mut own.total_resources, caller));
}

pub(super) fn narrow_resources(resources: &mut Vec<v1::Resource>, caller: &Caller) {
    resources.retain(|resource| has_visible_roles(resource, caller));
}

fn narrow_operations(operations: &mut Vec<v1::Operation>, caller: &Caller) {
    if !caller.may_all(Action::ViewRole) {
        operations.retain(|own| named_resources(&own.info).all(|resource| has_visible_roles(resource, caller)));
    }
}

fn has_visible_roles(resource: &v1::Resource, caller: &Caller) -> bool {
    let reserved = resource.reservations.iter().flat_map(|own| &own.role).chain(&resource.role);
    let mut roles =
        reserved.filter(|role| *role != "*").chain(resource.allocation_info.iter().flat_map(|own| &own.role));
    roles.all(|role| caller.may(Action::ViewRole, Some(role)))
}
