//! A master's time as the leader.

/// The actor's handle on its leadership.
#[derive(Clone, Default)]
pub(crate) struct Term;

impl Term {
    /// Whether this master is certain to be the leader now. The actor asks before every batch of effects.
    pub fn holds(&self) -> bool {
        true
    }

    /// Gives up, since the state cannot go on. The actor does nothing more afterwards.
    pub fn fail(&self, cause: &str) {
        panic!("{cause}");
    }
}
