//! What the manager remembers of each hook, for the metrics, `/hooks` and the log.

use std::{collections::VecDeque, time::Duration};

use mesolith_model::{quoted, units::format_duration};
use mesolith_runtime::{Time, metrics::Metrics};
use serde_json::{Value, json};

use super::{Job, Slot};
use crate::{Point, Subject};

const LATENCIES: usize = 1024;
const FAILURES: usize = 10;
const LINES_A_SECOND: u32 = 10;

#[derive(Default)]
pub struct Counts {
    pub calls: u64,
    pub rejections: u64,
    pub failures: u64,
    pub restarts: u64,
    busy: Duration,
    latencies: VecDeque<Duration>,
    latest_failures: VecDeque<(Time, Point, String)>,
    /// The start of the current second, and the warnings in it.
    logged: (Time, u32),
}

impl Counts {
    pub fn took(&mut self, latency: Duration) {
        self.busy = self.busy.saturating_add(latency);
        remember(&mut self.latencies, latency, LATENCIES);
    }

    pub fn failed(&mut self, point: Point, cause: &str, now: Time) {
        self.failures += 1;
        remember(&mut self.latest_failures, (now, point, cause.into()), FAILURES);
    }

    /// Logs what a hook did with a call, unless a burst would flood the log.
    pub fn warn(&mut self, hook: &str, verb: &str, job: &Job, text: &str, now: Time) {
        if now.since(self.logged.0) >= Duration::from_secs(1) {
            self.logged = (now, 0);
        }
        self.logged.1 = self.logged.1.saturating_add(1);
        let (point, text) = (job.call.point, text.replace(char::is_control, " "));
        if self.logged.1 <= LINES_A_SECOND {
            tracing::warn!("hook {hook} {verb} at {point} for {}: {text}", about(job));
        } else if self.logged.1 == LINES_A_SECOND + 1 {
            tracing::warn!("hook {hook}: further failures and vetoes in this second are only counted");
        }
    }

    /// In milliseconds, over the latest calls.
    fn percentiles(&self) -> [(&'static str, f64); 3] {
        let mut sorted: Vec<_> = self.latencies.iter().collect();
        sorted.sort();
        let at = |percent: usize| sorted.get((sorted.len() * percent).div_ceil(100).saturating_sub(1));
        [("p50", 50), ("p99", 99), ("max", 100)]
            .map(|(name, percent)| (name, at(percent).map_or(0.0, |latency| latency.as_micros() as f64 / 1000.0)))
    }
}

fn remember<T>(history: &mut VecDeque<T>, item: T, most: usize) {
    if history.len() == most {
        history.pop_front();
    }
    history.push_back(item);
}

fn about(job: &Job) -> String {
    match &*job.subject {
        Subject::Task(task) => format!("task {}", quoted(&task.task_id.value)),
        Subject::Status(status) => format!("task {}", quoted(&status.task_id.value)),
        Subject::Environment { executor, .. } | Subject::Sandbox { executor, .. } => {
            format!("executor {}", quoted(&executor.executor_id.value))
        }
        _ => format!("agent {}", quoted(&job.call.agent.hostname)),
    }
}

impl Slot {
    fn load(&self) -> (usize, usize) {
        (self.lanes.iter().map(|lane| lane.in_flight).sum(), self.lanes.iter().map(|lane| lane.queue.len()).sum())
    }

    pub fn measure(&self, metrics: &mut Metrics) {
        let (hook, counts, (in_flight, queued)) = (self.module.name.as_str(), &self.counts, self.load());
        let counters = [
            ("calls", counts.calls as f64),
            ("rejections", counts.rejections as f64),
            ("failures", counts.failures as f64),
            ("restarts", counts.restarts as f64),
            ("time_secs", counts.busy.as_secs_f64()),
        ];
        for (name, value) in counters {
            metrics.counter_with(format!("hooks/{hook}/{name}"), &format!("hook/{name}"), &[("hook", hook)], value);
        }
        for (name, value) in [("in_flight", in_flight as f64), ("queued", queued as f64)] {
            metrics.gauge_with(format!("hooks/{hook}/{name}"), &format!("hook/{name}"), &[("hook", hook)], value);
        }
        for (name, value) in counts.percentiles() {
            let labels = [("hook", hook), ("statistic", name)];
            metrics.gauge_with(format!("hooks/{hook}/latency_ms/{name}"), "hook/latency_ms", &labels, value);
        }
    }

    pub fn describe(&self) -> Value {
        let (module, counts, (in_flight, queued)) = (&self.module, &self.counts, self.load());
        let (kind, target) = module.kind.describe();
        let failure = |(time, point, cause): &(Time, Point, String)| json!({"time": time.as_secs_f64(), "point": point.name(), "cause": cause});
        json!({
            "name": module.name,
            "kind": kind,
            "target": target,
            "points": module.points.iter().map(Point::name).collect::<Value>(),
            "timeout": format_duration(module.limits.timeout),
            "on_failure": if module.limits.ignore_failures { "ignore" } else { "reject" },
            "max_in_flight": module.limits.max_in_flight,
            "calls": counts.calls,
            "rejections": counts.rejections,
            "failures": counts.failures,
            "restarts": counts.restarts,
            "in_flight": in_flight,
            "queued": queued,
            "latency_ms": counts.percentiles().into_iter().collect::<Value>(),
            "latest_failures": counts.latest_failures.iter().rev().map(failure).collect::<Value>(),
        })
    }
}
