//! `mesolith roles`: every role, with its frameworks and what it has.

use clap::{ArgMatches, Command};
use serde::{Deserialize, Serialize};

use super::{
    Master,
    format::{Amounts, amounts},
    options,
};
use crate::terminal::table;

const NOTES: &str =
    "A role's resources include those of the roles beneath it. See also `mesolith quota` and `mesolith weights`.";

/// An entry of `/roles`.
#[derive(Deserialize, Serialize)]
pub struct Entry {
    pub name: String,
    weight: f64,
    frameworks: Vec<String>,
    #[serde(rename(deserialize = "allocated"))]
    used: Amounts,
    offered: Amounts,
    reserved: Amounts,
    pub quota: Quota,
}

/// The quota of an [`Entry`].
#[derive(Deserialize, Serialize)]
pub struct Quota {
    pub guarantee: Amounts,
    pub limit: Amounts,
    pub consumed: Amounts,
}

pub fn command() -> Command {
    options::command("roles", "Show each role with its frameworks and resources").after_help(NOTES)
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    Ok(options::show(matches, &fetch(master)?[..], render))
}

/// All the roles that the master knows.
pub fn fetch(master: &Master) -> Result<Vec<Entry>, String> {
    #[derive(Deserialize)]
    struct Page {
        roles: Vec<Entry>,
    }
    Ok(master.get::<Page>("/roles", &[])?.roles)
}

fn render(roles: &[Entry]) -> String {
    let row = |role: &Entry| {
        let [used, offered, reserved] = [&role.used, &role.offered, &role.reserved].map(amounts);
        [role.name.clone(), role.weight.to_string(), role.frameworks.len().to_string(), used, offered, reserved]
    };
    table::render(["ROLE", "WEIGHT", "FRAMEWORKS", "USED", "OFFERED", "RESERVED"], roles.iter().map(row))
}
