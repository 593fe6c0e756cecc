//! `mesolith roles`: every role, with its frameworks and what it has.

use std::{collections::BTreeMap, process::ExitCode};

use clap::{ArgMatches, Command};
use mesolith_detector::Detector;
use serde::Deserialize;

use crate::{
    client::printable,
    operator::{self, amounts},
    table,
};

/// How many characters of a role's name a cell shows.
pub const LONGEST_NAME: usize = 200;

/// An entry of `/roles`.
#[derive(Deserialize)]
pub struct Entry {
    pub name: String,
    weight: f64,
    frameworks: Vec<String>,
    allocated: BTreeMap<String, f64>,
    offered: BTreeMap<String, f64>,
    reserved: BTreeMap<String, f64>,
    pub quota: Quota,
}

/// The quota of an [`Entry`].
#[derive(Deserialize)]
pub struct Quota {
    pub guarantee: BTreeMap<String, f64>,
    pub limit: BTreeMap<String, f64>,
    pub consumed: BTreeMap<String, f64>,
}

/// The options of `mesolith roles`.
pub fn command() -> Command {
    Command::new("roles")
        .about("Shows each role with its weight, its frameworks and its resources.")
        .after_help("A role's resources include those of the roles beneath it. See also `mesolith quota` and `mesolith weights`.")
        .arg(operator::master_option())
}

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &ArgMatches) -> ExitCode {
    operator::run("roles", matches, |master| Ok(render(&fetch(master)?)))
}

/// All the roles that the master knows.
pub fn fetch(master: &Detector) -> Result<Vec<Entry>, String> {
    #[derive(Deserialize)]
    struct Page {
        roles: Vec<Entry>,
    }
    operator::get(master, "/roles", &[]).map(|page: Page| page.roles)
}

fn render(roles: &[Entry]) -> String {
    let row = |role: &Entry| {
        let [used, offered, reserved] = [&role.allocated, &role.offered, &role.reserved].map(amounts);
        let name = printable(&role.name, LONGEST_NAME);
        [name, role.weight.to_string(), role.frameworks.len().to_string(), used, offered, reserved]
    };
    let headings = ["ROLE", "WEIGHT", "FRAMEWORKS", "USED", "OFFERED", "RESERVED"].map(String::from);
    table::render(&[headings].into_iter().chain(roles.iter().map(row)).collect::<Vec<_>>())
}
