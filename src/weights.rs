//! `mesolith weights`: shows and sets the weights of roles.

use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command};
use mesolith_detector::Detector;
use mesolith_model::{Role, Weight};
use mesolith_wire::v1::master::{Call, call};
use serde::Deserialize;

use crate::{client::printable, operator, roles::LONGEST_NAME, table};

const NOTES: &str = "A role that is not listed has the weight 1.

Examples:
  mesolith weights
  mesolith weights set prod=3 eng/web=0.5";

/// The options of `mesolith weights`.
pub fn command() -> Command {
    let pairs = Arg::new("weights").value_name("ROLE=NUMBER").required(true).num_args(1..);
    let pairs =
        pairs.value_parser(Weight::parse_pair).help("A role with weight 2 gets twice the share of its siblings");
    Command::new("weights")
        .about("Shows and sets the weights of roles.")
        .after_help(NOTES)
        .arg(operator::master_option())
        .subcommand(Command::new("set").about("Sets the weights of some roles").arg(pairs))
}

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &ArgMatches) -> ExitCode {
    operator::run("weights", matches, |master| {
        if let Some(pairs) = matches.subcommand().and_then(|(_, own)| own.get_many::<(Role, Weight)>("weights")) {
            let weight_infos = pairs.map(|(role, weight)| weight.to_wire(role)).collect();
            let update_weights = Some(call::UpdateWeights { weight_infos });
            let kind = Some(call::Type::UpdateWeights.into());
            operator::call(master, &Call { r#type: kind, update_weights, ..Call::default() })?;
        }
        show(master)
    })
}

fn show(master: &Detector) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Entry {
        role: String,
        weight: f64,
    }
    let entries: Vec<Entry> = operator::get(master, "/weights", &[])?;
    let rows = entries.iter().map(|entry| [printable(&entry.role, LONGEST_NAME), entry.weight.to_string()]);
    Ok(table::render(&[["ROLE", "WEIGHT"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>()))
}
