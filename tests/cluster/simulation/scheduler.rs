//! One framework after another, each of which launches, reserves, kills and leaves at random.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use mesolith_master::{Master, StreamId};
use mesolith_model::{TaskStateExt, scheduler::Request};
use mesolith_runtime::Time;
use mesolith_wire::{
    json,
    v1::{self, scheduler::Event, task_status::Reason},
};
use serde_json::{Value, json};
use uuid::Uuid;

#[derive(Default)]
pub struct Scheduler {
    streams: u128,
    id: Option<String>,
    offers: Vec<v1::Offer>,
    unacknowledged: VecDeque<v1::TaskStatus>,
    /// The tasks of all frameworks, whose ids are numbered in the order of their launches.
    launched: usize,
    /// The present framework's tasks, each with the first terminal status that came.
    tasks: BTreeMap<String, Option<v1::TaskStatus>>,
}

fn as_json(message: &impl mesolith_wire::Wire) -> Value {
    serde_json::from_slice(&json::to_vec(message)).unwrap()
}

impl Scheduler {
    fn stream(&self) -> StreamId {
        StreamId(Uuid::from_u128(self.streams))
    }

    pub fn hear(&mut self, stream: StreamId, event: Event) {
        if stream != self.stream() {
            return;
        }
        self.id = event.subscribed.map(|own| own.framework_id.value).or(self.id.take());
        self.offers.extend(event.offers.into_iter().flat_map(|own| own.offers));
        self.offers.retain(|offer| event.rescind.as_ref().is_none_or(|own| own.offer_id != offer.id));
        let Some(status) = event.update.map(|update| update.status) else { return };
        if status.state().is_terminal() {
            self.tasks.entry(status.task_id.value.clone()).or_default().get_or_insert(status.clone());
        }
        self.unacknowledged.extend(status.uuid.is_some().then_some(status));
    }

    /// Whether the framework was told that a task has ended without ever starting.
    pub fn was_turned_down(&self, task: &str) -> bool {
        let end = self.tasks.get(task).and_then(Option::as_ref);
        end.is_some_and(|status| {
            matches!(status.reason(), Reason::TaskKilledDuringLaunch | Reason::TaskUnauthorized | Reason::TaskInvalid)
        })
    }

    pub fn unended(&self) -> Vec<String> {
        self.tasks.iter().filter(|(_, end)| end.is_none()).map(|(id, _)| id.clone()).collect()
    }

    fn send(&self, master: &mut Master, now: Time, kind: &str, payload: Value) {
        let call = json!({"type": kind, "framework_id": self.id.as_ref().map(|id| json!({"value": id})), kind.to_lowercase(): payload});
        match Request::parse(json::from_slice(call.to_string().as_bytes()).unwrap().message).unwrap() {
            Request::Subscribe(subscription) => master.subscribe(self.stream(), subscription, now),
            Request::Call { framework, call } => _ = master.call(&framework, Some(self.stream()), call, now).unwrap(),
        }
    }

    pub fn acknowledge(&mut self, master: &mut Master, now: Time) -> Option<()> {
        let status = self.unacknowledged.pop_front()?;
        self.send(master, now, "ACKNOWLEDGE", as_json(&status));
        Some(())
    }

    pub fn act(&mut self, rng: &mut Rng, master: &mut Master, now: Time) {
        match (rng.u8(..40), rng.choice(self.unended())) {
            _ if self.id.is_none() => {
                let capabilities = ["PARTITION_AWARE", "RESERVATION_REFINEMENT", "TASK_KILLING_STATE"]
                    .map(|name| json!({"type": name}));
                let info = json!({"user": "me", "name": "", "role": "dev", "checkpoint": rng.u8(..4) > 0, "capabilities": capabilities});
                self.send(master, now, "SUBSCRIBE", json!({"framework_info": info}));
            }
            (0, _) => self.tear_down(master, now),
            (1..10, Some(task)) => self.send(master, now, "KILL", json!({"task_id": {"value": task}})),
            _ => self.offers.pop().into_iter().for_each(|offer| self.accept(rng, &offer, master, now)),
        }
    }

    fn accept(&mut self, rng: &mut Rng, offer: &v1::Offer, master: &mut Master, now: Time) {
        let cpu = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}});
        let mut bound = cpu.clone();
        bound["reservations"] = json!({"type": "DYNAMIC", "role": "dev", "labels": {"labels": {"key": "mesolith.lifetime", "value": "framework"}}});
        let mut operations = Vec::new();
        for _ in 0..rng.u8(1..4) {
            self.launched += 1;
            let (id, is_reserved) = (format!("t{:04}", self.launched), rng.u8(..5) == 0);
            let mut task = json!({"name": "", "task_id": {"value": id}, "agent_id": as_json(&offer.agent_id)});
            task["resources"] = if is_reserved { &bound } else { &cpu }.clone();
            match rng.bool() {
                true => task["command"] = json!({"value": "true"}),
                false => {
                    task["executor"] =
                        json!({"executor_id": {"value": "e"}, "command": {"value": "./e"}, "resources": cpu})
                }
            }
            operations.extend(is_reserved.then(|| json!({"type": "RESERVE", "reserve": {"resources": bound}})));
            operations.push(json!({"type": "LAUNCH", "launch": {"task_infos": task}}));
            self.tasks.insert(id, None);
        }
        self.send(
            master,
            now,
            "ACCEPT",
            json!({"offer_ids": as_json(&offer.id), "operations": operations, "filters": {"refuse_seconds": 0}}),
        );
    }

    pub fn kill_all(&mut self, master: &mut Master, now: Time) {
        self.unended().into_iter().for_each(|task| self.send(master, now, "KILL", json!({"task_id": {"value": task}})));
    }

    pub fn tear_down(&mut self, master: &mut Master, now: Time) {
        if self.id.is_some() {
            self.send(master, now, "TEARDOWN", json!({}));
        }
        *self = Self { streams: self.streams + 1, launched: self.launched, ..Self::default() };
    }
}
