//! `mesolith stats`: what the executors and tasks of a cluster have exported, as a table.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    ops::ControlFlow,
    process::ExitCode,
    thread::sleep,
    time::Duration,
};

use clap::{Arg, ArgAction, ArgMatches, Command};
use mesolith_detector::Detector;
use mesolith_runtime::Clock;
use mesolith_stats::{
    for_each_leaf,
    http::{LIST_PATH, UNASKED_HEADER},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    client::{self, printable},
    operator,
};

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

/// The options of `mesolith stats`.
pub fn command() -> Command {
    let filter = |(name, _)| Arg::new(name).long(name).value_name("ID").help(format!("Show only this {name}"));
    Command::new("stats")
        .about("Shows the statistics that executors and tasks have exported.")
        .arg(operator::master_option())
        .arg(Arg::new("watch").long("watch").action(ArgAction::SetTrue).help("Show them again every 2 seconds"))
        .args(FILTERS.map(filter))
}

/// Runs a command line that [`command`] has parsed.
pub fn main(matches: &ArgMatches) -> ExitCode {
    let master = match operator::master(matches) {
        Ok(master) => master,
        Err(fault) => return remark(&fault, 2),
    };
    let given = |(option, parameter)| Some((parameter, matches.get_one::<String>(option)?.as_str()));
    let (filters, watches) = (Vec::from_iter(FILTERS.into_iter().filter_map(given)), matches.get_flag("watch"));
    let (before, after) = match (watches, io::stdout().is_terminal()) {
        (false, _) => ("", ""),
        (true, true) => (CLEAR_SCREEN, ""),
        (true, false) => ("", "\n"),
    };
    loop {
        let (table, fault) = fetch(&master, &filters).unwrap_or_else(|fault| (String::new(), Some(fault)));
        let mut stdout = io::stdout();
        let is_read = write!(stdout, "{before}{table}{after}").and_then(|()| stdout.flush()).is_ok();
        let code = fault.map_or(ExitCode::SUCCESS, |fault| remark(&fault, 1));
        if !watches || !is_read {
            return code;
        }
        sleep(WATCH_INTERVAL);
    }
}

fn remark(fault: &str, code: u8) -> ExitCode {
    let _ = writeln!(io::stderr(), "mesolith stats: {fault}");
    ExitCode::from(code)
}

/// The table, and why it is incomplete if it is.
fn fetch(master: &Detector, filters: &[(&str, &str)]) -> Result<(String, Option<String>), String> {
    let peer = format!("the master at {master}");
    let (headers, body) =
        client::send(&peer, |client| client.get(format!("http://{master}{LIST_PATH}")).query(filters))?;
    let entries = serde_json::from_slice(&body)
        .map_err(|fault| format!("{peer} sends no list of statistics: {}", printable(&fault.to_string(), 200)))?;
    let unasked = headers.get(UNASKED_HEADER).and_then(|count| count.to_str().ok()?.parse::<u64>().ok());
    let gap = unasked.filter(|count| *count > 0).map(|count| format!("the master could not ask {count} of its agents"));
    Ok((table(entries, Clock::new().now().as_secs_f64()), gap))
}

fn table(mut entries: Vec<Entry<'_>>, now: f64) -> String {
    entries.sort_by(|a, b| (&a.framework_id, &a.executor_id).cmp(&(&b.framework_id, &b.executor_id)));
    let mut rows = vec![HEADINGS.map(String::from)];
    for entry in &entries {
        let own = Export { terminated: entry.terminated, timestamp: entry.timestamp, stats: entry.stats };
        add_rows(&mut rows, entry, "-", own, now);
        entry.tasks.iter().for_each(|(task, export)| add_rows(&mut rows, entry, task, *export, now));
    }
    crate::table::render(&rows)
}

fn add_rows(rows: &mut Vec<Row>, entry: &Entry<'_>, task: &str, export: Export<'_>, now: f64) {
    let state = if export.terminated { "ended" } else { "running" };
    let (age, end) = (age((now - export.timestamp) as u64), rows.len() + MOST_VALUES);
    for_each_leaf(export.stats.get(), |key, value| {
        let is_full = rows.len() == end;
        let (key, value) = if is_full { ("...", "...") } else { (key, value) };
        let cells = [&entry.framework_id, &entry.executor_id, task, state, &age, key, value];
        rows.push(cells.map(|cell| printable(cell, MOST_CHARACTERS)));
        if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
}

/// A time span in its largest useful unit.
pub fn age(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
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
