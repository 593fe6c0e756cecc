//! Stored before it is seen. The state changes at once, and what would tell anyone of it waits for the registry.

use std::collections::VecDeque;

use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::link::to_agent::Message;

use super::{Effect, Master};

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// The facts since effects were last taken. They are stored all or none.
    facts: Option<Vec<Fact>>,
    last_ticket: u64,
    stored: u64,
    /// The ticket that effects wait for.
    gate: u64,
    held: VecDeque<(u64, Effect)>,
}

impl Outbox {
    /// Stores facts that nothing waits for, and returns the ticket that will cover them.
    pub fn note_all(&mut self, facts: impl IntoIterator<Item = Fact>) -> u64 {
        self.facts.get_or_insert_default().extend(facts);
        self.last_ticket + 1
    }

    pub fn note(&mut self, fact: Fact) {
        self.note_all([fact]);
    }

    /// Stores a fact, and holds back all events and orders until that is done.
    pub fn commit(&mut self, fact: Fact) {
        self.gate = self.note_all([fact]);
    }

    /// Takes new effects, and returns those that may be carried out now.
    pub fn sort(&mut self, mut effects: Vec<Effect>) -> Vec<Effect> {
        if self.gate > self.stored || !self.held.is_empty() {
            let gate = self.gate;
            self.held.extend(effects.extract_if(.., |effect| is_visible(effect)).map(|effect| (gate, effect)));
            let free = self.held.partition_point(|(ticket, _)| *ticket <= self.stored);
            effects.extend(self.held.drain(..free).map(|(_, effect)| effect));
        }
        if let Some(facts) = self.facts.take() {
            self.last_ticket += 1;
            effects.push(Effect::Record(self.last_ticket, facts));
        }
        effects
    }
}

/// A ping tells nothing, and a slow registry must not make agents look silent.
fn is_visible(effect: &Effect) -> bool {
    !matches!(effect, Effect::Allocator(_) | Effect::Hook(_) | Effect::Fail(_) | Effect::Order(_, Message::Ping(_)))
}

impl Master {
    /// The ticket that the answer to a change must wait for, if what it rests on is not stored yet.
    pub fn awaited(&self) -> Option<u64> {
        Some(self.outbox.gate).filter(|gate| *gate > self.outbox.stored)
    }

    /// Takes the registry's word that all facts up to this ticket are stored.
    pub fn recorded(&mut self, ticket: u64, now: Time) {
        (self.now, self.outbox.stored) = (now, ticket);
        self.enforce_recorded(ticket);
    }
}
