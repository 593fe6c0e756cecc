//! Tasks as pages such as `/state` show them. They are nearly all of a large page, so they are written directly, and
//! their statuses are never decoded.

use std::collections::BTreeMap;
use std::hint::black_box;

use mesolith_model::{Resources, Task, legacy::Legacy};
use mesolith_wire::{Wire, json, v1};
use serde::ser::{Serialize, SerializeSeq, Serializer};

const READ_AHEAD: usize = 32;

/// Serializes tasks as an array. It works only in [`Output::json`](super::Output::json).
#[derive(Debug)]
pub struct Tasks<I>(pub I);

impl<'a, I: Iterator<Item = &'a Task> + Clone> Serialize for Tasks<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut text) = (serializer.serialize_seq(None)?, Text(Vec::new()));
        let (mut ahead, mut resources) = (self.0.clone(), LastResources::default());
        for (index, task) in self.0.clone().enumerate() {
            if index % READ_AHEAD == 0 {
                black_box(ahead.by_ref().take(READ_AHEAD).map(touch).sum::<usize>());
            }
            text.0.clear();
            text.task(task, resources.text(&task.resources));
            list.serialize_element(&text)?;
        }
        list.end()
    }
}

/// Reads a little of each of a task's allocations. In a loop this short, their cache misses overlap.
fn touch(task: &Task) -> usize {
    let ends = |bytes: &[u8]| bytes.first().zip(bytes.last()).map_or(0, |(first, last)| usize::from(first ^ last));
    let texts = ends(task.id.as_str().as_bytes()) + ends(task.name.as_bytes());
    texts
        + task.encoded_statuses().map(ends).sum::<usize>()
        + task.resources.iter().filter_map(|own| own.scalar()).count()
}

/// The resources of the task before, with their JSON. Neighbours mostly have the same.
#[derive(Default)]
struct LastResources<'a>(Option<&'a Resources>, Vec<u8>);

impl<'a> LastResources<'a> {
    fn text(&mut self, resources: &'a Resources) -> &[u8] {
        if self.0.replace(resources) != Some(resources) {
            self.1.clear();
            serde_json::to_writer(&mut self.1, &Legacy(resources)).expect("a Vec takes every write");
        }
        &self.1
    }
}

/// JSON in the making.
struct Text(Vec<u8>);

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Text {
    fn task(&mut self, task: &Task, resources: &[u8]) {
        self.0.push(b'{');
        json::write_str(task.id.as_str(), self.key("id"));
        json::write_str(&task.name, self.key("name"));
        json::write_str(task.framework_id.as_str(), self.key("framework_id"));
        json::write_str(task.executor_id.as_ref().map_or("", |id| id.as_str()), self.key("executor_id"));
        json::write_str(task.agent_id.as_str(), self.key("slave_id"));
        json::write_str(task.state.as_str_name(), self.key("state"));
        self.key("resources").extend_from_slice(resources);
        json::write_str(task.role.as_str(), self.key("role"));
        self.list("statuses", task.encoded_statuses(), Self::status);
        task.details().into_iter().for_each(|details| self.details(details));
        self.0.push(b'}');
    }

    fn status(&mut self, encoded: &[u8]) {
        self.0.push(b'{');
        let mut has_time = false;
        for member in json::members(v1::TaskStatus::schema(), encoded) {
            match member.name() {
                "labels" => self.list("labels", member.members(), |text, label| label.write(&mut text.0)),
                name @ ("state" | "timestamp" | "container_status" | "message" | "reason" | "source" | "healthy") => {
                    has_time |= name == "timestamp";
                    member.write(self.key(name));
                }
                _ => {}
            }
        }
        if !has_time {
            self.value("timestamp", &0.0);
        }
        self.0.push(b'}');
    }

    fn details(&mut self, details: &v1::Task) {
        if !details.limits.is_empty() {
            let limit =
                |limit: f64| serde_json::Number::from_f64(limit).map_or("Infinity".into(), serde_json::Value::from);
            let limits: BTreeMap<_, _> = details.limits.iter().map(|(name, own)| (name, limit(own.value))).collect();
            self.value("limits", &limits);
        }
        details.user.iter().for_each(|user| json::write_str(user, self.key("user")));
        if let Some(labels) = &details.labels {
            self.list("labels", labels.labels.iter(), |text, label| json::write(label, &mut text.0));
        }
        details.discovery.iter().for_each(|own| json::write(own, self.key("discovery")));
        details.container.iter().for_each(|own| json::write(own, self.key("container")));
        details.health_check.iter().for_each(|own| json::write(own, self.key("health_check")));
    }

    fn list<T>(&mut self, name: &str, items: impl Iterator<Item = T>, write: impl Fn(&mut Self, T)) {
        self.key(name).push(b'[');
        for item in items {
            self.separate();
            write(self, item);
        }
        self.0.push(b']');
    }

    fn value(&mut self, name: &str, value: &impl Serialize) {
        serde_json::to_writer(self.key(name), value).expect("a Vec takes every write, and all keys are text");
    }

    /// Begins a member of an object, and returns where its value goes.
    #[inline]
    fn key(&mut self, name: &str) -> &mut Vec<u8> {
        self.separate();
        self.0.push(b'"');
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
        &mut self.0
    }

    fn separate(&mut self) {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.0.push(b',');
        }
    }
}

#[cfg(test)]
mod tests {
    use mesolith_model::Run;
    use serde_json::{Value, json};

    use super::*;

    fn shown(mut wire: Value) -> Value {
        let resources = json!([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}}]);
        let fixed = json!({"name": "a \"é\" {", "task_id": {"value": "t"}, "framework_id": {"value": "f"},
            "agent_id": {"value": "a"}, "state": "TASK_RUNNING", "resources": resources});
        wire.as_object_mut().unwrap().extend(fixed.as_object().unwrap().clone());
        let task = Task::from_wire(json::from_slice(wire.to_string().as_bytes()).unwrap().message, Run(1)).unwrap();
        let mut text = Text(Vec::new());
        text.task(&task, LastResources::default().text(&task.resources));
        serde_json::from_slice(&text.0).unwrap()
    }

    #[test]
    fn resources_are_written_afresh_whenever_they_differ_from_the_last() {
        let (all, mut last) =
            (["cpus:1", "cpus:1", "cpus:2", "cpus:1"].map(|own| own.parse().unwrap()), LastResources::default());
        for own in &all {
            assert_eq!(last.text(own), serde_json::to_vec(&Legacy(own)).unwrap());
        }
    }

    #[test]
    fn a_bare_task_has_every_key_that_dashboards_expect() {
        let expected = json!({"id": "t", "name": "a \"é\" {", "framework_id": "f", "executor_id": "", "slave_id": "a",
            "state": "TASK_RUNNING", "resources": {"cpus": 0.5, "gpus": 0.0, "mem": 0.0, "disk": 0.0}, "role": "*",
            "statuses": []});
        assert_eq!(shown(json!({})), expected);
    }

    #[test]
    fn labels_are_plain_lists_and_a_status_has_a_time_but_no_ids() {
        let labels = json!([{"key": "k"}, {"key": "l", "value": "v"}]);
        let full = json!({"state": "TASK_RUNNING", "timestamp": 1.5, "message": "m", "healthy": false,
            "reason": "REASON_RECONCILIATION", "source": "SOURCE_AGENT", "container_status": {"executor_pid": 7}});
        let (mut sent, mut expected) = (full.clone(), full);
        (sent["task_id"], sent["uuid"]) = (json!({"value": "t"}), json!("AAAA"));
        (sent["labels"], expected["labels"]) = (json!({"labels": labels}), labels.clone());
        let first = json!({"task_id": {"value": "t"}, "state": "TASK_STARTING", "labels": {}});
        let task = shown(json!({"statuses": [first, sent], "labels": {"labels": labels}, "user": "u",
            "limits": {"cpus": {"value": "Infinity"}, "mem": {"value": 64}}, "discovery": {"visibility": "CLUSTER"},
            "container": {"type": "MESOS"}, "health_check": {"delay_seconds": 1}}));
        assert_eq!(task["statuses"], json!([{"state": "TASK_STARTING", "timestamp": 0.0, "labels": []}, expected]));
        assert_eq!([&task["labels"], &task["limits"]], [&labels, &json!({"cpus": "Infinity", "mem": 64.0})]);
        assert_eq!(
            [&task["user"], &task["discovery"]["visibility"], &task["container"]["type"]],
            ["u", "CLUSTER", "MESOS"]
        );
        assert_eq!(task["health_check"]["delay_seconds"], 1.0);
    }
}
