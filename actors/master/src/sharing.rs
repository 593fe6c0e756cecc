//! The settings that decide who may share the cluster, and how.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mesolith_model::{Domain, Invalid, Role, Weight};

/// Each field is the master's flag of the same name. The default restricts nothing.
#[derive(Clone, Debug)]
pub struct Sharing {
    /// The only roles that may be used, apart from `*`.
    pub roles: Option<BTreeSet<Role>>,
    /// The weights of roles for which the registry has none.
    pub weights: BTreeMap<Role, Weight>,
    /// Where the master stands.
    pub domain: Option<Domain>,
    /// Refuses agents that state no domain.
    pub require_agent_domain: bool,
    /// How long a framework may hold an offer that a needier one wants.
    pub offer_contention_timeout: Option<Duration>,
    /// Lets frameworks run tasks as root.
    pub root_submissions: bool,
}

impl Default for Sharing {
    fn default() -> Self {
        let (roles, weights, domain, require_agent_domain, offer_contention_timeout) = Default::default();
        Self { roles, weights, domain, require_agent_domain, offer_contention_timeout, root_submissions: true }
    }
}

impl Sharing {
    /// Checks a role against `--roles`.
    pub fn admit(&self, role: &Role) -> Result<(), Invalid> {
        match &self.roles {
            Some(roles) if !role.is_any() && !roles.contains(role) => {
                Err(Invalid(format!("the role {role} is not among the master's --roles")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn admit_agent(&self, domain: Option<&Domain>) -> Result<(), Invalid> {
        match domain {
            Some(_) if self.domain.is_none() => Err(Invalid(
                "the agent has a --domain and the master has none, so it cannot tell what is remote".into(),
            )),
            None if self.require_agent_domain => {
                Err(Invalid("the agent has no --domain, and the master has --require_agent_domain".into()))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_remote(&self, agent: Option<&Domain>) -> bool {
        agent.zip(self.domain.as_ref()).is_some_and(|(agent, master)| agent.region != master.region)
    }
}
