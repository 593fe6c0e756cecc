//! Who a caller is, and what it may do. No I/O.
//!
//! A daemon has one [`Guard`]. It checks a secret against its [`Credentials`], and hands out a [`Caller`], which
//! answers for each [`Action`] by the [`Acls`] in force.
//!
//! ```
//! use mesolith_access::{Action, Guard, Policy};
//!
//! let acls = r#"{"run_tasks": [{"principals": {"type": "ANY"}, "users": {"values": ["web"]}}], "permissive": false}"#;
//! let guard = Guard::new([], Policy { acls: Some(acls.parse()?), ..Policy::default() });
//! let alice = guard.caller(Some("alice"));
//! assert!(alice.may(Action::RunTask, Some("web")));
//! assert!(!alice.may(Action::RunTask, Some("root")));
//! # Ok::<(), mesolith_model::Invalid>(())
//! ```

mod acls;
mod action;
mod caller;
mod credentials;
mod guard;
mod strict;
mod token;

pub use acls::Acls;
pub use action::Action;
pub use caller::{Caller, Denied};
pub use credentials::{Credential, Credentials};
pub use guard::{Guard, OwnCredential, Policy, Realm};
pub use token::{Claims, TokenKey};
