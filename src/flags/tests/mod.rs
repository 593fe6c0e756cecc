//! Tests of the parser, and the ways in which other modules' tests get flags.

mod documents;
mod forms;
mod properties;
mod rows;
mod variables;

use std::ffi::OsString;

use super::{Flags, Table, tables};
use crate::Error;

pub fn words(line: &str) -> Vec<OsString> {
    line.split_whitespace().map(OsString::from).collect()
}

/// The required flags of a master, and these.
pub fn master(arguments: &[&str]) -> Result<Flags, Error> {
    parse(&tables::MASTER, arguments, &[])
}

/// The required flags of an agent, and these.
pub fn agent(arguments: &[&str]) -> Result<Flags, Error> {
    parse(&tables::AGENT, arguments, &[])
}

/// The required flags come from variables, so that arguments can replace them.
fn parse(table: &'static Table, arguments: &[&str], variables: &[(&str, &str)]) -> Result<Flags, Error> {
    let required = [("MESOS_WORK_DIR", "unused"), ("MESOS_MASTER", "127.0.0.1:1")];
    let variables: Vec<_> = required.iter().chain(variables).map(|(name, text)| (name.into(), text.into())).collect();
    Flags::parse(table, &arguments.iter().map(OsString::from).collect::<Vec<_>>(), &variables)
}

#[track_caller]
fn fault(outcome: Result<Flags, Error>) -> String {
    outcome.err().expect("the flags were accepted").0
}
