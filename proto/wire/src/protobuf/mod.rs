//! Protobuf bytes, read and written by the tables alone.

mod check;
mod fields;
mod normalize;
mod record;

pub(crate) use check::{check, regular};
pub(crate) use fields::{Fields, map_entry, zero};
pub(crate) use record::{Value, close, open, put};
