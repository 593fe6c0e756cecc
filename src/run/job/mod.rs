//! The decisions of a run: which task goes where, and when it is over. It has no I/O and no clock.

mod offers;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use mesolith_driver::{
    Event, Plan, TaskId, TaskState, TaskStateExt, TaskStatus,
    v1::{self, task_status::Reason},
};

use self::offers::Offers;
use super::{
    outcome::{Tally, cause},
    template::Template,
};

/// How long nothing may run before the user is told why.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// The pause before a task is retried. It doubles with each failure.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What the session should do.
#[derive(Debug)]
pub enum Action {
    /// `offer` is one of the plan's, and tells where the agent is.
    Launch {
        plan: Plan,
        offer: Box<v1::Offer>,
    },
    Decline(Vec<v1::OfferId>),
    Suppress,
    Revive,
    Kill(TaskId),
    Reconcile(Vec<TaskId>),
    /// Show the output of this task, and if the status is terminal, all the rest of it.
    Follow(Box<TaskStatus>),
    /// Like `Follow` for a task that has ended, and will be launched again. Say this after its output.
    Retry(Box<TaskStatus>, Option<String>),
    /// Say this of a wait, and add the master's explanation.
    Explain(String),
}

/// A time in which no task could be launched.
struct Wait {
    since: Instant,
    /// The offers that came closest: their share of what a task needs, and what they have.
    closest: Option<(f64, String)>,
    explained: bool,
}

/// What has become of an index so far.
#[derive(Clone, Copy, Default)]
struct Past {
    launches: u32,
    /// The launches that used up a retry. One that never reached an agent does not.
    failures: u32,
}

struct Live {
    index: u64,
    /// With this launch.
    past: Past,
    agent_id: v1::AgentId,
    /// It was sent to the present master, and has had no update.
    in_doubt: bool,
}

pub struct Job {
    template: Template,
    /// How long offers are held for more to join them. Two runs that each held half an agent would wait for ever.
    hold: Duration,
    offers: Offers,
    /// The first index that has never been launched.
    next: u64,
    /// The indexes to launch again.
    returned: BTreeMap<u64, Past>,
    /// Those that have failed, by when they join `returned`.
    pausing: BTreeMap<(Instant, u64), Past>,
    /// The tasks that were launched and have not ended, by id.
    live: BTreeMap<String, Live>,
    master_id: String,
    suppressed: bool,
    stopped: bool,
    wait: Wait,
    pub tally: Tally,
    pub actions: Vec<Action>,
}

impl Job {
    pub fn new(template: Template, hold: Duration, now: Instant) -> Self {
        Self {
            template,
            hold,
            offers: Offers::default(),
            next: 0,
            returned: BTreeMap::new(),
            pausing: BTreeMap::new(),
            live: BTreeMap::new(),
            master_id: String::new(),
            suppressed: false,
            stopped: false,
            wait: Wait { since: now, closest: None, explained: false },
            tally: Tally::default(),
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Subscribed { master_id, .. } => self.catch_up(master_id),
            Event::Disconnected { .. } => (self.offers, self.suppressed) = (Offers::default(), false),
            Event::Offers(offers) => offers.into_iter().for_each(|offer| self.offers.add(offer, now)),
            Event::Rescind(id) => self.offers.rescind(&id),
            Event::Update(status) => self.update(status, now),
            Event::Failure(failure) if failure.executor_id.is_none() => self.lose_agent(failure.agent_id, now),
            _ => {}
        }
    }

    /// Launches what fits, if `has_room` allows, and keeps no offers once nothing is left to launch.
    pub fn place(&mut self, has_room: bool, now: Instant) {
        while has_room
            && self.waiting().is_some()
            && let Some((agent, plan)) = self.offers.next_untried()
        {
            self.fill(&agent, plan);
        }
        self.adjust_demand();
        if self.suppressed {
            self.release(Duration::ZERO, now);
        }
    }

    /// Does what depends on time alone.
    pub fn tick(&mut self, has_room: bool, now: Instant) {
        self.release(self.hold, now);
        while let Some(due) = self.pausing.first_entry().filter(|first| first.key().0 <= now) {
            self.returned.insert(due.key().1, due.remove());
        }
        // Waiting for its own tasks to end, or for a reader, is a run's ordinary state.
        if !has_room || !self.live.is_empty() || self.waiting().is_none() {
            self.wait.since = now;
        }
        if now.duration_since(self.wait.since) >= QUIET_WAIT && !std::mem::replace(&mut self.wait.explained, true) {
            let needs = describe(self.template.needs.iter().map(|(name, amount)| (name.as_str(), amount.to_f64())));
            let found = match &self.wait.closest {
                Some((_, offer)) => format!("the largest offer has {offer}"),
                None => "there are no offers".into(),
            };
            self.actions.push(Action::Explain(format!("waiting for {needs} on one agent; {found}")));
        }
    }

    /// Takes back a task that never reached an agent.
    pub fn put_back(&mut self, task_id: &TaskId) {
        self.returned.extend(self.live.remove(&task_id.value).map(|task| (task.index, task.past)));
    }

    /// Launches no more, and kills what runs.
    pub fn stop(&mut self) {
        self.stopped = true;
        self.pausing.clear();
        self.actions.extend(self.live.keys().map(|id| Action::Kill(task_id(id))));
    }

    pub fn is_over(&self) -> bool {
        self.live.is_empty() && self.pausing.is_empty() && self.waiting().is_none()
    }

    /// How many tasks have ended for good, and what to say beside that number.
    pub fn progress(&self) -> (u64, String) {
        self.tally.progress(self.live.len())
    }

    /// The index to launch next.
    fn waiting(&self) -> Option<(u64, Past)> {
        let fresh = (self.next < self.template.count).then_some((self.next, Past::default()));
        let returned = self.returned.first_key_value().map(|(index, past)| (*index, *past));
        returned.or(fresh).filter(|_| !self.stopped)
    }

    fn catch_up(&mut self, master_id: String) {
        // A new master may not know a task although it runs.
        if master_id.is_empty() || master_id != self.master_id {
            self.live.values_mut().for_each(|task| task.in_doubt = false);
        }
        self.master_id = master_id;
        if !self.live.is_empty() {
            self.actions.push(Action::Reconcile(self.live.keys().map(|id| task_id(id)).collect()));
        }
        if self.stopped {
            self.stop();
        }
    }

    fn fill(&mut self, agent: &str, mut plan: Plan) {
        let most = self.template.most_per_call();
        while let Some((index, Past { launches, failures })) = self.waiting().filter(|_| plan.tasks().len() < most) {
            // Each attempt has an id of its own, so that late news of one is not taken for the next.
            let id = if launches == 0 { format!("task-{index}") } else { format!("task-{index}.{launches}") };
            if !self.template.add_to(&mut plan, &id, index, failures) {
                break;
            }
            self.next += u64::from(self.returned.remove(&index).is_none());
            let (past, agent_id) = (Past { launches: launches + 1, failures }, v1::AgentId { value: agent.into() });
            self.live.insert(id, Live { index, past, agent_id, in_doubt: true });
        }
        if plan.tasks().is_empty() {
            return self.note_miss(&plan);
        }
        (self.wait.closest, self.wait.explained) = (None, false);
        // Before the launch, so that its leftovers are not offered again.
        self.adjust_demand();
        self.actions.extend(self.offers.spend(agent).map(|offer| Action::Launch { plan, offer: offer.into() }));
    }

    fn note_miss(&mut self, plan: &Plan) {
        let needs = &self.template.needs;
        let share = needs.iter().map(|(name, amount)| plan.left(name.as_str()) / amount.to_f64()).fold(1.0, f64::min);
        if self.wait.closest.as_ref().is_none_or(|(best, _)| share >= *best) {
            let has = needs.iter().map(|(name, _)| (name.as_str(), plan.left(name.as_str())));
            self.wait.closest = Some((share, describe(has)));
        }
    }

    fn adjust_demand(&mut self) {
        let sated = self.waiting().is_none();
        if std::mem::replace(&mut self.suppressed, sated) != sated {
            self.actions.push(if sated { Action::Suppress } else { Action::Revive });
        }
    }

    fn release(&mut self, after: Duration, now: Instant) {
        let released = self.offers.release(after, now);
        self.actions.extend((!released.is_empty()).then_some(Action::Decline(released)));
    }

    fn update(&mut self, mut status: Box<TaskStatus>, now: Instant) {
        let Some(task) = self.live.get_mut(&status.task_id.value) else { return };
        status.agent_id = Some(task.agent_id.clone());
        let because = |reason: Reason| status.reason == Some(reason.into());
        let never_arrived = std::mem::take(&mut task.in_doubt) && because(Reason::Reconciliation);
        match status.state() {
            TaskState::TaskLost | TaskState::TaskDropped if never_arrived || because(Reason::InvalidOffers) => {
                return self.put_back(&status.task_id);
            }
            // Its own update, which has the exit code, is still to come.
            TaskState::TaskFailed if because(Reason::Reconciliation) => return,
            TaskState::TaskKilled if self.stopped => drop(self.live.remove(&status.task_id.value)),
            _ if !self.stopped && task.past.failures < self.template.retries && deserves_retry(&status) => {
                return self.retry(status, now);
            }
            state if state.is_terminal() => {
                self.tally.add(task.index, &status);
                self.live.remove(&status.task_id.value);
            }
            _ => {}
        }
        self.wait.since = now;
        self.actions.push(Action::Follow(status));
    }

    fn retry(&mut self, status: Box<TaskStatus>, now: Instant) {
        let Some(Live { index, past, .. }) = self.live.remove(&status.task_id.value) else { return };
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(past.failures)).min(LONGEST_PAUSE);
        let failures = past.failures + 1;
        self.pausing.insert((now + pause, index), Past { failures, ..past });
        self.tally.add_retry();
        let remark = format!("{}; retry {failures} of {}", cause(&status), self.template.retries);
        self.actions.push(Action::Retry(status, (self.template.count == 1).then_some(remark)));
    }

    fn lose_agent(&mut self, agent_id: Option<v1::AgentId>, now: Instant) {
        let there = self.live.iter().filter(|(_, task)| Some(&task.agent_id) == agent_id.as_ref());
        for task_id in there.map(|(id, _)| task_id(id)).collect::<Vec<_>>() {
            let (state, message) = (TaskState::TaskLost.into(), Some("its agent was removed".into()));
            self.update(TaskStatus { task_id, state, message, ..Default::default() }.into(), now);
        }
    }
}

/// An invalid task would be invalid again, and one that an operator has killed should stay so.
fn deserves_retry(status: &TaskStatus) -> bool {
    match status.state() {
        TaskState::TaskFinished | TaskState::TaskError => false,
        TaskState::TaskKilled => status.reason() == Reason::AgentDraining,
        state => state.is_terminal(),
    }
}

fn task_id(id: &str) -> TaskId {
    TaskId { value: id.into() }
}

fn describe<'a>(amounts: impl Iterator<Item = (&'a str, f64)>) -> String {
    amounts.map(|(name, amount)| format!("{name}:{amount}")).collect::<Vec<_>>().join(";")
}
