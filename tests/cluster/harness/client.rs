//! Event streams, and a scheduler that a test drives step by step. Both speak JSON.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::{Daemon, Reply, http, request};

const JSON: (&str, &str) = ("Content-Type", "application/json");
const PATH: &str = "/api/v1/scheduler";

/// A subscription. It reads only when asked for an event, and keeps the others for later.
pub struct Events {
    pub head: Reply,
    reader: http::Reader,
    unread: VecDeque<Value>,
}

impl Events {
    #[track_caller]
    pub fn open(address: &str, path: &str, call: &Value) -> Self {
        Self::open_with(address, path, &[], call)
    }

    /// With this `Authorization` header.
    #[track_caller]
    pub fn open_as(login: Option<&str>, address: &str, path: &str, call: &Value) -> Self {
        Self::open_with(address, path, login.map(|own| ("Authorization", own)).as_slice(), call)
    }

    #[track_caller]
    pub fn open_with(address: &str, path: &str, headers: &[(&str, &str)], call: &Value) -> Self {
        let headers = [&[JSON], headers].concat();
        let (mut head, mut reader) = http::open(address, "POST", path, &headers, call.to_string().as_bytes()).unwrap();
        if head.status != 200 {
            http::read_body(&mut head, &mut reader).unwrap();
            panic!("the subscription got {}: {}", head.status, head.text());
        }
        Self { head, reader, unread: VecDeque::new() }
    }

    /// The next event on the wire, or None when the stream has ended.
    pub fn read(&mut self) -> Option<Value> {
        let record = http::read_chunk(&mut self.reader).ok()??;
        Some(serde_json::from_slice(&record[record.iter().position(|byte| *byte == b'\n')? + 1..]).unwrap())
    }

    /// The payload of the oldest event of a type that passes a test.
    #[track_caller]
    pub fn next_where(&mut self, kind: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let key = kind.to_lowercase();
        let mut from = 0;
        loop {
            if let Some(at) = self.unread.range(from..).position(|event| event["type"] == kind && wanted(&event[&key]))
            {
                return self.unread.remove(from + at).unwrap()[&key].take();
            }
            from = self.unread.len();
            let Some(event) = self.read() else { panic!("no such {kind} event came; unread: {:?}", self.unread) };
            self.unread.push_back(event);
        }
    }

    #[track_caller]
    pub fn next(&mut self, kind: &str) -> Value {
        self.next_where(kind, |_| true)
    }
}

/// A framework in the role `dev`. It acknowledges the updates that a test takes.
pub struct Scheduler {
    address: String,
    /// The `Authorization` header of its calls.
    pub login: Option<String>,
    pub id: String,
    pub events: Events,
}

impl Scheduler {
    /// `fields` add to its FrameworkInfo.
    #[track_caller]
    pub fn subscribe(master: &Daemon, fields: Value) -> Self {
        Self::subscribe_as(None, master, fields)
    }

    #[track_caller]
    pub fn subscribe_as(login: Option<String>, master: &Daemon, fields: Value) -> Self {
        let capabilities =
            ["MULTI_ROLE", "RESERVATION_REFINEMENT", "PARTITION_AWARE"].map(|name| json!({"type": name}));
        let info =
            merged(json!({"user": "nobody", "name": "test", "roles": ["dev"], "capabilities": capabilities}), fields);
        let call = json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": {"framework_info": info}});
        let mut events = Events::open_as(login.as_deref(), &master.address, PATH, &call);
        let id = events.next("SUBSCRIBED")["framework_id"]["value"].as_str().unwrap().into();
        Self { address: master.address.clone(), login, id, events }
    }

    pub fn call(&self, kind: &str, payload: Value) -> Reply {
        let call = json!({"type": kind, "framework_id": {"value": self.id}, kind.to_lowercase(): payload});
        let headers = [JSON, ("Mesos-Stream-Id", self.events.head.header("Mesos-Stream-Id").unwrap())];
        let login = self.login.as_deref().map(|own| ("Authorization", own));
        request(&self.address, "POST", PATH, &[&headers, login.as_slice()].concat(), call.to_string().as_bytes())
            .unwrap()
    }

    #[track_caller]
    pub fn send(&self, kind: &str, payload: Value) {
        let reply = self.call(kind, payload);
        assert_eq!(reply.status, 202, "{}", reply.text());
    }

    /// The next offer of at least that many cpus. Smaller ones are declined, so that they merge.
    #[track_caller]
    pub fn offer(&mut self, cpus: f64) -> Value {
        let size = |offer: &Value| -> f64 {
            let own = offer["resources"].as_array().unwrap().iter().filter(|resource| resource["name"] == "cpus");
            own.map(|resource| resource["scalar"]["value"].as_f64().unwrap()).sum()
        };
        let mut chosen = None;
        while chosen.is_none() {
            for offer in self.events.next("OFFERS")["offers"].as_array().unwrap() {
                match chosen {
                    None if size(offer) >= cpus => chosen = Some(offer.clone()),
                    _ => self.send("DECLINE", json!({"offer_ids": [offer["id"]], "filters": {"refuse_seconds": 0}})),
                }
            }
        }
        chosen.unwrap()
    }

    #[track_caller]
    pub fn accept(&self, offer: &Value, operations: Value) {
        self.send(
            "ACCEPT",
            json!({"offer_ids": [offer["id"]], "operations": operations, "filters": {"refuse_seconds": 0}}),
        );
    }

    /// Launches a task of 0.5 cpus. `fields` add to its TaskInfo.
    #[track_caller]
    pub fn launch_with(&mut self, id: &str, fields: Value) {
        let offer = self.offer(1.0);
        let task = merged(merged(command_task(&offer, id, ""), json!({"command": null})), fields);
        self.accept(&offer, json!([{"type": "LAUNCH", "launch": {"task_infos": [task]}}]));
    }

    #[track_caller]
    pub fn launch(&mut self, id: &str, script: &str) {
        self.launch_with(id, json!({"command": {"value": script}}));
    }

    /// The task's next status.
    #[track_caller]
    pub fn update(&mut self, id: &str) -> Value {
        let status =
            self.events.next_where("UPDATE", |update| update["status"]["task_id"]["value"] == id)["status"].take();
        if !status["uuid"].is_null() {
            self.send(
                "ACKNOWLEDGE",
                json!({"agent_id": status["agent_id"], "task_id": status["task_id"], "uuid": status["uuid"]}),
            );
        }
        status
    }

    /// Passes over the task's statuses up to one in `state`. Any other end fails the test.
    #[track_caller]
    pub fn until(&mut self, id: &str, state: &str) -> Value {
        loop {
            let status = self.update(id);
            if status["state"] == state {
                return status;
            }
            let is_live = ["TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING"]
                .iter()
                .any(|live| status["state"] == *live);
            assert!(is_live, "expected {state}, got {status}");
        }
    }
}

/// A TaskInfo of 0.5 cpus and 32 MB for the offer's agent.
pub fn command_task(offer: &Value, id: &str, script: &str) -> Value {
    let resources = [("cpus", 0.5), ("mem", 32.0)]
        .map(|(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}}));
    json!({"name": id, "task_id": {"value": id}, "agent_id": offer["agent_id"], "resources": resources, "command": {"value": script}})
}

fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    object
}
