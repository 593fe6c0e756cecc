//! The messages of the protocol. Where a type has the bytes of one in the v1 API, it is that one.
//!
//! An enum is its number. No type here holds itself, so nesting is bounded by the checks of the v1 types.

#[macro_use]
mod codec;
mod executors;
mod sasl;
mod schedulers;
mod shared;
#[cfg(test)]
mod tests;

use mesolith_model::Invalid;

pub use self::{executors::*, sasl::*, schedulers::*, shared::*};

/// A message of the v0 protocol.
pub trait Message: Sized {
    /// Its full name, which ends the path that it is posted to.
    const NAME: &str;

    /// Reads it. A missing required field, and a message that would take too much memory, are faults.
    fn decode(bytes: &[u8]) -> Result<Self, Invalid>;

    /// Its protobuf bytes.
    fn encode(&self) -> Vec<u8>;
}
