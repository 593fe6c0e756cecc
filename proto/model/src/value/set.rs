//! Sets of names, such as devices.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use mesolith_wire::v1;

use super::bracketed;
use crate::{Invalid, invalid::refuse, quoted};

/// Distinct names, in order.
///
/// ```
/// let drives: mesolith_model::Set = "{sdb,sda}".parse()?;
/// assert_eq!(drives.to_string(), "{sda, sdb}");
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set(Arc<BTreeSet<Arc<str>>>);

impl Set {
    /// Refuses a name that occurs twice.
    pub fn new<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Self, Invalid> {
        let mut set = BTreeSet::new();
        for item in items {
            if !set.insert(item.into()) {
                refuse!("the set holds {} twice", quoted(item));
            }
        }
        Ok(Self(set.into()))
    }

    /// The set as a message.
    pub fn to_wire(&self) -> v1::value::Set {
        v1::value::Set { item: self.items().map(String::from).collect() }
    }

    /// The names, in order.
    pub fn items(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(AsRef::as_ref)
    }

    /// Whether every name of `other` is here.
    pub fn contains(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    /// The names of all the parts.
    pub fn union<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(Arc::new(parts.into_iter().flat_map(|part| part.0.iter().cloned()).collect()))
    }

    pub(crate) fn add(&mut self, other: &Self) {
        Arc::make_mut(&mut self.0).extend(other.0.iter().cloned());
    }

    pub(crate) fn remove(&mut self, other: &Self) {
        let own = Arc::make_mut(&mut self.0);
        for item in other.0.iter() {
            own.remove(item);
        }
    }
}

impl FromStr for Set {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match bracketed(text, '{', '}') {
            Some(items) => Self::new(items),
            None => refuse!("expected a set in braces, such as {{sda, sdb}}"),
        }
    }
}

impl fmt::Display for Set {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.items().collect::<Vec<_>>().join(", "))
    }
}
