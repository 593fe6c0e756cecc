//! Questions and kills for tasks that may be on an agent that has not come back to this master yet. They are neither
//! answered nor dropped: they wait until the agent is back, or is given up.

use std::{collections::BTreeMap, time::Duration};

use mesolith_model::{AgentId, FrameworkId, Task, scheduler::Named};

use super::Master;

/// Beyond that many, a framework must ask again, as it must with Mesos.
const MOST_PER_FRAMEWORK: usize = 200_000;
/// No task has a longer id.
const LONGEST_ID: usize = 255;

/// What a framework wants of a task.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wish {
    Answer,
    Kill(Option<Duration>),
}

type Wishes = BTreeMap<(FrameworkId, String), Wish>;

#[derive(Debug, Default)]
pub(super) struct Doubts {
    by_agent: BTreeMap<String, Wishes>,
    /// The call has named no agent.
    anywhere: Wishes,
    counts: BTreeMap<FrameworkId, usize>,
}

impl Master {
    /// Whether a task that the master does not have may still turn up.
    pub(super) fn is_in_doubt(&self, framework: &FrameworkId, named: &Named) -> bool {
        let (entry, id) = (&self.frameworks[framework], named.task.as_str());
        let may_return = match &named.agent {
            Some(agent) => self.roll.absent.contains_key(agent.as_str()),
            None => !self.roll.absent.is_empty() && entry.unreachable.get(id).is_none(),
        };
        may_return && id.len() <= LONGEST_ID && !entry.tasks.contains_key(id) && !entry.waiting.contains_key(id)
    }

    pub(super) fn defer(&mut self, framework: &FrameworkId, Named { task, agent }: Named, wish: Wish) {
        let count = self.doubts.counts.entry(framework.clone()).or_default();
        let wishes = agent.map_or(&mut self.doubts.anywhere, |agent| self.doubts.by_agent.entry(agent).or_default());
        let key = (framework.clone(), task);
        match wishes.get_mut(&key) {
            Some(earlier @ Wish::Answer) => *earlier = wish,
            None if *count < MOST_PER_FRAMEWORK => {
                *count += 1;
                wishes.insert(key, wish);
            }
            Some(Wish::Kill(_)) | None => {}
        }
    }

    /// Moves the wish for a task that has turned up to its agent, whose registration is about to resolve it.
    pub(super) fn locate_doubt(&mut self, task: &Task) {
        if !self.doubts.anywhere.is_empty()
            && let Some(wish) = self.doubts.anywhere.remove(&(task.framework_id.clone(), task.id.to_string()))
        {
            let named = Named { task: task.id.to_string(), agent: Some(task.agent_id.to_string()) };
            self.doubts.counts.entry(task.framework_id.clone()).and_modify(|count| *count -= 1);
            self.defer(&task.framework_id, named, wish);
        }
    }

    /// An agent is no longer absent.
    pub(super) fn resolve_doubts(&mut self, agent: &AgentId) {
        for ((framework, task), wish) in self.doubts.by_agent.remove(agent.as_str()).unwrap_or_default() {
            self.grant(&framework, Named { task, agent: Some(agent.to_string()) }, wish);
        }
        if self.roll.absent.is_empty() {
            // A kill that no returning agent has claimed must not hit a newer task with the same id.
            for (framework, task) in std::mem::take(&mut self.doubts).anywhere.into_keys() {
                self.grant(&framework, Named { task, agent: None }, Wish::Answer);
            }
        }
    }

    fn grant(&mut self, framework: &FrameworkId, named: Named, wish: Wish) {
        match wish {
            _ if !self.frameworks.contains_key(framework) => {}
            Wish::Answer => _ = self.reconcile(framework, vec![named]),
            Wish::Kill(grace_period) => _ = self.kill(framework, named, grace_period),
        }
    }
}
