//! One round: each agent that has changed goes to the neediest members that will have it.

use mesolith_model::{Capability, Resources};
use mesolith_runtime::{Deadlines, Time};

use super::{Allocator, agent::Agent, members::MemberKey};
use crate::{AgentKey, Holding, Proposal};

impl Allocator {
    /// Ends the refusals that are due, and sets aside whatever can be offered now.
    pub fn round(&mut self, now: Time) -> Vec<Proposal> {
        self.dirty.extend(std::iter::from_fn(|| self.refusals.expire_next(now)));
        self.dirty.extend(std::iter::from_fn(|| self.resting.pop_due(now)));
        if std::mem::take(&mut self.new_demand) {
            // A newcomer has declined nothing, so it need not wait for the others' sake.
            self.resting = Deadlines::default();
            self.dirty = self.agents.keys().copied().collect();
        }
        self.shares.refresh();
        self.rounds += 1;

        let mut proposals = Vec::new();
        for key in std::mem::take(&mut self.dirty) {
            while let Some((member, resources)) = self.next_taker(key) {
                self.hold(key, member, &resources);
                let member = &self.members[member];
                let holding = Holding { framework: member.framework.clone(), role: member.role.clone(), resources };
                let agent = &self.agents[&key];
                proposals.push(Proposal { key, generation: agent.generation, agent: agent.id.clone(), holding });
            }
        }
        proposals
    }

    /// The first member in order of need that will have what the agent has free for its role.
    fn next_taker(&self, key: AgentKey) -> Option<(MemberKey, Resources)> {
        let agent = self.agents.get(&key).filter(|agent| agent.active && !agent.free.is_empty())?;
        if self.resting.get(&key).is_some() {
            return None;
        }
        self.shares.order().find_map(|(role, mut members)| {
            members.find_map(|member| {
                let framework = self.members[member].subscriber.as_ref()?;
                let resources = agent.free.filter(|resource| {
                    resource.is_available_to(role)
                        && (resource.reservations().len() < 2 || framework.can(Capability::ReservationRefinement))
                        && (!resource.is_revocable() || framework.can(Capability::RevocableResources))
                });
                self.will_have(member, key, agent, &resources).then_some((member, resources))
            })
        })
    }

    fn will_have(&self, key: MemberKey, agent_key: AgentKey, agent: &Agent, resources: &Resources) -> bool {
        let member = &self.members[key];
        let Some(framework) = &member.subscriber else { return false };
        let minimums = framework.minimums(&member.role).unwrap_or(&self.config.min_allocatable_resources);
        let hidden = self.config.filter_gpu_resources && agent.has_gpus && !framework.can(Capability::GpuResources);
        !resources.is_empty()
            && !hidden
            && (minimums.is_empty() || minimums.iter().any(|minimum| minimum.are_met_by(resources)))
            && !self.refusals.cover(agent_key, key, resources)
    }
}
