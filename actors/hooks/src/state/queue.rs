//! The calls that wait for one hook at one point.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound::{Excluded, Unbounded},
};

use mesolith_model::FrameworkId;
use mesolith_runtime::Time;
use prost::Message;

use super::Job;
use crate::Subject;

pub const MOST_CALLS: usize = 100_000;
pub const MOST_BYTES: usize = 256 << 20;

type Owner = Option<FrameworkId>;

/// Frameworks take turns, so that the burst of one does not hold up the others. Each one's calls keep their order.
#[derive(Default)]
pub struct Queue {
    /// By arrival, with their sizes.
    jobs: BTreeMap<u64, (Job, usize)>,
    by_owner: BTreeMap<Owner, VecDeque<u64>>,
    served_last: Owner,
    arrivals: u64,
    bytes: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn is_full(&self) -> bool {
        self.jobs.len() >= MOST_CALLS || self.bytes >= MOST_BYTES
    }

    pub fn push(&mut self, job: Job) {
        let size = size(&job.subject);
        self.arrivals += 1;
        self.bytes += size;
        self.by_owner.entry(owner(&job)).or_default().push_back(self.arrivals);
        self.jobs.insert(self.arrivals, (job, size));
    }

    /// When the oldest call came.
    pub fn oldest(&self) -> Option<Time> {
        self.jobs.values().next().map(|(job, _)| job.since)
    }

    pub fn pop_oldest(&mut self) -> Option<Job> {
        let owner = owner(&self.jobs.values().next()?.0);
        self.pop_of(&owner)
    }

    pub fn pop_next(&mut self) -> Option<Job> {
        let later = self.by_owner.range((Excluded(&self.served_last), Unbounded)).next();
        let owner = later.or(self.by_owner.first_key_value())?.0.clone();
        let job = self.pop_of(&owner);
        self.served_last = owner;
        job
    }

    fn pop_of(&mut self, owner: &Owner) -> Option<Job> {
        let own = self.by_owner.get_mut(owner)?;
        let (job, size) = self.jobs.remove(&own.pop_front()?)?;
        if own.is_empty() {
            self.by_owner.remove(owner);
        }
        self.bytes -= size;
        Some(job)
    }
}

fn owner(job: &Job) -> Owner {
    job.call.framework.as_ref()?.id().cloned()
}

fn size(subject: &Subject) -> usize {
    match subject {
        Subject::Task(task) => task.encoded_len(),
        Subject::Status(status) => status.encoded_len(),
        Subject::Environment { executor, environment } => executor.encoded_len() + environment.encoded_len(),
        Subject::Sandbox { executor, .. } => executor.encoded_len(),
        Subject::Agent | Subject::Resources(_) | Subject::Attributes(_) => 0,
    }
}
