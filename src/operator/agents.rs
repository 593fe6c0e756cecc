//! `mesolith agents`: every agent, with its state and the use of its resources.

use std::{collections::HashMap, net::IpAddr};

use clap::{ArgMatches, Command};
use mesolith_model::{Attributes, legacy::Legacy};
use mesolith_wire::v1::{
    self, DrainState,
    master::{call::Type, response::get_agents},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Master,
    format::{self, Amounts},
    names::{self, Named},
    options,
};
use crate::{client::Fault, terminal::table};

const NOTES: &str = "CPUS, MEM and DISK show what is used, and the total.

Examples:
  mesolith agents
  mesolith agents node7 --json";

#[derive(Clone, Default, Serialize)]
pub struct Agent {
    pub id: String,
    pub hostname: String,
    port: i32,
    pub state: &'static str,
    registered: Option<f64>,
    pub total: Amounts,
    pub used: Amounts,
    pub offered: Amounts,
    attributes: Map<String, Value>,
    /// The `ip:port` of its API.
    #[serde(skip)]
    pub address: String,
    #[serde(skip)]
    pub providers: Vec<get_agents::agent::ResourceProvider>,
}

/// An agent or a framework, with the number of its tasks that have not ended.
#[derive(Serialize)]
pub struct Counted<'a, T> {
    #[serde(flatten)]
    pub own: &'a T,
    pub tasks: usize,
}

/// Puts the master's counts of tasks beside agents or frameworks.
pub fn count_tasks<'a, T: Named>(master: &Master, all: Vec<&'a T>) -> Result<Vec<Counted<'a, T>>, Fault> {
    #[derive(Deserialize)]
    struct Summary {
        slaves: Vec<Entry>,
        frameworks: Vec<Entry>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    struct Entry {
        #[serde(rename = "id")]
        id: String,
        task_staging: usize,
        task_starting: usize,
        task_running: usize,
        task_killing: usize,
    }
    let Summary { slaves, frameworks } = master.get("/state-summary", &[])?;
    let count = |own: Entry| (own.id, own.task_staging + own.task_starting + own.task_running + own.task_killing);
    let counts: HashMap<_, _> = slaves.into_iter().chain(frameworks).map(count).collect();
    Ok(all.into_iter().map(|own| Counted { own, tasks: counts.get(own.id()).copied().unwrap_or_default() }).collect())
}

pub fn command() -> Command {
    let agents = options::subject("agent").required(false).num_args(1..).help("Only these, by id or host name");
    options::command("agents", "Show each agent with its state and resources").after_help(NOTES).arg(agents)
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let all = fetch_all(master)?;
    let chosen = match matches.contains_id("agent") {
        true => names::find_each(options::words(matches, "agent"), &all)?,
        false => all.iter().collect(),
    };
    Ok(options::show(matches, &count_tasks(master, chosen)?[..], |agents| render(agents, format::now())))
}

/// The agents that are registered, or are expected back after the master's restart, by host name.
pub fn fetch(master: &Master) -> Result<Vec<Agent>, Fault> {
    let list = master.ask(Type::GetAgents, |answer| answer.get_agents)?;
    let expected = list.recovered_agents.into_iter().map(|info| Agent { state: "recovering", ..Agent::of(info) });
    let mut all: Vec<_> = list.agents.into_iter().map(Agent::from).chain(expected).collect();
    all.sort_by(|a, b| (&a.hostname, a.id.len(), &a.id).cmp(&(&b.hostname, b.id.len(), &b.id)));
    Ok(all)
}

/// Those of [`fetch`], and the unreachable ones.
pub fn fetch_all(master: &Master) -> Result<Vec<Agent>, Fault> {
    Ok(fetch(master)?.into_iter().chain(unreachable(master)?).collect())
}

fn unreachable(master: &Master) -> Result<impl Iterator<Item = Agent>, Fault> {
    #[derive(Deserialize)]
    struct Page {
        unreachable_slaves: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        hostname: String,
        port: i32,
    }
    let agent = |Entry { id, hostname, port }| Agent { id, hostname, port, state: "unreachable", ..Agent::default() };
    Ok(master.get::<Page>("/slaves", &[])?.unreachable_slaves.into_iter().map(agent))
}

impl Agent {
    fn of(info: v1::AgentInfo) -> Self {
        let port = info.port();
        let attributes = Attributes::from_wire(info.attributes).unwrap_or_default();
        let attributes = serde_json::to_value(Legacy(&attributes)).and_then(serde_json::from_value).unwrap_or_default();
        Self { id: info.id.unwrap_or_default().value, hostname: info.hostname, port, attributes, ..Self::default() }
    }

    /// What is left of it when the master lists it no more, because it is gone.
    pub fn removed(&self) -> Self {
        Self {
            id: self.id.clone(),
            hostname: self.hostname.clone(),
            port: self.port,
            state: "removed",
            ..Self::default()
        }
    }

    pub fn wire_id(&self) -> v1::AgentId {
        v1::AgentId { value: self.id.clone() }
    }

    /// The path at which the master relays one of its pages.
    pub fn page(id: &str, path: &str) -> String {
        format!("/agents/{id}/{path}")
    }
}

impl From<get_agents::Agent> for Agent {
    fn from(agent: get_agents::Agent) -> Self {
        let state = match agent.drain_info.map(|drain| drain.state()) {
            Some(DrainState::Drained) => "drained",
            Some(_) => "draining",
            None if agent.deactivated() => "deactivated",
            None if agent.active => "active",
            None => "disconnected",
        };
        Self {
            state,
            registered: format::seconds(agent.registered_time),
            total: format::scalars(&agent.total_resources),
            used: format::scalars(&agent.allocated_resources),
            offered: format::scalars(&agent.offered_resources),
            address: agent.pid().rsplit('@').next().unwrap_or_default().into(),
            providers: agent.resource_providers,
            ..Self::of(agent.agent_info)
        }
    }
}

impl Named for Agent {
    const KIND: &'static str = "agent";

    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.hostname
    }

    fn details(&self) -> String {
        format!("{}, on port {}", self.state, self.port)
    }

    fn is_called(&self, word: &str) -> bool {
        let short = self.hostname.split('.').next().filter(|_| self.hostname.parse::<IpAddr>().is_err());
        let with_port = format!("{}:{}", self.hostname, self.port);
        [&self.hostname, &with_port, &self.address].iter().any(|own| *own == word) || short == Some(word)
    }
}

fn render(agents: &[Counted<'_, Agent>], now: f64) -> String {
    let row = |Counted { own, tasks }: &Counted<'_, Agent>| {
        let [cpus, mem, disk] = ["cpus", "mem", "disk"].map(|name| {
            let used = format::quantity(name, format::amount(&own.used, name));
            own.total.get(name).map(|total| format!("{used}/{}", format::quantity(name, *total))).unwrap_or_default()
        });
        let attribute = |(name, value): (_, &Value)| match value.as_f64() {
            Some(number) => format!("{name}:{number}"),
            None => format!("{name}:{}", value.as_str().unwrap_or_default()),
        };
        let attributes = Vec::from_iter(own.attributes.iter().map(attribute)).join(";");
        let (host, age) = (format!("{}:{}", own.hostname, own.port), format::since(own.registered, now));
        [own.id.clone(), host, own.state.into(), tasks.to_string(), cpus, mem, disk, age, attributes]
    };
    table::render(["ID", "HOST", "STATE", "TASKS", "CPUS", "MEM", "DISK", "AGE", "ATTRIBUTES"], agents.iter().map(row))
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// A message from its JSON.
    pub fn wire<M: mesolith_wire::Wire>(json: Value) -> M {
        mesolith_wire::json::from_slice(json.to_string().as_bytes()).unwrap().message
    }

    pub fn agent(state: Value) -> get_agents::Agent {
        let scalar = |name, value| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}});
        let attributes = json!([{"name": "rack", "type": "TEXT", "text": {"value": "a"}}, scalar("level", 3.0)]);
        let mut agent = json!({
            "agent_info": {"id": {"value": "m-S0"}, "hostname": "node", "attributes": attributes},
            "active": true, "version": "1", "pid": "slave(1)@10.0.0.1:5051", "registered_time": {"nanoseconds": 1e9},
            "total_resources": [scalar("cpus", 3.0), scalar("cpus", 1.0), scalar("mem", 8192.0)],
            "allocated_resources": [scalar("cpus", 0.5), scalar("mem", 128.0)],
        });
        agent.as_object_mut().unwrap().extend(state.as_object().cloned().unwrap());
        wire(agent)
    }

    #[test]
    fn a_row_shows_use_against_the_total() {
        let expected = "\
ID    HOST       STATE   TASKS  CPUS   MEM        DISK  AGE  ATTRIBUTES
m-S0  node:5051  active  2      0.5/4  128MB/8GB  -     5m   level:3;rack:a
";
        assert_eq!(render(&[Counted { own: &agent(json!({})).into(), tasks: 2 }], 301.0), expected);
    }

    #[test]
    fn what_an_operator_did_to_an_agent_is_its_state() {
        let drain = |state| json!({"deactivated": true, "drain_info": {"state": state, "config": {}}});
        let changes = [json!({"active": false}), json!({"deactivated": true}), drain("DRAINING"), drain("DRAINED")];
        let states = changes.map(|change| Agent::from(agent(change)).state);
        assert_eq!(states, ["disconnected", "deactivated", "draining", "drained"]);
    }

    #[test]
    fn an_agent_is_called_by_its_host_with_or_without_the_domain_or_the_port() {
        let on = |host: &str| Agent { hostname: host.into(), ..agent(json!({})).into() };
        assert!(["a.b", "a", "a.b:5051", "10.0.0.1:5051"].iter().all(|word| on("a.b").is_called(word)));
        assert!(!on("a.b").is_called("a.b:1") && !on("10.0.0.1").is_called("10"));
    }
}
