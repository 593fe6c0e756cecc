//! What a keeper does once its agent is gone.

use std::{
    collections::HashSet,
    fs::File,
    time::{Duration, Instant},
};

use super::Keeper;

/// How often to look whether an agent has come.
const POLL: Duration = Duration::from_millis(250);

pub struct Orphaned {
    /// When an agent was last seen, until the recovery timeout has passed.
    agent_seen: Option<Instant>,
    look_at: Instant,
}

impl Orphaned {
    pub fn deadline(&self) -> Instant {
        self.look_at
    }
}

impl Keeper {
    pub(super) fn lose_agent(&mut self) {
        let now = Instant::now();
        self.orphaned = Some(Orphaned { agent_seen: Some(now), look_at: now + POLL });
        self.launches.all().iter().for_each(|container| self.cancel(container));
        let _ = self.journal.detached();
        self.kill_all(|run| !run.survives_agent);
        // Whoever reads the agent's log from a pipe waits for its last writer.
        if let Ok(null) = File::options().write(true).open("/dev/null") {
            let _ = rustix::stdio::dup2_stderr(null);
        }
    }

    pub(super) fn await_agent(&mut self, now: Instant) {
        let Some(orphaned) = self.orphaned.as_mut().filter(|orphaned| orphaned.look_at <= now) else { return };
        orphaned.look_at = now + POLL;
        let agent_is_here = self.presence.agent_is_here();
        if agent_is_here {
            orphaned.agent_seen = Some(now);
        }
        let timed_out = orphaned.agent_seen.take_if(|seen| !agent_is_here && now - *seen >= self.recovery_timeout);
        if self.containers.len() > self.children.len() {
            self.stop_following(agent_is_here);
        }
        if timed_out.is_some() {
            let _ = self.journal.expired();
            self.kill_all(|_| true);
        }
    }

    /// Lets go of the containers that are not its children and that another keeper looks after, so that keepers do not pile up.
    fn stop_following(&mut self, agent_is_here: bool) {
        let living = self.predecessors.living();
        let others = self.containers.extract_if(|_, run| {
            let is_child = run.keeper == self.identity && run.has_process();
            !is_child && run.survives_agent && (agent_is_here || living.contains(&run.keeper))
        });
        let released: HashSet<_> = others.map(|(id, _)| id).collect();
        released.iter().for_each(|id| self.closings.unnest(id));
        self.tree.release(&released);
        self.predecessors.release(&released);
    }
}
