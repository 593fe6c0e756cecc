//! Providers make resources ready before a task or executor starts on them.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Format, Resource, ResourceProviderId, Resources, Run};
use mesolith_wire::v1::resource_provider::{
    Event,
    event::{PublishResources, Type},
};
use uuid::Uuid;

use super::{Manager, Timer};
use crate::{Effect, Report, call::wire_uuid};

/// The requests that await an answer.
#[derive(Debug, Default)]
pub(super) struct Publications {
    pub by_run: BTreeMap<Run, BTreeSet<(ResourceProviderId, Uuid)>>,
    pub by_request: BTreeMap<(ResourceProviderId, Uuid), Run>,
}

impl Manager {
    pub(super) fn publish(&mut self, run: Run, needed: &Resources, in_use: &Resources) {
        let providers = match self.providers_of(needed) {
            Ok(providers) if !providers.is_empty() => providers,
            outcome => return self.conclude(run, outcome.map(drop)),
        };
        self.deadlines.set(Timer::Publish(run), self.now + self.limits.publish_time);
        for id in providers {
            let (request, is_own) = ((self.new_uuid)(), |own: &Resource| own.provider() == Some(id.as_str()));
            // What the provider has taken from a running task must not make it refuse the next.
            let total = self.providers[&id].holdings.total();
            let mut all =
                once_each(&in_use.filter(is_own)).filter(|own| total.contains(&[own.clone()].into_iter().collect()));
            all += &needed.filter(is_own);
            let resources = once_each(&all).to_wire(Format::Refined, None);
            let publish_resources = Some(PublishResources { uuid: wire_uuid(request), resources });
            let r#type = Some(Type::PublishResources.into());
            self.notify(&id, Event { r#type, publish_resources, ..Default::default() });
            self.publications.by_run.entry(run).or_default().insert((id.clone(), request));
            self.publications.by_request.insert((id, request), run);
        }
    }

    /// A launch may have crossed the news that its resources are gone.
    fn providers_of(&self, needed: &Resources) -> Result<Vec<ResourceProviderId>, String> {
        let check = |name: &str| match self.providers.get_key_value(name) {
            Some((id, provider)) if provider.has_stated() => {
                let own = once_each(&needed.filter(|own| own.provider() == Some(name)));
                let lacks = || format!("The resource provider {id} no longer has {own}");
                provider.holdings.total().contains(&own).then(|| id.clone()).ok_or_else(lacks)
            }
            _ => Err(format!("The resource provider {name} is not connected")),
        };
        needed.iter().filter_map(Resource::provider).collect::<BTreeSet<_>>().into_iter().map(check).collect()
    }

    pub(super) fn published(&mut self, id: &ResourceProviderId, request: Uuid, succeeded: bool) -> Option<String> {
        let key = (id.clone(), request);
        let Some(run) = self.publications.by_request.remove(&key) else {
            return Some("No launch waits for this answer any more".into());
        };
        let open = self.publications.by_run.entry(run).or_default();
        open.remove(&key);
        if !succeeded {
            self.conclude(run, Err(format!("The resource provider {id} has failed to publish its resources")));
        } else if open.is_empty() {
            self.conclude(run, Ok(()));
        }
        None
    }

    pub(super) fn publication_is_overdue(&mut self, run: Run) {
        let Some((id, _)) = self.publications.by_run.get(&run).and_then(BTreeSet::first) else { return };
        let time = self.limits.publish_time;
        self.conclude(run, Err(format!("The resource provider {id} has not published its resources in {time:?}")));
    }

    pub(super) fn fail_publications_of(&mut self, id: &ResourceProviderId, cause: &str) {
        let own = (id.clone(), Uuid::nil())..=(id.clone(), Uuid::max());
        for run in self.publications.by_request.range(own).map(|(_, run)| *run).collect::<BTreeSet<_>>() {
            self.conclude(run, Err(format!("The resource provider {id} has not published its resources: {cause}")));
        }
    }

    fn conclude(&mut self, run: Run, outcome: Result<(), String>) {
        for request in self.publications.by_run.remove(&run).unwrap_or_default() {
            self.publications.by_request.remove(&request);
        }
        self.deadlines.cancel(&Timer::Publish(run));
        self.effects.push(Effect::Report(Report::Published { run, outcome }));
    }
}

/// A shared volume exists once, however many tasks hold it.
fn once_each(resources: &Resources) -> Resources {
    let mut shared = resources.shared().to_wire(Format::Refined, None);
    shared.dedup();
    let mut once = resources.clone().exclusive();
    once += &Resources::from_wire(&shared).expect("they were resources before");
    once
}
