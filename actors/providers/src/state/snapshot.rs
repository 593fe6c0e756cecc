//! What the endpoints show.

use mesolith_access::{Action, Caller};
use mesolith_model::{Format, Resources};
use mesolith_runtime::metrics::Metrics;
use mesolith_wire::{
    json::AsJson,
    v1::{self, agent::response::get_resource_providers::ResourceProvider},
};
use serde::{Serialize, Serializer};

use super::{Manager, members::Provider};

/// The manager's part of the agent's operator API.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// Those that are connected.
    pub providers: Vec<ResourceProvider>,
    /// Those that are pending or await an acknowledgement, the oldest first.
    pub operations: Vec<v1::Operation>,
    /// The resources of the connected providers.
    pub total: Resources,
}

/// The page `/providers`.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Roster {
    providers: Vec<Row>,
    /// The newest first.
    removed: Vec<String>,
}

impl Roster {
    pub fn shown_to(mut self, caller: &Caller) -> Self {
        if !caller.may_all(Action::ViewRole) {
            self.providers.iter_mut().for_each(|row| row.resources = row.resources.filter(|own| caller.may_see(own)));
        }
        if caller.may(Action::ViewProvider, None) { self } else { Self::default() }
    }
}

#[derive(Debug, Serialize)]
struct Row {
    id: String,
    r#type: String,
    name: String,
    state: &'static str,
    #[serde(serialize_with = "as_messages")]
    resources: Resources,
    pending_operations: usize,
    subscribed: f64,
}

fn as_messages<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(resources.to_wire(Format::Both, None).iter().map(AsJson))
}

impl Manager {
    /// The connected providers, and all operations.
    pub fn snapshot(&self) -> Snapshot {
        let offered = |own: &Provider| if own.has_stated() { own.holdings.total() } else { Resources::default() };
        let connected = self.providers.values().filter(|own| own.session.is_some());
        let connected: Vec<_> = connected.map(|own| (own, offered(own))).collect();
        let describe = |(provider, total): &(&Provider, Resources)| ResourceProvider {
            resource_provider_info: provider.info.clone(),
            total_resources: total.to_wire(Format::Both, None),
        };
        Snapshot {
            providers: connected.iter().map(describe).collect(),
            operations: self.operations_in_order(),
            total: connected.iter().map(|(_, total)| total).sum(),
        }
    }

    pub(crate) fn roster(&self) -> Roster {
        let providers = self.providers.iter().map(|(id, provider)| Row {
            id: id.to_string(),
            r#type: provider.info.r#type.clone(),
            name: provider.info.name.clone(),
            state: if provider.session.is_some() { "connected" } else { "disconnected" },
            resources: provider.holdings.total(),
            pending_operations: provider.pending.len(),
            subscribed: provider.subscribed.as_secs_f64(),
        });
        let removed = self.removed.in_order.values().rev().map(ToString::to_string).collect();
        Roster { providers: providers.collect(), removed }
    }

    /// The values under `resource_provider_manager/`.
    pub fn metrics(&self) -> Metrics {
        let (mut metrics, connected) = (Metrics::default(), self.streams.len());
        let name = |name| format!("resource_provider_manager/{name}");
        metrics.gauge(name("subscribed"), connected as f64);
        metrics.gauge(name("disconnected"), (self.providers.len() - connected) as f64);
        metrics.gauge(name("removed"), self.removed.by_id.len() as f64);
        metrics.gauge(name("operations"), self.operations.len() as f64);
        metrics.counter(name("events/subscribe"), self.subscriptions as f64);
        metrics.counter(name("events/disconnect"), (self.subscriptions - connected as u64) as f64);
        metrics
    }
}
