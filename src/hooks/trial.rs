//! `mesolith hooks try`: runs a chain with no cluster, and shows what it changes.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    process::ExitCode,
};

use mesolith_hooks::{Daemon, Outcome, Point, Points, Registry, Session, Subject};
use mesolith_model::Invalid;
use serde_json::Value;

use super::{changes, load, samples::Samples};
use crate::{Error, flags::Flags, logging, process, resources::Declared};

/// The points in the order in which a cluster reaches them.
const ORDER: [Point; Point::ALL.len()] = [
    Point::AgentResources,
    Point::AgentAttributes,
    Point::PreMasterLaunchTask,
    Point::PostMasterLaunchTask,
    Point::PreAgentLaunchTask,
    Point::ExecutorEnvironment,
    Point::PostFetch,
    Point::PostAgentLaunchTask,
    Point::TaskStatusLabels,
    Point::ExecutorRemoved,
    Point::AgentLost,
];

/// Fails if any hook has vetoed, failed or made an invalid change.
pub fn main(flags: Flags, registry: &Registry) -> Result<ExitCode, Error> {
    let mut samples = flags.read("task", Samples::new)?;
    let wanted = flags.read("points", points)?;
    let load = |daemon| load::chain(&flags, registry, daemon);
    let (master, agent) = (load(Daemon::Master)?.only(wanted), load(Daemon::Agent)?.only(wanted));
    let points = wanted.filter(|point| master.points().has(point) || agent.points().has(point));
    if points.is_empty() {
        return Err(flags.error("hooks", "no hook has a point to run at"));
    }
    logging::to_stderr(&flags);
    process::seal_descriptors();
    let warnings: BTreeSet<_> = master.warnings().iter().chain(agent.warnings()).collect();
    warnings.into_iter().for_each(|warning| tracing::warn!("{warning}"));
    let failed = |error: io::Error| Error(format!("cannot run the hooks: {error}"));
    let sandbox = tempfile::tempdir().map_err(failed)?;
    let (master, agent) = (Session::start(master).map_err(failed)?, Session::start(agent).map_err(failed)?);
    let mut is_clean = true;
    for point in ORDER.into_iter().filter(|point| points.has(*point)) {
        let session = if point.daemon() == Daemon::Master { &master } else { &agent };
        let (call, entries_before) = (samples.call(point, sandbox.path()), entries(session));
        let outcome = session.run(call.clone()).map_err(failed)?;
        let (mut lines, passed) = describe(&call.subject, &outcome);
        let passed_over = if passed { passed_over(&entries_before, &entries(session)) } else { Vec::new() };
        is_clean &= passed && passed_over.is_empty();
        lines.extend(passed_over);
        let _ = writeln!(io::stdout(), "{point}: {}", lines.join("\n  "));
        match outcome {
            _ if !passed => break,
            Outcome::Passed { subject: Some(Subject::Task(task)), .. } if point.can_veto() => samples.task = *task,
            _ => {}
        }
    }
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn points(names: &str) -> Result<Points, Invalid> {
    let listed = names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::parse);
    let listed: Points = listed.collect::<Result<_, _>>()?;
    Ok(if listed.is_empty() { Points::from_iter(Point::ALL) } else { listed })
}

/// The lines that tell an outcome, and whether a daemon would go on.
fn describe(before: &Subject, outcome: &Outcome) -> (Vec<String>, bool) {
    let fault = match outcome {
        Outcome::Passed { subject: None, .. } => return (vec!["no change".into()], true),
        Outcome::Passed { subject: Some(after), changed_by } => {
            let hooks = changed_by.join(", ");
            match if let Subject::Resources(all) = after { Declared::from_wire(all).err() } else { None } {
                Some(fault) => format!("invalid change by {hooks}: {fault}"),
                None => return ([vec![format!("changed by {hooks}")], changes::between(before, after)].concat(), true),
            }
        }
        Outcome::Rejected { hook, reason } => format!("rejected by {hook}: {reason}"),
        Outcome::Invalid { hook, fault } => format!("invalid change by {hook}: {fault}"),
        Outcome::Failed { hook, cause } => format!("{hook} failed: {cause}"),
    };
    (vec![fault], false)
}

/// The entry of each hook on `/hooks`.
fn entries(session: &Session) -> Vec<Value> {
    session.page()["hooks"].as_array().cloned().unwrap_or_default()
}

/// A line for each veto and failure between two readings that did not stop the chain.
fn passed_over(before: &[Value], after: &[Value]) -> Vec<String> {
    let line = |(old, new): (&Value, &Value)| {
        let (name, cause) = (new["name"].as_str()?, new["latest_failures"][0]["cause"].as_str());
        match old["failures"] == new["failures"] {
            false => Some(format!("! {name} failed, and the chain went on: {}", cause?)),
            true if old["rejections"] != new["rejections"] => {
                Some(format!("! {name} vetoed, which has no effect here"))
            }
            true => None,
        }
    };
    before.iter().zip(after).filter_map(line).collect()
}
