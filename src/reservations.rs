//! `mesolith reservations`: shows who has reserved what, and releases what nobody can use.

use std::{
    cmp::Reverse,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use clap::{Arg, ArgAction, ArgMatches, Command};
use mesolith_detector::Detector;
use mesolith_model::{Format, Resources};
use mesolith_wire::{
    json,
    v1::{
        self,
        master::{Call, call},
    },
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{client::printable, operator, stats::age, table};

const NOTES: &str = "A reservation is orphaned when no registered framework has its role, or a role beneath that.

Examples:
  mesolith reservations --orphaned
  mesolith reservations release --orphaned";

const LONGEST_CELL: usize = 200;

#[derive(Deserialize)]
struct Entry {
    agent_id: String,
    hostname: String,
    role: String,
    framework_id: Option<String>,
    #[serde(deserialize_with = "resources")]
    resources: Resources,
    age_seconds: f64,
    bound: bool,
    orphaned: bool,
}

fn resources<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
    let read =
        |raw: Box<RawValue>| json::from_slice::<v1::Resource>(raw.get().as_bytes()).map(|decoded| decoded.message);
    let list: Result<Vec<_>, _> = Vec::deserialize(deserializer)?.into_iter().map(read).collect();
    Resources::from_wire(&list.map_err(serde::de::Error::custom)?).map_err(serde::de::Error::custom)
}

impl Entry {
    fn holds_volume(&self) -> bool {
        self.resources.volumes().next().is_some()
    }
}

/// The options of `mesolith reservations`.
pub fn command() -> Command {
    let switch = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let release = Command::new("release")
        .about("Unreserves orphaned reservations, but never one that holds a volume")
        .arg(switch("orphaned").required(true).help("Those that no framework can be offered"))
        .arg(switch("yes").short('y').help("Do not ask first"));
    Command::new("reservations")
        .about("Shows who has reserved what, and releases what nobody can use.")
        .after_help(NOTES)
        .arg(operator::master_option())
        .arg(switch("orphaned").help("Show only those that no framework can be offered"))
        .subcommand(release)
}

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &ArgMatches) -> ExitCode {
    operator::run("reservations", matches, |master| match matches.subcommand() {
        Some((_, own)) => release(master, own.get_flag("yes")),
        None => list(master, matches.get_flag("orphaned")).map(|entries| show(&entries)),
    })
}

fn list(master: &Detector, only_orphans: bool) -> Result<Vec<Entry>, String> {
    let mut entries: Vec<Entry> = operator::get(master, "/reservations", &[])?;
    entries.retain(|entry| entry.orphaned || !only_orphans);
    Ok(entries)
}

fn show(entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let amounts = entry.resources.iter().map(|own| match own.volume_id() {
            Some(id) => format!("{}[volume {id}]:{}", own.name(), own.amount()),
            None => format!("{}:{}", own.name(), own.amount()),
        });
        let notes = [(entry.orphaned, "orphaned"), (entry.bound, "bound")].into_iter().filter(|(holds, _)| *holds);
        let (amounts, notes) =
            (amounts.collect::<Vec<_>>().join(";"), notes.map(|(_, note)| note).collect::<Vec<_>>().join(", "));
        let (owner, age) = (entry.framework_id.as_deref().unwrap_or("operator"), age(entry.age_seconds as u64));
        [&entry.hostname, &entry.agent_id, &entry.role, owner, &amounts, &age, &notes]
            .map(|cell| printable(cell, LONGEST_CELL))
    };
    let headings = ["HOST", "AGENT", "ROLE", "OWNER", "RESOURCES", "AGE", "NOTES"].map(String::from);
    table::render(&[headings].into_iter().chain(entries.iter().map(row)).collect::<Vec<_>>())
}

fn release(master: &Detector, confirmed: bool) -> Result<String, String> {
    let (kept, mut doomed): (Vec<_>, Vec<_>) = list(master, true)?.into_iter().partition(Entry::holds_volume);
    let mut plan = match kept.len() {
        0 => String::new(),
        _ => format!("These hold volumes, and stay until those are destroyed:\n{}\n", show(&kept)),
    };
    if doomed.is_empty() {
        return Ok(plan + "There is nothing to release.\n");
    }
    plan += &format!("These will be released:\n{}", show(&doomed));
    let _ = io::stdout().write_all(plan.as_bytes());
    if !confirmed {
        ask()?;
        // The answer may have taken long, and a framework may have come for some of them.
        let now = list(master, true)?;
        doomed.retain(|old| now.iter().any(|own| own.agent_id == old.agent_id && own.resources == old.resources));
    }
    // A reservation can go only after those that refine it.
    doomed.sort_by_key(|entry| Reverse(entry.resources.iter().next().map(|own| own.reservations().len())));
    let faults: Vec<_> = doomed.iter().filter_map(|entry| unreserve(master, entry).err()).collect();
    let summary = format!("Released {} of {}.", doomed.len() - faults.len(), doomed.len());
    if faults.is_empty() { Ok(summary + "\n") } else { Err(format!("{summary}\n{}", faults.join("\n"))) }
}

fn ask() -> Result<(), String> {
    if !io::stdin().is_terminal() {
        return Err("nothing was released: there is no terminal to ask on, and --yes was not given".into());
    }
    let (mut answer, mut stdout) = (String::new(), io::stdout());
    let _ = write!(stdout, "Release them? [y/N] ")
        .and_then(|()| stdout.flush())
        .and_then(|()| io::stdin().read_line(&mut answer));
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        Ok(())
    } else {
        Err("nothing was released".into())
    }
}

fn unreserve(master: &Detector, entry: &Entry) -> Result<(), String> {
    let (agent_id, resources) =
        (v1::AgentId { value: entry.agent_id.clone() }, entry.resources.to_wire(Format::Refined, None));
    let unreserve_resources = Some(call::UnreserveResources { agent_id, resources });
    operator::call(
        master,
        &Call { r#type: Some(call::Type::UnreserveResources.into()), unreserve_resources, ..Call::default() },
    )
}
