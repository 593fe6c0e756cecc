//! The agent leaves the cluster: it ends all that it runs, tells frameworks nothing more, and dials no master.

use mesolith_model::Format;
use mesolith_runtime::Time;
use mesolith_wire::link::{self, to_master::Message};

use super::{Agent, Effect};

impl Agent {
    /// Tells the master to remove the agent. Its next start registers as a new one.
    pub fn leave(&mut self, now: Time) {
        self.now = now;
        if self.departure.is_none() {
            self.report(Message::Leave(link::Leave {}));
            self.depart("it was asked to leave".into(), true);
        }
    }

    /// Why it is leaving, if it is. It may stop once it [is closed](Self::is_closed).
    pub fn departure(&self) -> Option<&str> {
        self.departure.as_deref()
    }

    pub(super) fn depart(&mut self, cause: String, forgets_id: bool) {
        (self.departure, self.closing) = (Some(cause), true);
        if forgets_id {
            self.effects.push(Effect::Identify(self.config.info(None, Format::Refined).into()));
        }
        self.set_drain(None);
        self.abandon(&self.tasks.keys().chain(self.containers.keys()).copied().collect());
    }
}
