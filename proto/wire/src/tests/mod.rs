//! The codec's tests. They live in the crate because random messages are built from its private tables.

mod json_input;
mod json_output;
mod limits;
mod properties;
mod protobuf_input;
mod random;
mod recordio;
mod skipped;

use std::fmt::Debug;

use proptest::test_runner::{Config, RngSeed};

use crate::protobuf::{Value, put};
use crate::{Encoding, Wire};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5050), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn read<M: Wire>(json: &str) -> M {
    Encoding::Json.decode(json.as_bytes()).unwrap().message
}

#[track_caller]
fn refusal<M: Wire + Debug>(json: &str) -> String {
    Encoding::Json.decode::<M>(json.as_bytes()).unwrap_err().to_string()
}

/// A length-delimited protobuf record.
fn nested(number: u32, content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    put(number, Value::Delimited(content), &mut out);
    out
}

fn varint(number: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    put(number, Value::Varint(value), &mut out);
    out
}
