//! Reconciliation. Answers are made as fast as the scheduler reads them, so that a million fit a small buffer.

use std::{collections::VecDeque, ops::Bound};

use mesolith_model::{
    CallError, FrameworkId, Task, TaskId,
    scheduler::{Named, NamedOperation},
};
use mesolith_wire::v1::{self, TaskState, task_status::Reason};
use prost::Message;

use super::{
    Effect, Master,
    doubts::Wish,
    events::{self, Verdict},
    framework::FrameworkEntry,
};

const ANSWERS_AT_ONCE: usize = 1024;

/// Calls are slowed while a stream is congested, so it takes many to reach this multiple of `--max_stream_buffer`.
const MOST_BUFFERS_OWED: usize = 8;

/// While this many of a framework's questions are with agents, its later ones wait.
const MOST_REFERRED: usize = 50_000;

/// The fields of a `TaskStatus` that an answer repeats, to be decoded without the rest.
#[derive(Message)]
struct Findings {
    #[prost(bool, optional, tag = "8")]
    healthy: Option<bool>,
    #[prost(message, optional, boxed, tag = "13")]
    container_status: Option<Box<v1::ContainerStatus>>,
    #[prost(message, optional, tag = "15")]
    check_status: Option<v1::CheckStatusInfo>,
    #[prost(message, optional, tag = "16")]
    limitation: Option<v1::TaskResourceLimitation>,
}

#[derive(Debug)]
enum Question {
    Operation(NamedOperation),
    One(Named),
    /// Every task whose id lies beyond this bound.
    All(Bound<TaskId>),
}

impl Question {
    fn bytes(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        size_of::<Self>()
            + match self {
                Self::Operation(named) => named.id.len() + length(&named.agent) + length(&named.provider),
                Self::One(named) => named.task.len() + length(&named.agent),
                Self::All(_) => 0,
            }
    }
}

/// What a stream has asked and not been told yet. While there is any, the master awaits the reader.
#[derive(Debug, Default)]
pub(super) struct Questions {
    queue: VecDeque<Question>,
    /// It is agents that the master awaits, and not the reader.
    awaits_agents: bool,
    bytes: usize,
}

impl Questions {
    fn push(&mut self, question: Question) {
        self.bytes += question.bytes();
        self.queue.push_back(question);
    }

    fn pop(&mut self) -> Option<Question> {
        self.queue.pop_front().inspect(|question| self.bytes -= question.bytes())
    }

    fn resume(&mut self, after: TaskId) {
        self.push(Question::All(Bound::Excluded(after)));
        self.queue.rotate_right(1);
    }
}

impl Master {
    pub(super) fn reconcile(&mut self, framework: &FrameworkId, tasks: Vec<Named>) -> Result<(), CallError> {
        let waiting = self.frameworks[framework].waiting.keys().take_while(|_| tasks.is_empty());
        let waiting: Vec<_> = waiting.map(|id| Named { task: id.to_string(), agent: None }).collect();
        let all = tasks.is_empty().then_some(Question::All(Bound::Unbounded));
        self.ask(framework, all.into_iter().chain(tasks.into_iter().chain(waiting).map(Question::One)))
    }

    pub(super) fn reconcile_operations(
        &mut self,
        framework: &FrameworkId,
        named: Vec<NamedOperation>,
    ) -> Result<(), CallError> {
        let named = if named.is_empty() { self.all_operations_of(framework) } else { named };
        self.ask(framework, named.into_iter().map(Question::Operation))
    }

    /// Goes on with the questions that have waited for agents' answers to earlier ones.
    pub(super) fn resume_answers(&mut self, id: &FrameworkId) {
        if self.frameworks.get(id).and_then(FrameworkEntry::stream).is_some_and(|own| own.questions.awaits_agents) {
            self.answer(id);
        }
    }

    fn ask(&mut self, framework: &FrameworkId, asked: impl Iterator<Item = Question>) -> Result<(), CallError> {
        let Some(stream) = self.frameworks.get_mut(framework).and_then(FrameworkEntry::stream_mut) else {
            return Ok(());
        };
        let questions = &mut stream.questions;
        if questions.bytes / MOST_BUFFERS_OWED > self.config.max_stream_buffer {
            let advice =
                "too many earlier questions await their answers (--max_stream_buffer); read the event stream first";
            return Err(CallError::Unavailable(advice.into()));
        }
        let was_idle = questions.queue.is_empty();
        asked.for_each(|question| questions.push(question));
        match was_idle {
            true => self.answer(framework),
            false => self.effects.push(Effect::Owe(stream.id, questions.bytes)),
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, id: &FrameworkId) {
        let Some(stream) = self.frameworks.get_mut(id).and_then(FrameworkEntry::stream_mut) else { return };
        let (stream, mut questions) = (stream.id, std::mem::take(&mut stream.questions));
        let (framework, mut answers, mut doubts, mut operations) =
            (&self.frameworks[id], Vec::new(), Vec::new(), Vec::new());
        questions.awaits_agents = framework.referred >= MOST_REFERRED;
        while !questions.awaits_agents && answers.len() + doubts.len() + operations.len() < ANSWERS_AT_ONCE {
            match questions.pop() {
                None => break,
                Some(Question::Operation(named)) => operations.push(named),
                Some(Question::One(named)) if self.is_in_doubt(id, &named) => doubts.push(named),
                Some(Question::One(named)) => answers.push(self.answer_one(framework, named)),
                Some(Question::All(from)) => {
                    let next = framework.tasks.range((from, Bound::Unbounded)).take(ANSWERS_AT_ONCE);
                    let next: Vec<_> = next.map(|(_, task)| &task.record).collect();
                    answers.extend(next.iter().map(|task| self.latest(task)));
                    if let Some(last) = next.get(ANSWERS_AT_ONCE - 1) {
                        questions.resume(last.id.clone());
                    }
                }
            }
        }
        answers.into_iter().for_each(|status| self.notify(id, events::update(status)));
        doubts.into_iter().for_each(|named| self.defer(id, named, Wish::Answer));
        self.refer(id, operations);
        self.effects.push(Effect::Owe(stream, questions.bytes));
        if !questions.queue.is_empty()
            && let Some(own) = self.frameworks.get_mut(id).and_then(FrameworkEntry::stream_mut)
        {
            own.questions = questions;
            if !own.questions.awaits_agents {
                self.await_reader(id);
            }
        }
    }

    /// The state of the last update that was passed on, so that an answer never overtakes the task's updates.
    pub(super) fn latest(&self, task: &Task) -> v1::TaskStatus {
        let last = task.encoded_statuses().last().and_then(|own| Findings::decode(own).ok()).unwrap_or_default();
        let verdict =
            Verdict::new(task.reported_state(), Reason::Reconciliation, "Reconciliation: the task's latest state");
        v1::TaskStatus {
            healthy: last.healthy,
            check_status: last.check_status,
            container_status: last.container_status,
            limitation: last.limitation,
            ..verdict.status_of(task, self.now)
        }
    }

    fn answer_one(&self, framework: &FrameworkEntry, named: Named) -> v1::TaskStatus {
        if let Some(task) = framework.tasks.get(named.task.as_str()) {
            return self.latest(&task.record);
        }
        if let Some(place) = framework.waiting.get(named.task.as_str()) {
            let verdict =
                Verdict::new(TaskState::TaskStaging, Reason::Reconciliation, "Reconciliation: hooks hold the launch");
            return verdict.status(Named { agent: Some(place.agent.to_string()), ..named }, self.now);
        }
        let remembered = framework.unreachable.get(named.task.as_str()).map(|task| task.agent_id.as_str());
        let agent = named.agent.as_deref().or(remembered).unwrap_or_default();
        let unreachable_time = self.roll.unreachable_since(agent).map(events::time_info);
        let (state, message) = match unreachable_time {
            Some(_) => (TaskState::TaskUnreachable, "Reconciliation: the task's agent is unreachable"),
            None if self.agents.contains_key(agent) => {
                (TaskState::TaskGone, "Reconciliation: that agent has no such task")
            }
            None if self.roll.gone.get(agent).is_some() => {
                (TaskState::TaskGoneByOperator, "Reconciliation: the task's agent has been marked as gone")
            }
            None => (TaskState::TaskUnknown, "Reconciliation: the master knows no such task"),
        };
        let verdict = Verdict::new(framework.spec.understood(state), Reason::Reconciliation, message);
        v1::TaskStatus { unreachable_time, ..verdict.status(named, self.now) }
    }
}
