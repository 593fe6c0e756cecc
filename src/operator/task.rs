//! `mesolith task`: one task, its history, and why it failed.

use std::collections::BTreeMap;

use clap::{ArgMatches, Command};
use mesolith_wire::v1::task_status::Reason;
use serde_json::Value;

use super::{
    Master, format,
    names::Named,
    options,
    sandbox::{self, File},
    tasks::{self, Status, Task},
};
use crate::terminal::{Screener, table};

/// How much of its stderr is shown for a task that went wrong.
const LAST_LINES: u64 = 10;
const LAST_BYTES: u64 = 4096;

pub fn command() -> Command {
    options::command("task", "Show a task's history, and why it failed")
        .after_help("Examples:\n  mesolith task web.1\n  mesolith task task-0 --framework 0003")
        .args(tasks::subject())
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let task = tasks::find(master, matches)?;
    Ok(options::show(matches, &task, |task| {
        let last_words = task.went_wrong().then(|| last_words(master, task)).flatten();
        render(task, format::now()) + &last_words.unwrap_or_default()
    }))
}

/// Nothing if the task wrote nothing, or its sandbox is out of reach.
fn last_words(master: &Master, task: &Task) -> Option<String> {
    let file = File::new(master, task, "stderr");
    let size = file.size().ok()?;
    let bytes = file.read(size.saturating_sub(LAST_BYTES), LAST_BYTES).ok()?;
    let read = |offset: u64, length: u64| Ok::<_, ()>(bytes[offset as usize..][..length as usize].to_vec());
    let start = sandbox::start_of_last_lines(bytes.len() as u64, LAST_LINES, read).ok()?;
    let mut screener = Screener::default();
    let text = screener.pass(&bytes[start as usize..]) + &screener.finish();
    let lines: String = text.lines().map(|line| format!("  {line}\n")).collect();
    (!lines.is_empty()).then(|| format!("\nThe end of its stderr:\n{lines}"))
}

fn render(task: &Task, now: f64) -> String {
    let amount = |(name, value): (&String, &Value)| match value.as_f64() {
        Some(number) => (number != 0.0).then(|| format!("{name}:{number}")),
        None => Some(format!("{name}:{}", value.as_str()?)),
    };
    let named = |name: &Option<String>, id: &String| name.as_ref().map_or(id.clone(), |name| format!("{name} ({id})"));
    let amounts = |all: &BTreeMap<String, Value>| Vec::from_iter(all.iter().filter_map(amount)).join(";");
    let group = if task.is_in_group() { " (of a task group)" } else { "" };
    let facts = [
        ("Task", task.id.clone()),
        ("Name", task.name.clone()),
        ("State", state(task, now)),
        ("Cause", task.cause()),
        ("Health", health(task)),
        ("Framework", named(&task.framework_name, &task.framework_id)),
        ("Agent", named(&task.hostname, &task.agent_id)),
        ("Executor", task.executor_id.clone().map(|id| id + group).unwrap_or_default()),
        ("Image", task.image.clone().unwrap_or_default()),
        ("Role", task.role.clone().unwrap_or_default()),
        ("User", task.user.clone().unwrap_or_default()),
        ("Resources", amounts(&task.resources)),
        ("Limits", amounts(&task.limits)),
    ];
    let labels = task.labels.iter().map(|label| match &label.value {
        Some(value) => ("Label", format!("{}={value}", label.key)),
        None => ("Label", label.key.clone()),
    });
    let row = |own: &Status| {
        let [source, reason] =
            [&own.source, &own.reason].map(|name| format::plain(name.as_deref().unwrap_or_default()));
        let message = own.message.as_deref().unwrap_or_default().trim().into();
        [format::instant(own.timestamp), format::plain(&own.state), source, reason, message]
    };
    let history = table::render(["TIME", "STATE", "SOURCE", "REASON", "MESSAGE"], task.history.iter().map(row));
    format!("{}\n{history}", table::fields(facts.into_iter().chain(labels)))
}

fn health(task: &Task) -> String {
    let failure = task
        .latest()
        .filter(|status| status.healthy == Some(false) && is_from(status, Reason::TaskHealthCheckStatusUpdated));
    match failure.and_then(|status| status.message.as_deref()).filter(|_| !task.has_ended()) {
        Some(message) => format!("{}. {message}", task.health()),
        None => task.health().into(),
    }
}

fn is_from(status: &Status, reason: Reason) -> bool {
    status.reason.as_deref() == Some(reason.as_str_name())
}

fn state(task: &Task, now: f64) -> String {
    let state = format::plain(&task.state);
    // The result of a check takes the place of the update with which the task began to run.
    let checks = [Reason::TaskHealthCheckStatusUpdated, Reason::TaskCheckStatusUpdated];
    let is_checked = task.latest().is_some_and(|status| checks.iter().any(|reason| is_from(status, *reason)));
    match (task.started(), task.latest().map(|status| status.timestamp)) {
        (Some(start), Some(end)) if task.has_ended() => {
            format!("{state} {} ago, after {}", format::age(now - end), format::span(end - start))
        }
        (Some(start), _) if is_checked => format!("{state} for {}", format::age(now - start)),
        (_, Some(since)) => format!("{state} for {}", format::age(now - since)),
        (Some(_), None) => format!("{state}; that update waits until the framework acknowledges the one before"),
        (None, None) => state,
    }
}

#[cfg(test)]
mod tests {
    use super::{tasks::tests::task, *};

    #[test]
    fn a_failed_task_shows_its_cause_above_its_history() {
        let expected = r"Task       a
Name       名前
State      failed 5m ago, after 2.5s
Cause      oh\u{1b} no (container_limitation)
Framework  web (m-0001)
Agent      m-S0
Role       dev
Resources  cpus:0.5;mem:32;ports:[1-2]
Label      a=b
Label      c

TIME                      STATE     SOURCE    REASON                MESSAGE
1970-01-01T00:01:40.000Z  starting  executor  -                     -
1970-01-01T00:01:42.500Z  failed    -         container_limitation  oh\u{1b} no
";
        assert_eq!(render(&task("a", "TASK_FAILED"), 403.0), expected);
    }

    #[test]
    fn a_sick_task_shows_why_and_for_how_long_it_has_run() {
        let text = Vec::from_iter(render(&tasks::tests::sick_task(), 400.0).split_whitespace()).join(" ");
        for fact in [
            "State running for 5m Health unhealthy. Health check failed",
            "Executor pod (of a task group) Image app:1",
            "Limits cpus:Infinity;mem:64",
        ] {
            assert!(text.contains(fact), "{text}");
        }
    }

    #[test]
    fn a_state_that_is_ahead_of_the_history_is_explained() {
        let mut task = task("a", "TASK_RUNNING");
        assert_eq!(state(&task, 105.0), "running for 2s");
        task.state = "TASK_FAILED".into();
        assert!(state(&task, 105.0).starts_with("failed; that update waits"));
        assert!(!render(&task, 105.0).contains("Cause"));
    }
}
