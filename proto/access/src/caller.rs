//! One caller, and the answers that the rules have for it.

use std::{fmt, sync::Arc};

use mesolith_model::{Invalid, Resource, quoted};

use crate::{Acls, Action, Claims, Policy};

/// A principal, or a caller without one, with the policy that was in force when it was made. Whoever keeps one for
/// long asks [`Guard::caller`](crate::Guard::caller) again. The default has no principal, and may do everything.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    principal: Option<Arc<str>>,
    policy: Option<Arc<Policy>>,
    bond: Option<Arc<Bond>>,
}

/// What binds a caller beside the daemon's own policy.
#[derive(Debug)]
enum Bond {
    /// It is an executor with a token. No rule gives it any right.
    Token(Claims),
    /// It comes through a master with these rules.
    Relay(Acls),
}

/// Why a caller may not do something. It names the principal, the deed and the key in `--acls`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

impl From<Denied> for mesolith_model::CallError {
    fn from(denied: Denied) -> Self {
        Self::Forbidden(denied.0)
    }
}

impl Caller {
    pub(crate) fn new(principal: Option<&str>, policy: Arc<Policy>) -> Self {
        Self { principal: principal.map(Arc::from), policy: policy.acls.is_some().then_some(policy), bond: None }
    }

    /// An executor that has shown its token. It [`may`](Self::may) do nothing, whatever the rules say.
    pub fn of_executor(claims: Claims) -> Self {
        Self { bond: Some(Bond::Token(claims).into()), ..Self::default() }
    }

    /// Those of its token, if it is an executor.
    pub fn claims(&self) -> Option<&Claims> {
        if let Bond::Token(claims) = self.bond.as_deref()? { Some(claims) } else { None }
    }

    /// What the ACLs let it read, as text for [`bound_by`](Self::bound_by). `None` if they let it read all.
    pub fn rights(&self) -> Option<String> {
        self.acls()?.excerpt(self.principal())
    }

    /// The same caller, who also needs the [`rights`](Self::rights) that a master gives it.
    pub fn bound_by(self, rights: &str) -> Result<Self, Invalid> {
        let bond = Arc::new(Bond::Relay(rights.parse()?));
        Ok(Self { bond: self.bond.or(Some(bond)), ..self })
    }

    /// Who it is.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }

    /// Whether it has no principal, and no rules bind it.
    pub fn is_default(&self) -> bool {
        self.principal.is_none() && self.policy.is_none() && self.bond.is_none()
    }

    /// Whether it may do `action` to `object`, which is the user, role, principal or path that the rules list. This
    /// is for filters: it logs nothing.
    pub fn may(&self, action: Action, object: Option<&str>) -> bool {
        self.passes(|acls| acls.allows(self.principal(), action, object))
    }

    /// Whether it may do `action` to every object.
    pub fn may_all(&self, action: Action) -> bool {
        self.passes(|acls| acls.allows_all(self.principal(), action))
    }

    /// Whether it may see each role for which a resource is reserved.
    pub fn may_see(&self, resource: &Resource) -> bool {
        resource.reservations().iter().all(|own| self.may(Action::ViewRole, Some(own.role.as_str())))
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
        let is_allowed_here = || self.acls().is_none_or(|acls| acls.allows(self.principal(), action, object));
        Err(match self.bond.as_deref() {
            Some(Bond::Token(_)) => self.refuse(deed),
            Some(Bond::Relay(_)) if is_allowed_here() => {
                self.refuse(format_args!("{deed}; see {key} in the master's --acls"))
            }
            _ => self.refuse(format_args!("{deed}; see {key} in --acls")),
        })
    }

    /// Logs that it "may not `deed`", for a refusal that no rule decides.
    pub fn refuse(&self, deed: impl fmt::Display) -> Denied {
        let denied = Denied(format!("{self} may not {deed}"));
        tracing::warn!(principal = self.principal(), "refused: {denied}");
        denied
    }

    fn passes(&self, allows: impl Fn(&Acls) -> bool) -> bool {
        match self.bond.as_deref() {
            Some(Bond::Token(_)) => false,
            Some(Bond::Relay(acls)) if !allows(acls) => false,
            _ => self.acls().is_none_or(allows),
        }
    }

    fn acls(&self) -> Option<&Acls> {
        self.policy.as_ref()?.acls.as_ref()
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.principal(), self.claims()) {
            (Some(principal), _) => write!(formatter, "the principal {}", quoted(principal)),
            (None, Some(Claims { framework, executor, .. })) => {
                write!(formatter, "the executor {} of the framework {}", quoted(executor), quoted(framework))
            }
            (None, None) => formatter.write_str("a caller without a principal"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Guard;

    fn alice(hidden_user: &str) -> Caller {
        let rule = format!(r#"{{"principals": {{"type": "NONE"}}, "users": {{"values": ["{hidden_user}"]}}}}"#);
        let acls = Some(format!(r#"{{"view_tasks": [{rule}]}}"#).parse().unwrap());
        Guard::new([], Policy { acls, ..Policy::default() }).caller(Some("alice"))
    }

    #[test]
    fn a_token_gives_no_right_even_without_acls() {
        let caller = Caller::of_executor(Claims { framework: "f".into(), executor: "e".into(), container: "c".into() });
        let caller = caller.bound_by("{}").unwrap();
        assert!(!caller.is_default());
        assert!(Action::ALL.iter().all(|action| !caller.may(*action, None) && !caller.may_all(*action)));
        let denied = caller.check(Action::ViewFlags, None).unwrap_err();
        assert_eq!(denied.0, r#"the executor "e" of the framework "f" may not see the flags"#);
    }

    #[test]
    fn a_relayed_caller_needs_both_sets_of_rules_and_learns_which_has_refused() {
        let caller = alice("a").bound_by(&alice("m").rights().unwrap()).unwrap();
        let refusal = |user| caller.check(Action::ViewTask, Some(user)).err().map(|own| own.0);
        assert_eq!(refusal("other"), None);
        assert!(refusal("a").unwrap().ends_with("view_tasks in --acls"));
        assert!(refusal("m").unwrap().ends_with("view_tasks in the master's --acls"));
        assert!(Caller::default().rights().is_none() && alice("a").bound_by("[").is_err());
    }
}
