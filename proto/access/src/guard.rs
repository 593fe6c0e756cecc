//! The credentials and rules in force in a daemon.

use std::sync::{Arc, PoisonError, RwLock};

use crate::{Acls, Caller, Credential, Credentials};

/// A kind of caller, whose authentication one flag turns on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Realm {
    /// `--authenticate_http_readonly`: the pages.
    ReadOnly,
    /// `--authenticate_http_readwrite`: the operator API and the endpoints that change something.
    ReadWrite,
    /// `--authenticate_http_frameworks`: the scheduler API.
    Frameworks,
    /// `--authenticate_frameworks`: schedulers on the libprocess protocol.
    Drivers,
    /// `--authenticate_agents`: the link.
    Agents,
    /// `--authenticate_http_executors`: the executor API.
    Executors,
    /// `--authenticate_resource_providers`: the resource-provider API.
    Providers,
}

impl Realm {
    /// The flag that closes it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::ReadOnly => "authenticate_http_readonly",
            Self::ReadWrite => "authenticate_http_readwrite",
            Self::Frameworks => "authenticate_http_frameworks",
            Self::Drivers => "authenticate_frameworks",
            Self::Agents => "authenticate_agents",
            Self::Executors => "authenticate_http_executors",
            Self::Providers => "authenticate_resource_providers",
        }
    }

    /// One word for it.
    pub fn name(self) -> &'static str {
        if self == Self::Drivers { "drivers" } else { self.flag().rsplit('_').next().unwrap_or_default() }
    }
}

/// The credential that a daemon shows to another, if it has one. Clones share it, so that it can be reloaded.
#[derive(Clone, Debug, Default)]
pub struct OwnCredential(Arc<RwLock<Option<Credential>>>);

impl OwnCredential {
    /// Holds `credential`.
    pub fn new(credential: Option<Credential>) -> Self {
        Self(Arc::new(RwLock::new(credential)))
    }

    /// The one in force.
    pub fn get(&self) -> Option<Credential> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Puts another in force.
    pub fn replace(&self, credential: Option<Credential>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = credential;
    }
}

/// What SIGHUP reads again.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// `--credentials` or `--http_credentials`.
    pub credentials: Credentials,
    /// `--acls`. Without them, everybody may do everything.
    pub acls: Option<Acls>,
}

/// A daemon's doors and its policy. Clones share the policy. The default is open to all.
#[derive(Clone, Debug, Default)]
pub struct Guard(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    closed: Vec<Realm>,
    policy: RwLock<Arc<Policy>>,
}

impl Guard {
    /// Callers in the `closed` realms must authenticate.
    pub fn new(closed: impl IntoIterator<Item = Realm>, policy: Policy) -> Self {
        Self(Arc::new(Shared { closed: closed.into_iter().collect(), policy: RwLock::new(Arc::new(policy)) }))
    }

    /// Whether callers of this kind must authenticate.
    pub fn is_closed(&self, realm: Realm) -> bool {
        self.0.closed.contains(&realm)
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.0.policy.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Puts another in force, for all that is asked from now on.
    pub fn replace(&self, policy: Policy) {
        *self.0.policy.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(policy);
    }

    /// The caller that `credential` proves, if it is right.
    pub fn authenticate(&self, credential: &Credential) -> Option<Caller> {
        let policy = self.policy();
        policy.credentials.admit(credential).then(|| Caller::new(Some(credential.principal()), policy))
    }

    /// A caller whose principal is known already, or who has none, under the policy in force.
    pub fn caller(&self, principal: Option<&str>) -> Caller {
        Caller::new(principal, self.policy())
    }
}
