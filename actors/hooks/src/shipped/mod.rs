//! The Rust hooks that every binary has.

mod audit;
mod policy;
mod stamp;

use serde::de::DeserializeOwned;

pub use self::{audit::Audit, policy::Policy, stamp::Stamp};
use crate::Parameters;

/// One parameter, of which `expected` names the type for the error.
fn parameter<T: DeserializeOwned>(parameters: &Parameters, key: &str, expected: &str) -> Result<Option<T>, String> {
    let value = parameters.get(key).filter(|value| !value.is_null());
    value.map(T::deserialize).transpose().map_err(|_| format!("{key}: expected {expected}"))
}
