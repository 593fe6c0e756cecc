//! A framework as the pages show it, and `/frameworks`.

use mesolith_model::{
    AgentId, ExecutorSpec, Framework, FrameworkId, OfferId, Resources, Role,
    legacy::{Each, Legacy},
};
use mesolith_runtime::{
    Time,
    http::{Form, Tasks},
};
use mesolith_wire::{json::AsJson, v1::scheduler::OfferConstraints};
use serde::Serialize;

use crate::{
    http::holdings,
    state::{
        sight::Sight,
        snapshot::{Executor, FrameworkView, Offer, Snapshot},
    },
};

pub(super) fn is_wanted(view: &FrameworkView, query: &Form) -> bool {
    query.admits("framework_id", view.spec.id().map_or("", FrameworkId::as_str))
}

pub(super) fn lists<'a>(snapshot: &'a Snapshot, sight: &'a Sight, query: &'a Form) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<F, C> {
        frameworks: F,
        completed_frameworks: C,
        unregistered_frameworks: [(); 0],
    }
    let (show, is_wanted) = (|view| framework(view, sight), |view: &&_| is_wanted(view, query));
    Page {
        frameworks: Each(sight.frameworks(snapshot).filter(is_wanted).map(show)),
        completed_frameworks: Each(sight.completed(snapshot).filter(is_wanted).map(show)),
        unregistered_frameworks: [],
    }
}

/// All but its lists.
pub(super) fn outline(view: &FrameworkView) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        #[serde(flatten)]
        info: Legacy<&'a Framework>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pid: Option<&'a str>,
        active: bool,
        connected: bool,
        recovered: bool,
        registered_time: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reregistered_time: Option<f64>,
        unregistered_time: f64,
        resources: Legacy<Resources>,
        used_resources: Legacy<Resources>,
        offered_resources: Legacy<Resources>,
    }
    let used = holdings::sum(holdings::in_use(view).map(|(_, share)| share));
    let offered = holdings::sum(holdings::offered(&view.offers));
    Page {
        info: Legacy(&view.spec),
        pid: view.address.as_deref(),
        active: view.active,
        connected: view.connected,
        recovered: view.recovered,
        registered_time: view.registered.as_secs_f64(),
        reregistered_time: view.reregistered.map(Time::as_secs_f64),
        unregistered_time: view.unregistered.map_or(0.0, Time::as_secs_f64),
        resources: Legacy([&used, &offered].into_iter().sum()),
        used_resources: Legacy(used),
        offered_resources: Legacy(offered),
    }
}

fn framework<'a>(view: &'a FrameworkView, sight: &'a Sight) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, F, T, O, E> {
        #[serde(flatten)]
        outline: F,
        offer_constraints: AsJson<'a, OfferConstraints>,
        tasks: T,
        unreachable_tasks: T,
        completed_tasks: T,
        offers: O,
        executors: E,
    }
    let tasks = |all| Tasks(sight.tasks(view, all));
    Page {
        outline: outline(view),
        offer_constraints: AsJson(&*view.constraints),
        tasks: tasks(&view.tasks),
        unreachable_tasks: tasks(&view.unreachable_tasks),
        completed_tasks: tasks(&view.completed_tasks),
        offers: Each(view.offers.iter().map(|own| offer(own))),
        executors: Each(sight.executors(view).map(executor)),
    }
}

fn offer(offer: &Offer) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        id: &'a OfferId,
        framework_id: &'a FrameworkId,
        slave_id: &'a AgentId,
        allocation_info: serde_json::Value,
        resources: Legacy<&'a Resources>,
    }
    Page {
        id: &offer.id,
        framework_id: &offer.holding.framework,
        slave_id: &offer.agent,
        allocation_info: serde_json::json!({"role": offer.holding.role}),
        resources: Legacy(&offer.holding.resources),
    }
}

fn executor(executor: &Executor) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        #[serde(flatten)]
        info: Legacy<&'a ExecutorSpec>,
        role: &'a Role,
        slave_id: &'a AgentId,
    }
    Page { info: Legacy(&executor.spec), role: &executor.role, slave_id: &executor.agent }
}
