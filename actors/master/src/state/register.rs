//! An agent registers: it is turned away, or given an id and admitted with all that it holds.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_allocator::{AgentKey, Change, Holding};
use mesolith_model::{AgentId, FrameworkId, Invalid, Profile};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent::Message},
    registry::{self, agent::Standing},
    v1::{TaskState, task_status::Reason},
};
use tracing::{info, warn};

use super::{
    Effect, Master, Timer,
    agent::{AgentEntry, AgentFacts},
    audit::Audit,
    events::Verdict,
    loss::{Fate, dismissal},
    metrics::Counter,
    tasks::abandon_order,
};
use crate::Registration;

impl Master {
    /// Takes the first message of a link. Keys must rise in the order in which links are opened.
    pub fn register(&mut self, link: AgentKey, registration: Result<Registration, Invalid>, now: Time) {
        self.now = now;
        let refusal = match registration {
            Ok(registration) if self.is_overtaken(link, &registration) => {
                return self.effects.push(Effect::EndLink(link));
            }
            Ok(registration) => match self.objection(&registration) {
                Some(refusal) => refusal,
                None => return self.admit_agent(link, registration),
            },
            Err(fault) => refuse(fault),
        };
        if let Message::Refused(link::Refused { reason }) | Message::Shutdown(link::Shutdown { reason, .. }) = &refusal
        {
            warn!(reason, "refused an agent");
        }
        self.effects.extend([Effect::Order(link, refusal), Effect::EndLink(link)]);
    }

    /// Whether the agent has given this link up and registered on a later one, which makes this account stale.
    fn is_overtaken(&self, link: AgentKey, registration: &Registration) -> bool {
        let own = registration.id.as_ref().and_then(|id| self.agents.get(id)).map(|agent| &agent.key);
        own.into_iter().chain(self.roll.last_links.get(&registration.node)).any(|latest| *latest > link)
    }

    fn objection(&self, Registration { id, node, domain, revision, .. }: &Registration) -> Option<Message> {
        if let Some(id) = id.as_ref().filter(|id| self.roll.gone.get(*id).is_some()) {
            return Some(dismissal(*revision, format!("an operator has marked the agent {id} as gone"), true));
        }
        if self.maintenance.is_down(node) {
            return Some(dismissal(*revision, "the agent's machine is down for maintenance".into(), false));
        }
        if let Some(twin) = id.as_ref().and_then(|id| self.agents.get(id))
            && twin.connected
            && twin.facts.node != *node
        {
            let (address, id) = (twin.facts.node.address, &twin.facts.id);
            return Some(refuse(Invalid(format!(
                "the agent at {address} has the same id, {id}; was its work_dir copied?"
            ))));
        }
        self.config.sharing.admit_agent(domain.as_ref()).err().map(refuse)
    }

    fn identify(&mut self, registration: &Registration) -> AgentId {
        if let Some(id) = &registration.id {
            self.counters.count(Counter::AgentReregistration);
            return id.clone();
        }
        self.counters.count(Counter::AgentRegistration);
        if let Some(old) = self.addresses.get(&registration.node).cloned() {
            let message = format!("The agent {old} was removed: a new agent has registered at its address");
            self.remove_agent(&old, Fate::Replaced, message);
        }
        loop {
            let id = AgentId::issue(self.id, self.serials.agent);
            self.serials.agent += 1;
            if self.facts_of(id.as_str()).is_none() {
                return id;
            }
        }
    }

    /// The record of an agent that registers, which is stored if it differs from the earlier one.
    fn record_admission(&mut self, id: &AgentId, registration: &Registration) -> registry::Agent {
        let earlier = self.facts_of(id.as_str()).map(|facts| facts.record.clone());
        let admitted = earlier.as_ref().filter(|own| own.standing() == Standing::Admitted);
        let record = registry::Agent {
            standing: Standing::Admitted.into(),
            since: admitted.map_or(self.now.as_nanos(), |own| own.since),
            address: registration.node.to_wire(),
            ..earlier.clone().unwrap_or_default()
        };
        if earlier.as_ref() != Some(&record) {
            self.outbox.commit(Fact::Agent(id.clone(), Some(record.clone().into())));
        }
        record
    }

    fn admit_agent(&mut self, key: AgentKey, registration: Registration) {
        let id = self.identify(&registration);
        let record = self.record_admission(&id, &registration);
        let Registration { node, stated, total, ledger, attributes, domain, revision, providers, .. } = registration;
        let principal = registration.principal;
        info!(agent = %id, address = %node.address, principal, resources = %total, "an agent has registered");
        self.pong(&id);
        self.take_absent(&id);
        let (old, unreachable) = (self.detach_agent(&id), self.roll.unreachable.remove(&id));
        let mut facts = AgentFacts {
            stated,
            total,
            ledger,
            attributes,
            domain,
            speaks_tls: registration.speaks_tls,
            registered: old.as_ref().map_or(self.now, |old| old.facts.registered),
            reregistered: registration.id.is_some().then_some(self.now),
            unavailability: self.maintenance.unavailability(&node),
            ..AgentFacts::of_record(id.clone(), node, record)
        };
        providers.into_iter().for_each(|provider| facts.add_provider(provider));
        self.attach_agent(key, facts, revision);

        let mut audit = Audit {
            agent: id.clone(),
            expected: old.map(|old| old.runs).unwrap_or_default(),
            abandoned: registration.abandoned,
            stranded: unreachable.map(|own| own.stranded),
            was_dismissed: self.roll.dismissed.remove(&id).is_some(),
            unwanted: Vec::new(),
            kills: Vec::new(),
        };
        let (named, before_audit) = (registration.frameworks.keys().cloned().collect(), self.effects.len());
        registration.frameworks.into_iter().for_each(|(id, framework)| self.recover_framework(id, framework));
        registration.executors.into_iter().for_each(|executor| self.audit_executor(&mut audit, executor));
        registration.tasks.into_iter().for_each(|task| self.audit_task(&mut audit, task));
        self.write_off(&id, std::mem::take(&mut audit.expected));
        let verdict =
            Verdict::new(TaskState::TaskGone, Reason::AgentReregistered, "The task's agent is back without it");
        self.settle_unreachable_tasks(&id, audit.stranded.take().unwrap_or_default().tasks, &verdict);
        self.audit_operations(&id, registration.operations);
        self.take_stock(&id);

        // Operators must hear of an agent before they hear of its tasks.
        let audited = self.effects.split_off(before_audit);
        self.publish_agent(&id);
        self.effects.extend(audited);
        self.start_offering(&id);
        self.greet(key, named, audit);
        self.resolve_doubts(&id);
    }

    fn attach_agent(&mut self, key: AgentKey, facts: AgentFacts, revision: u32) {
        let id = facts.id.clone();
        self.addresses.insert(facts.node.clone(), id.clone());
        self.links.insert(key, id.clone());
        self.roll.last_links.insert(facts.node.clone(), key);
        self.deadlines.set(Timer::Ping(id.clone()), self.now + self.config.agent_ping_timeout);
        let entry = AgentEntry {
            facts: facts.into(),
            key,
            connected: true,
            revision,
            missed_pings: 0,
            generation: 0,
            free: Default::default(),
            has_withdrawn: false,
            hidden: BTreeSet::new(),
            offers: BTreeSet::new(),
            runs: BTreeMap::new(),
            waiting: BTreeMap::new(),
            referrals: BTreeMap::new(),
        };
        self.agents.insert(id, entry);
    }

    fn start_offering(&mut self, id: &AgentId) {
        let agent @ AgentEntry { key, facts, .. } = &self.agents[id];
        let (hostname, attributes) = (facts.node.hostname.clone(), facts.attributes.clone());
        let addition = Change::AddAgent {
            key: *key,
            id: id.clone(),
            profile: Profile { hostname, attributes, domain: facts.domain.clone() }.into(),
            remote: self.config.sharing.is_remote(facts.domain.as_ref()),
            total: facts.total.clone(),
            used: by_holder(self.in_use_on(agent)),
        };
        let withholding = facts.record.deactivated().then_some(Change::Withhold(*key, true));
        self.effects.extend([addition].into_iter().chain(withholding).map(Effect::Allocator));
        self.watch_claims(id);
        self.watch_drain(id);
        self.watch_notices(id);
    }

    fn greet(&mut self, key: AgentKey, named: Vec<FrameworkId>, audit: Audit) {
        // These come first, so that the agent sends no update twice: it holds its updates until it is admitted.
        let current = named.iter().filter_map(|id| self.frameworks.get(id).filter(|own| own.stream().is_some()));
        let infos = current.map(|own| link::FrameworkSubscribed { framework: own.spec.info().clone() });
        let mut orders: Vec<_> = infos.map(Message::FrameworkSubscribed).collect();
        orders.extend((!audit.unwanted.is_empty()).then(|| abandon_order(&audit.unwanted)));
        orders.push(self.welcome(&audit.agent));
        self.effects.extend(orders.into_iter().chain(audit.kills).map(|order| Effect::Order(key, order)));
    }

    fn welcome(&self, id: &AgentId) -> Message {
        let patience =
            self.config.agent_ping_timeout.saturating_mul(self.config.max_agent_ping_timeouts.saturating_add(1));
        Message::Registered(link::Registered {
            agent_id: id.to_string(),
            master: self.info.clone(),
            patience_nanoseconds: patience.as_nanos().try_into().unwrap_or(u64::MAX),
            election: self.election,
            drain: self.agents[id].facts.draining(),
            authenticates_frameworks: self.config.relays_all_messages().then_some(true),
        })
    }
}

/// One holding for each framework and role, since the allocator reorders its queues for each.
fn by_holder(mut holdings: Vec<Holding>) -> Vec<Holding> {
    holdings.sort_by(|a, b| (&a.framework, &a.role).cmp(&(&b.framework, &b.role)));
    let merge = |same: &[Holding]| Holding {
        framework: same[0].framework.clone(),
        role: same[0].role.clone(),
        resources: same.iter().map(|holding| &holding.resources).sum(),
    };
    holdings.chunk_by(|a, b| (&a.framework, &a.role) == (&b.framework, &b.role)).map(merge).collect()
}

fn refuse(fault: Invalid) -> Message {
    Message::Refused(link::Refused { reason: fault.0 })
}
