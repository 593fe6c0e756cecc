//! `mesolith reservations`: shows who has reserved what, and releases what nobody can use.

use std::cmp::Reverse;

use clap::{ArgMatches, Command};
use mesolith_model::{Format, Resources};
use mesolith_wire::{
    json,
    v1::{
        self,
        master::{Call, call},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Master,
    format::age,
    options::{self, switch},
};
use crate::terminal::{self, table};

const NOTES: &str = "A reservation is orphaned when no registered framework has its role, or a role beneath that.

Examples:
  mesolith reservations --orphaned
  mesolith reservations release --orphaned";

#[derive(Deserialize, Serialize)]
struct Entry {
    agent_id: String,
    hostname: String,
    role: String,
    framework_id: Option<String>,
    #[serde(deserialize_with = "resources", serialize_with = "messages")]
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

fn messages<S: serde::Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(resources.to_wire(Format::Refined, None).iter().map(json::AsJson))
}

impl Entry {
    fn holds_volume(&self) -> bool {
        self.resources.volumes().next().is_some()
    }
}

pub fn command() -> Command {
    let release = Command::new("release")
        .about("Unreserve orphaned reservations, but never one that holds a volume")
        .args([switch("orphaned", "Those that no framework can be offered").required(true), options::yes()]);
    options::command("reservations", "Show who has reserved what, and release what nobody can use")
        .after_help(NOTES)
        .arg(switch("orphaned", "Show only those that no framework can be offered"))
        .subcommand(release)
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    match matches.subcommand() {
        Some((_, own)) => release(master, own),
        None => Ok(options::show(matches, &list(master, matches.get_flag("orphaned"))?[..], show)),
    }
}

fn list(master: &Master, only_orphans: bool) -> Result<Vec<Entry>, String> {
    let mut entries: Vec<Entry> = master.get("/reservations", &[])?;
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
        let (owner, age) = (entry.framework_id.as_deref().unwrap_or("operator"), age(entry.age_seconds));
        [&entry.hostname, &entry.agent_id, &entry.role, owner, &amounts, &age, &notes].map(String::from)
    };
    table::render(["HOST", "AGENT", "ROLE", "OWNER", "RESOURCES", "AGE", "NOTES"], entries.iter().map(row))
}

fn release(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let (kept, mut doomed): (Vec<_>, Vec<_>) = list(master, true)?.into_iter().partition(Entry::holds_volume);
    let mut plan = match kept.len() {
        0 => String::new(),
        _ => format!("These hold volumes, and stay until those are destroyed:\n{}\n", show(&kept)),
    };
    if doomed.is_empty() {
        return Ok(options::show(matches, &doomed, |_| plan + "There is nothing to release.\n"));
    }
    plan += &format!("These will be released:\n{}", show(&doomed));
    match matches.get_flag("json") {
        true => terminal::remark("reservations", &plan),
        false => drop(terminal::print(plan)?),
    }
    if !matches.get_flag("yes") {
        match terminal::ask("Release them?") {
            Some(true) => {}
            Some(false) => return Err("nothing was released".into()),
            None => return Err("nothing was released: there is no terminal to ask on, and --yes was not given".into()),
        }
        // The answer may have taken long, and a framework may have come for some of them.
        let now = list(master, true)?;
        doomed.retain(|old| now.iter().any(|own| own.agent_id == old.agent_id && own.resources == old.resources));
    }
    // A reservation can go only after those that refine it.
    doomed.sort_by_key(|entry| Reverse(entry.resources.iter().next().map(|own| own.reservations().len())));
    let (planned, mut faults) = (doomed.len(), Vec::new());
    doomed.retain(|entry| unreserve(master, entry).map_err(|fault| faults.push(fault)).is_ok());
    super::partly(options::show(matches, &doomed, |done| format!("Released {} of {planned}.\n", done.len())), &faults)
}

fn unreserve(master: &Master, entry: &Entry) -> Result<(), String> {
    let (agent_id, resources) =
        (v1::AgentId { value: entry.agent_id.clone() }, entry.resources.to_wire(Format::Refined, None));
    let unreserve_resources = Some(call::UnreserveResources { agent_id, resources });
    Ok(master.call(call::Type::UnreserveResources, Call { unreserve_resources, ..Call::default() }).map(drop)?)
}
