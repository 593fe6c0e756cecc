//! The stores of an agent and of its provider manager, and what a crash or a loss of power does to them.

use std::collections::{BTreeMap, VecDeque};

use mesolith_agent::{Effect, Stored};
use mesolith_model::Resources;
use mesolith_runtime::store::Write;

use crate::env::Env;

/// How many commits of the store of tasks a loss of power may undo.
const UNSYNCED: usize = 8;

/// A store that is written in the background, one transaction after another.
#[derive(Default)]
pub struct Store {
    pub rows: BTreeMap<Vec<u8>, Vec<u8>>,
    uncommitted: VecDeque<Vec<Write>>,
    /// For each of the last commits, the writes that undo it.
    undo: VecDeque<Vec<Write>>,
    submitted: u64,
}

impl Store {
    /// Returns the ticket.
    pub fn submit(&mut self, writes: Vec<Write>) -> u64 {
        self.uncommitted.push_back(writes);
        self.submitted += 1;
        self.submitted
    }

    pub fn is_writing(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    /// Commits some of the transactions, and returns the last ticket.
    pub fn commit(&mut self, env: &mut Env) -> Option<u64> {
        for _ in 0..=env.rng.choice(0..self.uncommitted.len())? {
            let undo = self.uncommitted.pop_front()?.into_iter().map(|write| self.write(write)).collect();
            self.undo.push_front(undo);
        }
        self.undo.truncate(UNSYNCED);
        Some(self.submitted - self.uncommitted.len() as u64)
    }

    fn write(&mut self, write: Write) -> Write {
        let (earlier, key) = match write {
            Write::Put(key, value) => (self.rows.insert(key.clone(), value), key),
            Write::Delete(key) => (self.rows.remove(&key), key),
        };
        match earlier {
            Some(value) => Write::Put(key, value),
            None => Write::Delete(key),
        }
    }

    fn crash(&mut self, [kept, lost]: [&'static str; 2], env: &mut Env) {
        if env.rng.bool() && self.commit(env).is_some() {
            env.note(kept);
        }
        self.uncommitted.drain(..).for_each(|_| env.note(lost));
        self.submitted = 0;
    }
}

#[derive(Default)]
pub struct Disk {
    /// Without the tasks.
    durable: Stored,
    pub tasks: Store,
    pub providers: Store,
    /// The agent's own resources as it has last stored them.
    pub total: Option<Resources>,
}

impl Disk {
    /// What an agent finds at its start. Only the first after a loss of power can tell that there was one.
    pub fn open(&mut self) -> Stored {
        let rebooted = std::mem::take(&mut self.durable.rebooted);
        Stored { durable: self.durable.durable.clone(), tasks: self.tasks.rows.clone(), rebooted }
    }

    /// Writes to the store that the agent waits for, and sees to the folders of volumes.
    pub fn settle(&mut self, effect: &Effect, host: usize, env: &mut Env) {
        self.durable.apply(effect);
        let Effect::Estate(stored) = effect else { return };
        self.total = Some(Resources::from_wire(&stored.estate.total).unwrap());
        for chore in &stored.chores {
            env.note("the folder of a volume is made or removed");
            let volume = chore.folder.rsplit(|byte| *byte == b'/').next().unwrap();
            env.oracle.assert_unused(host, &String::from_utf8_lossy(volume).into(), "made or removed");
        }
        self.durable
            .apply(&Effect::Estate(mesolith_wire::store::Estate { chores: Vec::new(), ..(**stored).clone() }.into()));
    }

    pub fn crash(&mut self, env: &mut Env) {
        self.tasks.crash(["an agent keeps an unconfirmed write", "an agent loses a write"], env);
        self.providers
            .crash(["a provider manager keeps an unconfirmed write", "a provider manager loses a write"], env);
    }

    pub fn lose_power(&mut self, env: &mut Env) {
        let undo = std::mem::take(&mut self.tasks.undo).into_iter().take(env.rng.usize(..=UNSYNCED));
        undo.flat_map(|writes| writes.into_iter().rev()).for_each(|write| _ = self.tasks.write(write));
        self.durable.rebooted = true;
    }
}
