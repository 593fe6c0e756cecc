//! Frameworks that share one series of launches. They checkpoint, and hold their offers until a task is due.

use std::{ops::Range, time::Duration};

use mesolith_wire::v1::{
    self, TaskState,
    framework_info::{Capability, capability},
    offer::{Operation, operation},
    scheduler::{Call, call, call::Type},
    task_status::Reason,
};

use super::{
    events::{Event, Status, Update},
    offers::{Bundle, Offers},
    pace::{Pace, Series},
};
use crate::{
    Result,
    transport::{Mail, Peer},
};

const TASK_PREFIX: &str = "task-";

/// What the frameworks have been told. A task counts once in each state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub starting: usize,
    pub running: usize,
    pub finished: usize,
    /// With their agents.
    pub lost: usize,
    /// Answers to RECONCILE.
    pub answers: usize,
    /// Of all kinds, with repetitions.
    pub updates: usize,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Launched,
    Starting,
    Running,
    Ended,
}

pub struct Team {
    pub acknowledges: bool,
    pub offers: Offers,
    pub seen: Seen,
    /// From when a launch was due until TASK_RUNNING.
    pub launch_times: Vec<Duration>,
    /// From when a RECONCILE was due until its answer on the stream.
    pub answer_times: Vec<Duration>,
    /// They have ids once they are subscribed.
    pub members: Vec<v1::FrameworkInfo>,
    /// What each task is a copy of.
    pub task: v1::TaskInfo,
    /// The messages of tasks that were sent, to be used again.
    spare: Vec<v1::TaskInfo>,
    /// Kept for all acknowledgements, since a call is large.
    acknowledgement: Call,
    first: usize,
    stages: Vec<Stage>,
    launches: Series,
    questions: Series,
    is_torn_down: bool,
}

/// A SUBSCRIBE of a checkpointing framework.
pub fn subscription(name: String, role: &str) -> Call {
    let capabilities = [capability::Type::MultiRole, capability::Type::ReservationRefinement];
    let framework_info = v1::FrameworkInfo {
        name,
        checkpoint: Some(true),
        roles: vec![role.into()],
        capabilities: capabilities.map(|own| Capability { r#type: Some(own.into()) }).into(),
        ..Default::default()
    };
    let subscribe = Some(call::Subscribe { framework_info, ..Default::default() });
    Call { r#type: Some(Type::Subscribe.into()), subscribe, ..Default::default() }
}

/// Asks about the tasks with these numbers, or about all.
pub fn question(numbers: Range<usize>) -> call::Reconcile {
    let task = |number| call::reconcile::Task { task_id: task_id(number), agent_id: None };
    call::Reconcile { tasks: numbers.map(task).collect() }
}

pub fn task_id(number: usize) -> v1::TaskId {
    v1::TaskId { value: format!("{TASK_PREFIX}{number}") }
}

impl Team {
    pub fn subscribe(numbers: Range<usize>, role: &str, outbox: &mut Mail) -> Result<Self> {
        let mut members = Vec::new();
        for number in numbers.clone() {
            let call = subscription(format!("framework-{number}"), role);
            outbox.post(Peer::Framework(number), &call);
            members.extend(call.subscribe.map(|own| own.framework_info));
        }
        let command = Some(v1::CommandInfo { value: Some("true".into()), ..Default::default() });
        Ok(Self {
            acknowledges: true,
            offers: Offers::default(),
            seen: Seen::default(),
            launch_times: Vec::new(),
            answer_times: Vec::new(),
            members,
            task: v1::TaskInfo { name: "scale".into(), resources: super::slot(role)?, command, ..Default::default() },
            spare: Vec::new(),
            acknowledgement: Call { r#type: Some(Type::Acknowledge.into()), ..Default::default() },
            first: numbers.start,
            stages: Vec::new(),
            launches: Series::default(),
            questions: Series::default(),
            is_torn_down: false,
        })
    }

    pub fn numbers(&self) -> Range<usize> {
        self.first..self.first + self.members.len()
    }

    pub fn is_subscribed(&self) -> bool {
        self.members.iter().all(|own| own.id.is_some())
    }

    pub fn launch(&mut self, pace: Pace, now: Duration) {
        self.launches.begin(pace, now);
    }

    /// Whether all tasks have run.
    pub fn has_launched(&self) -> bool {
        self.seen.running == self.launches.end()
    }

    /// Has the first framework ask about a task again and again.
    pub fn ask(&mut self, pace: Pace, now: Duration) {
        self.questions.begin(pace, now);
    }

    pub fn has_its_answers(&self) -> bool {
        self.seen.answers == self.questions.end()
    }

    /// Has each framework ask about all its tasks.
    pub fn reconcile(&self, outbox: &mut Mail) {
        for member in 0..self.members.len() {
            self.send(member, &Call { reconcile: Some(question(0..0)), ..self.call(member, Type::Reconcile) }, outbox);
        }
    }

    pub fn tear_down(&mut self, outbox: &mut Mail) {
        (0..self.members.len()).for_each(|member| self.send(member, &self.call(member, Type::Teardown), outbox));
        self.is_torn_down = true;
    }

    pub fn is_torn_down(&self) -> bool {
        self.is_torn_down
    }

    /// Sends what is due, and returns when more will be.
    pub fn wake(&mut self, now: Duration, outbox: &mut Mail) -> Option<Duration> {
        while let count @ 1.. = self.launches.ready(now, self.seen.running)
            && let Some(bundle) = self.offers.take_oldest()
        {
            self.accept(count.min(bundle.slots), bundle, outbox);
        }
        while self.questions.ready(now, self.questions.next) > 0 {
            self.questions.next += 1;
            self.send(0, &Call { reconcile: Some(question(0..1)), ..self.call(0, Type::Reconcile) }, outbox);
        }
        self.launches.deadline(now).into_iter().chain(self.questions.deadline(now)).min()
    }

    fn accept(&mut self, count: usize, Bundle { member, agent, ids, .. }: Bundle, outbox: &mut Mail) {
        let mut task_infos = self.spare.split_off(self.spare.len().saturating_sub(count));
        task_infos.resize_with(count, || self.task.clone());
        for (task, number) in task_infos.iter_mut().zip(self.launches.next..) {
            task.task_id = task_id(number);
            task.agent_id.value.clone_from(&agent);
        }
        self.launches.next += count;
        self.stages.resize(self.launches.next, Stage::Launched);

        let launch = Some(operation::Launch { task_infos });
        let operations = vec![Operation { r#type: Some(operation::Type::Launch.into()), launch, ..Default::default() }];
        let filters = Some(v1::Filters { refuse_seconds: Some(0.0) });
        let accept = Some(call::Accept { offer_ids: ids, operations, filters });
        let call = Call { accept, ..self.call(member, Type::Accept) };
        self.send(member, &call, outbox);
        let launches = call.accept.into_iter().flat_map(|own| own.operations).filter_map(|own| own.launch);
        launches.for_each(|mut own| self.spare.append(&mut own.task_infos));
    }

    pub fn hear(&mut self, number: usize, event: Event, now: Duration, outbox: &mut Mail) -> Result<()> {
        let member = number - self.first;
        match event {
            Event { update: Some(Update { status }), .. } => self.take_status(member, status, now, outbox)?,
            Event { offers: Some(own), .. } => own.offers.into_iter().for_each(|own| self.offers.add(member, own)),
            Event { rescind: Some(own), .. } if !self.is_torn_down => self.offers.rescind(&own.offer_id),
            Event { subscribed: Some(own), .. } => self.members[member].id = Some(own.framework_id),
            Event { error: Some(own), .. } if !self.is_torn_down => return Err(own.message.into()),
            _ => {}
        }
        Ok(())
    }

    fn take_status(&mut self, member: usize, status: Status, now: Duration, outbox: &mut Mail) -> Result<()> {
        self.seen.updates += 1;
        if status.reason() == Reason::Reconciliation && status.state() == TaskState::TaskRunning {
            self.answer_times.extend(self.questions.due(self.seen.answers).map(|due| now - due));
            self.seen.answers += 1;
            return Ok(());
        }
        let (stage, count) = match status.state() {
            TaskState::TaskStarting => (Stage::Starting, &mut self.seen.starting),
            TaskState::TaskRunning => (Stage::Running, &mut self.seen.running),
            TaskState::TaskFinished => (Stage::Ended, &mut self.seen.finished),
            TaskState::TaskLost if status.reason() == Reason::AgentRemoved => (Stage::Ended, &mut self.seen.lost),
            state => {
                return Err(format!("{} is {}: {}", status.task_id.value, state.as_str_name(), status.message()).into());
            }
        };
        let number: usize = status.task_id.value.trim_start_matches(TASK_PREFIX).parse()?;
        let known = self.stages.get_mut(number).ok_or("an update is about a task that was never launched")?;
        if stage > *known {
            (*known, *count) = (stage, *count + 1);
            let due = self.launches.due(number).filter(|_| stage == Stage::Running);
            self.launch_times.extend(due.map(|due| now - due));
        }
        if let (Some(agent_id), Some(uuid), true) = (status.agent_id, status.uuid, self.acknowledges) {
            let call = &mut self.acknowledgement;
            call.acknowledge = Some(call::Acknowledge { agent_id, task_id: status.task_id, uuid });
            std::mem::swap(&mut call.framework_id, &mut self.members[member].id);
            outbox.post(Peer::Framework(self.first + member), call);
            std::mem::swap(&mut call.framework_id, &mut self.members[member].id);
        }
        Ok(())
    }

    fn call(&self, member: usize, kind: Type) -> Call {
        Call { framework_id: self.members[member].id.clone(), r#type: Some(kind.into()), ..Default::default() }
    }

    fn send(&self, member: usize, call: &Call, outbox: &mut Mail) {
        outbox.post(Peer::Framework(self.first + member), call);
    }
}
