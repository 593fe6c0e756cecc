//! One caller, and the answers that the rules have for it.

use std::{fmt, sync::Arc};

use mesolith_model::quoted;

use crate::{Action, Policy};

/// A principal, or a caller without one, with the policy that was in force when it was made. Whoever keeps one for
/// long asks [`Guard::caller`](crate::Guard::caller) again. The default has no principal, and may do everything.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    principal: Option<Arc<str>>,
    policy: Option<Arc<Policy>>,
}

/// Why a caller may not do something. It names the principal, the deed and the key in `--acls`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

impl Caller {
    pub(crate) fn new(principal: Option<&str>, policy: Arc<Policy>) -> Self {
        Self { principal: principal.map(Arc::from), policy: policy.acls.is_some().then_some(policy) }
    }

    /// Who it is.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }

    /// Whether it has no principal, and no rules bind it.
    pub fn is_default(&self) -> bool {
        self.principal.is_none() && self.policy.is_none()
    }

    /// Whether it may do `action` to `object`, which is the user, role, principal or path that the rules list. This
    /// is for filters: it logs nothing.
    pub fn may(&self, action: Action, object: Option<&str>) -> bool {
        self.acls().is_none_or(|acls| acls.allows(self.principal(), action, object))
    }

    /// Whether it may do `action` to every object.
    pub fn may_all(&self, action: Action) -> bool {
        self.acls().is_none_or(|acls| acls.allows_all(self.principal(), action))
    }

    /// Like [`may`](Self::may), for what is refused aloud. It logs the refusal.
    pub fn check(&self, action: Action, object: Option<&str>) -> Result<(), Denied> {
        if self.may(action, object) {
            return Ok(());
        }
        let (deed, key) = (action.row().deed, action.key());
        let deed = match object {
            Some(object) => format!("{deed} {}", quoted(object)),
            None if deed.ends_with("principal") || deed.ends_with("user") || deed.ends_with("role") => {
                format!("{deed} (none)")
            }
            None => deed.into(),
        };
        Err(self.refuse(format_args!("{deed}; see {key} in --acls")))
    }

    /// Logs that it "may not `deed`", for a refusal that no rule decides.
    pub fn refuse(&self, deed: impl fmt::Display) -> Denied {
        let denied = Denied(format!("{self} may not {deed}"));
        tracing::warn!(principal = self.principal(), "refused: {denied}");
        denied
    }

    fn acls(&self) -> Option<&crate::Acls> {
        self.policy.as_ref()?.acls.as_ref()
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.principal() {
            Some(principal) => write!(formatter, "the principal {}", quoted(principal)),
            None => formatter.write_str("a caller without a principal"),
        }
    }
}
