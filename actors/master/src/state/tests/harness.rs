//! Calls go in as JSON through the real codec, and events come out as JSON.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use mesolith_allocator::{AgentKey, Allocator, Holding, Proposal};
use mesolith_model::{
    CallError, Format, Node, Resources,
    link::{PROTOCOL, REVISION},
    scheduler::Request,
};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::{
    json,
    link::{self, ToMaster, to_agent, to_master},
    v1::{self, TaskState},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Command, CommandError, Config, Effect, Master, Registration, StreamId,
    state::inquiry::{Inquiry, NoSubject},
};

pub const RESOURCES: &str = "cpus:4;mem:4096;disk:4096;ports:[31000-31009]";
pub const SECOND: Duration = Duration::from_secs(1);

pub fn config() -> Config {
    Config {
        node: node(5050),
        cluster: None,
        flags: BTreeMap::new(),
        offer_timeout: None,
        agent_ping_timeout: SECOND * 1000,
        max_agent_ping_timeouts: 2,
        max_completed_frameworks: 2,
        max_completed_tasks_per_framework: 3,
        max_unreachable_tasks_per_framework: 3,
        max_request_size: 1 << 20,
        max_stream_buffer: 1 << 20,
        gate: Default::default(),
        libprocess: Default::default(),
        hooks: Default::default(),
        registry: None,
        sharing: Default::default(),
        recovery: Default::default(),
        serving: Default::default(),
        allocator: mesolith_allocator::Config {
            allocation_interval: SECOND,
            min_allocatable_resources: Vec::new(),
            filter_gpu_resources: true,
            fair_sharing_excluded_resource_names: Default::default(),
        },
    }
}

fn node(port: u16) -> Node {
    Node { hostname: "localhost".into(), address: ([127, 0, 0, 1], port).into() }
}

/// One subscription.
#[derive(Clone, Debug)]
pub struct Client {
    pub id: String,
    pub stream: StreamId,
}

/// One link.
#[derive(Clone, Debug)]
pub struct Link {
    pub id: String,
    pub key: AgentKey,
    pub port: u16,
}

pub struct Cluster {
    pub master: Master,
    allocator: Allocator,
    pub now: Time,
    serial: u64,
    /// While set, proposals wait in `proposals`, as they do in a busy mailbox.
    pub delays_proposals: bool,
    proposals: Vec<Proposal>,
    /// While set, records go to `others`, and the test says when they are stored.
    pub delays_records: bool,
    /// All facts that were stored, in order.
    pub registry: Vec<Fact>,
    events: BTreeMap<StreamId, Vec<Value>>,
    orders: BTreeMap<AgentKey, Vec<to_agent::Message>>,
    /// The effects that are neither events, orders nor changes.
    pub others: Vec<Effect>,
}

impl Cluster {
    pub fn new(config: Config) -> Self {
        let now = Time::from_nanos(1 << 60);
        Self {
            allocator: Allocator::new(config.allocator.clone()),
            master: Master::new(Arc::new(config), Uuid::from_u128(1), now),
            now,
            serial: 0,
            delays_proposals: false,
            proposals: Vec::new(),
            delays_records: false,
            registry: Vec::new(),
            events: BTreeMap::new(),
            orders: BTreeMap::new(),
            others: Vec::new(),
        }
    }

    /// An agent, and a framework that holds an offer of all of it.
    pub fn with_offer(fields: Value) -> (Self, Link, Client, Value) {
        let mut cluster = Self::new(config());
        let (agent, client) = (cluster.agent(), cluster.subscribe(fields));
        let offer = cluster.offers(&client).remove(0);
        (cluster, agent, client, offer)
    }

    /// Carries out effects and runs rounds until nothing more happens.
    pub fn settle(&mut self) {
        loop {
            self.master.assert_consistent();
            let mut recorded = None;
            for effect in self.master.effects() {
                match effect {
                    Effect::Event(stream, event) => {
                        let event = serde_json::from_slice(&json::to_vec(&*event)).unwrap();
                        self.events.entry(stream).or_default().push(event);
                    }
                    Effect::Order(key, order) => self.orders.entry(key).or_default().push(order),
                    Effect::Allocator(change) => self.allocator.apply(change, self.now),
                    Effect::Record(ticket, facts) if !self.delays_records => {
                        self.registry.extend(facts);
                        recorded = Some(ticket);
                    }
                    other => self.others.push(other),
                }
            }
            if let Some(ticket) = recorded {
                self.master.recorded(ticket, self.now);
                continue;
            }
            self.proposals.extend(self.allocator.round(self.now));
            self.allocator.assert_consistent();
            let evictions = self.allocator.evictions();
            if !evictions.is_empty() {
                self.master.evict(evictions, self.now);
                continue;
            }
            if self.proposals.is_empty() || self.delays_proposals {
                break;
            }
            self.master.propose(std::mem::take(&mut self.proposals), self.now);
        }
        if self.proposals.is_empty() {
            for (key, held) in self.master.holdings() {
                assert_eq!(totals(held), totals(self.allocator.holdings(key)), "master and allocator disagree");
            }
        }
    }

    /// What the registry holds.
    pub fn stored(&self) -> Vec<Fact> {
        let mut facts = BTreeMap::new();
        for fact in &self.registry {
            let (key, is_kept) = match fact {
                Fact::Weight(role, _) => (format!("weight {role}"), true),
                Fact::Quota(role, _) => (format!("quota {role}"), true),
                Fact::Agent(id, record) => (format!("agent {id}"), record.is_some()),
                Fact::Framework(id, record) => (format!("framework {id}"), record.is_some()),
                Fact::Maintenance(_) => (String::new(), true),
            };
            facts.insert(key, is_kept.then(|| fact.clone()));
        }
        facts.into_values().flatten().collect()
    }

    /// Replaces the master with a new one on the same registry.
    pub fn restart(&mut self) {
        let (config, id) = (self.master.config.clone(), self.new_stream().0);
        self.now = self.now + Duration::from_millis(1);
        self.allocator = Allocator::new(config.allocator.clone());
        self.master = Master::new(config, id, self.now);
        self.master.recall(self.stored());
        self.proposals.clear();
        self.settle();
    }

    pub fn command(&mut self, command: Command) -> Result<(), CommandError> {
        let outcome = self.master.command(command, self.now);
        self.settle();
        outcome
    }

    pub fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.master.wake(self.now);
        self.settle();
    }

    /// Posts a call. A SUBSCRIBE opens `stream`, and any other names it.
    pub fn post(&mut self, stream: StreamId, call: &Value) -> Result<Option<String>, CallError> {
        let decoded = json::from_slice::<v1::scheduler::Call>(call.to_string().as_bytes());
        let outcome = match Request::parse(decoded.map_err(|fault| CallError::invalid(fault.to_string()))?.message)? {
            Request::Subscribe(subscription) => {
                self.master.subscribe(stream, subscription, self.now);
                Ok(None)
            }
            Request::Call { framework, call } => self.master.call(&framework, Some(stream), call, self.now),
        };
        self.settle();
        outcome
    }

    pub fn new_stream(&mut self) -> StreamId {
        self.serial += 1;
        StreamId(Uuid::from_u128(self.serial.into()))
    }

    /// Subscribes in the role `dev`. `fields` add to the FrameworkInfo. The id is empty if the master refuses.
    pub fn subscribe(&mut self, fields: Value) -> Client {
        let (stream, info) = (self.new_stream(), framework_info(fields));
        self.post(
            stream,
            &json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": {"framework_info": info}}),
        )
        .unwrap();
        let mut client = Client { id: String::new(), stream };
        if let Some(subscribed) = self.take(&client, "SUBSCRIBED").pop() {
            client.id = subscribed["framework_id"]["value"].as_str().unwrap().into();
        }
        client
    }

    pub fn hang_up(&mut self, client: &Client) {
        self.master.stream_closed(client.stream, self.now);
        self.wait(Duration::ZERO);
    }

    pub fn call(&mut self, client: &Client, kind: &str, payload: Value) -> Result<Option<String>, CallError> {
        self.post(
            client.stream,
            &json!({"type": kind, "framework_id": {"value": client.id}, kind.to_lowercase(): payload}),
        )
    }

    pub fn accept(&mut self, client: &Client, offers: &[&Value], operations: Value) {
        let ids: Vec<_> = offers.iter().map(|offer| &offer["id"]).collect();
        let accept = json!({"offer_ids": ids, "operations": operations, "filters": {"refuse_seconds": 0}});
        self.call(client, "ACCEPT", accept).unwrap();
    }

    /// Launches tasks, and returns what their agent is told to launch.
    pub fn launch(&mut self, client: &Client, agent: &Link, offer: &Value, tasks: &[Value]) -> Vec<link::LaunchTask> {
        self.accept(client, &[offer], json!([{"type": "LAUNCH", "launch": {"task_infos": tasks}}]));
        let orders = self.orders(agent).into_iter();
        orders
            .flat_map(|order| if let to_agent::Message::Launch(own) = order { own.tasks } else { Vec::new() })
            .collect()
    }

    /// Takes the payloads of a stream's events of one type.
    pub fn take(&mut self, client: &Client, kind: &str) -> Vec<Value> {
        let events = self.events.entry(client.stream).or_default();
        events
            .extract_if(.., |event| event["type"] == kind)
            .map(|mut event| event[kind.to_lowercase()].take())
            .collect()
    }

    pub fn offers(&mut self, client: &Client) -> Vec<Value> {
        self.take(client, "OFFERS").iter().flat_map(|event| event["offers"].as_array().cloned().unwrap()).collect()
    }

    /// Takes a stream's offers, and adds up their cpus.
    pub fn offered_cpus(&mut self, client: &Client) -> f64 {
        let offers = self.offers(client);
        let cpus =
            offers.iter().flat_map(|offer| offer["resources"].as_array().unwrap()).filter(|own| own["name"] == "cpus");
        cpus.map(|own| own["scalar"]["value"].as_f64().unwrap()).sum()
    }

    /// Takes a stream's updates, each as its task, its state and its reason.
    pub fn updates(&mut self, client: &Client) -> Vec<String> {
        let line = |update: &Value| {
            let parts =
                [&update["status"]["task_id"]["value"], &update["status"]["state"], &update["status"]["reason"]];
            parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ")
        };
        self.take(client, "UPDATE").iter().map(line).collect()
    }

    pub fn orders(&mut self, agent: &Link) -> Vec<to_agent::Message> {
        self.orders.remove(&agent.key).unwrap_or_default()
    }

    pub fn agent(&mut self) -> Link {
        let port = 6000 + self.serial as u16;
        self.register(port, |_| {})
    }

    /// Opens a link from an agent on that port. The id is empty if the master refuses.
    pub fn register(&mut self, port: u16, adjust: impl FnOnce(&mut link::Register)) -> Link {
        let resources = RESOURCES.parse::<Resources>().unwrap().to_wire(Format::Refined, None);
        let info = v1::AgentInfo { hostname: "localhost".into(), resources, ..Default::default() };
        let mut register = link::Register {
            protocol: PROTOCOL,
            revision: Some(REVISION),
            info,
            address: node(port).to_wire(),
            ..Default::default()
        };
        adjust(&mut register);
        self.serial += 1;
        let key = AgentKey(self.serial);
        self.master.register(key, Registration::parse(register), self.now);
        self.settle();
        let welcomes = self
            .orders
            .entry(key)
            .or_default()
            .extract_if(.., |order| matches!(order, to_agent::Message::Registered(_)));
        let ids = welcomes
            .filter_map(|order| if let to_agent::Message::Registered(own) = order { Some(own.agent_id) } else { None });
        Link { id: ids.collect(), key, port }
    }

    /// Registers an agent again, with tasks of one framework in these states.
    pub fn reregister(&mut self, agent: &Link, framework: Value, tasks: &[(&link::LaunchTask, TaskState)]) -> Link {
        let info: v1::FrameworkInfo =
            json::from_slice(framework_info(framework).to_string().as_bytes()).unwrap().message;
        let held = |(launch, state): &(&link::LaunchTask, TaskState)| {
            let v1::TaskInfo { task_id, agent_id, resources, .. } = launch.task.clone();
            let (framework_id, state) = (info.id.clone().unwrap(), (*state).into());
            let task = v1::Task { task_id, agent_id, resources, framework_id, state, ..Default::default() };
            link::HeldTask { run: launch.run, task, abandoned: None }
        };
        self.register(agent.port, |register| {
            register.info.id = Some(v1::AgentId { value: agent.id.clone() });
            register.tasks = tasks.iter().map(held).collect();
            register.frameworks.extend((!tasks.is_empty()).then(|| info.clone()));
        })
    }

    pub fn cut(&mut self, agent: &Link) {
        self.master.link_closed(agent.key, "cut by the test", self.now);
        self.settle();
    }

    pub fn report(&mut self, agent: &Link, report: to_master::Message) {
        self.master.report(agent.key, ToMaster { message: Some(report) }, self.now);
        self.settle();
    }

    /// Sends a task's update from its agent, and returns the payload that acknowledges it.
    pub fn update(&mut self, agent: &Link, task: &link::LaunchTask, state: TaskState, latest: TaskState) -> Value {
        self.serial += 1;
        let status = v1::TaskStatus {
            task_id: task.task.task_id.clone(),
            agent_id: Some(task.task.agent_id.clone()),
            state: state.into(),
            uuid: Some(Uuid::from_u128(self.serial.into()).into()),
            ..Default::default()
        };
        let mut acknowledgement: Value = serde_json::from_slice(&json::to_vec(&status)).unwrap();
        acknowledgement["state"] = Value::Null;
        self.report(
            agent,
            to_master::Message::Update(link::Update { run: task.run, status, latest_state: latest.into() }),
        );
        acknowledgement
    }

    pub fn inquire(&self, framework: &str, role: Option<&str>) -> Result<Inquiry, NoSubject> {
        self.master.inquire(framework, role, &mesolith_access::Caller::default().into(), self.now)
    }

    pub fn metric(&self, name: &str) -> f64 {
        let mut metrics = self.master.metrics(self.now);
        self.master.tallies().add_to(&mut metrics);
        metrics.get(name).unwrap()
    }
}

fn totals(holdings: Vec<Holding>) -> BTreeMap<String, Resources> {
    let mut totals = BTreeMap::<_, Resources>::new();
    for holding in holdings.into_iter().filter(|holding| !holding.resources.is_empty()) {
        *totals.entry(format!("{} {}", holding.framework, holding.role)).or_default() += &holding.resources;
    }
    totals
}

pub fn message<M: mesolith_wire::Wire>(value: Value) -> M {
    json::from_slice(value.to_string().as_bytes()).unwrap().message
}

pub fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    object
}

pub fn framework_info(fields: Value) -> Value {
    let capabilities = ["MULTI_ROLE", "RESERVATION_REFINEMENT", "PARTITION_AWARE"].map(|name| json!({"type": name}));
    merged(json!({"user": "me", "name": "test", "roles": ["dev"], "capabilities": capabilities}), fields)
}

/// Resources in the notation of `--resources`, as JSON.
pub fn resources(text: &str) -> Value {
    let wire = text.parse::<Resources>().unwrap().to_wire(Format::Refined, None);
    wire.iter().map(|one| serde_json::from_slice::<Value>(&json::to_vec(one)).unwrap()).collect()
}

/// A command task of 1 cpu for the offer's agent. `fields` add to it.
pub fn task(offer: &Value, id: &str, fields: Value) -> Value {
    let info = json!({"name": id, "task_id": {"value": id}, "agent_id": offer["agent_id"]});
    merged(merged(info, json!({"resources": resources("cpus:1"), "command": {"value": "true"}})), fields)
}

/// The fields that put a task on an executor of 0.5 cpus.
pub fn on_executor(id: &str) -> Value {
    let executor =
        json!({"executor_id": {"value": id}, "command": {"value": "./e"}, "resources": resources("cpus:0.5")});
    json!({"command": null, "executor": executor})
}
