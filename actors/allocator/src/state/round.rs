//! One round: each agent that has changed goes to the neediest members that will have it.

use std::collections::BTreeSet;

use mesolith_model::{Name, Resources, Role};
use mesolith_runtime::Time;

use super::{Allocator, agent::Agent, members::MemberKey, stages::is_enough};
use crate::{AgentKey, Holding, Proposal};

/// Up to this many newcomers, or roles below their guarantees, are asked one by one; more, in the order of all.
/// A round over this many agents is brief.
const FEW: usize = 16;

/// Who may have an agent.
#[derive(Clone, Copy)]
pub(super) enum Candidates {
    All,
    /// The others have turned it down, and nothing has changed for them.
    Only(MemberKey),
}

impl Allocator {
    /// Ends the refusals that are due, and sets aside whatever can be offered now.
    pub fn round(&mut self, now: Time) -> Vec<Proposal> {
        if self.paused {
            return Vec::new();
        }
        self.rounds += 1;
        self.expire_refusals(now);
        let mut newcomers = if self.is_survey_due(now) { std::mem::take(&mut self.newcomers) } else { BTreeSet::new() };
        newcomers.retain(|key| self.members[*key].wanting);
        // A newcomer has declined nothing, so it need not wait for the others' sake.
        let rested = if newcomers.is_empty() { now } else { Time::from_nanos(u64::MAX) };
        self.dirty.extend(std::iter::from_fn(|| self.resting.pop_due(rested)));
        self.shares.refresh();

        let mut proposals = Vec::new();
        for (agent, heir) in std::mem::take(&mut self.heirs) {
            if let Some(heir) = self.member(&heir.0, &heir.1) {
                self.serve(agent, Candidates::Only(heir), &mut proposals);
            }
        }
        let dirty = std::mem::take(&mut self.dirty);
        let revisited = self.of_interest(&newcomers, &dirty);
        for (key, candidates) in dirty.into_iter().map(|key| (key, Candidates::All)).chain(revisited) {
            self.serve(key, candidates, &mut proposals);
        }
        self.serve_waitlist(&mut proposals);
        self.shares.clear_spent();
        proposals
    }

    /// A round over the agents that have changed, if they are few and nothing else but deadlines calls for one.
    pub fn brief_round(&mut self, now: Time) -> Option<Vec<Proposal>> {
        let is_long = self.dirty.len() > FEW || self.is_survey_due(now) || self.shares.is_stale();
        if is_long || self.paused || !self.heirs.is_empty() || self.is_waitlist_due() {
            return None;
        }
        self.rounds += 1;
        let mut proposals = Vec::new();
        while let Some(key) = self.dirty.pop_first() {
            self.serve(key, Candidates::All, &mut proposals);
        }
        self.shares.clear_spent();
        Some(proposals)
    }

    /// Whether a round would look at every agent, since a framework has subscribed or revived.
    pub fn is_survey_due(&self, now: Time) -> bool {
        !self.newcomers.is_empty() && self.next_survey <= now
    }

    /// Until then, such a framework is offered only the agents that change.
    pub fn put_off_surveys(&mut self, until: Time) {
        self.next_survey = until;
    }

    fn expire_refusals(&mut self, now: Time) {
        while let Some(key) = self.expiries.pop_due(now) {
            let next = self.agents.get_mut(&key).and_then(|agent| agent.refusals.expire(&mut self.members, now));
            next.into_iter().for_each(|next| self.expiries.set(key, next));
            self.dirty.insert(key);
        }
    }

    /// The agents that have not changed, and that a newcomer may want.
    fn of_interest(&self, newcomers: &BTreeSet<MemberKey>, dirty: &BTreeSet<AgentKey>) -> Vec<(AgentKey, Candidates)> {
        if newcomers.is_empty() {
            return Vec::new();
        }
        let candidates = |agent: &Agent| {
            if newcomers.len() > FEW {
                return Some(Candidates::All);
            }
            let may_want = |key: &&_| self.judge(**key, agent, &agent.free).err().is_none_or(|no| no.rationed);
            let mut interested = newcomers.iter().filter(may_want);
            let first = *interested.next()?;
            Some(if interested.next().is_some() { Candidates::All } else { Candidates::Only(first) })
        };
        let settled = self.agents.iter().filter(|(key, agent)| !agent.free.is_empty() && !dirty.contains(key));
        settled.filter_map(|(key, agent)| Some((*key, candidates(agent)?))).collect()
    }

    /// Hands out what one agent has free, until nobody will have the rest.
    pub(super) fn serve(&mut self, key: AgentKey, mut candidates: Candidates, proposals: &mut Vec<Proposal>) {
        if let Candidates::All = candidates {
            self.waitlist.agents.remove(&key);
        }
        let Some(agent) = self.agents.get(&key).filter(|agent| agent.active && !agent.free.is_empty()) else { return };
        if self.resting.get(&key).is_some() {
            return;
        }
        let unusable = agent.unusable_offers();
        for (member, amounts) in &unusable {
            self.shares.adjust(self.members[*member].node, |held| *held -= amounts);
        }
        loop {
            let (agent, mut rationed) = (&self.agents[&key], Vec::new());
            let Some((member, resources)) = self.next_taker(agent, candidates, &mut rationed) else {
                // The roles that were passed over as spent wait for it too.
                self.waitlist.agents.extend((self.shares.has_spent() && !agent.free.is_empty()).then_some(key));
                rationed.into_iter().for_each(|member| self.await_room(key, member));
                break;
            };
            let (generation, agent) = (agent.generation, agent.id.clone());
            self.hold(key, member, &resources, true);
            // What is left is a new question for the others.
            candidates = Candidates::All;
            let member = &self.members[member];
            let holding = Holding { framework: member.framework.clone(), role: member.role.clone(), resources };
            proposals.push(Proposal { key, generation, agent, holding });
        }
        for (member, amounts) in &unusable {
            self.shares.adjust(self.members[*member].node, |held| *held += amounts);
        }
    }

    /// The first member in order of need that will have something of the agent. Notes those that quota holds up.
    fn next_taker(
        &self,
        agent: &Agent,
        candidates: Candidates,
        rationed: &mut Vec<MemberKey>,
    ) -> Option<(MemberKey, Resources)> {
        if agent.free.is_empty() {
            return None;
        }
        let mut take = |member| self.offer_to(member, agent, rationed);
        if let Candidates::Only(member) = candidates {
            return take(member);
        }
        let (needy, budgets) = (self.quotas.needy(), self.quotas.budgets());
        let is_helped = |top: &str| {
            let lacks = |name| !budgets[top].unmet.get(name).is_zero();
            needy.contains(top) && agent.free.iter().any(|own| own.counts_toward_quota() && lacks(own.name()))
        };
        if agent.refusals.bind_all(&self.members, self.wanting, &agent.free) {
            return None;
        }
        if !self.tempts_strangers(agent) {
            let owners = || agent.free.iter().filter_map(|resource| resource.role()).map(Role::top);
            let entitled = self.shares.find_within(owners().filter(|top| is_helped(top)), &mut take);
            return entitled.or_else(|| self.shares.find_within(owners(), &mut take));
        }
        let entitled = match needy.len() {
            0 => None,
            1..=FEW => self.shares.find_within(needy.iter().map(Role::as_str).filter(|top| is_helped(top)), &mut take),
            _ => self.shares.find_where(|top, _| is_helped(top.as_str()), &mut take),
        };
        entitled.or_else(|| match self.shares.has_spent() {
            true => self.shares.find_where(self.passes_over_spent(agent), &mut take),
            false => self.shares.find(&mut take),
        })
    }

    pub(super) fn offer_to(
        &self,
        member: MemberKey,
        agent: &Agent,
        rationed: &mut Vec<MemberKey>,
    ) -> Option<(MemberKey, Resources)> {
        let verdict = self.judge(member, agent, &agent.free);
        rationed.extend(verdict.as_ref().is_err_and(|obstacle| obstacle.rationed).then_some(member));
        Some((member, verdict.ok()?.into_owned()))
    }

    /// A test that leaves out the roles whose every member the quota stage would turn down, as it did for an earlier
    /// agent of this round. It saves asking each of them about each idle agent.
    fn passes_over_spent<'a>(&'a self, agent: &'a Agent) -> impl Fn(&Role, Option<&Name>) -> bool {
        let holders = agent.held.iter().map(|held| &self.members[held.member].role);
        let insiders: BTreeSet<_> =
            agent.free.iter().filter_map(|own| own.role()).chain(holders).map(Role::top).collect();
        let is_plain = agent.free.iter().all(|own| !own.is_revocable());
        move |top, spent| {
            let is_free = |name| agent.free.iter().any(|own| own.name() == name && own.counts_toward_quota());
            !(is_plain && spent.is_some_and(is_free) && !insiders.contains(top.as_str()))
        }
    }

    /// Whether a role that has no reservation on the agent could want it. Most busy agents have only scraps left.
    fn tempts_strangers(&self, agent: &Agent) -> bool {
        let minimums = if self.own_minimums == 0 { &self.config.min_allocatable_resources[..] } else { &[] };
        match agent.free.iter().any(|resource| resource.role().is_some()) {
            true => is_enough(&agent.free.unreserved(), minimums),
            false => is_enough(&agent.free, minimums),
        }
    }
}
