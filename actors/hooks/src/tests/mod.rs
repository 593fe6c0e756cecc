//! The tests, and the chains and calls that they share.

mod dispatch;
mod loading;
mod programs;
mod properties;
mod protocol;
mod rules;
mod rust;
mod shipped;
mod webhooks;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use mesolith_model::Framework;
use mesolith_wire::{Wire, json};
use serde_json::{Value, json};

use crate::*;

const PRE: Point = Point::PreMasterLaunchTask;
const POST: Point = Point::PostMasterLaunchTask;
const PATIENCE: Duration = Duration::from_secs(60);

/// Has every point, and changes nothing.
struct Idle;

impl Hook for Idle {}

fn load(hooks: &Value, registry: &Registry, daemon: Daemon) -> Result<Chain, String> {
    let names: Vec<_> = hooks.as_array().unwrap().iter().filter_map(|hook| hook["name"].as_str()).collect();
    let mut modules = Modules::default();
    modules.add(&json!({"hooks": hooks}).to_string()).map_err(|fault| fault.0)?;
    Chain::load(&names.join(","), &modules, registry, daemon).map_err(|fault| fault.0)
}

/// A chain of hooks that are `Idle`, with these further keys.
fn idle(hooks: &[Value], daemon: Daemon) -> Chain {
    let hooks = hooks.iter().map(|hook| merged(json!({"builtin": "idle"}), hook.clone())).collect();
    load(&hooks, Registry::default().register("idle", |_| Ok(Idle)), daemon).unwrap()
}

fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    object
}

fn message<M: Wire>(value: Value) -> M {
    json::from_slice(value.to_string().as_bytes()).unwrap().message
}

fn scalars(amounts: &[(&str, f64)]) -> Value {
    amounts.iter().map(|(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}})).collect()
}

fn task(fields: Value) -> Subject {
    let resources = scalars(&[("cpus", 1.0), ("mem", 32.0)]);
    let usual = json!({"name": "t", "task_id": {"value": "t"}, "agent_id": {"value": "a"}, "resources": resources, "command": {"value": "true"}});
    Subject::Task(Box::new(message(merged(usual, fields))))
}

fn on_executor(fields: Value) -> Value {
    json!({"command": null, "executor": merged(json!({"executor_id": {"value": "e"}, "command": {"value": "./e"}}), fields)})
}

fn labels(keys: &[&str]) -> Value {
    json!({"labels": {"labels": keys.iter().map(|key| json!({"key": key, "value": "x"})).collect::<Value>()}})
}

fn subject_of(point: Point) -> Subject {
    let executor = Box::new(message(json!({"executor_id": {"value": "e"}})));
    match point {
        Point::AgentLost => Subject::Agent,
        Point::AgentResources => Subject::Resources(vec![message(scalars(&[("cpus", 1.0)])[0].take())]),
        Point::AgentAttributes => Subject::Attributes(Vec::new()),
        Point::ExecutorEnvironment => Subject::Environment { executor, environment: Default::default() },
        Point::TaskStatusLabels => {
            Subject::Status(Box::new(message(json!({"task_id": {"value": "t"}, "state": "TASK_RUNNING"}))))
        }
        Point::PostFetch | Point::ExecutorRemoved => {
            Subject::Sandbox { executor, container_id: message(json!({"value": "c"})), directory: "/sandbox".into() }
        }
        _ => task(json!({})),
    }
}

fn framework(id: &str) -> Option<Arc<Framework>> {
    Some(Arc::new(Framework::parse(message(json!({"id": {"value": id}, "name": "web", "user": "me"}))).unwrap()))
}

fn call(ticket: u64, point: Point) -> Call {
    let agent = Arc::new(message(json!({"id": {"value": "a"}, "hostname": "here"})));
    Call { ticket, point, framework: framework("f"), agent, subject: subject_of(point) }
}

fn named(name: &str) -> Call {
    Call { subject: task(json!({"name": name})), ..call(0, PRE) }
}

fn burst(count: u64) -> Vec<Call> {
    let first = call(0, PRE);
    (0..count).map(|ticket| Call { ticket, ..first.clone() }).collect()
}

fn unchanged() -> Outcome {
    Outcome::Passed { subject: None, changed_by: Vec::new() }
}

fn changed(subject: Subject, by: &[&str]) -> Outcome {
    Outcome::Passed { subject: Some(subject), changed_by: by.iter().map(ToString::to_string).collect() }
}

#[track_caller]
fn cause(outcome: Outcome) -> String {
    match outcome {
        Outcome::Failed { cause, .. } => cause,
        other => panic!("expected a failure, got {other:?}"),
    }
}

#[track_caller]
fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}
