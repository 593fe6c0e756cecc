//! Runs a framework's members through the stages, and groups the agents by where they fall out.

use std::collections::BTreeMap;

use mesolith_model::{Name, Resources, Role};
use mesolith_runtime::Time;

use super::{
    Allocator,
    agent::Agent,
    members::MemberKey,
    stages::{ESSENTIAL, hidden},
};
use crate::{AgentKey, Cause, Example, Group, OpenOffer, Question, RoleExplanation};

const EXAMPLES: usize = 10;

struct Finding<'a> {
    cause: Cause,
    until: Option<Time>,
    offer: Option<&'a OpenOffer>,
}

impl Allocator {
    /// Says for each role what keeps each agent from the framework. It takes time in proportion to both.
    pub fn explain(&self, question: &Question) -> Vec<RoleExplanation> {
        let mut offers = BTreeMap::<_, Vec<_>>::new();
        question.offers.iter().for_each(|offer| offers.entry(offer.agent).or_default().push(offer));
        offers.values_mut().for_each(|offers| offers.sort_by_key(|offer| offer.made));
        let explain = |role: &Role| {
            let (member, mut groups) = (self.member(&question.framework, role), BTreeMap::<_, Group>::new());
            for (key, agent) in &self.agents {
                let Finding { cause, until, offer } = match member {
                    Some(member) => self.find_cause(member, *key, offers.get(key).map_or(&[], Vec::as_slice)),
                    None => Finding { cause: Cause::Disconnected, until: None, offer: None },
                };
                let group = groups.entry(cause).or_default();
                group.count += 1;
                if group.examples.len() < EXAMPLES {
                    let (hostname, free) = (agent.profile.hostname.clone(), agent.free.clone());
                    group.examples.push(Example {
                        agent: agent.id.clone(),
                        hostname,
                        free,
                        until,
                        offer: offer.cloned(),
                    });
                }
            }
            let share = member.map_or(0.0, |member| self.shares.share(self.members[member].node));
            RoleExplanation { role: role.clone(), share, groups }
        };
        question.roles.iter().map(explain).collect()
    }

    fn find_cause<'a>(&self, key: MemberKey, agent_key: AgentKey, offers: &[&'a OpenOffer]) -> Finding<'a> {
        let (member, agent) = (&self.members[key], &self.agents[&agent_key]);
        let is_own =
            |offer: &&OpenOffer| offer.holding.framework == member.framework && offer.holding.role == member.role;
        let obstacle = match self.judge(key, agent, &agent.free) {
            Ok(_) if self.paused => return Finding { cause: Cause::MasterRecovering, until: None, offer: None },
            Ok(_) => return Finding { cause: Cause::Pending, until: self.resting.get(&agent_key), offer: None },
            Err(obstacle) if obstacle.cause < Cause::InUse => {
                return Finding { cause: obstacle.cause, until: None, offer: None };
            }
            Err(obstacle) => obstacle,
        };
        // Would it be offered more, were the others' offers back?
        let (mut free, mut oldest) = (agent.free.clone(), None);
        for offer in offers.iter().copied().filter(|offer| !is_own(offer)) {
            let usable = offer.holding.resources.filter(|own| !own.is_shared() && own.is_available_to(&member.role));
            oldest = oldest.or((!usable.is_empty()).then_some(offer));
            free += &usable;
        }
        let obstacle = match oldest.map(|_| self.judge(key, agent, &free)) {
            Some(Ok(_)) => return Finding { cause: Cause::OfferedToOther, until: None, offer: oldest },
            Some(Err(lasting)) => lasting,
            None => obstacle,
        };
        match offers.iter().copied().find(is_own) {
            Some(own) if !obstacle.rationed => Finding { cause: Cause::Offered, until: None, offer: Some(own) },
            own if obstacle.cause == Cause::BelowMinimum => {
                Finding { cause: self.why_so_little(key, agent), until: None, offer: own }
            }
            own => Finding { cause: obstacle.cause, until: obstacle.until, offer: own },
        }
    }

    /// A busy agent nearly always has some ports or disk left, so "below the minimum" would seldom be the real cause.
    fn why_so_little(&self, key: MemberKey, agent: &Agent) -> Cause {
        let member = &self.members[key];
        let Some(terms) = &member.terms else { return Cause::Disconnected };
        let is_usable = |resources: &Resources, name: &Name| {
            resources.iter().any(|own| own.name() == name && hidden(member, terms, own).is_none())
        };
        let is_missing = |name: &&Name| !agent.total.quantity(name).is_zero() && !is_usable(&agent.free, name);
        match ESSENTIAL.iter().find(is_missing) {
            Some(name) if is_usable(&agent.total, name) => Cause::InUse,
            Some(name) => {
                let causes =
                    agent.total.iter().filter(|own| own.name() == name).filter_map(|own| hidden(member, terms, own));
                causes.max().unwrap_or(Cause::InUse)
            }
            None if agent.free.is_empty() && !agent.total.is_empty() => Cause::InUse,
            None => Cause::BelowMinimum,
        }
    }
}
