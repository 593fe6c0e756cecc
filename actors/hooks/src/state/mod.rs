//! Takes each call through the hooks of a chain: their order, timeouts, failure policy and bounds.

mod counts;
mod lane;
mod queue;
pub(crate) mod rules;

use std::{collections::BTreeMap, mem, sync::Arc};

use mesolith_model::units::{format_duration, format_size};
use mesolith_runtime::{Deadlines, Time, metrics::Metrics};

use self::{counts::Counts, lane::Lane};
use crate::{Answer, Call, Chain, Context, Outcome, Point, Stop, Subject, chain::Module};

/// The most bytes of a reason or a cause that are kept.
const LONGEST_TEXT: usize = 1000;

/// What one hook is asked.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Its id, point, framework and agent.
    pub context: Context,
    /// The subject as the hooks before have left it.
    pub subject: Arc<Subject>,
}

/// What one hook makes of a [`Request`]: the subject if it has changed it.
pub type Reply = Result<Option<Subject>, Stop>;

/// What a [`Dispatcher`] wants done. A hook is named by its place in the chain.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Run this hook, and pass its reply to [`Dispatcher::reply`].
    Ask(usize, Request),
    /// The reply to the request with this id is no longer wanted.
    Cancel(u64),
    /// A call is over.
    Answer(Answer),
}

/// The state of a hook manager. It has no I/O and no clock.
pub struct Dispatcher {
    slots: Vec<Slot>,
    flights: BTreeMap<u64, Flight>,
    deadlines: Deadlines<u64>,
    last_id: u64,
    stopped: bool,
    effects: Vec<Effect>,
}

struct Slot {
    module: Module,
    lanes: [Lane; Point::ALL.len()],
    counts: Counts,
}

/// A call on its way through the chain.
struct Job {
    /// Without its subject, which requests share.
    call: Call,
    subject: Arc<Subject>,
    changed_by: Vec<String>,
    /// When it reached its current hook.
    since: Time,
}

struct Flight {
    hook: usize,
    job: Job,
    sent: Time,
}

impl Dispatcher {
    /// The state of a manager that has had no call.
    pub fn new(chain: &Chain) -> Self {
        let slot = |module: &Module| Slot { module: module.clone(), lanes: <_>::default(), counts: <_>::default() };
        Self {
            slots: chain.hooks.iter().map(slot).collect(),
            flights: BTreeMap::new(),
            deadlines: Deadlines::default(),
            last_id: 0,
            stopped: false,
            effects: Vec::new(),
        }
    }

    /// Starts a call.
    pub fn call(&mut self, mut call: Call, now: Time) {
        let subject = Arc::new(mem::replace(&mut call.subject, Subject::Agent));
        self.advance(Job { call, subject, changed_by: Vec::new(), since: now }, 0, now);
    }

    /// Takes the reply to a request. One that comes late, or twice, is dropped.
    pub fn reply(&mut self, id: u64, reply: Reply, now: Time) {
        let Some((hook, job)) = self.land(id, now) else { return };
        let point = job.call.point;
        if !matches!(reply, Err(Stop::Fail(_))) {
            self.slots[hook].lanes[point as usize].last_reply = now;
        }
        self.settle(hook, job, reply, now);
        self.refill(hook, point, now);
    }

    /// Fails the calls whose time is up.
    pub fn wake(&mut self, now: Time) {
        while let Some(id) = self.deadlines.pop_due(now) {
            let Some((hook, job)) = self.land(id, now) else { continue };
            self.effects.push(Effect::Cancel(id));
            let cause = format!("no reply within {}", format_duration(self.slots[hook].module.limits.timeout));
            self.settle(hook, job, Err(Stop::Fail(cause)), now);
        }
        for hook in 0..self.slots.len() {
            self.slots[hook].module.points.iter().for_each(|point| self.refill(hook, point, now));
        }
    }

    /// Notes that the program of a hook was started again.
    pub fn restarted(&mut self, hook: usize) {
        self.slots[hook].counts.restarts += 1;
    }

    /// Ends all calls, and any later one, as if its hooks had failed.
    pub fn stop(&mut self, now: Time) {
        self.stopped = true;
        while let Some(&id) = self.flights.keys().next() {
            let Some((hook, job)) = self.land(id, now) else { break };
            self.effects.push(Effect::Cancel(id));
            self.advance(job, hook, now);
        }
        for (hook, point) in (0..self.slots.len()).flat_map(|hook| Point::ALL.map(|point| (hook, point))) {
            while let Some(job) = self.slots[hook].lanes[point as usize].queue.pop_oldest() {
                self.advance(job, hook, now);
            }
        }
    }

    /// Takes what is to be done, in order.
    pub fn effects(&mut self) -> Vec<Effect> {
        mem::take(&mut self.effects)
    }

    /// When it next wants [`wake`](Self::wake).
    pub fn next_deadline(&self) -> Option<Time> {
        let of_slot = |slot: &Slot| slot.lanes.iter().filter_map(|lane| lane.expiry(slot.module.limits.timeout)).min();
        self.slots.iter().filter_map(of_slot).chain(self.deadlines.next()).min()
    }

    /// The values under `hooks/`.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        self.slots.iter().for_each(|slot| slot.measure(&mut metrics));
        metrics
    }

    /// The document of `/hooks`.
    pub fn page(&self) -> serde_json::Value {
        serde_json::json!({"hooks": self.slots.iter().map(Slot::describe).collect::<Vec<_>>()})
    }

    /// Says which of its invariants is broken, if one is.
    pub fn check(&self) -> Result<(), String> {
        for (hook, slot) in self.slots.iter().enumerate() {
            for (point, lane) in Point::ALL.into_iter().zip(&slot.lanes) {
                let flights = self.flights.values().filter(|own| own.hook == hook && own.job.call.point == point);
                let (flights, most) = (flights.count(), slot.module.limits.max_in_flight);
                if flights != lane.in_flight || flights > most || (flights < most && lane.queue.len() > 0) {
                    return Err(format!("{} at {point} miscounts its {flights} calls in flight", slot.module.name));
                }
            }
        }
        if self.deadlines.len() == self.flights.len() { Ok(()) } else { Err("a call has no deadline".into()) }
    }

    /// Gives a job to the first hook from `from` on that has its point, or answers it.
    fn advance(&mut self, mut job: Job, from: usize, now: Time) {
        let point = job.call.point;
        let Some(hook) = (from..self.slots.len()).find(|hook| self.slots[*hook].module.points.has(point)) else {
            let subject = (!job.changed_by.is_empty()).then(|| Arc::unwrap_or_clone(job.subject));
            return self.answer(job.call.ticket, Outcome::Passed { subject, changed_by: job.changed_by });
        };
        if self.stopped {
            return self.follow_policy(hook, job, "the daemon is stopping".into(), now);
        }
        job.since = now;
        let Slot { module, lanes, counts } = &mut self.slots[hook];
        let lane = &mut lanes[point as usize];
        counts.calls += 1;
        if lane.in_flight < module.limits.max_in_flight {
            self.send(hook, job, now);
        } else if lane.queue.is_full() {
            let (calls, bytes) = (queue::MOST_CALLS, format_size(queue::MOST_BYTES as u64));
            self.settle(hook, job, Err(Stop::Fail(format!("its queue is full, at {calls} calls or {bytes}"))), now);
        } else {
            lane.queue.push(job);
        }
    }

    fn send(&mut self, hook: usize, job: Job, now: Time) {
        let Slot { module, lanes, .. } = &mut self.slots[hook];
        let (lane, call) = (&mut lanes[job.call.point as usize], &job.call);
        lane.in_flight += 1;
        self.last_id += 1;
        let id = self.last_id;
        self.deadlines.set(id, lane.deadline(job.since, module.limits.timeout));
        let context = Context { id, point: call.point, framework: call.framework.clone(), agent: call.agent.clone() };
        self.effects.push(Effect::Ask(hook, Request { context, subject: job.subject.clone() }));
        self.flights.insert(id, Flight { hook, job, sent: now });
    }

    fn land(&mut self, id: u64, now: Time) -> Option<(usize, Job)> {
        let Flight { hook, job, sent } = self.flights.remove(&id)?;
        self.deadlines.cancel(&id);
        self.slots[hook].lanes[job.call.point as usize].in_flight -= 1;
        self.slots[hook].counts.took(now.since(sent));
        Some((hook, job))
    }

    /// Fails the calls that have waited too long, and sends as many of the rest as there is room for.
    fn refill(&mut self, hook: usize, point: Point, now: Time) {
        let limits = self.slots[hook].module.limits;
        loop {
            let lane = &mut self.slots[hook].lanes[point as usize];
            if lane.expiry(limits.timeout).is_some_and(|expiry| expiry <= now) {
                let Some(job) = lane.queue.pop_oldest() else { return };
                let cause = match lane.deadline(job.since, limits.timeout) <= now {
                    true => format!("no reply within {}, behind other calls", format_duration(limits.timeout)),
                    false => format!("the call was queued for {} times the timeout", lane::LONGEST_WAIT),
                };
                self.settle(hook, job, Err(Stop::Fail(cause)), now);
            } else if lane.in_flight < limits.max_in_flight {
                let Some(job) = lane.queue.pop_next() else { return };
                self.send(hook, job, now);
            } else {
                return;
            }
        }
    }

    /// Applies what a hook made of a job.
    fn settle(&mut self, hook: usize, mut job: Job, reply: Reply, now: Time) {
        let Slot { module, counts, .. } = &mut self.slots[hook];
        let (name, point) = (&module.name, job.call.point);
        let admitted = reply.map(|new| new.map_or(Ok(None), |new| rules::admit(&job.call, &job.subject, new)));
        let outcome = match admitted {
            Ok(Ok(changed)) => {
                if let Some(subject) = changed {
                    job.subject = Arc::new(subject);
                    job.changed_by.push(name.clone());
                }
                return self.advance(job, hook + 1, now);
            }
            Ok(Err(fault)) => {
                let fault = shorten(fault.0);
                counts.failed(point, &fault, now);
                counts.warn(name, "made an invalid change", &job, &fault, now);
                Outcome::Invalid { hook: name.clone(), fault }
            }
            Err(Stop::Reject(reason)) => {
                let reason = shorten(reason);
                counts.rejections += 1;
                if !point.can_veto() {
                    counts.warn(name, "cannot veto", &job, &reason, now);
                }
                Outcome::Rejected { hook: name.clone(), reason }
            }
            Err(Stop::Fail(cause)) => {
                let cause = shorten(cause);
                counts.failed(point, &cause, now);
                counts.warn(name, "failed", &job, &cause, now);
                return self.follow_policy(hook, job, cause, now);
            }
        };
        if point.can_veto() { self.answer(job.call.ticket, outcome) } else { self.advance(job, hook + 1, now) }
    }

    fn follow_policy(&mut self, hook: usize, job: Job, cause: String, now: Time) {
        let module = &self.slots[hook].module;
        if module.limits.ignore_failures || !job.call.point.can_veto() {
            self.advance(job, hook + 1, now);
        } else {
            self.answer(job.call.ticket, Outcome::Failed { hook: module.name.clone(), cause });
        }
    }

    fn answer(&mut self, ticket: u64, outcome: Outcome) {
        self.effects.push(Effect::Answer(Answer { ticket, outcome }));
    }
}

fn shorten(text: String) -> String {
    if text.trim().is_empty() {
        return "no reason given".into();
    }
    match (0..=LONGEST_TEXT).rfind(|end| text.is_char_boundary(*end)) {
        Some(end) if end < text.len() => format!("{}...", &text[..end]),
        _ => text,
    }
}
