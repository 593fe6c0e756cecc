//! The frameworks that have something on this agent, and what they had.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use mesolith_model::{ExecutorId, Framework, FrameworkId, Run};
use mesolith_providers::Request;
use mesolith_wire::v1;

use super::{Agent, Effect, snapshot::ContainerView};

const COMPLETED_FRAMEWORKS: usize = 50;

#[derive(Debug)]
pub(super) struct FrameworkEntry {
    pub spec: Arc<Framework>,
    /// Its tasks and containers. The entry lives as long as there are any.
    pub runs: BTreeSet<Run>,
    /// Its executors that have not ended.
    pub executors: BTreeMap<ExecutorId, Run>,
    pub completed: VecDeque<Arc<ContainerView>>,
}

/// What is kept of a framework that has nothing left here.
#[derive(Debug)]
pub(super) struct History {
    pub spec: Arc<Framework>,
    pub completed: VecDeque<Arc<ContainerView>>,
}

impl Agent {
    /// Records a framework, or its new description. The caller must give a new one a run.
    pub(super) fn welcome_framework(&mut self, id: &FrameworkId, spec: Arc<Framework>) {
        match self.frameworks.get_mut(id) {
            Some(known) if known.spec == spec => return,
            Some(known) => known.spec = spec,
            None => {
                let earlier = self.completed_frameworks.iter().rposition(|history| history.spec.id() == Some(id));
                let history = earlier.and_then(|at| self.completed_frameworks.remove(at));
                let completed = history.map(|history| history.completed).unwrap_or_default();
                let entry = FrameworkEntry { spec, runs: BTreeSet::new(), executors: BTreeMap::new(), completed };
                self.frameworks.insert(id.clone(), entry);
            }
        }
        self.store_framework(id);
    }

    pub(super) fn framework_subscribed(&mut self, info: v1::FrameworkInfo) {
        if let Some(id) = info.id.as_ref().and_then(|id| FrameworkId::parse(&id.value).ok()) {
            self.send_operations_again(Some(&id));
            self.effects.push(Effect::Providers(Request::Resend(id)));
        }
        let Some(id) = self.framework_updated(info) else { return };
        self.send_updates_again(self.frameworks[&id].runs.iter().copied().collect());
    }

    /// Takes a framework's new description, and returns its id if it has anything here.
    pub(super) fn framework_updated(&mut self, info: v1::FrameworkInfo) -> Option<FrameworkId> {
        let mut spec = Framework::parse(info).ok()?;
        let id = spec.id()?.clone();
        spec.keep_fixed_fields(&self.frameworks.get(&id)?.spec);
        self.welcome_framework(&id, spec.into());
        Some(id)
    }

    /// Forgets a run that is neither a task nor a container any more, and its framework if that was its last.
    pub(super) fn forget_run(&mut self, framework: &FrameworkId, run: Run) {
        let Some(entry) = self.frameworks.get_mut(framework) else { return };
        if !self.tasks.contains_key(&run) && !self.containers.contains_key(&run) {
            entry.runs.remove(&run);
        }
        self.retire_framework_if_done(framework);
    }

    pub(super) fn retire_framework_if_done(&mut self, framework: &FrameworkId) {
        if !self.frameworks[framework].runs.is_empty() {
            return;
        }
        self.unstore_framework(framework);
        if let Some(FrameworkEntry { spec, completed, .. }) = self.frameworks.remove(framework) {
            push_bounded(&mut self.completed_frameworks, History { spec, completed }, COMPLETED_FRAMEWORKS);
        }
    }
}

pub(super) fn push_bounded<T>(history: &mut VecDeque<T>, item: T, most: usize) {
    history.push_back(item);
    if history.len() > most {
        history.pop_front();
    }
}
