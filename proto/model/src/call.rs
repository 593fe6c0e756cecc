//! Checks that the calls of every API share.

use uuid::Uuid;

use crate::{Invalid, invalid::refuse};

/// The field of a call that its type demands.
pub(crate) fn payload<T>(field: Option<T>, kind: &str) -> Result<T, Invalid> {
    field.ok_or_else(|| Invalid(format!("a call of type {kind} needs the field '{}'", kind.to_lowercase())))
}

/// The type of a call, from the field as it came.
pub fn call_type<T: TryFrom<i32>>(number: Option<i32>) -> Result<T, Invalid> {
    let known = number.and_then(|number| T::try_from(number).ok());
    known.ok_or_else(|| Invalid("'type' is missing, or is no type of call that this API has".into()))
}

/// The uuid of a status update.
pub(crate) fn uuid(bytes: &[u8]) -> Result<Uuid, Invalid> {
    match Uuid::from_slice(bytes) {
        Ok(uuid) => Ok(uuid),
        Err(_) => refuse!("uuid: expected 16 bytes (in JSON, as base64), found {}", bytes.len()),
    }
}

/// Why a call is not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The call is wrong.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The call may be right, but asks for something that is not built.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The caller must subscribe first.
    #[error("{0}")]
    NotSubscribed(String),
    /// The caller may not do it.
    #[error("{0}")]
    Forbidden(String),
    /// The call is right, but what it needs is absent or in use.
    #[error("{0}")]
    Conflict(String),
    /// The daemon cannot take the call now, and may later.
    #[error("{0}")]
    Unavailable(String),
}

impl CallError {
    /// A call that is wrong for the stated reason.
    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid(Invalid(reason.into()))
    }
}
