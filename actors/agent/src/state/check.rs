//! The invariants of the agent's state.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Run, TaskStateExt};

use super::{Agent, Timer, container::Phase, executors::Contact, updates::Labelling};

impl Agent {
    /// Recomputes what the state keeps up to date step by step. It takes time, and is meant for tests.
    ///
    /// # Panics
    ///
    /// If an invariant is broken.
    pub fn assert_consistent(&self) {
        let mut runs = BTreeMap::<_, BTreeSet<_>>::new();
        for (run, task) in &self.tasks {
            runs.entry(&task.record.framework_id).or_default().insert(*run);
            let (ended, container) =
                (task.record.state.is_terminal(), task.container.map(|own| &self.containers[&own]));
            assert!(container.is_none_or(|container| container.tasks[&task.record.id] == *run));
            assert!(
                ended || self.is_waiting(*run) || container.is_some_and(|own| own.phase != Phase::Ended),
                "{} has no process",
                task.record.id
            );
            assert_eq!(ended, task.pending.back().is_some_and(|(_, status)| status.state().is_terminal()));
            let is_due = self.deadlines.get(&Timer::Resend(*run)).is_some() || task.oldest == Labelling::Asked;
            assert!(
                is_due || task.pending.is_empty() || !self.is_registered(),
                "an update of {} is stuck",
                task.record.id
            );
        }
        for (run, container) in &self.containers {
            let (facts, is_live) = (&container.facts, container.phase != Phase::Ended);
            runs.entry(&facts.framework).or_default().insert(*run);
            assert!(is_live || !container.tasks.is_empty(), "{} is done with, and kept", facts.executor_id);
            let place =
                |task: &Run| if container.is_pod() { self.executor_of(*task) } else { self.tasks[task].container };
            assert!(container.tasks.values().all(|task| place(task) == Some(*run)));
            let live_tasks = container.tasks.values().filter(|task| !self.tasks[task].record.state.is_terminal());
            assert!(container.load.as_ref().is_none_or(|load| load.tasks == live_tasks.count()));
            let is_in_live_pod = |pod: Run| self.containers[&pod].phase != Phase::Ended;
            assert!(!is_live || container.pod().is_none_or(is_in_live_pod), "a task outlives its pod");
            assert_eq!(is_live, self.processes.get(&facts.id) == Some(run));
            let is_named = self.frameworks[&facts.framework].executors.get(&facts.executor_id) == Some(run);
            assert_eq!(is_named, is_live && !container.is_command());
        }
        assert!(self.frameworks.iter().map(|(id, own)| (id, &own.runs)).eq(runs.iter().map(|(id, runs)| (*id, runs))));
        assert!(self.nested.all.values().all(|own| self.containers.contains_key(&own.root)));
        assert!(self.nested.live.iter().all(|(id, address)| self.nested.all[address].id == *id));
        assert!(self.streams.iter().all(|(stream, run)| self.contact(*run) == Some(Contact::Subscribed(*stream))));
        let has_timers = !self.frameworks.is_empty() || self.operations.iter().len() > 0;
        assert!(has_timers || self.deadlines.is_empty(), "a timer outlives its run");
        assert!(self.overdraft().is_empty(), "the agent uses more than it has");
        assert!(self.drain.is_none() || !self.tasks.is_empty(), "a drain outlives the tasks");
    }
}
