//! The entries as JSON. An export is copied into it as it came.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    ops::Bound::{Excluded, Unbounded},
};

use mesolith_access::Action;
use mesolith_runtime::Time;

use super::{
    Store,
    entry::{Document, Entry},
};
use crate::{Cursor, Filter, Page, Summary};

/// A page ends with the entry that takes it past this many bytes.
pub(super) const PAGE: usize = 256 * 1024;

const VIEWS: [Action; 3] = [Action::ViewFramework, Action::ViewExecutor, Action::ViewTask];

impl Store {
    /// How many entries `filter` matches, and their version.
    pub fn summary(&self, filter: &Filter) -> Summary {
        // Whatever comes or changes has the highest revision so far, and whatever only goes lowers the count.
        let matching = self.entries.iter().filter(|(key, entry)| matches(filter, key, entry));
        let (entries, newest) =
            matching.clone().fold((0, 0), |(count, newest), (_, it)| (count + 1, it.revision.max(newest)));
        let mut version = format!("{:x}-{newest:x}-{entries:x}", self.started.as_nanos());
        if !VIEWS.iter().all(|action| filter.reader.may_all(*action)) {
            // New ACLs change what it sees, and no revision.
            let mut seen = DefaultHasher::new();
            for (key, entry) in matching {
                key.serial.hash(&mut seen);
                entry.tasks_shown_to(&filter.reader).for_each(|(task, _)| task.as_str().hash(&mut seen));
            }
            version += &format!("-{:x}", seen.finish());
        }
        Summary { entries, version }
    }

    /// The next entries that `filter` matches, in the order of their ids: JSON objects with commas between them.
    pub fn list(&self, filter: &Filter, after: Option<&Cursor>) -> Page {
        self.page(after, |key, entry, text| {
            if matches(filter, key, entry) {
                text.extend_from_slice(if text.is_empty() { b"" } else { b",\n" });
                write_entry(text, key, entry, filter);
            }
            text.len() >= PAGE
        })
    }

    /// Hands the entries past `after` to `write`, until it says that the page is full.
    pub(super) fn page<'a>(
        &'a self,
        after: Option<&Cursor>,
        mut write: impl FnMut(&'a Cursor, &Entry, &mut Vec<u8>) -> bool,
    ) -> Page {
        let mut text = Vec::new();
        let mut rest = self.entries.range((after.map_or(Unbounded, Excluded), Unbounded));
        let last = rest.find(|(key, entry)| write(key, entry, &mut text));
        Page { text, next: last.filter(|_| rest.next().is_some()).map(|(key, _)| key.clone()) }
    }
}

fn matches(filter: &Filter, key: &Cursor, entry: &Entry) -> bool {
    let has_task = |task: &str| {
        entry.task(task).is_some_and(|(_, document)| entry.shows(document, &filter.reader))
            || (entry.is_command && task == key.executor.as_str())
    };
    filter.framework_id.as_deref().is_none_or(|id| id == key.framework.as_str())
        && filter.executor_id.as_deref().is_none_or(|id| id == key.executor.as_str())
        && filter.task_id.as_deref().is_none_or(has_task)
        && entry.is_shown_to(&filter.reader)
}

fn write_entry(text: &mut Vec<u8>, key: &Cursor, entry: &Entry, filter: &Filter) {
    let (only_task, tasks) = (filter.task_id.as_deref(), || entry.tasks_shown_to(&filter.reader));
    write_string(text, "{\"agent_id\":", entry.agent.as_str());
    write_string(text, ",\"framework_id\":", key.framework.as_str());
    write_string(text, ",\"executor_id\":", key.executor.as_str());
    write_string(text, ",\"container_id\":", entry.container.as_str());
    text.push(b',');
    match entry.own() {
        Some(Document { json, exported, .. }) => write_fields(text, entry.terminated, *exported, json),
        None => {
            let latest = tasks().map(|(_, document)| document.exported).max();
            write_fields(text, entry.terminated, latest.unwrap_or_default(), "{}");
        }
    }
    text.extend_from_slice(b",\"tasks\":{");
    let wanted = tasks().filter(|(task, _)| only_task.is_none_or(|only| only == task.as_str()));
    for (index, (task, document)) in wanted.enumerate() {
        write_string(text, if index == 0 { "" } else { "," }, task.as_str());
        text.extend_from_slice(b":{");
        write_fields(text, entry.terminated || document.retired, document.exported, &document.json);
        text.push(b'}');
    }
    text.extend_from_slice(b"}}");
}

fn write_fields(text: &mut Vec<u8>, terminated: bool, exported: Time, json: &str) {
    let micros = exported.as_nanos() / 1000;
    let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
    let _ = write!(text, "\"terminated\":{terminated},\"timestamp\":{seconds}.{micros:06},\"stats\":{json}");
}

fn write_string(text: &mut Vec<u8>, before: &str, string: &str) {
    text.extend_from_slice(before.as_bytes());
    let _ = serde_json::to_writer(text, string);
}
