//! `mesolith quota`: shows, sets and removes the guarantees and limits of roles.

use std::{collections::BTreeMap, process::ExitCode};

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};
use mesolith_detector::Detector;
use mesolith_model::{Invalid, Name, Role, Scalar, quoted};
use mesolith_wire::v1::{
    self,
    master::{Call, call},
};

use crate::{
    client::printable,
    operator::{self, amounts},
    roles::{self, Entry, LONGEST_NAME},
    table,
};

const EXAMPLES: &str = "Examples:
  mesolith quota
  mesolith quota set prod --guarantee 'cpus:8;mem:16384' --limit cpus:32
  mesolith quota remove prod";

type Amounts = BTreeMap<String, v1::value::Scalar>;

/// The options of `mesolith quota`.
pub fn command() -> Command {
    let role = Arg::new("role").value_name("ROLE").required(true).value_parser(Role::parse).help("A top-level role");
    let amounts = |name| Arg::new(name).long(name).value_name("AMOUNTS").value_parser(parse_amounts);
    let force = Arg::new("force").long("force").action(ArgAction::SetTrue);
    let set = Command::new("set")
        .about("Replaces the whole quota of a role")
        .arg(role.clone())
        .arg(amounts("guarantee").help("What is held back for the role, such as 'cpus:8;mem:16384'"))
        .arg(amounts("limit").help("What the role and those beneath it are not offered more than"))
        .group(ArgGroup::new("bounds").args(["guarantee", "limit"]).required(true).multiple(true))
        .arg(force.help("Allow guarantees beyond the cluster's size, and limits below the role's use"));
    Command::new("quota")
        .about("Shows, sets and removes the guarantees and limits of roles.")
        .after_help(EXAMPLES)
        .arg(operator::master_option())
        .subcommands([set, Command::new("remove").about("Removes the quota of a role").arg(role)])
}

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &ArgMatches) -> ExitCode {
    operator::run("quota", matches, |master| {
        if let Some((verb, own)) = matches.subcommand() {
            operator::call(master, &request(verb, own))?;
        }
        show(master)
    })
}

fn request(verb: &str, matches: &ArgMatches) -> Call {
    let role = matches.get_one::<Role>("role").map(Role::to_string).unwrap_or_default();
    if verb == "remove" {
        let remove_quota = Some(call::RemoveQuota { role });
        return Call { r#type: Some(call::Type::RemoveQuota.into()), remove_quota, ..Call::default() };
    }
    let stated = |name| matches.get_one::<Amounts>(name).cloned().unwrap_or_default();
    let config = v1::quota::QuotaConfig { role, guarantees: stated("guarantee"), limits: stated("limit") };
    let update_quota = Some(call::UpdateQuota { force: Some(matches.get_flag("force")), quota_configs: vec![config] });
    Call { r#type: Some(call::Type::UpdateQuota.into()), update_quota, ..Call::default() }
}

/// Unlike `Quantities`, this keeps an amount of zero, which as a limit means "none at all".
fn parse_amounts(text: &str) -> Result<Amounts, Invalid> {
    let mut all = Amounts::new();
    for pair in text.split(';').map(str::trim) {
        let expected = || Invalid(format!("{}: expected a name and a number, such as cpus:8", quoted(pair)));
        let (name, amount) = pair.split_once(':').filter(|(name, _)| !name.contains('(')).ok_or_else(expected)?;
        let (name, value) = (Name::parse(name.trim())?, amount.parse::<Scalar>()?.to_f64());
        if all.insert(name.to_string(), v1::value::Scalar { value }).is_some() {
            return Err(Invalid(format!("{name} is named twice")));
        }
    }
    Ok(all)
}

fn show(master: &Detector) -> Result<String, String> {
    let row = |Entry { name, quota, .. }: Entry| {
        let [guarantee, limit, consumed] = [&quota.guarantee, &quota.limit, &quota.consumed].map(amounts);
        [printable(&name, LONGEST_NAME), guarantee, limit, consumed]
    };
    let roles = roles::fetch(master)?.into_iter();
    let rows = roles.filter(|role| !role.quota.guarantee.is_empty() || !role.quota.limit.is_empty()).map(row);
    let headings = ["ROLE", "GUARANTEE", "LIMIT", "CONSUMED"].map(String::from);
    Ok(table::render(&[headings].into_iter().chain(rows).collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_a_zero_and_refuse_what_is_not_a_plain_number() {
        assert_eq!(parse_amounts("gpus:0; cpus:1.5").unwrap().keys().collect::<Vec<_>>(), ["cpus", "gpus"]);
        for text in ["", "cpus", "cpus=1", "cpus:1,mem:2", "cpus:-1", "cpus(a):1", "cpus:1;cpus:2", ":1"] {
            assert!(parse_amounts(text).is_err(), "{text}");
        }
    }
}
