//! Stored before it is seen: holds effects back until the writes before them are committed. It does no I/O itself.

use std::collections::VecDeque;

use mesolith_runtime::store::Write;
use mesolith_stats::Change;

use crate::Effect;

/// Effects in order, each with the ticket of the last write before it.
#[derive(Debug, Default)]
pub struct Outbox {
    held: VecDeque<(u64, Effect)>,
    submitted: u64,
    committed: u64,
}

impl Outbox {
    /// Takes the effects of one step, and returns those for the store of statistics, which wait for nothing.
    ///
    /// `settle` must commit what survives a power loss, in one transaction. `submit` begins the writes to the store
    /// of tasks, and returns their ticket. After an error the agent must stop.
    pub fn take<E>(
        &mut self,
        effects: impl Iterator<Item = Effect>,
        settle: impl FnOnce(Vec<Effect>) -> Result<(), E>,
        submit: impl FnOnce(Vec<Write>) -> u64,
    ) -> Result<Vec<Change>, E> {
        let (mut writes, mut durable, mut changes, mut others) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Store(write) => writes.push(write),
                Effect::Stats(change) => changes.push(change),
                Effect::Identify(_) | Effect::Estate(_) | Effect::Persist(_) => durable.push(effect),
                other => others.push(other),
            }
        }
        if !durable.is_empty() {
            settle(durable).inspect_err(|_| self.held.clear())?;
        }
        if !writes.is_empty() {
            self.submitted = submit(writes);
        }
        self.held.extend(others.into_iter().map(|effect| (self.submitted, effect)));
        Ok(changes)
    }

    /// Takes the news that the writes up to this ticket are committed.
    pub fn committed(&mut self, ticket: u64) {
        self.committed = ticket;
    }

    /// The effects that may be carried out now. None of them stores anything.
    pub fn release(&mut self) -> Vec<Effect> {
        let ready = self.held.partition_point(|(ticket, _)| *ticket <= self.committed);
        self.held.drain(..ready).map(|(_, effect)| effect).collect()
    }

    /// What was meant for one link must not reach the next ahead of its registration.
    pub fn forget_link(&mut self) {
        self.held.retain(|(_, effect)| !matches!(effect, Effect::Report(_) | Effect::DropLink));
    }

    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_wait_for_the_writes_of_their_step_and_none_follows_a_write_that_failed() {
        let (write, other) = (Write::Delete(Vec::new()), Effect::Release("sandbox".into()));
        let mut outbox = Outbox::default();
        let step = [other.clone(), Effect::Store(write.clone()), Effect::DropLink];
        assert_eq!(outbox.take(step.into_iter(), |_| Err("unused"), |_| 1), Ok(vec![]));
        assert_eq!(outbox.release(), []);
        outbox.forget_link();
        outbox.committed(1);
        assert_eq!(outbox.release(), std::slice::from_ref(&other));

        assert_eq!(outbox.take([other, Effect::Persist(write)].into_iter(), |_| Err("full"), |_| 2), Err("full"));
        assert!(outbox.is_empty());
    }
}
