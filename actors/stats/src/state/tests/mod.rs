//! The harness. A container `web.2` is the second run of the executor `web`, and one that begins with `job` is a
//! command task.

mod bounds;
mod lifetimes;
mod properties;
mod reading;
mod sight;

use std::time::Duration;

use mesolith_runtime::Time;
use serde_json::Value;

use crate::{Change, Config, Cursor, Export, Exporter, Filter, Page, Rejection, Store, Token};

const RETENTION: Duration = Duration::from_secs(300);

struct Harness {
    store: Store,
    now: Time,
}

fn roomy() -> Config {
    Config { max_size: 1 << 20, max_rate: u32::MAX.try_into().unwrap(), memory: 64 << 20, retention: RETENTION }
}

/// An object of exactly `size` bytes, at least 8.
fn padded(size: usize) -> String {
    format!("{{\"p\":\"{}\"}}", "x".repeat(size - 8))
}

fn pages(mut next: impl FnMut(Option<&Cursor>) -> Page) -> Vec<String> {
    let pages = std::iter::successors(Some(next(None)), |page| page.next.as_ref().map(|after| next(Some(after))));
    pages.map(|page| String::from_utf8(page.text).unwrap()).filter(|text| !text.is_empty()).collect()
}

impl Harness {
    fn new(config: Config, containers: &[&str]) -> Self {
        let now = Time::from_nanos(1_700_000_000_000_250_000);
        let mut harness = Self { store: Store::new(config, now), now };
        containers.iter().for_each(|container| harness.start(container));
        harness
    }

    fn apply(&mut self, change: Change) {
        self.store.apply(change, self.now);
        self.store.assert_consistent();
    }

    fn start(&mut self, container: &str) {
        let exporter = Exporter {
            agent: "agent".parse().unwrap(),
            framework: "framework".parse().unwrap(),
            executor: container.split('.').next().unwrap().parse().unwrap(),
            is_command: container.starts_with("job"),
            token: Token::new(&format!("secret of {container}")),
            users: crate::Users { framework: "boss".into(), own: Some(format!("{container}-user").into()) },
        };
        self.apply(Change::Started(container.parse().unwrap(), exporter));
    }

    fn end(&mut self, container: &str) {
        self.apply(Change::Ended(container.parse().unwrap()));
    }

    fn start_task(&mut self, container: &str, task: &str) {
        self.apply(Change::TaskStarted(container.parse().unwrap(), task.parse().unwrap()));
    }

    fn end_task(&mut self, container: &str, task: &str) {
        self.apply(Change::TaskEnded(container.parse().unwrap(), task.parse().unwrap()));
    }

    fn pass(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.store.wake(self.now);
        self.store.assert_consistent();
    }

    fn export(&mut self, container: &str, task: Option<&str>, json: &str) -> Result<(), Rejection> {
        let (container, task) = (container.parse().unwrap(), task.map(Into::into));
        let outcome =
            self.store.export(&Export { container, token: None, task, json: json.to_owned().into() }, self.now);
        self.store.assert_consistent();
        outcome
    }

    fn text(&self, filter: &Filter) -> String {
        format!("[{}]", pages(|after| self.store.list(filter, after)).join(","))
    }

    /// Each entry and task that is listed, as `container` or `container/task`, with a `!` if it is terminated.
    fn names(&self) -> Vec<String> {
        let entries: Vec<Value> = serde_json::from_str(&self.text(&Filter::default())).unwrap();
        let mark = |value: &Value| if value["terminated"] == true { "!" } else { "" };
        let names = entries.iter().flat_map(|entry| {
            let container = entry["container_id"].as_str().unwrap();
            let tasks = entry["tasks"].as_object().unwrap().iter();
            let tasks = tasks.map(move |(id, task)| format!("{container}/{id}{}", mark(task)));
            [format!("{container}{}", mark(entry))].into_iter().chain(tasks)
        });
        names.collect()
    }

    /// The samples, without the family's name and the framework's label.
    fn series(&mut self) -> Vec<String> {
        let text = pages(|after| self.store.series(after)).concat();
        let samples = text.split_terminator('\n').filter(|line| !line.starts_with('#'));
        samples.map(|line| line.replace("mesos_executor_exported{framework_id=\"framework\",", "{")).collect()
    }

    fn metric(&self, name: &str) -> usize {
        self.store.metrics().get(&format!("slave/executor_stats/{name}")).unwrap() as usize
    }
}
