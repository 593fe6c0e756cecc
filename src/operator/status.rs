//! `mesolith status`: the whole cluster on one screen.

use std::collections::BTreeMap;

use clap::{ArgMatches, Command};
use mesolith_wire::v1::master::call::Type;
use serde::{Deserialize, Serialize};

use super::{
    Master,
    agents::{self, Agent},
    format::{self, Amounts},
    frameworks,
    names::Names,
    options,
    tasks::{self, Task},
};
use crate::terminal::table;

const LIVE: [&str; 5] = ["running", "staging", "starting", "killing", "unreachable"];
const ENDED: [&str; 8] = ["finished", "failed", "killed", "lost", "error", "dropped", "gone", "gone_by_operator"];
const FAILURES: &str = "TASK_FAILED,TASK_ERROR,TASK_LOST,TASK_DROPPED,TASK_GONE";
const FAILURES_SHOWN: u32 = 5;

/// How many are in each state. A state that none is in is absent.
type Counts = BTreeMap<&'static str, usize>;

#[derive(Serialize)]
struct Status {
    master: String,
    #[serde(skip)]
    web_ui: String,
    version: Option<String>,
    elected: Option<f64>,
    agents: Counts,
    frameworks: Counts,
    tasks: Counts,
    /// Since the master started.
    ended_tasks: Counts,
    resources: BTreeMap<String, Use>,
    failures: Vec<Task>,
}

#[derive(Serialize)]
struct Use {
    total: f64,
    used: f64,
    offered: f64,
    free: f64,
}

pub fn command() -> Command {
    options::command("status", "Show the leader, the use of resources, and the latest failures")
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Version {
        mesolith_version: Option<String>,
    }
    // Only the leader answers these, so the requests after them go there too.
    let (agents, frameworks) = (agents::fetch(master)?, frameworks::fetch(master)?);
    let metrics: BTreeMap<String, Option<f64>> = master.get("/metrics/snapshot", &[])?;
    let metric = |name: &str| metrics.get(&format!("master/{name}")).copied().flatten().unwrap_or_default() as usize;
    let tasks_in = |states: &[&'static str]| count(states.iter().map(|own| (*own, metric(&format!("tasks_{own}")))));
    let mut failures = tasks::fetch(master, &[("state", FAILURES)], FAILURES_SHOWN)?.tasks;
    tasks::add_names(&mut failures, &Names::of(&frameworks), &Names::of(&agents));
    let status = Status {
        master: master.address(),
        web_ui: master.url("/"),
        version: master.get::<Version>("/version", &[])?.mesolith_version,
        elected: master.ask(Type::GetMaster, |answer| answer.get_master)?.elected_time,
        agents: count(agents.iter().map(|own| (own.state, 1)).chain([("unreachable", metric("slaves_unreachable"))])),
        frameworks: count(frameworks.iter().map(|own| (own.state, 1))),
        tasks: tasks_in(&LIVE),
        ended_tasks: tasks_in(&ENDED),
        resources: resources(&agents),
        failures,
    };
    Ok(options::show(matches, &status, |status| render(status, format::now())))
}

fn count(states: impl Iterator<Item = (&'static str, usize)>) -> Counts {
    let mut counts = Counts::new();
    states.filter(|(_, count)| *count > 0).for_each(|(state, count)| *counts.entry(state).or_default() += count);
    counts
}

/// What an agent that is out of service does not use is not free.
fn resources(agents: &[Agent]) -> BTreeMap<String, Use> {
    let sum = |part: fn(&Agent) -> &Amounts| format::sum(agents.iter().flat_map(part));
    let (used, offered) = (sum(|own| &own.used), sum(|own| &own.offered));
    let entry = |(name, total): (String, f64)| {
        let left = |own: &Agent| {
            let [total, used, offered] = [&own.total, &own.used, &own.offered].map(|part| format::amount(part, &name));
            (total - used - offered).max(0.0)
        };
        let free = format::rounded(agents.iter().filter(|own| own.state == "active").map(left).fold(0.0, |a, b| a + b));
        let (used, offered) = (format::amount(&used, &name), format::amount(&offered, &name));
        (name, Use { total, used, offered, free })
    };
    sum(|own| &own.total).into_iter().map(entry).collect()
}

fn render(status: &Status, now: f64) -> String {
    let list = |counts: &Counts| {
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(state, _)| !matches!(**state, "active" | "running" | "finished"));
        let parts = Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {state}")));
        if parts.is_empty() { "none".into() } else { parts.join(", ") }
    };
    let version = status.version.as_ref().map(|version| format!("Mesolith {version}"));
    let term = status.elected.map(|time| format!("leading for {}", format::age(now - time)));
    let mut text = table::fields([
        ("Master", Vec::from_iter([Some(status.master.clone()), version, term].into_iter().flatten()).join(", ")),
        ("Web UI", status.web_ui.clone()),
        ("Agents", list(&status.agents)),
        ("Frameworks", list(&status.frameworks)),
        ("Tasks", list(&status.tasks)),
        ("Ended tasks", list(&status.ended_tasks)),
    ]);
    let row = |(name, own): (&String, &Use)| {
        let [total, used, offered, free] =
            [own.total, own.used, own.offered, own.free].map(|amount| format::quantity(name, amount));
        let share = if own.total > 0.0 { own.used / own.total * 100.0 } else { 0.0 };
        [name.clone(), total, format!("{used} ({share:.0}%)"), offered, free]
    };
    if !status.resources.is_empty() {
        text += "\n";
        text += &table::render(["RESOURCE", "TOTAL", "USED", "OFFERED", "FREE"], status.resources.iter().map(row));
    }
    if !status.failures.is_empty() {
        text += &format!("\nThe newest tasks that failed or were lost:\n{}", tasks::render(&status.failures, now));
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operator::agents::tests::agent;

    #[test]
    fn an_agent_that_is_out_of_service_adds_to_the_total_and_not_to_what_is_free() {
        let agents = [json!({}), json!({"deactivated": true})].map(|state| Agent::from(agent(state)));
        let status = Status {
            master: "m:5050".into(),
            web_ui: "http://m:5050/".into(),
            version: Some("1".into()),
            elected: Some(0.0),
            agents: count(agents.iter().map(|own| (own.state, 1))),
            frameworks: Counts::new(),
            tasks: count([("killing", 1), ("running", 2), ("staging", 0)].into_iter()),
            ended_tasks: Counts::new(),
            resources: resources(&agents),
            failures: Vec::new(),
        };
        let expected = "\
Master       m:5050, Mesolith 1, leading for 3m
Web UI       http://m:5050/
Agents       1 active, 1 deactivated
Frameworks   none
Tasks        2 running, 1 killing
Ended tasks  none

RESOURCE  TOTAL  USED        OFFERED  FREE
cpus      8      1 (12%)     0        3.5
mem       16GB   256MB (2%)  0        7.9GB
";
        assert_eq!(render(&status, 180.0), expected);
    }
}
