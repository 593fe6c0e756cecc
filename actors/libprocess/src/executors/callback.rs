//! What the agent stores of a driver, to know its messages by and to call it again.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use mesolith_model::executor::Standing;

use crate::{Peer, Pid, Post};

/// Its text is in the agent's store, so that must stay readable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Callback {
    pub pid: Pid,
    /// Where its messages come from.
    pub source: IpAddr,
    /// Where it sends them. A driver answers an invitation at the pid that this came from.
    pub agent: SocketAddr,
}

impl Callback {
    pub fn parse(text: &str) -> Option<Self> {
        let [pid, source, agent] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Self { pid: pid.parse().ok()?, source: source.parse().ok()?, agent: agent.parse().ok()? })
    }

    pub fn dial(&self, post: &Post) -> Peer {
        post.peer(&Pid::agent(self.agent), &self.pid, self.source)
    }

    pub fn tell(&self, post: &Post, message: &impl crate::Message) {
        post.tell(&Pid::agent(self.agent), &self.pid, self.source, message);
    }

    /// Whether it is the one that an executor has left.
    pub fn is_that_of(&self, standing: &Standing) -> bool {
        matches!(standing, Standing::Called { callback, .. } if *callback == self.to_string())
    }
}

impl fmt::Display for Callback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.pid, self.source, self.agent)
    }
}
