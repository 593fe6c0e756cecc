//! `mesolith drain`, `deactivate` and `reactivate`: take agents out of service, and back into it.

use std::time::Duration;

use clap::{Arg, ArgMatches, Command};
use mesolith_model::units::parse_duration;
use mesolith_wire::v1::master::{Call, call};

use super::{
    Master,
    agents::{self, Agent, count_tasks},
    format,
    master::wait_for,
    names::{self, Named},
    options::{self, switch},
};
use crate::client::Fault;

const NOTES: &str = "An agent is drained once its tasks have ended and their frameworks have acknowledged that.

Examples:
  mesolith drain node7 --wait && ssh node7 reboot
  mesolith reactivate node7";

pub fn command() -> Command {
    let grace = Arg::new("grace").long("grace").value_name("DURATION").value_parser(parse_duration);
    of_agents("drain", "Kill the tasks of agents, and offer their resources no more").after_help(NOTES).args([
        grace.help("Give no task longer than this to stop, such as 30secs [default: each task's own grace period]"),
        switch("gone", "Then remove the agents for good, with their reservations and volumes"),
        switch("wait", "Return only when they are drained"),
        options::yes(),
    ])
}

pub fn deactivate_command() -> Command {
    of_agents("deactivate", "Offer the resources of agents no more, but let their tasks run")
}

pub fn reactivate_command() -> Command {
    of_agents("reactivate", "Offer the resources of drained or deactivated agents again")
}

fn of_agents(name: &'static str, about: &'static str) -> Command {
    options::command(name, about).arg(options::subject("agent").num_args(1..))
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let (all, mark_gone) = (agents::fetch_all(master)?, matches.get_flag("gone"));
    let chosen = count_tasks(master, names::find_each(options::words(matches, "agent"), &all)?)?;
    let labels = Vec::from_iter(chosen.iter().map(|agent| agent.own.label())).join(", ");
    let tasks = format::count(chosen.iter().map(|agent| agent.tasks).sum(), "task");
    let fate = if mark_gone { "Drain and remove for good" } else { "Drain" };
    options::confirm(matches, &format!("{fate} {labels}, and kill {tasks}?"))?;
    let max_grace_period = matches
        .get_one::<Duration>("grace")
        .map(|grace| mesolith_wire::Duration { seconds: grace.as_secs() as i64, nanos: grace.subsec_nanos() as i32 });
    let drain = |agent: &Agent| {
        if mark_gone && agent.state == "unreachable" {
            let mark_agent_gone = Some(call::MarkAgentGone { agent_id: agent.wire_id() });
            return master.call(call::Type::MarkAgentGone, Call { mark_agent_gone, ..Call::default() });
        }
        let drain = call::DrainAgent { agent_id: agent.wire_id(), max_grace_period, mark_gone: Some(mark_gone) };
        master.call(call::Type::DrainAgent, Call { drain_agent: Some(drain), ..Call::default() })
    };
    let is_done = |agent: &Agent| agent.state == "removed" || (agent.state == "drained" && !mark_gone);
    let is_enough = |agent: &Agent| !matches.get_flag("wait") || is_done(agent);
    change(master, matches, chosen.iter().map(|agent| agent.own).collect(), is_enough, drain)
}

pub fn deactivate(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    change_at_once(master, matches, call::Type::DeactivateAgent, |agent_id| Call {
        deactivate_agent: Some(call::DeactivateAgent { agent_id }),
        ..Call::default()
    })
}

pub fn reactivate(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    change_at_once(master, matches, call::Type::ReactivateAgent, |agent_id| Call {
        reactivate_agent: Some(call::ReactivateAgent { agent_id }),
        ..Call::default()
    })
}

/// Makes a call that takes effect at once for each agent that is named.
fn change_at_once(
    master: &Master,
    matches: &ArgMatches,
    kind: call::Type,
    call: fn(mesolith_wire::v1::AgentId) -> Call,
) -> Result<String, String> {
    let all = agents::fetch_all(master)?;
    let chosen = names::find_each(options::words(matches, "agent"), &all)?;
    change(master, matches, chosen, |_| true, |agent| master.call(kind, call(agent.wire_id())))
}

/// Makes a call for each agent, and reports their states once each of those `is_enough`.
fn change<T>(
    master: &Master,
    matches: &ArgMatches,
    mut chosen: Vec<&Agent>,
    is_enough: impl Fn(&Agent) -> bool,
    call: impl Fn(&Agent) -> Result<T, Fault>,
) -> Result<String, String> {
    let mut faults = Vec::new();
    chosen
        .retain(|agent| call(agent).map_err(|fault| faults.push(format!("{}: {}", agent.label(), fault.text))).is_ok());
    let changed = wait_for(|| {
        let all = agents::fetch_all(master)?;
        let present = |old: &&Agent| all.iter().find(|own| own.id == old.id).cloned().unwrap_or_else(|| old.removed());
        let changed = Vec::from_iter(chosen.iter().map(present));
        Ok(changed.iter().all(&is_enough).then_some(changed))
    })?;
    let line = |agent: &Agent| format!("Agent {} is {}.\n", agent.label(), agent.state);
    super::partly(options::show(matches, &changed, |changed| changed.iter().map(line).collect()), &faults)
}
