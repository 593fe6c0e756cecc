//! The latest statistics of an executor and of its tasks, and which of them the agent lacks.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
};

use crate::TaskId;

/// Why an export was not stored. The agent keeps the one before.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ExportRefusal {
    /// The task that it was for, or `None` for the executor itself.
    pub task_id: Option<TaskId>,
    /// The agent's HTTP status: 400 (not a JSON object, or not this executor's task), 413 (too large), 429 (too
    /// frequent) or 507 (the agent's store is full). `None` if the value could not be written as JSON.
    pub status: Option<u16>,
    /// The reason in words.
    pub explanation: String,
}

impl ExportRefusal {
    /// Whether the driver will send the latest value again by itself.
    pub fn will_retry(&self) -> bool {
        self.status == Some(429)
    }
}

impl fmt::Display for ExportRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.task_id {
            Some(task_id) => write!(f, "The statistics of task {} were refused: {}", task_id.value, self.explanation),
            None => write!(f, "The executor's statistics were refused: {}", self.explanation),
        }
    }
}

/// A task's id, or `None` for the executor.
pub(super) type Target = Option<String>;

/// JSON, or why a value gave none.
pub(super) type Document = Result<Arc<str>, String>;

#[derive(Debug)]
struct Entry {
    latest: Document,
    queued: bool,
    /// The status of the last refusal, while no success has followed it.
    refused: Option<Option<u16>>,
}

#[derive(Debug, Default)]
pub(super) struct Exports {
    entries: BTreeMap<Target, Entry>,
    /// The targets to send, oldest first. The first stays here while it is in flight.
    queue: VecDeque<Target>,
    /// Whether the first target's value has changed since it was handed out.
    overtaken: bool,
}

impl Exports {
    pub fn set(&mut self, target: Target, latest: Document) {
        self.overtaken |= self.queue.front() == Some(&target);
        let old = self.entries.remove(&target);
        if !old.as_ref().is_some_and(|entry| entry.queued) {
            self.queue.push_back(target.clone());
        }
        self.entries.insert(target, Entry { latest, queued: true, refused: old.and_then(|entry| entry.refused) });
    }

    /// What to send. Until [`Self::finish`], it stays the same target.
    pub fn next(&mut self) -> Option<(Target, Document)> {
        let target = self.queue.front()?;
        self.overtaken = false;
        Some((target.clone(), self.entries.get(target)?.latest.clone()))
    }

    /// Takes the outcome of [`Self::next`], and returns the refusal if it is news.
    pub fn finish(
        &mut self,
        refusal: Option<ExportRefusal>,
        is_active: impl Fn(&str) -> bool,
    ) -> Option<ExportRefusal> {
        let target = self.queue.pop_front()?;
        let entry = self.entries.get_mut(&target)?;
        let status = refusal.as_ref().map(|refusal| refusal.status);
        let is_news = std::mem::replace(&mut entry.refused, status) != status;
        entry.queued = self.overtaken || refusal.as_ref().is_some_and(ExportRefusal::will_retry);
        if entry.queued {
            self.queue.push_back(target);
        } else if !target.as_deref().is_none_or(is_active) {
            self.entries.remove(&target);
        }
        refusal.filter(|_| is_news)
    }

    /// Forgets a task that has ended, unless its last value is yet to be sent.
    pub fn retire(&mut self, task_id: &str) {
        let target = Some(task_id.to_owned());
        if self.entries.get(&target).is_some_and(|entry| !entry.queued) {
            self.entries.remove(&target);
        }
    }

    /// Queues every value, for an agent that may have lost them.
    pub fn queue_all(&mut self) {
        for (target, entry) in &mut self.entries {
            if !std::mem::replace(&mut entry.queued, true) {
                self.queue.push_back(target.clone());
            }
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.queue.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn refusal(status: u16) -> Option<ExportRefusal> {
        Some(ExportRefusal { task_id: None, status: Some(status), explanation: String::new() })
    }

    #[test]
    fn a_run_of_like_refusals_is_reported_once() {
        let mut exports = Exports::default();
        let reported = [refusal(413), refusal(413), refusal(507), None, refusal(507)].map(|outcome| {
            exports.set(None, Ok("{}".into()));
            assert!(exports.next().is_some());
            exports.finish(outcome, |_| true)
        });
        assert_eq!(reported, [refusal(413), None, refusal(507), None, refusal(507)]);
    }

    #[test]
    fn an_ended_task_is_forgotten_once_its_last_value_is_sent() {
        let mut exports = Exports::default();
        for (task, active) in [("sent before its end", true), ("sent after its end", false)] {
            exports.set(Some(task.into()), Ok("{}".into()));
            exports.retire(task);
            assert!(exports.next().is_some());
            exports.finish(None, |_| active);
        }
        exports.retire("sent before its end");
        assert!(exports.entries.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_agent_ends_up_with_the_latest_value_of_each_target(steps in vec((0..5_u8, 0..3_u8), 0..60)) {
            let (mut exports, mut flying) = (Exports::default(), None);
            let (mut latest, mut stored) = (BTreeMap::new(), BTreeMap::new());
            let drain = std::iter::repeat_n((2, 0), 10);
            for (number, (step, task)) in steps.into_iter().chain(drain).enumerate() {
                match (step, flying.take()) {
                    (0 | 1, unchanged) => {
                        let (target, value) = ((task > 0).then(|| task.to_string()), Ok(number.to_string().into()));
                        latest.insert(target.clone(), value.clone());
                        exports.set(target, value);
                        flying = unchanged;
                    }
                    (2 | 3, None) => flying = exports.next(),
                    (2, Some((target, value))) => {
                        stored.insert(target, value);
                        exports.finish(None, |_| true);
                    }
                    (3, Some(_)) => drop(exports.finish(refusal(429), |_| true)),
                    _ => {
                        stored.clear();
                        exports.queue_all();
                    }
                }
                prop_assert!(exports.queue.len() <= 3);
            }
            prop_assert!(exports.is_flushed());
            prop_assert_eq!(stored, latest);
        }
    }
}
