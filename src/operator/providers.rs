//! `mesolith providers`: the resource providers of agents, and removing one for good.

use clap::{ArgMatches, Command};
use mesolith_wire::{
    json,
    v1::{
        self,
        agent::{Call, call},
        master::response::get_agents::agent::ResourceProvider,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Master,
    agents::{self, Agent},
    format,
    names::{self, Named},
    options,
};
use crate::terminal::table;

const NOTES: &str = "The master knows only the connected providers. With --agent or --all, the agents are asked.

Examples:
  mesolith providers --all
  mesolith providers gone scratch --agent node7";

#[derive(Serialize)]
struct Provider<'a> {
    id: String,
    name: String,
    r#type: String,
    state: String,
    agent_id: &'a str,
    hostname: &'a str,
    resources: String,
    #[serde(skip)]
    agent: &'a Agent,
}

/// An entry of an agent's `/providers`.
#[derive(Deserialize)]
struct Entry {
    id: String,
    name: String,
    r#type: String,
    state: String,
    resources: Vec<Box<RawValue>>,
}

pub fn command() -> Command {
    let gone = Command::new("gone")
        .about("Remove a provider for good, and end its pending operations")
        .after_help("It must be disconnected, or have no resources. This call goes to the agent's own port.")
        .args([options::subject("provider"), options::yes()]);
    options::command("providers", "Show the resource providers of agents")
        .after_help(NOTES)
        .arg(options::only("agent").global(true))
        .arg(options::switch("all", "Also the disconnected ones, of every agent").short('a'))
        .subcommand(gone)
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let all = agents::fetch(master)?;
    let (providers, faults) = match options::word(matches, "agent") {
        Some(word) => (ask(master, names::find(word, &all)?)?, Vec::new()),
        None if matches.get_flag("all") || matches.subcommand().is_some() => ask_all(master, &all),
        None => {
            (all.iter().flat_map(|agent| agent.providers.iter().map(|own| connected(own, agent))).collect(), Vec::new())
        }
    };
    match matches.subcommand() {
        None => super::partly(options::show(matches, &providers[..], render), &faults),
        Some((_, own)) if faults.is_empty() => remove(master, own, &providers),
        Some(_) => Err(format!("not every agent answers, so name the provider's with --agent:\n{}", faults.join("\n"))),
    }
}

fn connected<'a>(provider: &ResourceProvider, agent: &'a Agent) -> Provider<'a> {
    let v1::ResourceProviderInfo { id, name, r#type, .. } = provider.resource_provider_info.clone();
    let entry =
        Entry { id: id.unwrap_or_default().value, name, r#type, state: "connected".into(), resources: Vec::new() };
    entry.on(agent, &provider.total_resources)
}

fn ask_all<'a>(master: &Master, agents: &'a [Agent]) -> (Vec<Provider<'a>>, Vec<String>) {
    let mut faults = Vec::new();
    let answers = agents.iter().filter_map(|agent| ask(master, agent).map_err(|fault| faults.push(fault)).ok());
    (answers.flatten().collect(), faults)
}

fn ask<'a>(master: &Master, agent: &'a Agent) -> Result<Vec<Provider<'a>>, String> {
    #[derive(Deserialize)]
    struct Page {
        providers: Vec<Entry>,
    }
    let page = master.get::<Page>(&Agent::page(&agent.id, "providers"), &[]);
    let read = |entry: Entry| {
        let resources = entry.resources.iter().map(|raw| json::from_slice(raw.get().as_bytes()).map(|own| own.message));
        let resources: Result<Vec<_>, _> = resources.collect();
        Ok(entry.on(agent, &resources.map_err(|fault| master.unreadable("provider", fault))?))
    };
    page.map_err(|fault| format!("{}: {}", agent.label(), fault.text))?.providers.into_iter().map(read).collect()
}

fn remove(master: &Master, matches: &ArgMatches, all: &[Provider<'_>]) -> Result<String, String> {
    let provider = names::find(options::word(matches, "provider").unwrap_or_default(), all)?;
    let label = format!("{} of {}", provider.label(), provider.agent.label());
    options::confirm(matches, &format!("Remove provider {label} for good?"))?;
    let resource_provider_id = v1::ResourceProviderId { value: provider.id.clone() };
    let call = Call {
        r#type: Some(call::Type::MarkResourceProviderGone.into()),
        mark_resource_provider_gone: Some(call::MarkResourceProviderGone { resource_provider_id }),
        ..Call::default()
    };
    let agent = master.agent(&provider.agent.address, &provider.agent.hostname)?;
    master.client.wait(agent.call(&master.client.http, &call))?;
    Ok(options::show(matches, provider, |_| format!("Provider {label} is gone.\n")))
}

impl Entry {
    fn on<'a>(self, agent: &'a Agent, resources: &[v1::Resource]) -> Provider<'a> {
        let Self { id, name, r#type, state, .. } = self;
        let resources = format::resources(resources);
        Provider { id, name, r#type, state, agent_id: &agent.id, hostname: &agent.hostname, resources, agent }
    }
}

impl Named for Provider<'_> {
    const KIND: &'static str = "provider";

    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn details(&self) -> String {
        format!("{}, on {}", self.state, self.agent.label())
    }
}

fn render(providers: &[Provider<'_>]) -> String {
    let row = |own: &Provider<'_>| {
        [&own.id, &own.name, &own.r#type, &own.state, &own.agent.label(), &own.resources].map(String::clone)
    };
    table::render(["ID", "NAME", "TYPE", "STATE", "AGENT", "RESOURCES"], providers.iter().map(row))
}
