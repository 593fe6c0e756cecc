//! The DEFAULT executor, which the agent plays itself.
//!
//! Its container, the *pod*, runs no program. Each of its tasks, a *member*, is a command task in a container within
//! that one. A member that fails or is killed takes its group along, and the pod ends with its last member.

use std::path::Path;

use mesolith_containerizer::Command;
use mesolith_model::{ContainerId, Run, TaskId};
use mesolith_wire::store::Ending;

use super::{
    Agent, Effect,
    container::{Container, Outcome, Phase},
    nested,
};

/// The folder of a pod's sandbox that has a link to each member's.
pub(super) const TASKS: &str = "tasks";

/// Where a member belongs.
#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub executor: Run,
    /// The id of that one's container.
    pub parent: ContainerId,
    /// The run of its group's first task.
    pub group: Run,
}

impl Agent {
    /// The members of a pod that have not ended, with their containers. Other containers have none.
    pub(super) fn members(&self, pod: Run) -> impl Iterator<Item = (Run, &Container)> {
        let runs = self.containers.get(&pod).filter(|own| own.is_pod()).into_iter().flat_map(|own| own.tasks.values());
        runs.filter_map(|run| Some((*run, self.containers.get(run).filter(|own| own.phase != Phase::Ended)?)))
    }

    pub(super) fn pod_started(&mut self, pod: Run) {
        for run in self.members(pod).map(|(run, _)| run).collect::<Vec<_>>() {
            if let Some(launch) = self.preparation(run).and_then(|own| own.unsent.take()) {
                self.prepare(run, launch);
                self.store_container(run);
            }
        }
        let container = &self.containers[&pod];
        if container.ending.is_some() {
            self.escalate_within(pod, self.shutdown_grace_period(&container.facts));
        }
        self.settle_pod(pod);
    }

    /// Lets `tasks/TASK_ID` in the pod's sandbox lead to that of a member.
    pub(super) fn link_member(&mut self, pod: Run, member: Run) {
        self.effects.push(Effect::Alias {
            sandbox: self.sandbox(&self.containers[&pod].facts),
            place: Path::new(TASKS).join(self.tasks[&member].record.id.as_str()),
            target: Path::new("..").join(nested::folder(&self.containers[&member].facts.id)),
        });
    }

    pub(super) fn shut_down_pod(&mut self, pod: Run) {
        self.members(pod).map(|(run, _)| run).collect::<Vec<_>>().into_iter().for_each(|run| self.kill(run, None));
        self.settle_pod(pod);
    }

    /// A `casualty` is a task that takes its group along.
    pub(super) fn member_ended(&mut self, membership: &Membership, casualty: Option<TaskId>) {
        if let Some(casualty) = casualty {
            self.end_group(membership, &casualty);
        }
        self.settle_pod(membership.executor);
    }

    fn end_group(&mut self, Membership { executor, group, .. }: &Membership, casualty: &TaskId) {
        let is_left = |own: &Container| {
            own.ending.is_none() && own.facts.membership.as_ref().is_some_and(|own| own.group == *group)
        };
        let others: Vec<_> = self.members(*executor).filter(|(_, own)| is_left(own)).map(|(run, _)| run).collect();
        // All are marked first, since one that has not been launched ends on the spot.
        for &run in &others {
            let remark = format!("The task {casualty} of its group has failed or was killed");
            self.containers.entry(run).and_modify(|own| own.remark = Some(remark.into()));
            self.begin_ending(run, Ending::GroupEnded);
        }
        others.into_iter().for_each(|run| self.terminate(run, None));
    }

    /// Ends a pod that has no member left, unless hooks hold more for it.
    pub(super) fn settle_pod(&mut self, run: Run) {
        let is_empty = |own: &Container| own.load.as_ref().is_some_and(|load| load.is_empty());
        let live = self.containers.get_mut(&run).filter(|own| own.is_pod() && own.phase != Phase::Ended);
        let Some(pod) = live.filter(|own| is_empty(own)) else { return };
        if let Some(outcome) = pod.held_end.take() {
            let id = pod.facts.id.clone();
            self.process_ended(id, *outcome);
        } else if pod.ending.is_some() || !self.is_promised(run) {
            self.begin_ending(run, Ending::LeftWithoutTasks);
            self.signal(run, Command::Kill);
        }
    }

    /// Keeps the end of a pod back until its members have ended, and sees to that. Any other end is handed back.
    pub(super) fn hold_end(&mut self, run: Run, outcome: Outcome) -> Option<Outcome> {
        let members: Vec<_> = self.members(run).map(|(run, _)| run).collect();
        if members.is_empty() {
            return Some(outcome);
        }
        let news = self.explain_end(run, &outcome);
        self.containers.entry(run).and_modify(|pod| pod.held_end = Some(outcome.into()));
        for member in &members {
            let Some(own) = self.containers.get_mut(member) else { continue };
            own.ending.get_or_insert(Ending::GroupEnded);
            own.remark.get_or_insert_with(|| "The container of its executor has ended".into());
            if own.preparation.as_ref().is_some_and(|preparation| preparation.is_held()) {
                own.objection = Some(news.clone().into());
            }
        }
        members.into_iter().for_each(|member| self.signal(member, Command::Kill));
        None
    }
}
