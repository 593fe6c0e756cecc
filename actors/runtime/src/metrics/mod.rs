//! A snapshot of metrics that actors fill on request, in Mesos's JSON or in Prometheus's text format.

mod cluster;
mod prometheus;

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Counter,
    Gauge,
}

#[derive(Clone, Debug)]
struct Sample {
    kind: Kind,
    value: f64,
    family: Option<Family>,
}

/// Where Prometheus files a sample whose Mesos name holds a user's text.
#[derive(Clone, Debug)]
struct Family {
    name: String,
    labels: Vec<(String, String)>,
}

/// Values under Mesos's names, such as `master/tasks_running`. Setting a name again replaces its value.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    samples: BTreeMap<String, Sample>,
}

impl Metrics {
    /// Records a value that only rises.
    pub fn counter(&mut self, name: impl Into<String>, value: f64) {
        self.samples.insert(name.into(), Sample { kind: Kind::Counter, value, family: None });
    }

    /// Records a value that rises and falls.
    pub fn gauge(&mut self, name: impl Into<String>, value: f64) {
        self.samples.insert(name.into(), Sample { kind: Kind::Gauge, value, family: None });
    }

    /// Records a counter that is `name` in JSON and a member of `family` in Prometheus.
    pub fn counter_with(&mut self, name: impl Into<String>, family: &str, labels: &[(&str, &str)], value: f64) {
        self.samples.insert(name.into(), Sample { kind: Kind::Counter, value, family: Family::new(family, labels) });
    }

    /// Records a gauge that is `name` in JSON and a member of `family` in Prometheus.
    /// A family is spelled like a name: `allocator/role_share` becomes `mesos_allocator_role_share`.
    pub fn gauge_with(&mut self, name: impl Into<String>, family: &str, labels: &[(&str, &str)], value: f64) {
        self.samples.insert(name.into(), Sample { kind: Kind::Gauge, value, family: Family::new(family, labels) });
    }

    /// Adds all values of `other`.
    pub fn merge(&mut self, mut other: Metrics) {
        self.samples.append(&mut other.samples);
    }

    /// Keeps the values all of whose labels pass a test, which gets the name and the value of each.
    pub fn retain_labelled(&mut self, keep: impl Fn(&str, &str) -> bool) {
        self.samples.retain(|_, sample| {
            sample.family.iter().flat_map(|family| &family.labels).all(|(name, value)| keep(name, value))
        });
    }

    /// Adds the `system/` gauges: this machine's processors, load and memory.
    pub fn add_system(&mut self) {
        /// The kernel reports load in fixed point.
        const LOAD_UNIT: f64 = 65536.0;
        let info = rustix::system::sysinfo();
        for (name, load) in ["system/load_1min", "system/load_5min", "system/load_15min"].into_iter().zip(info.loads) {
            self.gauge(name, (load as f64 / LOAD_UNIT * 100.0).round() / 100.0);
        }
        self.gauge("system/cpus_total", std::thread::available_parallelism().map_or(1, usize::from) as f64);
        self.gauge("system/mem_free_bytes", info.freeram as f64 * f64::from(info.mem_unit));
        self.gauge("system/mem_total_bytes", info.totalram as f64 * f64::from(info.mem_unit));
    }

    /// The value recorded under `name`.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.samples.get(name).map(|sample| sample.value)
    }

    /// Each name with its value, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.samples.iter().map(|(name, sample)| (name.as_str(), sample.value))
    }

    /// The body of `/metrics/snapshot`: one flat object. Values that JSON cannot hold (NaN, infinity) are left out.
    pub fn to_json(&self) -> Vec<u8> {
        let finite = self.iter().filter(|(_, value)| value.is_finite());
        serde_json::Value::from_iter(finite).to_string().into_bytes()
    }

    /// The text exposition format. Names get the prefix `mesos_` and Prometheus's conventions: a counter ends in
    /// `_total`, a gauge that ended so ends in `_capacity`, and `_secs` and `_ms` become `_seconds`.
    pub fn to_prometheus(&self) -> String {
        prometheus::render(&self.samples)
    }
}

impl Family {
    fn new(name: &str, labels: &[(&str, &str)]) -> Option<Self> {
        let labels = labels.iter().map(|&(label, value)| (label.to_owned(), value.to_owned())).collect();
        Some(Self { name: name.to_owned(), labels })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_one_flat_object_of_finite_values_and_the_last_value_wins() {
        let (mut metrics, mut other) = (Metrics::default(), Metrics::default());
        metrics.gauge("master/tasks_running", 1.0);
        metrics.gauge("master/cpus_percent", f64::NAN);
        other.gauge("master/tasks_running", 2.0);
        other.gauge_with("roles/a\"b/share", "role_share", &[("role", "a\"b")], 0.5);
        metrics.merge(other);
        assert_eq!(metrics.to_json(), br#"{"master/tasks_running":2.0,"roles/a\"b/share":0.5}"#);
    }

    #[test]
    fn the_system_gauges_describe_this_machine() {
        let mut metrics = Metrics::default();
        metrics.add_system();
        let get = |name: &str| metrics.get(&format!("system/{name}")).unwrap();
        assert!(get("cpus_total") >= 1.0 && get("mem_total_bytes") >= get("mem_free_bytes"));
        assert!(get("load_1min") >= 0.0 && get("load_5min") >= 0.0 && get("load_15min") >= 0.0);
    }
}
