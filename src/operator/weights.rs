//! `mesolith weights`: shows and sets the weights of roles.

use clap::{Arg, ArgMatches, Command};
use mesolith_model::{Role, Weight};
use mesolith_wire::v1::master::{Call, call};
use serde::{Deserialize, Serialize};

use super::{Master, options};
use crate::terminal::table;

const NOTES: &str = "A role that is not listed has the weight 1.

Examples:
  mesolith weights
  mesolith weights set prod=3 eng/web=0.5";

#[derive(Deserialize, Serialize)]
struct Entry {
    role: String,
    weight: f64,
}

pub fn command() -> Command {
    let pairs = Arg::new("weights").value_name("ROLE=NUMBER").required(true).num_args(1..);
    let pairs =
        pairs.value_parser(Weight::parse_pair).help("A role with weight 2 gets twice the share of its siblings");
    options::command("weights", "Show and set the weights of roles")
        .after_help(NOTES)
        .subcommand(Command::new("set").about("Set the weights of some roles").arg(pairs))
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    if let Some(pairs) = matches.subcommand().and_then(|(_, own)| own.get_many::<(Role, Weight)>("weights")) {
        let weight_infos = pairs.map(|(role, weight)| weight.to_wire(role)).collect();
        let update_weights = Some(call::UpdateWeights { weight_infos });
        master.call(call::Type::UpdateWeights, Call { update_weights, ..Call::default() })?;
    }
    let entries: Vec<Entry> = master.get("/weights", &[])?;
    let row = |entry: &Entry| [entry.role.clone(), entry.weight.to_string()];
    Ok(options::show(matches, &entries, |entries| table::render(["ROLE", "WEIGHT"], entries.iter().map(row))))
}
