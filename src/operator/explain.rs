//! `mesolith explain`: why a framework gets no offers.

use clap::{Arg, ArgMatches, Command};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    Master,
    format::{self, span},
    frameworks,
    names::{self, Named},
    options,
    unanswered::Drivers,
};
use crate::terminal::printable;

const LONGEST_LINE: usize = 1500;

/// The master's `/explain`.
#[derive(Deserialize)]
pub struct Explanation {
    time: f64,
    framework_id: String,
    name: String,
    connected: bool,
    roles: Vec<Role>,
    roles_omitted: usize,
    refused_operations: Vec<Refused>,
}

#[derive(Deserialize)]
struct Role {
    role: String,
    share: f64,
    causes: Vec<Cause>,
}

#[derive(Deserialize)]
struct Cause {
    summary: String,
    count: usize,
    agents: Vec<Agent>,
}

#[derive(Deserialize)]
struct Agent {
    id: String,
    hostname: String,
    free: String,
    until: Option<f64>,
    offer: Option<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    framework_id: String,
    framework_name: String,
    role: String,
    resources: String,
    held_secs: f64,
}

#[derive(Deserialize)]
struct Refused {
    time: f64,
    operation: String,
    cause: String,
}

pub fn command() -> Command {
    options::command("explain", "Say why a framework gets no offers")
        .after_help(
            "It also lists the framework's operations that were refused, and says why a scheduler on the v0 \
            protocol gets no answer.",
        )
        .arg(options::subject("framework"))
        .arg(Arg::new("role").long("role").value_name("ROLE").help("Explain only this role"))
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let all = frameworks::fetch(master)?;
    let (word, role) = (options::word(matches, "framework").unwrap_or_default(), options::word(matches, "role"));
    let (drivers, as_json) = (Drivers::fetch(master)?, matches.get_flag("json"));
    let framework = match names::find(word, &all) {
        Ok(framework) if !framework.has_ended() || drivers.of(word, word).is_empty() => framework,
        // A driver that cannot be answered never becomes a framework.
        found => return drivers.instead_of(word, found.err().unwrap_or_default(), as_json),
    };
    if as_json {
        return fetch::<Box<RawValue>>(master, &framework.id, role).map(|page| format::json(&page));
    }
    let page = fetch::<Explanation>(master, &framework.id, role)?.in_full();
    Ok(drivers.of(&framework.id, &framework.name).describe().into_iter().fold(page, |page, own| page + "\n" + &own))
}

/// The master's page on the framework with that id.
pub fn fetch<T: DeserializeOwned>(master: &Master, framework: &str, role: Option<&str>) -> Result<T, String> {
    let query = [("framework_id", framework)].into_iter().chain(role.map(|role| ("role", role)));
    Ok(master.get("/explain", &query.collect::<Vec<_>>())?)
}

impl Explanation {
    /// The causes alone, each with one of its agents, on indented lines.
    pub fn in_brief(&self) -> String {
        text(self.roles.iter().flat_map(|role| self.causes(role, 1)))
    }

    fn in_full(&self) -> String {
        let state = if self.connected { "subscribed" } else { "disconnected" };
        let mut lines = vec![format!("Framework {} ({}) is {state}.", self.name, self.framework_id)];
        for role in &self.roles {
            lines.extend([String::new(), format!("Role {}, with a share of {:.1}%:", role.role, role.share * 100.0)]);
            lines.extend(self.causes(role, usize::MAX));
        }
        if self.roles.is_empty() {
            lines.push("It has no roles, so it is offered nothing.".into());
        }
        if self.roles_omitted > 0 {
            lines.extend([String::new(), format!("{} more roles are left out: use --role.", self.roles_omitted)]);
        }
        if !self.refused_operations.is_empty() {
            lines.extend([String::new(), "Refused operations, latest first:".into()]);
        }
        let refused = |own: &Refused| format!("  {} ago, {}: {}", span(self.time - own.time), own.operation, own.cause);
        text(lines.into_iter().chain(self.refused_operations.iter().map(refused)))
    }

    fn causes(&self, role: &Role, most_agents: usize) -> Vec<String> {
        let mut lines = Vec::from_iter(role.causes.is_empty().then(|| "  no agent is registered".to_owned()));
        for Cause { summary, count, agents } in &role.causes {
            lines.push(format!("  {count} {}: {summary}", if *count == 1 { "agent" } else { "agents" }));
            lines.extend(agents.iter().take(most_agents).map(|agent| self.agent(agent)));
            let others = count.saturating_sub(agents.len().min(most_agents));
            lines.extend((others > 0).then(|| format!("    and {others} more")));
        }
        lines
    }

    fn agent(&self, Agent { id, hostname, free, until, offer }: &Agent) -> String {
        let mut facts = Vec::from_iter(until.map(|until| format!("for another {}", span(until - self.time))));
        facts.extend(offer.iter().map(|Offer { framework_id, framework_name, role, resources, held_secs }| {
            let holder = match *framework_id == self.framework_id {
                true => "this framework".into(),
                false => format!("{framework_name} ({framework_id})"),
            };
            format!("{holder} has held {resources} in role {role} for {}", span(*held_secs))
        }));
        facts.push(format!("{} is free", if free.is_empty() { "nothing" } else { free }));
        format!("    {hostname} ({id}): {}", facts.join(", "))
    }
}

pub(super) fn text(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| printable(&line, LONGEST_LINE) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn causes_name_their_agents_the_holder_of_an_offer_and_the_end_of_a_filter() {
        let offer = json!({"framework_id": "G", "framework_name": "g\x1b", "role": "ops", "resources": "cpus:4", "held_secs": 42});
        let causes = json!([
            {"summary": "filtered", "count": 3, "agents": [{"id": "S0", "hostname": "a", "free": "cpus:1", "until": 104.5}]},
            {"summary": "offered", "count": 1, "agents": [{"id": "S1", "hostname": "b", "free": "", "offer": offer}]},
        ]);
        let page = json!({
            "time": 100, "framework_id": "F", "name": "f", "connected": true, "roles_omitted": 2,
            "roles": [{"role": "dev", "share": 0.25, "causes": causes}],
            "refused_operations": [{"time": 97, "operation": "RESERVE", "cause": "too much"}],
        });
        let expected = r"Framework f (F) is subscribed.

Role dev, with a share of 25.0%:
  3 agents: filtered
    a (S0): for another 4.5s, cpus:1 is free
    and 2 more
  1 agent: offered
    b (S1): g\u{1b} (G) has held cpus:4 in role ops for 42s, nothing is free

2 more roles are left out: use --role.

Refused operations, latest first:
  3.0s ago, RESERVE: too much
";
        assert_eq!(serde_json::from_value::<Explanation>(page).unwrap().in_full(), expected);
    }
}
