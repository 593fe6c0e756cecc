//! A framework changes what it has subscribed with: by UPDATE_FRAMEWORK, or by subscribing again.

use std::{collections::BTreeSet, sync::Arc};

use mesolith_allocator::Change;
use mesolith_model::{CallError, Constraints, FrameworkId, Invalid, scheduler::Subscription};
use mesolith_wire::link::{self, to_agent::Message};
use tracing::info;

use super::{Effect, Master, watch::Happening};

impl Master {
    /// UPDATE_FRAMEWORK, which applies whole or not at all.
    pub(super) fn update_framework(&mut self, id: &FrameworkId, mut new: Subscription) -> Result<(), CallError> {
        if self.vet(&mut new)? {
            return Err(CallError::invalid("framework_info: 'user' and 'checkpoint' cannot change"));
        }
        self.permit_framework(&new.framework)?;
        let differs = *self.frameworks[id].spec != new.framework;
        self.adopt(id, new);
        if differs {
            info!(framework = %id, principal = self.frameworks[id].spec.info().principal, "a framework has changed");
            self.tell_agents(id, Message::FrameworkUpdated);
            self.publish_framework(id, Happening::FrameworkUpdated);
        }
        Ok(())
    }

    /// Checks a subscription against `--roles`, and against the framework's earlier one if there is any. Puts the
    /// earlier `user` and `checkpoint` back, and returns whether that was needed.
    pub(super) fn vet(&self, Subscription { framework, .. }: &mut Subscription) -> Result<bool, Invalid> {
        framework.roles().iter().try_for_each(|role| self.config.sharing.admit(role))?;
        let Some(earlier) = framework.id().and_then(|id| self.frameworks.get(id)) else { return Ok(false) };
        if earlier.spec.info().principal != framework.info().principal {
            return Err(Invalid(format!("the framework {} cannot change its principal", earlier.id)));
        }
        Ok(framework.keep_fixed_fields(&earlier.spec))
    }

    /// Makes a vetted subscription that of a connected framework. Nothing else replaces a framework's description.
    pub(super) fn adopt(
        &mut self,
        id: &FrameworkId,
        Subscription { framework, suppressed, constraints }: Subscription,
    ) {
        let Some(entry) = self.frameworks.get_mut(id) else { return };
        let spec = Arc::new(framework);
        let earlier = std::mem::replace(&mut entry.spec, spec.clone());
        entry.constraints = Constraints::to_wire(&constraints).into();
        if earlier != spec {
            self.outbox.commit(entry.to_fact());
        }
        entry.stream_mut().into_iter().for_each(|own| (own.is_active, own.suppressed) = (true, suppressed.clone()));
        let mut void = Vec::new();
        if !earlier.roles().is_subset(spec.roles()) {
            let is_void = |offer: &&_| !spec.roles().contains(&self.offers[*offer].holding.role);
            void.extend(entry.offers.keys().filter(is_void).cloned());
        }
        let suppressed = if entry.is_in_arrears { spec.roles().clone() } else { suppressed };
        let change = Change::Activate { id: id.clone(), framework: spec, suppressed, constraints };
        self.effects.push(Effect::Allocator(change));
        void.iter().for_each(|offer| self.rescind(offer));
        self.review_claims(id);
    }

    /// Sends a framework's description to the agents that have something of it.
    pub(super) fn tell_agents(&mut self, id: &FrameworkId, order: fn(link::FrameworkSubscribed) -> Message) {
        let Some(entry) = self.frameworks.get(id) else { return };
        let spec = entry.spec.clone();
        let operating = self.operations.of(id).map(|(agent, _)| agent.clone());
        for agent in entry.runs().into_keys().chain(operating).collect::<BTreeSet<_>>() {
            self.order(&agent, order(link::FrameworkSubscribed { framework: spec.info().clone() }));
        }
    }
}
