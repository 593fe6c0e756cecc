//! Role names.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use crate::{Invalid, invalid::refuse, quoted};

const LONGEST: usize = 1024;
const DEEPEST: usize = 32;

/// The name under which frameworks get their share, such as `*`, `web` or `eng/web`.
///
/// ```
/// use mesolith_model::Role;
///
/// assert!(Role::parse("eng/web")?.is_within(&Role::parse("eng")?));
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Role(Arc<str>);

impl Role {
    /// Accepts `*`, or up to 32 names joined by slashes, of at most 1,024 bytes in all.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        if text.len() > LONGEST {
            refuse!("the role {} has {} bytes, and a role may have at most {LONGEST}", quoted(text), text.len());
        }
        if text.split('/').count() > DEEPEST {
            refuse!("the role {} has more than {DEEPEST} levels", quoted(text));
        }
        match text.split('/').find_map(fault).filter(|_| text != "*") {
            Some(fault) => refuse!("{} is not a valid role: {fault}", quoted(text)),
            None => Ok(Self(text.into())),
        }
    }

    /// The role `*`, for which nothing can be reserved.
    pub fn any() -> Self {
        Self("*".into())
    }

    /// Whether this is `*`.
    pub fn is_any(&self) -> bool {
        self.as_str() == "*"
    }

    /// Whether this is `ancestor` or lies beneath it.
    pub fn is_within(&self, ancestor: &Role) -> bool {
        self.0.strip_prefix(ancestor.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The name of the top-level role that this is or lies beneath.
    pub fn top(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(top, _)| top)
    }

    /// The roles above this one, from the top, and then this one.
    pub fn lineage(&self) -> impl Iterator<Item = Role> {
        self.0.match_indices('/').map(|(end, _)| Self(self.0[..end].into())).chain([self.clone()])
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn fault(part: &str) -> Option<&'static str> {
    match part {
        "" => Some("it is empty, or has a slash without a name on both sides"),
        "." | ".." | "*" => Some("no part of it may be \".\", \"..\" or \"*\""),
        _ if part.starts_with('-') => Some("no part of it may begin with a dash"),
        _ if part.bytes().any(|byte| byte == b' ' || byte.is_ascii_control()) => {
            Some("it holds a space or a control character")
        }
        _ => None,
    }
}

impl FromStr for Role {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text)
    }
}

impl Borrow<str> for Role {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl serde::Serialize for Role {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}
