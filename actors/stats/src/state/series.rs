//! The numbers in the entries, as Prometheus's series. They are found at each scrape, and take no room in between.

use std::{collections::BTreeMap, io::Write, ops::ControlFlow};

use mesolith_access::Caller;

use super::{Store, entry::Entry, listing::PAGE};
use crate::{Cursor, Page, for_each_leaf};

/// How many series one executor may have, its tasks included.
pub(super) const MAX_SERIES: usize = 256;
/// How many bytes the key of a series may have.
pub(super) const MAX_KEY: usize = 128;

const FAMILY: &str = "mesos_executor_exported";

/// Which of the two bounds an executor has run into.
#[derive(Default)]
struct Excess {
    series: bool,
    key: bool,
}

impl Store {
    /// The next lines of the family `mesos_executor_exported`.
    pub fn series(&mut self, after: Option<&Cursor>) -> Page {
        self.series_for(&Caller::default(), after)
    }

    /// Those of them that `reader` may see.
    pub fn series_for(&mut self, reader: &Caller, after: Option<&Cursor>) -> Page {
        let (mut previous, mut read, mut capped, mut long) = (after, 0, 0, 0);
        let mut page = self.page(after, |key, entry, text| {
            // Two runs with the same ids would have the same labels.
            if entry.is_shown_to(reader) && !previous.replace(key).is_some_and(|previous| previous.is_namesake(key)) {
                let excess = write_series(text, key, entry, reader);
                capped += u64::from(excess.series);
                long += u64::from(excess.key);
            }
            read += entry.size();
            read.max(text.len()) >= PAGE
        });
        if after.is_none() && !self.entries.is_empty() {
            let head =
                format!("# HELP {FAMILY} A number that an executor or a task exported.\n# TYPE {FAMILY} gauge\n");
            page.text.splice(..0, head.into_bytes());
        }
        self.counters.series_capped += capped;
        self.counters.series_key_too_long += long;
        page
    }
}

/// The executor's own numbers come first, then those of running tasks, then those of ended ones.
fn write_series(text: &mut Vec<u8>, key: &Cursor, entry: &Entry, reader: &Caller) -> Excess {
    let own = entry.own().map(|own| (if entry.is_command { key.executor.as_str() } else { "" }, own));
    let tasks = |retired| {
        entry.tasks_shown_to(reader).filter(move |(_, it)| it.retired == retired).map(|(id, it)| (id.as_str(), it))
    };
    let (framework, executor) = (escape(key.framework.as_str()), escape(key.executor.as_str()));
    let (mut room, mut excess) = (MAX_SERIES, Excess::default());
    for (task, document) in own.into_iter().chain(tasks(false)).chain(tasks(true)) {
        let labels = format!("framework_id=\"{framework}\",executor_id=\"{executor}\",task_id=\"{}\"", escape(task));
        for (key, number) in numbers(&document.json, room, &mut excess) {
            let _ = writeln!(text, "{FAMILY}{{{labels},key=\"{}\"}} {}", escape(&key), sample(number));
            room -= 1;
        }
        if excess.series {
            break;
        }
    }
    excess
}

/// The first `room` keys of `json` that hold a number. Of two values with one key, the later counts.
fn numbers(json: &str, room: usize, excess: &mut Excess) -> BTreeMap<String, f64> {
    let mut numbers = BTreeMap::new();
    for_each_leaf(json, |key, value| {
        match value.parse() {
            Err(_) => {}
            Ok(_) if key.len() > MAX_KEY => excess.key = true,
            Ok(_) if numbers.len() == room && !numbers.contains_key(key) => excess.series = true,
            Ok(number) => _ = numbers.insert(key.to_owned(), number),
        }
        if excess.series { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    numbers
}

fn sample(number: f64) -> String {
    match number {
        f64::INFINITY => "+Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ => format!("{number:?}").trim_end_matches(".0").into(),
    }
}

/// The format has no escape for other control characters, and takes them as they are.
fn escape(label: &str) -> String {
    label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
