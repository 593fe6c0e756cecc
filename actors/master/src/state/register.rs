//! An agent registers. It owns the truth about what it runs, so the master's view is rebuilt from its account.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_allocator::{AgentKey, Change, Holding};
use mesolith_model::{AgentId, Invalid, Profile, Run, Task, TaskStateExt};
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{TaskState, task_status::Reason},
};
use tracing::{info, warn};

use super::{
    Effect, Master, Timer,
    agent::{AgentEntry, AgentFacts, Occupant, exclusive},
    events::{self, Verdict},
    framework::{Executor, Pending, holding_of},
    metrics::Counter,
    tasks::{abandon_order, kill_order},
};
use crate::{Registration, registration::HeldExecutor};

/// The comparison of an agent's account with what the master expected.
struct Audit {
    agent: AgentId,
    /// What the master knew, and the agent has not mentioned so far.
    expected: BTreeMap<Run, Occupant>,
    /// What the agent is ending already.
    abandoned: BTreeSet<Run>,
    was_unreachable: bool,
    used: Vec<Holding>,
    /// What it must be told to end.
    unwanted: Vec<Run>,
    /// Kills to repeat, since they may have been lost with the last link.
    kills: Vec<Message>,
}

impl Master {
    /// Takes the first message of a link. `link` must be a key that no other link has had.
    pub fn register(&mut self, link: AgentKey, registration: Result<Registration, Invalid>, now: Time) {
        self.now = now;
        match registration.and_then(|registration| Ok((self.identify(&registration)?, registration))) {
            Ok((id, registration)) => self.admit_agent(link, id, registration),
            Err(fault) => {
                warn!(%fault, "refused an agent");
                self.effects.push(Effect::Order(link, Message::Refused(link::Refused { reason: fault.0 })));
                self.effects.push(Effect::EndLink(link));
            }
        }
    }

    fn identify(&mut self, registration: &Registration) -> Result<AgentId, Invalid> {
        self.config.sharing.admit_agent(registration.domain.as_ref())?;
        if let Some(id) = &registration.id {
            if let Some(twin) =
                self.agents.get(id).filter(|twin| twin.connected && twin.facts.node != registration.node)
            {
                let address = twin.facts.node.address;
                return Err(Invalid(format!("the agent at {address} has the same id, {id}; was its work_dir copied?")));
            }
            self.counters.count(Counter::AgentReregistration);
            return Ok(id.clone());
        }
        self.counters.count(Counter::AgentRegistration);
        if let Some(old) = self.addresses.get(&registration.node).cloned() {
            self.replace_agent(&old);
        }
        loop {
            let id = AgentId::issue(self.id, self.serials.agent);
            self.serials.agent += 1;
            if !self.agents.contains_key(&id) {
                return Ok(id);
            }
        }
    }

    fn admit_agent(&mut self, key: AgentKey, id: AgentId, registration: Registration) {
        let Registration { node, total, ledger, attributes, domain, frameworks, tasks, executors, abandoned, .. } =
            registration;
        info!(agent = %id, address = %node.address, resources = %total, "an agent has registered");
        let old = self.detach_agent(&id);
        let registered = old.as_ref().map_or(self.now, |old| old.facts.registered);
        let reregistered = registration.id.is_some().then_some(self.now);
        self.addresses.insert(node.clone(), id.clone());
        self.links.insert(key, id.clone());
        self.deadlines.set(Timer::Ping(id.clone()), self.now + self.config.agent_ping_timeout);
        let remote = self.config.sharing.is_remote(domain.as_ref());
        let profile =
            Profile { hostname: node.hostname.clone(), attributes: attributes.clone(), domain: domain.clone() };
        let entry = AgentEntry {
            facts: AgentFacts {
                id: id.clone(),
                node,
                total: total.clone(),
                ledger,
                attributes,
                described: Default::default(),
                domain,
                registered,
                reregistered,
            }
            .into(),
            key,
            connected: true,
            missed_pings: 0,
            generation: 0,
            free: total.clone().exclusive(),
            offers: BTreeSet::new(),
            runs: BTreeMap::new(),
            waiting: BTreeMap::new(),
        };
        self.agents.insert(id.clone(), entry);

        let mut audit = Audit {
            agent: id.clone(),
            expected: old.map(|old| old.runs).unwrap_or_default(),
            abandoned,
            was_unreachable: self.unreachable.remove(&id).is_some(),
            used: Vec::new(),
            unwanted: Vec::new(),
            kills: Vec::new(),
        };
        let named: Vec<_> = frameworks.keys().cloned().collect();
        frameworks.into_iter().for_each(|(id, framework)| self.recover_framework(id, framework));
        executors.into_iter().for_each(|executor| self.audit_executor(&mut audit, executor));
        tasks.into_iter().for_each(|task| self.audit_task(&mut audit, task));
        self.write_off(&id, audit.expected);
        self.watch_claims(&id);

        if let Some(agent) = self.agents.get_mut(&id) {
            audit.used.iter().for_each(|holding| agent.free -= &holding.resources);
        }
        self.effects.push(Effect::Allocator(Change::AddAgent {
            key,
            id: id.clone(),
            profile: profile.into(),
            remote,
            total,
            used: audit.used,
        }));
        // These come first, so that the agent sends no update twice: it holds its updates until it is admitted.
        let current = named.iter().filter_map(|id| self.frameworks.get(id).filter(|own| own.stream().is_some()));
        let infos = current.map(|own| link::FrameworkSubscribed { framework: own.spec.info().clone() });
        let mut orders: Vec<_> = infos.map(Message::FrameworkSubscribed).collect();
        orders.extend((!audit.unwanted.is_empty()).then(|| abandon_order(&audit.unwanted)));
        orders.push(self.welcome(&id));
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
            drain: None,
        })
    }

    fn audit_executor(&mut self, audit: &mut Audit, HeldExecutor { run, framework, role, spec }: HeldExecutor) {
        self.expect_only(audit, run, &Occupant::Executor(framework.clone(), spec.id.clone()));
        let executor = Executor { run, agent: audit.agent.clone(), role, spec };
        let entry = self.frameworks.get(&framework);
        let known = entry.and_then(|entry| entry.executor(audit.agent.as_str(), executor.spec.id.as_str()));
        audit.used.push(executor.holding(&framework));
        if entry.is_none() || known.is_some_and(|known| known.run != run) || audit.is_given_up(run) {
            self.disown(audit, run, Some(executor.holding(&framework)));
        } else {
            audit.expected.remove(&run);
            self.add_executor(&framework, executor);
        }
    }

    fn audit_task(&mut self, audit: &mut Audit, mut task: Task) {
        let (run, framework) = (task.run, task.framework_id.clone());
        self.expect_only(audit, run, &Occupant::Task(framework.clone(), task.id.clone()));
        let holding = (!task.state.is_terminal()).then(|| holding_of(&task));
        audit.used.extend(holding.clone().map(exclusive));
        let given_up = audit.is_given_up(run);
        let Some(entry) = self.frameworks.get_mut(&framework).filter(|_| !given_up) else {
            return self.disown(audit, run, holding);
        };
        let is_reused = entry.waiting.contains_key(&task.id);
        match entry.tasks.get_mut(&task.id) {
            Some(known) if known.record.run == run && audit.expected.remove(&run).is_some() => {
                match known.pending {
                    Pending::Kill(grace_period) => audit.kills.push(kill_order(run, grace_period)),
                    Pending::LastAcknowledgement(_) if holding.is_some() => known.pending = Pending::Nothing,
                    _ => {}
                }
                let (before, occupant) = (known.record.state, Occupant::Task(framework, task.id.clone()));
                self.counters.tasks.shift(before, task.state);
                // Each daemon's hooks label its own record.
                task.set_labels(known.record.details().and_then(|details| details.labels.clone()));
                known.record = task.into();
                self.occupy(&audit.agent, run, occupant);
            }
            // The framework has used the id again.
            Some(_) => self.disown(audit, run, holding),
            None if is_reused => self.disown(audit, run, holding),
            None => {
                if entry.unreachable.remove(&task.id).is_some() || audit.was_unreachable {
                    let verdict =
                        Verdict::new(task.reported_state(), Reason::AgentReregistered, "The task's agent is back");
                    self.notify(&framework, events::update(verdict.status_of(&task, self.now)));
                }
                self.add_task(task);
            }
        }
    }

    /// Writes off what the master has under a run, if the agent has something else there.
    fn expect_only(&mut self, audit: &mut Audit, run: Run, stated: &Occupant) {
        if audit.expected.get(&run).is_some_and(|own| own != stated && !matches!(own, Occupant::Abandoned(_))) {
            self.write_off(&audit.agent, audit.expected.remove_entry(&run).into_iter().collect());
        }
    }

    fn disown(&mut self, audit: &mut Audit, run: Run, holding: Option<Holding>) {
        if !audit.abandoned.contains(&run) {
            audit.unwanted.push(run);
        }
        if let Some(occupant) = audit.expected.remove(&run) {
            self.write_off(&audit.agent, [(run, occupant)].into());
        }
        holding.into_iter().for_each(|holding| self.occupy(&audit.agent, run, Occupant::Abandoned(holding)));
    }

    /// Settles what the master expected on an agent that does not have it.
    fn write_off(&mut self, agent: &AgentId, missing: BTreeMap<Run, Occupant>) {
        for occupant in missing.into_values() {
            match occupant {
                Occupant::Task(framework, id) => {
                    let verdict = match self.frameworks[&framework].tasks[&id].record.state {
                        TaskState::TaskStaging => {
                            (TaskState::TaskDropped, "The launch was lost with the link to the agent")
                        }
                        _ => (TaskState::TaskGone, "The agent has registered again, and no longer has the task"),
                    };
                    self.retire_task(
                        &framework,
                        &id,
                        Some(&Verdict::new(verdict.0, Reason::Reconciliation, verdict.1)),
                    );
                }
                Occupant::Executor(framework, id) => {
                    self.remove_executor(&framework, agent, &id);
                    self.notify(&framework, events::failure(agent, Some(&id), None));
                }
                Occupant::Abandoned(_) => {}
            }
        }
    }
}

impl Audit {
    fn is_given_up(&self, run: Run) -> bool {
        self.abandoned.contains(&run) || matches!(self.expected.get(&run), Some(Occupant::Abandoned(_)))
    }
}
