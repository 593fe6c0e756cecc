//! Agents that start no processes. They report on a task as a real agent does on a command: TASK_STARTING, TASK_RUNNING
//! and TASK_FINISHED, each with its container's status, and each once the one before is acknowledged.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, SystemTime},
};

use mesolith_model::{
    Format, Resources,
    link::{PROTOCOL, REVISION},
};
use mesolith_wire::{
    link::{self, ToAgent, ToMaster, to_agent::Message as Order, to_master::Message as Report},
    v1::{self, TaskState, TaskState::*},
};
use uuid::Uuid;

use crate::{
    Result,
    transport::{Mail, Peer},
};

/// A real agent doubles this after each repetition.
const RETRY: Duration = Duration::from_secs(10);
const IP: &str = "127.0.0.1";

#[derive(Default)]
pub struct Fleet {
    /// How long the tasks that are launched from now on run. Without it, they do not end.
    pub lifetime: Option<Duration>,
    /// Rises with each registration and acknowledgement.
    pub news: usize,
    agents: Vec<Agent>,
    registered: usize,
    tasks: usize,
    unacknowledged: usize,
    /// In the order in which they are due.
    ends: VecDeque<(Duration, Place)>,
    retries: VecDeque<(Duration, Place, TaskState)>,
    updates: Updates,
}

/// An agent's number and a task's run.
type Place = (usize, u64);

struct Agent {
    info: v1::AgentInfo,
    tasks: BTreeMap<u64, Task>,
    has_left: bool,
}

struct Task {
    id: String,
    has_ended: bool,
    /// The state whose update awaits its acknowledgement.
    awaited: Option<TaskState>,
}

impl Fleet {
    pub fn add(&mut self, count: usize, resources: &str, outbox: &mut Mail) -> Result<()> {
        let resources = resources.parse::<Resources>()?.to_wire(Format::Refined, None);
        for number in self.agents.len()..self.agents.len() + count {
            let hostname = format!("host-{number}");
            let info = v1::AgentInfo { hostname, resources: resources.clone(), ..Default::default() };
            report(number, Report::Register(account(&info)), outbox);
            self.agents.push(Agent { info, tasks: BTreeMap::new(), has_left: false });
        }
        Ok(())
    }

    /// The registrations with which they would come back, if each ran `each` tasks of these frameworks.
    pub fn accounts(&mut self, frameworks: &[v1::FrameworkInfo], each: usize) -> Result<Mail> {
        let (mut mail, resources) = (Mail::default(), super::slot(super::ANY)?);
        for (number, agent) in self.agents.iter().enumerate() {
            let mut account = link::Register { frameworks: frameworks.into(), ..account(&agent.info) };
            for (serial, framework) in (number * each..).take(each).zip(frameworks.iter().cycle()) {
                let (task_id, run) = (super::team::task_id(serial), serial as u64);
                let mut status = |state| self.updates.fill(&agent.info, &task_id.value, run, state).status.clone();
                let task = v1::Task {
                    statuses: vec![status(TaskStarting), status(TaskRunning)],
                    name: "scale".into(),
                    task_id,
                    framework_id: framework.id.clone().unwrap_or_default(),
                    agent_id: agent.info.id.clone().unwrap_or_default(),
                    state: TaskRunning.into(),
                    resources: resources.clone(),
                    ..Default::default()
                };
                account.tasks.push(link::HeldTask { run, task, ..Default::default() });
            }
            report(number, Report::Register(account), &mut mail);
        }
        Ok(mail)
    }

    pub fn lose_master(&mut self) {
        self.registered = 0;
    }

    pub fn is_registered(&self) -> bool {
        self.registered == self.agents.len()
    }

    pub fn tasks(&self) -> usize {
        self.tasks
    }

    pub fn unacknowledged(&self) -> usize {
        self.unacknowledged
    }

    /// Has an agent leave the cluster, and returns how many tasks that ends. Their updates must be acknowledged.
    pub fn leave(&mut self, number: usize, outbox: &mut Mail) -> usize {
        report(number, Report::Leave(link::Leave::default()), outbox);
        self.agents[number].has_left = true;
        let lost = std::mem::take(&mut self.agents[number].tasks).len();
        self.tasks -= lost;
        lost
    }

    pub fn has_left(&self, number: usize) -> bool {
        self.agents[number].has_left
    }

    /// Gives all tasks this lifetime, and those that run an even spread of ages, as if they had been coming for long.
    pub fn begin_churn(&mut self, lifetime: Duration, now: Duration) {
        let agents = self.agents.iter().enumerate();
        let mut places: Vec<_> =
            agents.flat_map(|(number, own)| own.tasks.keys().map(move |run| (number, *run))).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut places);
        let gap = lifetime / places.len().max(1) as u32;
        self.ends = (0..).map(|position| now + gap * position).zip(places).collect();
        self.lifetime = Some(lifetime);
    }

    pub fn stop_ending_tasks(&mut self) {
        self.lifetime = None;
        self.ends.clear();
    }

    /// Ends the tasks and repeats the updates that are due, and returns when the next task ends.
    pub fn wake(&mut self, now: Duration, outbox: &mut Mail) -> Option<Duration> {
        while let Some(&(_, place)) = self.ends.front().filter(|(due, _)| *due <= now) {
            self.ends.pop_front();
            let Some(task) = self.task(place) else { continue };
            task.has_ended = true;
            match task.awaited {
                Some(_) => report_end(place, TaskFinished, outbox),
                None => self.announce(place, Some(TaskFinished), now, outbox),
            }
        }
        while let Some(&(_, place, state)) = self.retries.front().filter(|(due, ..)| *due <= now) {
            self.retries.pop_front();
            if self.task(place).is_some_and(|task| task.awaited == Some(state)) {
                self.announce(place, Some(state), now, outbox);
            }
        }
        self.ends.front().map(|(due, _)| *due)
    }

    pub fn obey(&mut self, number: usize, order: ToAgent, now: Duration, outbox: &mut Mail) -> Result<()> {
        match order.message.ok_or("an order is of an unknown kind")? {
            Order::Launch(launch) => launch.tasks.into_iter().for_each(|task| self.start(number, task, now, outbox)),
            Order::Acknowledge(own) => self.acknowledged((number, own.run), &own.uuid, now, outbox),
            Order::Resend(own) => {
                let awaited = self.task((number, own.run)).and_then(|task| task.awaited);
                self.announce((number, own.run), awaited, now, outbox);
            }
            Order::Abandon(own) => {
                for run in own.runs {
                    self.forget((number, run), now, outbox);
                    report_end((number, run), TaskKilled, outbox);
                }
            }
            Order::Ping(_) => report(number, Report::Pong(link::Pong::default()), outbox),
            Order::Registered(own) => {
                self.agents[number].info.id = Some(v1::AgentId { value: own.agent_id });
                (self.registered, self.news) = (self.registered + 1, self.news + 1);
            }
            Order::FrameworkSubscribed(_) => {}
            other => return Err(format!("the agent {number} got an order that is not emulated: {other:?}").into()),
        }
        Ok(())
    }

    fn task(&mut self, (number, run): Place) -> Option<&mut Task> {
        self.agents[number].tasks.get_mut(&run)
    }

    fn start(&mut self, number: usize, launch: link::LaunchTask, now: Duration, outbox: &mut Mail) {
        let task = Task { id: launch.task.task_id.value, has_ended: false, awaited: None };
        self.agents[number].tasks.insert(launch.run, task);
        self.tasks += 1;
        self.ends.extend(self.lifetime.map(|lifetime| (now + lifetime, (number, launch.run))));
        self.announce((number, launch.run), Some(TaskStarting), now, outbox);
    }

    fn acknowledged(&mut self, place: Place, uuid: &[u8], now: Duration, outbox: &mut Mail) {
        let Some(task) = self.task(place) else { return };
        let Some(state) = task.awaited.filter(|state| uuid_of(place.1, *state).as_bytes() == uuid) else { return };
        let end = task.has_ended.then_some(TaskFinished);
        match state {
            TaskStarting => self.announce(place, Some(TaskRunning), now, outbox),
            TaskRunning => self.announce(place, end, now, outbox),
            _ => self.forget(place, now, outbox),
        }
        self.news += 1;
    }

    fn forget(&mut self, place: Place, now: Duration, outbox: &mut Mail) {
        self.announce(place, None, now, outbox);
        self.tasks -= usize::from(self.agents[place.0].tasks.remove(&place.1).is_some());
    }

    /// Sends the update that awaits its acknowledgement from now on, if there is one.
    fn announce(&mut self, place @ (number, run): Place, state: Option<TaskState>, now: Duration, outbox: &mut Mail) {
        let Agent { info, tasks, .. } = &mut self.agents[number];
        let Some(task) = tasks.get_mut(&run) else { return };
        self.unacknowledged -= usize::from(std::mem::replace(&mut task.awaited, state).is_some());
        let Some(state) = state else { return };
        self.unacknowledged += 1;
        self.retries.push_back((now + RETRY, place, state));
        self.updates.fill(info, &task.id, run, state).set_latest_state(if task.has_ended {
            TaskFinished
        } else {
            TaskRunning
        });
        outbox.post(Peer::Agent(number), &self.updates.0);
    }
}

/// One message for all updates, so that none allocates.
struct Updates(ToMaster);

impl Default for Updates {
    fn default() -> Self {
        let protocol = Some(v1::network_info::Protocol::IPv4.into());
        let address = v1::network_info::IpAddress { protocol, ip_address: Some(IP.into()) };
        let container = v1::ContainerStatus {
            container_id: Some(v1::ContainerId { value: Uuid::new_v4().to_string(), parent: None }),
            network_infos: vec![v1::NetworkInfo { ip_addresses: vec![address], ..Default::default() }],
            executor_pid: Some(std::process::id()),
            ..Default::default()
        };
        let status = v1::TaskStatus {
            source: Some(v1::task_status::Source::Executor.into()),
            container_status: Some(container.into()),
            ..Default::default()
        };
        Self(ToMaster { message: Some(Report::Update(link::Update { status, ..Default::default() })) })
    }
}

impl Updates {
    fn fill(&mut self, agent: &v1::AgentInfo, task: &str, run: u64, state: TaskState) -> &mut link::Update {
        let Some(Report::Update(update)) = &mut self.0.message else { unreachable!("it is made as an update") };
        let status = &mut update.status;
        task.clone_into(&mut status.task_id.value);
        task.clone_into(&mut status.executor_id.get_or_insert_default().value);
        agent.id.as_ref().map_or("", |id| &id.value).clone_into(&mut status.agent_id.get_or_insert_default().value);
        uuid_of(run, state).as_bytes()[..].clone_into(status.uuid.get_or_insert_default());
        status.timestamp = SystemTime::UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs_f64());
        (status.state, update.run) = (state.into(), run);
        update
    }
}

/// Has the form of a random uuid, and need not be remembered.
fn uuid_of(run: u64, state: TaskState) -> Uuid {
    Uuid::from_u64_pair((state as u64) << 16 | 0x4000, 1 << 63 | run)
}

fn account(info: &v1::AgentInfo) -> link::Register {
    link::Register {
        protocol: PROTOCOL,
        revision: Some(REVISION),
        info: info.clone(),
        address: v1::Address { ip: Some(IP.into()), port: 5051, hostname: None },
        ..Default::default()
    }
}

fn report(number: usize, message: Report, outbox: &mut Mail) {
    outbox.post(Peer::Agent(number), &ToMaster { message: Some(message) });
}

fn report_end((number, run): Place, state: TaskState, outbox: &mut Mail) {
    report(number, Report::TaskEnded(link::TaskEnded { run, state: state.into() }), outbox);
}
