//! A task is kept until its end is acknowledged, here and on its agent. A framework that does not acknowledge would
//! fill both, so it gets no offers while it is far behind.

use mesolith_allocator::Change;
use mesolith_model::FrameworkId;
use mesolith_wire::v1::TaskState::*;
use tracing::{info, warn};

use super::{Effect, Master, framework::FrameworkEntry};

/// Offers stop when more ended tasks than this await their acknowledgement, and resume at half of it.
pub(super) const MOST_UNACKNOWLEDGED: usize = 100_000;

impl FrameworkEntry {
    fn unacknowledged_ends(&self) -> usize {
        let live = [TaskStaging, TaskStarting, TaskRunning, TaskKilling].map(|state| self.tally.tasks.get(state));
        self.tasks.len().saturating_sub(live.iter().sum::<u64>() as usize)
    }
}

impl Master {
    /// Stops or resumes a framework's offers, after a task has ended or left.
    pub(super) fn review_arrears(&mut self, id: &FrameworkId) {
        let Some(entry) = self.frameworks.get_mut(id) else { return };
        let (count, most) = (entry.unacknowledged_ends(), self.most_unacknowledged);
        let is_behind = count > if entry.is_in_arrears { most / 2 } else { most };
        if std::mem::replace(&mut entry.is_in_arrears, is_behind) == is_behind {
            return;
        }
        let roles = entry.spec.roles().iter().filter(|role| is_behind || entry.wants_offers(role)).cloned().collect();
        if is_behind {
            let cause = format!("{count} ended tasks await their acknowledgement; offers resume at {}", most / 2);
            warn!(framework = %id, cause, "making no more offers to a framework");
            self.effects.push(Effect::Allocator(Change::Suppress(id.clone(), roles)));
            self.note_refused_operation(id, "OFFERS", None, cause);
        } else {
            info!(framework = %id, "a framework has caught up with its acknowledgements");
            self.effects.push(Effect::Allocator(Change::Revive(id.clone(), roles)));
        }
    }
}
