//! The model, through its public interface.

mod arithmetic;
mod calls;
mod formats;
mod groups;
mod operations;
mod tasks;
mod text;

use mesolith_wire::{Wire, json};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn message<M: Wire>(value: Value) -> M {
    json::from_slice(value.to_string().as_bytes()).unwrap().message
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: Result<T, impl std::fmt::Display>, cause: &str) {
    match outcome {
        Ok(value) => panic!("expected an error that names {cause:?}, got {value:?}"),
        Err(fault) => assert!(fault.to_string().contains(cause), "\"{fault}\" does not name {cause:?}"),
    }
}
