//! `mesolith tasks`: the tasks that the master knows, which it filters itself.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, IsTerminal},
};

use clap::{Arg, ArgAction, ArgMatches, Command};
use mesolith_model::TaskStateExt;
use mesolith_wire::v1::TaskState;
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    Master, agents,
    container::{self, ContainerId},
    format, frameworks,
    master::Query,
    names::{self, LONGEST_NAME, Named, Names},
    options,
};
use crate::{
    client::Fault,
    terminal::{self, printable, table},
};

const NOTES: &str = "The newest come first. `mesolith task TASK` shows the history of one.

Examples:
  mesolith tasks --state active --agent node7
  mesolith tasks --state failed,lost --framework web
  mesolith tasks backup --json";

/// How many rows a terminal gets without `--limit`.
const SCREENFUL: u32 = 100;
const ALL: u32 = u32::MAX;
/// The characters that a row keeps of the start and of the end of a long cause.
const CAUSE_ENDS: (usize, usize) = (30, 60);

/// An entry of `/tasks`, and what is added to it here.
#[derive(Clone, Deserialize, Serialize)]
pub struct Task {
    pub id: String,
    pub name: String,
    pub state: String,
    pub framework_id: String,
    #[serde(skip_deserializing)]
    pub framework_name: Option<String>,
    #[serde(rename(deserialize = "slave_id"))]
    pub agent_id: String,
    #[serde(skip_deserializing)]
    pub hostname: Option<String>,
    #[serde(default, deserialize_with = "unless_empty")]
    pub executor_id: Option<String>,
    pub role: Option<String>,
    pub user: Option<String>,
    pub resources: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Value>,
    #[serde(rename(deserialize = "container"), default, deserialize_with = "container::image")]
    pub image: Option<String>,
    #[serde(rename(deserialize = "health_check"), default, deserialize_with = "is_given", skip_serializing)]
    has_health_check: bool,
    #[serde(default)]
    pub labels: Vec<Label>,
    #[serde(rename(deserialize = "statuses"))]
    pub history: Vec<Status>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Label {
    pub key: String,
    pub value: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Status {
    pub state: String,
    pub timestamp: f64,
    pub source: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub healthy: Option<bool>,
    #[serde(rename(deserialize = "container_status"), default, deserialize_with = "container::id")]
    pub container_id: Option<ContainerId>,
}

#[derive(Deserialize)]
pub struct Page {
    pub tasks: Vec<Task>,
    /// How many match.
    #[serde(default)]
    pub total: usize,
}

fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

fn is_given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(Option::<IgnoredAny>::deserialize(deserializer)?.is_some())
}

pub fn command() -> Command {
    let search = Arg::new("search").value_name("TEXT").help("Only those with this text in their id or name");
    let state = Arg::new("state").long("state").value_name("STATE,...").value_delimiter(',').value_parser(states);
    let limit = Arg::new("limit").long("limit").short('n').value_name("COUNT|all").value_parser(limit);
    options::command("tasks", "Show the tasks that run or have ended").after_help(NOTES).args([
        search,
        state
            .action(ArgAction::Append)
            .help("Only those in these states, such as running or failed; or active, or ended"),
        options::only("framework"),
        options::only("agent"),
        limit.help(format!("Show no more than this [default: {SCREENFUL} in a table at a terminal, and else all]")),
    ])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let (frameworks, agents) = (frameworks::fetch(master)?, agents::fetch_all(master)?);
    let states = matches.get_many::<String>("state").map(|states| Vec::from_iter(states.cloned()).join(","));
    let filters = [
        ("framework_id", names::find_id(options::word(matches, "framework"), &frameworks)?),
        ("agent_id", names::find_id(options::word(matches, "agent"), &agents)?),
        ("state", states),
        ("search", matches.get_one::<String>("search").cloned()),
    ];
    let query = Vec::from_iter(filters.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))));
    let is_watched = io::stdout().is_terminal() && !matches.get_flag("json");
    let limit = matches.get_one::<u32>("limit").copied().unwrap_or(if is_watched { SCREENFUL } else { ALL });
    let Page { mut tasks, total } = fetch(master, &query, limit)?;
    add_names(&mut tasks, &Names::of(&frameworks), &Names::of(&agents));
    let is_read = terminal::print(options::show(matches, &tasks[..], |tasks| render(tasks, format::now())))?;
    if is_read && total > tasks.len() && !matches.contains_id("limit") {
        terminal::remark(
            "tasks",
            &format!("these are the newest {} of {total}; --limit all shows the rest", tasks.len()),
        );
    }
    Ok(String::new())
}

/// The names that the API has for a state or a group of states, with commas between them.
fn states(word: &str) -> Result<String, String> {
    let all = || (0..).map_while(|number| TaskState::try_from(number).ok());
    let word = word.trim().to_lowercase();
    let is_meant = |state: &TaskState| match word.as_str() {
        "active" => !state.is_terminal(),
        "ended" => state.is_terminal(),
        _ => word.trim_start_matches("task_") == format::plain(state.as_str_name()),
    };
    match Vec::from_iter(all().filter(is_meant).map(|state| state.as_str_name())).join(",") {
        none if none.is_empty() => {
            let names = Vec::from_iter(all().map(|state| format::plain(state.as_str_name())));
            Err(format!("expected active, ended, or one of {}", names.join(", ")))
        }
        names => Ok(names),
    }
}

fn limit(word: &str) -> Result<u32, &'static str> {
    if word == "all" { Ok(ALL) } else { word.parse().map_err(|_| "expected a whole number, or all") }
}

/// The newest tasks that match.
pub fn fetch(master: &Master, filters: Query<'_>, limit: u32) -> Result<Page, Fault> {
    master.get("/tasks", &[filters, &[("limit", &limit.to_string())]].concat())
}

pub fn add_names(tasks: &mut [Task], frameworks: &Names, agents: &Names) {
    for task in tasks {
        (task.framework_name, task.hostname) = (frameworks.get(&task.framework_id), agents.get(&task.agent_id));
    }
}

/// The arguments that [`find_each`] reads.
pub fn subject() -> [Arg; 2] {
    [options::subject("task"), options::only("framework").help("The task's framework, if several have such a task")]
}

/// The task that each word of the command line means, each once.
pub fn find_each(master: &Master, matches: &ArgMatches) -> Result<Vec<Task>, String> {
    let (frameworks, agents) = (frameworks::fetch(master)?, Names::of(&agents::fetch_all(master)?));
    let framework = names::find_id(options::word(matches, "framework"), &frameworks)?;
    let (frameworks, mut found) = (Names::of(&frameworks), Vec::new());
    for word in options::words(matches, "task") {
        let matching = |filter| {
            let query = [(filter, word)].into_iter().chain(framework.as_deref().map(|id| ("framework_id", id)));
            fetch(master, &Vec::from_iter(query), ALL).map(|page| latest_launches(page.tasks))
        };
        let mut candidates = matching("task_id")?;
        if candidates.is_empty() {
            candidates = matching("search")?;
        }
        add_names(&mut candidates, &frameworks, &agents);
        found.push(names::find(word, &candidates)?.clone());
    }
    Ok(latest_launches(found))
}

/// The task of a command that takes one.
pub fn find(master: &Master, matches: &ArgMatches) -> Result<Task, String> {
    find_each(master, matches)?.pop().ok_or("no task given".into())
}

/// A framework may use an id again once its task has ended.
fn latest_launches(mut newest_first: Vec<Task>) -> Vec<Task> {
    let mut seen = HashSet::new();
    newest_first.sort_by_key(Task::has_ended);
    newest_first.retain(|task| seen.insert((task.framework_id.clone(), task.id.clone())));
    newest_first
}

impl Task {
    /// What the master now knows of this launch. `None` if it has forgotten it.
    pub fn refreshed(&self, master: &Master) -> Result<Option<Self>, Fault> {
        let launches = fetch(master, &[("framework_id", &self.framework_id), ("task_id", &self.id)], ALL)?.tasks;
        let is_same = |own: &Self| self.container_id().is_none_or(|id| own.container_id().is_some_and(|own| own == id));
        let same = latest_launches(launches.into_iter().filter(is_same).collect()).pop();
        let is_awaited = |agent: &agents::Agent| agent.id == self.agent_id && agent.state == "recovering";
        if same.is_none() && agents::fetch_all(master)?.iter().any(is_awaited) {
            let text = format!("the master has restarted, and agent {} is not back", self.agent());
            return Err(Fault { status: None, text });
        }
        Ok(same.map(|own| Self { framework_name: self.framework_name.clone(), hostname: self.hostname.clone(), ..own }))
    }

    pub fn container(&self) -> Option<&ContainerId> {
        self.history.iter().rev().find_map(|status| status.container_id.as_ref())
    }

    fn container_id(&self) -> Option<&str> {
        self.container().map(|container| container.value.as_str())
    }

    /// Whether it is a task of a group, whose container lies within its executor's.
    pub fn is_in_group(&self) -> bool {
        self.container().is_some_and(|container| container.parent.is_some())
    }

    /// What its health check says, or nothing. Of a task that has ended, only bad health is of interest.
    pub fn health(&self) -> &'static str {
        match (self.history.last().and_then(|status| status.healthy), self.has_ended()) {
            (Some(false), _) => "unhealthy",
            (Some(true), false) => "healthy",
            (None, false) if self.has_health_check => "pending",
            _ => "",
        }
    }

    pub fn started(&self) -> Option<f64> {
        self.history.first().map(|status| status.timestamp)
    }

    /// The update that brought its present state. That may still wait on its agent.
    pub fn latest(&self) -> Option<&Status> {
        self.history.last().filter(|status| status.state == self.state)
    }

    /// Whether it has come to another end than success.
    pub fn went_wrong(&self) -> bool {
        self.has_ended() && self.state != TaskState::TaskFinished.as_str_name()
    }

    /// Why it went wrong, or nothing.
    pub fn cause(&self) -> String {
        let last = self.latest().filter(|_| self.went_wrong());
        last.map(|status| format::cause(status.message.as_deref(), status.reason.as_deref())).unwrap_or_default()
    }

    pub fn framework(&self) -> String {
        names::label_or_id(self.framework_name.as_deref(), &self.framework_id)
    }

    pub fn agent(&self) -> String {
        names::label_or_id(self.hostname.as_deref(), &self.agent_id)
    }
}

impl Named for Task {
    const KIND: &'static str = "task";
    const ADVICE: &'static str = "give its whole id, or --framework";

    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn details(&self) -> String {
        format!("{}, in framework {}", format::plain(&self.state), self.framework())
    }

    fn has_ended(&self) -> bool {
        TaskState::from_str_name(&self.state).is_some_and(|state| state.is_terminal())
    }

    fn label(&self) -> String {
        format!("{} of {}", printable(&self.id, usize::MAX), self.framework())
    }
}

/// The start of a cause says what failed, and its end why.
fn abridged(cause: &str) -> String {
    let (characters, (head, tail)) = (Vec::from_iter(cause.chars()), CAUSE_ENDS);
    match characters.len().checked_sub(tail).filter(|start| *start > head + "...".len()) {
        Some(start) => String::from_iter(&characters[..head]) + "..." + &String::from_iter(&characters[start..]),
        None => cause.into(),
    }
}

pub fn render(tasks: &[Task], now: f64) -> String {
    let row = |task: &Task| {
        let amount = |name| Some(format::quantity(name, task.resources.get(name)?.as_f64()?));
        let [cpus, mem] = ["cpus", "mem"].map(|name| amount(name).unwrap_or_default());
        let (name, cause) = (printable(&task.name, LONGEST_NAME), abridged(&task.cause()));
        let (state, age) = (format::plain(&task.state), format::since(task.started(), now));
        let group = task.executor_id.as_deref().filter(|_| task.is_in_group());
        let [group, image] = [group, task.image.as_deref()].map(|text| printable(text.unwrap_or(""), LONGEST_NAME));
        let health = task.health().into();
        [task.id.clone(), state, health, name, task.framework(), task.agent(), group, image, cpus, mem, age, cause]
    };
    let headings =
        ["ID", "STATE", "HEALTH", "NAME", "FRAMEWORK", "AGENT", "GROUP", "IMAGE", "CPUS", "MEM", "AGE", "CAUSE"];
    table::render_used(headings, &["HEALTH", "GROUP", "IMAGE"], tasks.iter().map(row))
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// It started at 100 s, and came to `state` at 102.5 s.
    pub fn task(id: &str, state: &str) -> Task {
        let container = json!({"container_id": {"value": "c"}});
        let statuses = json!([
            {"state": "TASK_STARTING", "timestamp": 100, "source": "SOURCE_EXECUTOR", "container_status": container},
            {"state": state, "timestamp": 102.5, "message": "oh\x1b no\n", "reason": "REASON_CONTAINER_LIMITATION"},
        ]);
        let task = json!({
            "id": id, "name": "名前", "state": state, "framework_id": "m-0001", "slave_id": "m-S0", "executor_id": "",
            "role": "dev", "resources": {"cpus": 0.5, "gpus": 0, "mem": 32.0, "ports": "[1-2]"}, "statuses": statuses,
            "labels": [{"key": "a", "value": "b"}, {"key": "c"}],
        });
        Task { framework_name: Some("web".into()), ..serde_json::from_value(task).unwrap() }
    }

    /// A task of a group that started at 100 s, and failed its health check at 190 s.
    pub fn sick_task() -> Task {
        let container = json!({"container_id": {"value": "c", "parent": {"value": "p"}}});
        let statuses = json!([
            {"state": "TASK_STARTING", "timestamp": 100},
            {"state": "TASK_RUNNING", "timestamp": 190, "healthy": false, "container_status": container,
             "message": "Health check failed", "reason": "REASON_TASK_HEALTH_CHECK_STATUS_UPDATED"},
        ]);
        let task = json!({
            "id": "s", "name": "s", "state": "TASK_RUNNING", "framework_id": "f", "slave_id": "a", "executor_id": "pod",
            "resources": {"cpus": 1}, "limits": {"cpus": "Infinity", "mem": 64}, "statuses": statuses,
            "container": {"type": "MESOS", "mesos": {"image": {"type": "DOCKER", "docker": {"name": "app:1"}}}},
        });
        serde_json::from_value(task).unwrap()
    }

    #[test]
    fn health_group_and_image_have_columns_where_a_task_has_them() {
        let expected = "ID  STATE    HEALTH     NAME  FRAMEWORK  AGENT  GROUP  IMAGE  CPUS  MEM  AGE  CAUSE
s   running  unhealthy  s     f          a      pod    app:1  1     -    10s  -
";
        assert_eq!(render(&[sick_task()], 110.0), expected);
        let json = serde_json::to_value(sick_task()).unwrap();
        assert_eq!(json!([json["image"], json["history"][1]["container_id"]]), json!(["app:1", "c"]));
    }

    #[test]
    fn a_row_has_a_cause_only_if_the_task_went_wrong() {
        let expected = r"ID  STATE     NAME  FRAMEWORK   AGENT  CPUS  MEM   AGE  CAUSE
a   failed    名前  web (0001)  m-S0   0.5   32MB  10s  oh\u{1b} no (container_limitation)
b   finished  名前  web (0001)  m-S0   0.5   32MB  10s  -
";
        assert_eq!(render(&[task("a", "TASK_FAILED"), task("b", "TASK_FINISHED")], 110.0), expected);
    }

    #[test]
    fn a_long_cause_loses_its_middle() {
        let [head, tail] = [("é", 30), ("z", 60)].map(|(character, count)| character.repeat(count));
        assert_eq!(abridged(&format!("{head}1234{tail}")), format!("{head}...{tail}"));
        assert_eq!(abridged(&format!("{head}123{tail}")), format!("{head}123{tail}"));
    }

    #[test]
    fn a_state_may_be_written_as_the_api_does_or_as_the_table_does() {
        assert_eq!([states("TASK_GONE"), states("Gone")], [Ok("TASK_GONE".into()), Ok("TASK_GONE".into())]);
        assert_eq!(["active", "ended"].map(|group| states(group).unwrap().split(',').count()), [6, 8]);
        assert!(states("run").unwrap_err().contains("running, finished") && states("").is_err());
    }

    #[test]
    fn of_the_launches_under_one_id_the_live_one_counts_and_else_the_newest() {
        let launches = [("a", "TASK_LOST"), ("b", "TASK_KILLED"), ("a", "TASK_RUNNING"), ("b", "TASK_FAILED")];
        let kept = latest_launches(launches.map(|(id, state)| task(id, state)).into());
        assert_eq!(Vec::from_iter(kept.iter().map(|task| &task.state)), ["TASK_RUNNING", "TASK_KILLED"]);
    }
}
