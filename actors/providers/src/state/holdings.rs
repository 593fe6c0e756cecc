//! The resources of one provider: what it has confirmed, and the operations that the master has applied ahead of it.

use std::collections::BTreeMap;

use mesolith_model::{Conversion, Format, FrameworkId, Invalid, Ledger, Resources};
use mesolith_wire::link;

#[derive(Clone, Debug, Default)]
pub(super) struct Estate {
    pub total: Resources,
    pub ledger: Ledger,
}

impl Estate {
    pub fn from_wire(wire: &link::Estate) -> Result<Self, Invalid> {
        let total = Resources::from_wire(&wire.total)?;
        Ok(Self { ledger: Ledger::from_wire(&wire.ledger, &total)?, total })
    }

    pub fn to_wire(&self) -> link::Estate {
        link::Estate { total: self.total.to_wire(Format::Refined, None), ledger: self.ledger.to_wire() }
    }

    /// Passes over a step that does not fit.
    fn take(&mut self, step: &Step) {
        if step.conversion.apply(&mut self.total) {
            self.ledger.record(&step.conversion, step.caller.as_ref(), step.time);
        }
    }
}

/// The effect of one operation.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub conversion: Conversion,
    pub caller: Option<FrameworkId>,
    pub time: u64,
    pub finished: bool,
}

#[derive(Debug, Default)]
pub(super) struct Holdings {
    /// The provider's last state, and the results of the operations that have finished since.
    pub settled: Estate,
    /// By the sequence of their operations: speculative ones that are pending, and finished ones that build on those.
    pub steps: BTreeMap<u64, Step>,
}

impl Holdings {
    /// What the master should have.
    pub fn view(&self) -> Estate {
        let mut view = self.settled.clone();
        self.steps.values().for_each(|step| view.take(step));
        view
    }

    /// The total of the [view](Self::view).
    pub fn total(&self) -> Resources {
        self.total_with(|_| true)
    }

    fn total_with(&self, counts: impl Fn(u64) -> bool) -> Resources {
        let mut total = self.settled.total.clone();
        let steps = self.steps.iter().filter(|(sequence, step)| step.finished || counts(**sequence));
        steps.for_each(|(_, step)| _ = step.conversion.apply(&mut total));
        total
    }

    /// Settles the finished steps that take nothing from an earlier pending one, and returns whether there were any.
    pub fn settle(&mut self) -> bool {
        let before = self.steps.len();
        while self.steps.values().any(|step| step.finished) {
            let (left, mut spare) = (self.steps.len(), self.settled.total.clone());
            self.steps.retain(|_, step| {
                if !step.finished {
                    spare -= &step.conversion.consumed;
                } else if step.conversion.apply(&mut spare) {
                    self.settled.take(step);
                    return false;
                }
                true
            });
            if self.steps.len() == left {
                break;
            }
        }
        self.steps.len() < before
    }

    /// Takes the resources of a state. The pending steps stay on top of them.
    ///
    /// Mesos lets a provider count the pending speculative operations that it lists, so `stated` may also be what is
    /// known already with those steps in it.
    pub fn restate(&mut self, stated: Resources, is_listed: impl Fn(u64) -> bool, now: u64) {
        if stated == self.total_with(is_listed) && stated != self.total_with(|_| false) {
            return;
        }
        // Only for the ledger, which learns from them who has made the new reservations.
        self.steps.values().filter(|step| step.finished).for_each(|step| self.settled.take(step));
        self.steps.retain(|_, step| !step.finished);
        self.settled.ledger.fit(&stated, now);
        self.settled.total = stated;
    }
}
