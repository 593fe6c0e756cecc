//! Each input returns what came of it, an effect a line. The state is checked after each.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use mesolith_containerizer::{Command, Event as ProcessEvent, Launch};
use mesolith_hooks::{Answer, Call, Outcome, Point};
use mesolith_model::{CallError, ContainerId, Node, executor::Request};
use mesolith_providers as providers;
use mesolith_runtime::Time;
use mesolith_wire::{
    Wire, json,
    link::{self, ToAgent, to_agent::Message as Order, to_master::Message as Report},
    v1,
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Agent, Config, Effect, RecoveryError, Stored, StreamId};

pub const SECOND: Duration = Duration::from_secs(1);
pub const NOTHING: [&str; 0] = [];

/// The run of the executor `e`. Tasks have the runs from 1 up, and the ids `t1`, `t2` and so on.
pub const EXECUTOR: u64 = 100;

pub struct Machine {
    pub agent: Agent,
    points: Vec<Point>,
    pub framework: Value,
    pub now: Time,
    /// What the next start takes.
    pub config: Config,
    pub store: Stored,
    pub launches: Vec<Launch>,
    pub calls: Vec<Call>,
    /// The last update that was sent of each run.
    pub updates: BTreeMap<u64, v1::TaskStatus>,
    /// The effects of the last input.
    pub effects: Vec<Effect>,
    serial: u64,
}

pub fn message<M: Wire>(value: &Value) -> M {
    json::from_slice(value.to_string().as_bytes()).unwrap().message
}

pub fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    object
}

pub fn config() -> Config {
    let max_rate = NonZeroU32::MIN;
    Config {
        node: Node { hostname: "localhost".into(), address: ([127, 0, 0, 1], 5051).into() },
        work_dir: "/work_dir".into(),
        resources: "cpus:8;disk(dev):64".parse().unwrap(),
        attributes: Default::default(),
        domain: None,
        flags: BTreeMap::new(),
        switch_user: true,
        task_path: "/bin".into(),
        local_ip: Some([127, 0, 0, 1].into()),
        executor_environment_variables: [("REGION", "eu"), ("LEVEL", "agent")]
            .map(|(k, v)| (k.into(), v.into()))
            .into(),
        executor_registration_timeout: SECOND * 60,
        executor_reregistration_timeout: SECOND * 2,
        executor_shutdown_grace_period: SECOND * 5,
        recovery_timeout: SECOND * 900,
        registration_backoff_factor: SECOND,
        max_completed_executors_per_framework: 2,
        executor_stats: mesolith_stats::Config { max_size: 1, max_rate, memory: 1, retention: SECOND },
        executor_stats_poll_interval: SECOND * 10,
        max_request_size: 1 << 20,
        max_stream_buffer: 1 << 20,
        gate: Default::default(),
        libprocess: Default::default(),
        credential: Default::default(),
        jwt_secret_key: None,
        hooks: Default::default(),
        recovery: Default::default(),
        collection: Default::default(),
        containers: Default::default(),
    }
}

fn new_agent(config: Config, points: &[Point], now: Time) -> Agent {
    static UUIDS: AtomicU64 = AtomicU64::new(0);
    let new_uuid = || Uuid::from_u64_pair(1, UUIDS.fetch_add(1, Ordering::Relaxed));
    Agent::new(Arc::new(config), None, new_uuid, now).with_hooks(points.iter().copied().collect())
}

fn task(run: u64, fields: Value, starts_executor: Option<bool>) -> link::LaunchTask {
    let cpu = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}});
    let task =
        json!({"name": "", "task_id": {"value": format!("t{run}")}, "agent_id": {"value": "a"}, "resources": cpu});
    let executor_run = starts_executor.map(|_| EXECUTOR);
    link::LaunchTask { run, task: message(&merged(task, fields)), executor_run, starts_executor }
}

impl Machine {
    /// A registered agent with hooks at these points, for a framework that checkpoints and has all capabilities.
    pub fn new(points: &[Point]) -> Self {
        let capabilities =
            ["PARTITION_AWARE", "TASK_KILLING_STATE", "RESERVATION_REFINEMENT"].map(|name| json!({"type": name}));
        let framework = json!({"id": {"value": "f"}, "user": "me", "name": "test", "checkpoint": true, "capabilities": capabilities});
        let (now, points) = (Time::from_nanos(1 << 60), points.to_vec());
        let (store, launches, calls, updates, effects) = Default::default();
        let mut machine = Self {
            agent: new_agent(config(), &points, now),
            config: config(),
            points,
            framework,
            now,
            store,
            launches,
            calls,
            updates,
            effects,
            serial: 0,
        };
        machine.connect();
        machine
    }

    pub fn connect(&mut self) -> Vec<String> {
        self.open_link();
        self.admit(link::Registered::default())
    }

    /// Opens a link, and answers as a provider manager without providers.
    pub fn open_link(&mut self) {
        self.agent.link_opened(self.now);
        let (link, providers, operations) = (self.agent.links.opened, Vec::new(), Vec::new());
        self.agent.providers_reported(providers::Report::Account { link, providers, operations }, self.now);
    }

    pub fn admit(&mut self, fields: link::Registered) -> Vec<String> {
        self.order(Order::Registered(link::Registered { agent_id: "a".into(), ..fields }))
    }

    /// The Register among the effects of the last input.
    pub fn registration(&self) -> &link::Register {
        let mut reports =
            self.effects.iter().filter_map(|own| if let Effect::Report(own) = own { Some(&**own) } else { None });
        reports.find_map(|own| if let Report::Register(own) = own { Some(own) } else { None }).unwrap()
    }

    /// Replaces the agent by one that is rebuilt from the stores, and has no link.
    pub fn restart(&mut self) {
        self.try_restart().unwrap();
    }

    pub fn try_restart(&mut self) -> Result<Vec<String>, RecoveryError> {
        self.agent = new_agent(self.config.clone(), &self.points, self.now).recover(&self.store)?;
        Ok(self.outcome())
    }

    pub fn outcome(&mut self) -> Vec<String> {
        self.agent.assert_consistent();
        self.effects = self.agent.effects().collect();
        self.effects.clone().into_iter().filter_map(|effect| self.describe(effect)).collect()
    }

    fn describe(&mut self, effect: Effect) -> Option<String> {
        let name = |debug: String| debug.split(['(', ' ']).next().unwrap_or_default().to_lowercase();
        self.store.apply(&effect);
        match effect {
            Effect::Store(_) | Effect::Persist(_) | Effect::Identify(_) | Effect::Stats(_) | Effect::Release(_) => None,
            Effect::Container(Command::Forget(_) | Command::Resize(..)) | Effect::Alias { .. } => None,
            Effect::Providers(request) => {
                use providers::Request::*;
                let is_routine = matches!(request, LinkOpened { .. } | Registered(_) | LinkClosed | Resend(_));
                (!is_routine).then(|| name(format!("{request:?}")))
            }
            Effect::Report(report) => Some(match *report {
                Report::Update(link::Update { run, status, .. }) => {
                    let reason =
                        status.reason.map(|_| format!(" {}", status.reason().as_str_name())).unwrap_or_default();
                    let line = format!("t{run} {}{reason}", status.state().as_str_name());
                    self.updates.insert(run, status);
                    line
                }
                Report::TaskEnded(ended) => format!("t{} ended", ended.run),
                Report::OperationUpdate(link::OperationUpdate { status, .. }) => {
                    format!("{} {}", status.operation_id.as_ref().unwrap().value, status.state().as_str_name())
                }
                other => name(format!("{other:?}")),
            }),
            Effect::Container(Command::Launch(launch)) => {
                self.launches.push(launch);
                Some("launch".into())
            }
            Effect::Container(command) => Some(name(format!("{command:?}"))),
            Effect::Event(_, event) => {
                let task =
                    event.launch.as_ref().map(|own| &own.task.task_id).or(event.kill.as_ref().map(|own| &own.task_id));
                Some(format!("{} {}", event.r#type().as_str_name(), task.map_or("", |id| &id.value)).trim().into())
            }
            Effect::Hook(call) => {
                self.calls.push(*call);
                self.calls.last().map(|call| call.point.name().into())
            }
            other => Some(name(format!("{other:?}"))),
        }
    }

    pub fn order(&mut self, order: Order) -> Vec<String> {
        self.agent.order(ToAgent { message: Some(order) }, self.now);
        self.outcome()
    }

    pub fn wait(&mut self, duration: Duration) -> Vec<String> {
        self.now = self.now + duration;
        self.agent.wake(self.now);
        self.outcome()
    }

    /// Launches a command task. `fields` add to its TaskInfo.
    pub fn launch(&mut self, run: u64, fields: Value) -> Vec<String> {
        self.launch_with(run, merged(json!({"command": {"value": "true"}}), fields), None)
    }

    pub fn launch_on_executor(&mut self, run: u64, starts_executor: bool, fields: Value) -> Vec<String> {
        let executor = json!({"executor": {"executor_id": {"value": "e"}, "command": {"value": "./e"}}});
        self.launch_with(run, merged(executor, fields), Some(starts_executor))
    }

    /// Launches a group on the executor `e`, which is the DEFAULT one unless `executor` says otherwise.
    pub fn launch_group(&mut self, runs: &[u64], starts_executor: bool, executor: Value, fields: Value) -> Vec<String> {
        let cpus = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}});
        let executor = merged(json!({"type": "DEFAULT", "executor_id": {"value": "e"}, "resources": cpus}), executor);
        let fields = merged(json!({"executor": executor, "command": {"value": "true"}}), fields);
        let tasks = runs.iter().map(|run| task(*run, fields.clone(), Some(starts_executor && *run == runs[0])));
        self.order(Order::LaunchGroup(self.launch_of(tasks.collect())))
    }

    fn launch_with(&mut self, run: u64, fields: Value, starts_executor: Option<bool>) -> Vec<String> {
        self.order(Order::Launch(self.launch_of(vec![task(run, fields, starts_executor)])))
    }

    fn launch_of(&self, tasks: Vec<link::LaunchTask>) -> link::Launch {
        link::Launch { framework: message(&self.framework), role: "dev".into(), tasks }
    }

    pub fn kill(&mut self, run: u64, grace: Option<Duration>) -> Vec<String> {
        self.order(Order::Kill(link::Kill { run, grace_nanoseconds: grace.map(|grace| grace.as_nanos() as u64) }))
    }

    pub fn acknowledge(&mut self, run: u64) -> Vec<String> {
        self.order(Order::Acknowledge(link::Acknowledge { run, uuid: self.updates[&run].uuid().into() }))
    }

    /// Acknowledges a task's updates until there are no more, and returns them.
    pub fn drain(&mut self, run: u64) -> Vec<String> {
        std::iter::repeat_with(|| self.acknowledge(run)).take_while(|lines| !lines.is_empty()).flatten().collect()
    }

    /// Reports on the container of the latest launch.
    pub fn process(&mut self, event: impl FnOnce(ContainerId) -> ProcessEvent) -> Vec<String> {
        self.process_at(self.launches.len() - 1, event)
    }

    /// Reports on the container of the launch with that position.
    pub fn process_at(&mut self, position: usize, event: impl FnOnce(ContainerId) -> ProcessEvent) -> Vec<String> {
        self.agent.container_event(event(self.launches[position].container.clone()), self.now);
        self.outcome()
    }

    pub fn started_at(&mut self, position: usize) -> Vec<String> {
        self.process_at(position, |container| ProcessEvent::Started { container, pid: 7 })
    }

    pub fn exited_at(&mut self, position: usize, status: i32) -> Vec<String> {
        let stderr_tail = Some("last words\n".into());
        self.process_at(position, |container| ProcessEvent::Exited { container, status: Some(status), stderr_tail })
    }

    pub fn started(&mut self) -> Vec<String> {
        self.started_at(self.launches.len() - 1)
    }

    pub fn exited(&mut self, status: i32) -> Vec<String> {
        self.exited_at(self.launches.len() - 1, status)
    }

    /// Launches a command task, and acknowledges that it runs.
    pub fn run(&mut self, run: u64, fields: Value) {
        self.launch(run, fields);
        self.started();
        self.drain(run);
    }

    /// Makes a call as the executor `e`.
    pub fn call(&mut self, kind: &str, payload: Value) -> Result<Vec<String>, CallError> {
        let call = json!({"type": kind, "framework_id": {"value": "f"}, "executor_id": {"value": "e"}, kind.to_lowercase(): payload});
        self.serial += 1;
        match Request::parse(message(&call))? {
            (caller, Request::Subscribe(own)) => self.agent.subscribe(&caller, StreamId(self.serial), own, self.now)?,
            (caller, Request::Call(call)) => _ = self.agent.call(&caller, call, self.now)?,
            (_, Request::Export(_)) => unreachable!("exports go to the stats actor"),
        }
        Ok(self.outcome())
    }

    /// An update whose uuid is made of `number`.
    pub fn report(&mut self, run: u64, state: &str, number: u32) -> Result<Vec<String>, CallError> {
        let (task_id, uuid) = (json!({"value": format!("t{run}")}), format!("{number:021}A=="));
        self.call(
            "UPDATE",
            json!({"status": {"task_id": task_id, "state": state, "source": "SOURCE_EXECUTOR", "uuid": uuid}}),
        )
    }

    /// Starts the executor with the task `t1`, which it has been given.
    pub fn with_executor(mut self) -> Self {
        self.launch_on_executor(1, true, json!({}));
        self.started();
        self.call("SUBSCRIBE", json!({})).unwrap();
        self
    }

    /// Answers the hook call with that position among those that are open.
    pub fn answer(&mut self, position: usize, outcome: impl FnOnce(Call) -> Outcome) -> Vec<String> {
        let call = self.calls.remove(position);
        self.agent.hook_answered(Answer { ticket: call.ticket, outcome: outcome(call) }, self.now);
        self.outcome()
    }

    pub fn message_of(&self, run: u64) -> &str {
        self.updates[&run].message()
    }
}
