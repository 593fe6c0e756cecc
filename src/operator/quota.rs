//! `mesolith quota`: shows, sets and removes the guarantees and limits of roles.

use std::collections::{BTreeMap, BTreeSet};

use clap::{Arg, ArgGroup, ArgMatches, Command};
use mesolith_model::{Invalid, Name, Role, Scalar, nearest, quoted};
use mesolith_wire::v1::{
    self,
    master::{Call, call},
};
use serde::Serialize;

use super::{
    Master, agents,
    format::amounts,
    options,
    roles::{self, Quota},
};
use crate::terminal::{self, table};

const EXAMPLES: &str = "Examples:
  mesolith quota
  mesolith quota set prod --guarantee 'cpus:8;mem:16384' --limit cpus:32
  mesolith quota remove prod";

type Amounts = BTreeMap<String, v1::value::Scalar>;

#[derive(Serialize)]
struct Entry {
    role: String,
    #[serde(flatten)]
    quota: Quota,
}

pub fn command() -> Command {
    let role = Arg::new("role").value_name("ROLE").required(true).value_parser(Role::parse).help("A top-level role");
    let amounts = |name| Arg::new(name).long(name).value_name("AMOUNTS").value_parser(parse_amounts);
    let force = "Allow guarantees beyond the cluster's size, limits below the role's use, and any resource's name";
    let set = Command::new("set")
        .about("Replace the whole quota of a role")
        .arg(role.clone())
        .arg(amounts("guarantee").help("What is held back for the role, such as 'cpus:8;mem:16384'"))
        .arg(amounts("limit").help("What the role and those beneath it are not offered more than"))
        .group(ArgGroup::new("bounds").args(["guarantee", "limit"]).required(true).multiple(true))
        .arg(options::switch("force", force));
    options::command("quota", "Show and set the guarantees and limits of roles")
        .after_help(EXAMPLES)
        .subcommands([set, Command::new("remove").about("Remove the quota of a role").arg(role)])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    if let Some((verb, own)) = matches.subcommand() {
        let role = own.get_one::<Role>("role").map(Role::to_string).unwrap_or_default();
        if verb == "set" {
            set(master, role, own)?;
        } else {
            let remove_quota = Some(call::RemoveQuota { role });
            master.call(call::Type::RemoveQuota, Call { remove_quota, ..Call::default() })?;
        }
    }
    let roles = roles::fetch(master)?.into_iter().map(|role| Entry { role: role.name, quota: role.quota });
    let entries = Vec::from_iter(roles.filter(|own| !own.quota.guarantee.is_empty() || !own.quota.limit.is_empty()));
    let row = |Entry { role, quota }: &Entry| {
        [role.clone(), amounts(&quota.guarantee), amounts(&quota.limit), amounts(&quota.consumed)]
    };
    let headings = ["ROLE", "GUARANTEE", "LIMIT", "CONSUMED"];
    Ok(options::show(matches, &entries, |entries| table::render(headings, entries.iter().map(row))))
}

fn set(master: &Master, role: String, matches: &ArgMatches) -> Result<(), String> {
    let [guarantees, limits] = ["guarantee", "limit"].map(|name| matches.get_one(name).cloned().unwrap_or_default());
    let (config, force) = (v1::quota::QuotaConfig { role, guarantees, limits }, matches.get_flag("force"));
    let mut known = BTreeSet::from(Name::STANDARD.map(|name| name.to_string()));
    let named = BTreeSet::from_iter(config.guarantees.keys().chain(config.limits.keys()).cloned());
    if !named.is_subset(&known) {
        known.extend(agents::fetch(master)?.into_iter().flat_map(|agent| agent.total.into_keys()));
    }
    for name in named.difference(&known) {
        let absent = format!("no agent has an amount of {}", quoted(name));
        match meant(name, &known).filter(|_| !force) {
            Some(meant) => return Err(format!("{absent}: did you mean {}? --force sets it as it is", quoted(meant))),
            None => terminal::remark("quota", &format!("warning: {absent}")),
        }
    }
    let update_quota = Some(call::UpdateQuota { force: Some(force), quota_configs: vec![config] });
    let outcome = master.call(call::Type::UpdateQuota, Call { update_quota, ..Call::default() });
    outcome.map(drop).map_err(|fault| String::from(fault).replace("; use force ", "; use --force "))
}

/// The resource that a name seems to be a slip for. Any other name may be that of a resource that is still to come.
fn meant<'a>(name: &str, known: &'a BTreeSet<String>) -> Option<&'a str> {
    match name.to_lowercase().as_str() {
        "memory" | "ram" => Some("mem"),
        "cores" => Some("cpus"),
        name => nearest(name, known.iter().map(String::as_str)),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_a_new_resource() {
        let known = BTreeSet::from(["cpus", "gpus", "mem", "fpga"].map(String::from));
        let guesses = ["cpu", "GPUS", "memory", "fpgas", "licences"].map(|name| meant(name, &known));
        assert_eq!(guesses, [Some("cpus"), Some("gpus"), Some("mem"), Some("fpga"), None]);
    }

    #[test]
    fn amounts_keep_a_zero_and_refuse_what_is_not_a_plain_number() {
        assert_eq!(parse_amounts("gpus:0; cpus:1.5").unwrap().keys().collect::<Vec<_>>(), ["cpus", "gpus"]);
        for text in ["", "cpus", "cpus=1", "cpus:1,mem:2", "cpus:-1", "cpus(a):1", "cpus:1;cpus:2", ":1"] {
            assert!(parse_amounts(text).is_err(), "{text}");
        }
    }
}
