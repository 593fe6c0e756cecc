//! `mesolith stats`: what the executors and tasks of a cluster have exported, as a table.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    ops::ControlFlow,
    thread::sleep,
    time::Duration,
};

use clap::{Arg, ArgMatches, Command};
use mesolith_stats::{
    for_each_leaf,
    http::{LIST_PATH, UNASKED_HEADER},
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Master,
    format::{self, age},
    frameworks,
    master::Query,
    names, options,
};
use crate::terminal::{self, printable, table};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const FILTERS: [(&str, &str); 3] = [("framework", "framework_id"), ("executor", "executor_id"), ("task", "task_id")];
const HEADINGS: [&str; 7] = ["FRAMEWORK", "EXECUTOR", "TASK", "STATE", "AGE", "KEY", "VALUE"];
/// How many characters of a text a cell shows, and how many values of one export get a row.
const MOST_CHARACTERS: usize = 80;
const MOST_VALUES: usize = 1000;

type Row = [String; HEADINGS.len()];

#[derive(Deserialize)]
struct Entry<'a> {
    framework_id: String,
    executor_id: String,
    terminated: bool,
    timestamp: f64,
    #[serde(borrow)]
    stats: &'a RawValue,
    tasks: BTreeMap<String, Export<'a>>,
}

#[derive(Clone, Copy, Deserialize)]
struct Export<'a> {
    terminated: bool,
    timestamp: f64,
    #[serde(borrow)]
    stats: &'a RawValue,
}

pub fn command() -> Command {
    let filter = |name| Arg::new(name).long(name).value_name("ID").help(format!("Only those of this {name}"));
    options::command("stats", "Show the statistics that executors and tasks have exported")
        .arg(options::switch("watch", "Show them again every 2 seconds"))
        .args([options::only("framework"), filter("executor"), filter("task")])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    // An agent may hold statistics of a framework that the master has forgotten, so any other word is taken for an id.
    let framework = options::word(matches, "framework")
        .and_then(|word| Some(names::find(word, &frameworks::fetch(master).ok()?).ok()?.id.clone()));
    let given = |(option, parameter)| {
        let found = framework.as_deref().filter(|_| option == "framework");
        Some((parameter, found.or(options::word(matches, option))?))
    };
    let (filters, is_json) = (Vec::from_iter(FILTERS.into_iter().filter_map(given)), matches.get_flag("json"));
    if !matches.get_flag("watch") {
        let (text, gap) = fetch(master, &filters, is_json)?;
        return super::partly(text, gap.as_slice());
    }
    let (before, after) = match (is_json, io::stdout().is_terminal()) {
        (true, _) => ("", ""),
        (false, true) => (CLEAR_SCREEN, ""),
        (false, false) => ("", "\n"),
    };
    loop {
        let (text, fault) = fetch(master, &filters, is_json).unwrap_or_else(|fault| (String::new(), Some(fault)));
        if !terminal::print(format!("{before}{text}{after}"))? || terminal::reader_has_gone() {
            return Ok(String::new());
        }
        fault.inspect(|fault| terminal::remark("stats", fault));
        sleep(WATCH_INTERVAL);
    }
}

/// What to print, and why it is incomplete if it is.
fn fetch(master: &Master, filters: Query<'_>, is_json: bool) -> Result<(String, Option<String>), String> {
    let response = master.send(Method::GET, LIST_PATH, |request| request.query(filters))?;
    let unasked = response.headers().get(UNASKED_HEADER).and_then(|count| count.to_str().ok()?.parse::<u64>().ok());
    let gap = unasked.filter(|count| *count > 0).map(|count| format!("the master could not ask {count} of its agents"));
    let body = master.body(response)?;
    let text = match is_json {
        // JSON has line ends and tabs only between its tokens, where an executor may have put them.
        true => serde_json::from_slice::<&RawValue>(&body)
            .map(|all| format::json(all).replace(['\r', '\n', '\t'], "") + "\n"),
        false => serde_json::from_slice(&body).map(|entries| table(entries, format::now())),
    };
    Ok((text.map_err(|fault| master.unreadable("list of statistics", fault))?, gap))
}

fn table(mut entries: Vec<Entry<'_>>, now: f64) -> String {
    entries.sort_by(|a, b| (&a.framework_id, &a.executor_id).cmp(&(&b.framework_id, &b.executor_id)));
    let mut rows = Vec::new();
    for entry in &entries {
        let own = Export { terminated: entry.terminated, timestamp: entry.timestamp, stats: entry.stats };
        add_rows(&mut rows, entry, "-", own, now);
        entry.tasks.iter().for_each(|(task, export)| add_rows(&mut rows, entry, task, *export, now));
    }
    table::render(HEADINGS, rows)
}

fn add_rows(rows: &mut Vec<Row>, entry: &Entry<'_>, task: &str, export: Export<'_>, now: f64) {
    let state = if export.terminated { "ended" } else { "running" };
    let (age, end) = (age(now - export.timestamp), rows.len() + MOST_VALUES);
    for_each_leaf(export.stats.get(), |key, value| {
        let is_full = rows.len() == end;
        let (key, value) = if is_full { ("...", "...") } else { (key, value) };
        let cells = [&entry.framework_id, &entry.executor_id, task, state, &age, key, value];
        rows.push(cells.map(|cell| printable(cell, MOST_CHARACTERS)));
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn shown(entries: Value) -> String {
        table(serde_json::from_str(&entries.to_string()).unwrap(), 10_000.0)
    }

    fn entry(executor: &str, timestamp: f64, stats: Value, tasks: Value) -> Value {
        json!({
            "framework_id": "f", "executor_id": executor, "terminated": false, "timestamp": timestamp,
            "stats": stats, "tasks": tasks,
        })
    }

    #[test]
    fn each_value_has_a_row_in_the_order_of_the_ids() {
        let task = json!({"t": {"terminated": true, "timestamp": 9700.0, "stats": {"rows": 7}}});
        let entries = json!([
            entry("web", 10_001.0, json!({"queue": {"depth": 1.5}, "zone": "a"}), task),
            entry("db\u{9b}", 0.0, json!({"\x1b[2J": "\u{202e}"}), json!({})),
        ]);
        let expected = r#"FRAMEWORK  EXECUTOR  TASK  STATE    AGE  KEY          VALUE
f          db\u{9b}  -     running  2h   \u{1b}[2J    "\u{202e}"
f          web       -     running  0s   queue.depth  1.5
f          web       -     running  0s   zone         "a"
f          web       t     ended    5m   rows         7
"#;
        assert_eq!(shown(entries), expected);
    }

    #[test]
    fn a_huge_export_is_cut_short_visibly() {
        let text = shown(json!([entry("e", 0.0, json!({"k".repeat(999): vec![0; 5000]}), json!({}))]));
        assert_eq!(text.lines().count(), MOST_VALUES + 2);
        assert!(text.lines().all(|line| line.len() < 200) && text.ends_with(" ...\n"));
    }
}
