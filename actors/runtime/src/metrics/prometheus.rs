//! Mesos's metric names in Prometheus's text format and naming conventions.

use std::collections::BTreeMap;

use super::{Kind, Sample};

struct Group<'a> {
    kind: Kind,
    source: &'a str,
    /// By rendered labels, since a series may appear only once.
    series: BTreeMap<String, f64>,
}

pub(super) fn render(samples: &BTreeMap<String, Sample>) -> String {
    let mut groups = BTreeMap::new();
    for (name, sample) in samples {
        let (source, labels) = match &sample.family {
            Some(family) => (family.name.as_str(), labels(&family.labels)),
            None => (name.as_str(), String::new()),
        };
        let (name, divisor) = conventional_name(source, sample.kind);
        let group = groups.entry(name).or_insert(Group { kind: sample.kind, source, series: BTreeMap::new() });
        group.series.insert(labels, sample.value / divisor);
    }
    let mut text = String::new();
    for (name, Group { kind, source, series }) in groups {
        let kind = if kind == Kind::Counter { "counter" } else { "gauge" };
        text += &format!("# HELP {name} The {kind} {}.\n# TYPE {name} {kind}\n", escape(source));
        for (labels, value) in series {
            text += &format!("{name}{labels} {}\n", value.to_string().replace("inf", "Inf"));
        }
    }
    text
}

/// The name of a family, and what its values are divided by to be in base units.
fn conventional_name(source: &str, kind: Kind) -> (String, f64) {
    let source = source.to_ascii_lowercase();
    let mut words: Vec<&str> = words(&source).collect();
    if words.first() != Some(&"mesos") {
        words.insert(0, "mesos");
    }
    // A timer's `count` is the number of measurements, which has no unit.
    let divisor = if words.contains(&"ms") && words.last() != Some(&"count") { 1000.0 } else { 1.0 };
    for word in words.iter_mut().filter(|word| matches!(**word, "ms" | "secs")) {
        *word = "seconds";
    }
    match (kind, words.last().copied()) {
        (Kind::Counter, Some("total")) => {}
        (Kind::Counter, _) => words.push("total"),
        (Kind::Gauge, Some("total")) => {
            words.pop();
            words.push("capacity");
        }
        (Kind::Gauge, Some("count" | "sum" | "bucket")) => words.push("value"),
        (Kind::Gauge, _) => {}
    }
    (words.join("_"), divisor)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn labels(labels: &[(String, String)]) -> String {
    let pairs = labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escape(value).replace('"', "\\\"")));
    if labels.is_empty() { String::new() } else { format!("{{{}}}", pairs.collect::<Vec<_>>().join(",")) }
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use crate::metrics::Metrics;

    #[test]
    fn names_follow_the_conventions_of_prometheus() {
        let mut metrics = Metrics::default();
        metrics.counter("master/tasks_finished", 3.0);
        metrics.counter("master/calls_total", 4.0);
        metrics.gauge("master/cpus_total", f64::INFINITY);
        metrics.gauge("master/uptime_secs", 1.5);
        metrics.gauge("allocator/run_ms", 250.0);
        metrics.gauge("allocator/run_ms/count", 7.0);
        metrics.gauge("master/Odd-é name", 0.0);
        let text = metrics.to_prometheus();
        let expected = [
            "mesos_allocator_run_seconds 0.25",
            "mesos_allocator_run_seconds_count_value 7",
            "mesos_master_calls_total 4",
            "mesos_master_cpus_capacity Inf",
            "mesos_master_odd_name 0",
            "mesos_master_tasks_finished_total 3",
            "mesos_master_uptime_seconds 1.5",
        ];
        assert_eq!(text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_family_is_described_once_and_its_label_values_are_escaped() {
        let mut metrics = Metrics::default();
        metrics.counter_with("roles/a/offers", "role/offers", &[("role", "a\"\\\n"), ("x", "y")], 1.0);
        metrics.counter_with("roles/b/offers", "role/offers", &[("role", "b"), ("x", "y")], 2.0);
        let expected = r#"# HELP mesos_role_offers_total The counter role/offers.
# TYPE mesos_role_offers_total counter
mesos_role_offers_total{role="a\"\\\n",x="y"} 1
mesos_role_offers_total{role="b",x="y"} 2
"#;
        assert_eq!(metrics.to_prometheus(), expected);
    }
}
