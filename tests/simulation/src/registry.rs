//! The master's store. It commits batches in order, and a crash loses or keeps those that it has not confirmed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use mesolith_registry::Fact;

use crate::env::Env;

#[derive(Default)]
pub struct Registry {
    facts: BTreeMap<String, Fact>,
    uncommitted: VecDeque<(u64, Vec<Fact>)>,
    /// The agents and frameworks that it has ever held.
    entered: BTreeSet<String>,
}

impl Registry {
    pub fn submit(&mut self, ticket: u64, facts: Vec<Fact>) {
        self.uncommitted.push_back((ticket, facts));
    }

    pub fn is_writing(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    /// Commits one batch, and returns its ticket.
    pub fn commit(&mut self) -> Option<u64> {
        let (ticket, facts) = self.uncommitted.pop_front()?;
        for fact in facts {
            let (key, is_kept) = match &fact {
                Fact::Agent(id, record) => (id.to_string(), record.is_some()),
                Fact::Framework(id, record) => (id.to_string(), record.is_some()),
                Fact::Weight(role, _) => (format!("weight/{role}"), true),
                Fact::Quota(role, quota) => (format!("quota/{role}"), *quota != Default::default()),
                Fact::Maintenance(_) => ("maintenance".into(), true),
            };
            self.entered.insert(key.clone());
            _ = if is_kept { self.facts.insert(key, fact) } else { self.facts.remove(&key) };
        }
        Some(ticket)
    }

    pub fn crash(&mut self, env: &mut Env) {
        for _ in 0..env.rng.usize(..=self.uncommitted.len()) {
            env.note("the registry keeps an unconfirmed write");
            self.commit();
        }
        self.uncommitted.drain(..).for_each(|_| env.note("the registry loses a write"));
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.values()
    }

    pub fn assert_entered(&self, id: &str) {
        assert!(self.entered.contains(id), "{id} is told its id before the registry has it");
    }

    /// Those that are not removed.
    pub fn frameworks(&self) -> impl Iterator<Item = String> {
        self.facts().filter_map(|fact| match fact {
            Fact::Framework(id, Some(record)) if record.info.is_some() => Some(id.to_string()),
            _ => None,
        })
    }

    pub fn agents(&self) -> impl Iterator<Item = String> {
        self.facts().filter_map(|fact| if let Fact::Agent(id, _) = fact { Some(id.to_string()) } else { None })
    }
}
