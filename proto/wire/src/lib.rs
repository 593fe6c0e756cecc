//! The Mesos v1 messages, their JSON dialect and RecordIO. This crate does no I/O.
//!
//! The types are generated from the files under `schema/`. Read a peer's bytes with [`Encoding::decode`]: prost's own
//! `decode` neither checks required fields nor bounds memory.
//!
//! ```
//! use mesolith_wire::{Encoding, v1::Filters};
//!
//! let decoded = Encoding::Json.decode::<Filters>(br#"{"refuse_second": 1}"#)?;
//! assert_eq!(decoded.ignored[0].to_string(), r#"refuse_second: unknown field (did you mean "refuse_seconds"?)"#);
//! assert_eq!(Encoding::Json.encode(&decoded.message), br#"{"refuse_seconds":5.0}"#);
//! # Ok::<(), mesolith_wire::DecodeError>(())
//! ```

mod encoding;
mod error;
mod ignored;
pub mod json;
mod limits;
mod path;
mod protobuf;
pub mod recordio;
mod redact;
mod schema;
mod whole_entries;

#[allow(missing_docs, clippy::large_enum_variant, clippy::enum_variant_names, clippy::module_inception)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/types.rs"));
}

#[cfg_attr(test, macro_use)]
mod tables {
    use crate::schema::{EnumSchema, Field, Kind, MessageSchema, Shape};

    include!(concat!(env!("OUT_DIR"), "/tables.rs"));
}

#[cfg(test)]
mod tests;

pub use encoding::{Decoded, Encoding};
pub use error::DecodeError;
pub use generated::google::protobuf::Duration;
pub use generated::mesos::v1;
pub use ignored::Ignored;
pub use limits::{MAX_DECODED_BYTES, MAX_DEPTH};
pub use schema::{MessageSchema, Wire};
include!(concat!(env!("OUT_DIR"), "/packages.rs"));
