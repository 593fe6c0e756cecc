//! The operations that were refused, which a framework may otherwise never hear of.

use mesolith_model::{AgentId, FrameworkId};
use mesolith_runtime::Time;

use super::Master;

/// Per framework.
const KEPT: usize = 20;
/// In bytes.
const LONGEST_CAUSE: usize = 1024;

/// An operation on an offer that was not carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Refused {
    /// When.
    pub time: Time,
    /// Its type, such as `RESERVE`.
    pub operation: &'static str,
    /// Where, if that is known.
    pub agent: Option<AgentId>,
    /// Why.
    pub cause: String,
}

impl Refused {
    /// Whether its cause names a task.
    pub(super) fn is_launch(&self) -> bool {
        matches!(self.operation, "LAUNCH" | "LAUNCH_GROUP")
    }
}

impl Master {
    /// Keeps a refusal for `/explain`.
    pub(super) fn note_refused_operation(
        &mut self,
        framework: &FrameworkId,
        operation: &'static str,
        agent: Option<&AgentId>,
        mut cause: String,
    ) {
        let Some(entry) = self.frameworks.get_mut(framework) else { return };
        if let Some((end, _)) = cause.char_indices().find(|(at, _)| *at >= LONGEST_CAUSE) {
            cause = format!("{}...", &cause[..end]);
        }
        if entry.refused.len() == KEPT {
            entry.refused.pop_front();
        }
        entry.refused.push_back(Refused { time: self.now, operation, agent: agent.cloned(), cause });
    }
}
