//! Inverse offers ask the frameworks on a machine that is due for maintenance whether they can leave it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mesolith_model::{AgentId, FrameworkId, OfferId};
use mesolith_runtime::Time;
use mesolith_wire::v1::{
    self,
    allocator::{InverseOfferStatus, inverse_offer_status::Status},
};

use super::{Master, Timer, events};

/// What one framework has been told of one agent's maintenance.
#[derive(Debug)]
struct Notice {
    open: Option<OfferId>,
    answer: Status,
    time: Time,
}

#[derive(Debug, Default)]
pub(super) struct Notices {
    by_agent: BTreeMap<AgentId, BTreeMap<FrameworkId, Notice>>,
    open: BTreeMap<FrameworkId, BTreeMap<OfferId, v1::InverseOffer>>,
    /// The agents that have been looked at since they were scheduled.
    scheduled: BTreeSet<AgentId>,
}

impl Notices {
    pub fn statuses(&self) -> impl Iterator<Item = (&AgentId, InverseOfferStatus)> {
        self.by_agent.iter().flat_map(|(agent, notices)| {
            notices.iter().map(move |(framework, notice)| {
                let (framework_id, timestamp) = (framework.to_wire(), events::time_info(notice.time));
                (agent, InverseOfferStatus { status: notice.answer.into(), framework_id, timestamp })
            })
        })
    }

    pub fn open_to(&self, framework: &FrameworkId) -> Vec<v1::InverseOffer> {
        self.open.get(framework).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn timers(&self) -> impl Iterator<Item = Timer> {
        let pairs = self.by_agent.iter().flat_map(|(agent, own)| own.keys().map(move |framework| (agent, framework)));
        pairs.map(|(agent, framework)| Timer::Notice(agent.clone(), framework.clone()))
    }

    fn close(&mut self, framework: &FrameworkId, id: &str) -> Option<(AgentId, &mut Notice)> {
        let agent = self.open.get_mut(framework)?.remove(id)?.agent_id?;
        let notice = self.by_agent.get_mut(agent.value.as_str())?.get_mut(framework)?;
        notice.open = None;
        Some((AgentId::parse(&agent.value).ok()?, notice))
    }
}

impl Master {
    /// Has an agent looked at if it is scheduled, since a framework may have come to hold something on it.
    pub(super) fn watch_notices(&mut self, id: &AgentId) {
        if self.agents.get(id).is_some_and(|agent| agent.facts.unavailability.is_some()) {
            self.notices.scheduled.insert(id.clone());
            self.due.notices.insert(id.clone());
        }
    }

    /// Has all scheduled agents looked at, since a framework has subscribed.
    pub(super) fn watch_all_notices(&mut self) {
        self.due.notices.extend(self.notices.scheduled.iter().cloned());
    }

    pub(super) fn make_inverse_offers(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get(id).filter(|agent| agent.connected) else { return };
        let (Some(unavailability), url) = (agent.facts.unavailability, agent.facts.url()) else { return };
        let holders: BTreeSet<_> = self.holdings_on(agent).into_iter().map(|holding| holding.framework).collect();
        for framework in holders {
            let is_quiet = self.deadlines.get(&Timer::Notice(id.clone(), framework.clone())).is_some();
            if is_quiet || self.frameworks.get(&framework).is_none_or(|own| own.stream().is_none()) {
                continue;
            }
            let unanswered = Notice { open: None, answer: Status::Unknown, time: self.now };
            let notice =
                self.notices.by_agent.entry(id.clone()).or_default().entry(framework.clone()).or_insert(unanswered);
            if notice.open.is_some() {
                continue;
            }
            let offer_id = notice.open.insert(OfferId::issue(self.id, self.serials.offer)).clone();
            self.serials.offer += 1;
            let offer = v1::InverseOffer {
                id: offer_id.to_wire(),
                url: Some(url.clone()),
                framework_id: framework.to_wire(),
                agent_id: Some(id.to_wire()),
                unavailability,
                resources: Vec::new(),
            };
            self.notices.open.entry(framework.clone()).or_default().insert(offer_id, offer.clone());
            self.notify(&framework, events::inverse_offer(offer));
        }
    }

    /// An inverse offer that is gone already is no fault: its rescission may be on its way.
    pub(super) fn answer_inverse_offers(
        &mut self,
        framework: &FrameworkId,
        ids: &[String],
        accepted: bool,
        refusal: Duration,
    ) {
        let until = self.now + refusal.max(self.config.allocator.allocation_interval);
        for id in ids {
            if let Some((agent, notice)) = self.notices.close(framework, id) {
                (notice.answer, notice.time) = (if accepted { Status::Accept } else { Status::Decline }, self.now);
                self.deadlines.set(Timer::Notice(agent, framework.clone()), until);
            }
        }
    }

    pub(super) fn rescind_inverse_offers_on(&mut self, agent: &AgentId) {
        let notices = self.notices.by_agent.get(agent).into_iter().flatten();
        let open: Vec<_> =
            notices.filter_map(|(framework, own)| Some((framework.clone(), own.open.clone()?))).collect();
        for (framework, id) in open {
            self.notices.close(&framework, id.as_str());
            self.notify(&framework, events::rescind_inverse_offer(&id));
        }
    }

    /// Drops the inverse offers of a framework that has lost its stream. Its answers stay.
    pub(super) fn withdraw_inverse_offers(&mut self, framework: &FrameworkId) {
        for offer in self.notices.open_to(framework) {
            self.notices.close(framework, &offer.id.value);
        }
        self.notices.open.remove(framework);
    }

    pub(super) fn forget_notices_on(&mut self, agent: &AgentId) {
        self.rescind_inverse_offers_on(agent);
        self.notices.scheduled.remove(agent);
        for framework in self.notices.by_agent.remove(agent).unwrap_or_default().into_keys() {
            self.deadlines.cancel(&Timer::Notice(agent.clone(), framework));
        }
    }

    pub(super) fn forget_notices_to(&mut self, framework: &FrameworkId) {
        for (agent, notices) in &mut self.notices.by_agent {
            if notices.remove(framework).is_some() {
                self.deadlines.cancel(&Timer::Notice(agent.clone(), framework.clone()));
            }
        }
    }
}
