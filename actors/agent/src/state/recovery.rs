//! An agent takes up what its last run has stored.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{AgentId, ContainerId, Format, Invalid, Resources};
use mesolith_runtime::store::Write;
use mesolith_wire::{
    store::{Ending, record::Value},
    v1::{TaskState, task_status::Reason},
};
use tracing::warn;

use super::{
    Agent, Effect,
    container::Outcome,
    reconfiguration::{Description, refit},
    records::{decode, put},
    updates::News,
};

/// Keys of the store that survives a power loss.
const IDENTITY: &[u8] = b"identity";
const ESTATE: &[u8] = b"estate";

/// All that outlasts an agent's process, but for its tasks' processes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// The store that survives a power loss: identity, reservations, volumes and operations.
    pub durable: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The store of tasks.
    pub tasks: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The machine has been started again since, so no task runs.
    pub rebooted: bool,
}

impl Stored {
    /// Does in memory what a running agent does on disk. Most effects store nothing.
    pub fn apply(&mut self, effect: &Effect) {
        let (store, write) = match effect {
            Effect::Store(write) => (&mut self.tasks, Some(write.clone())),
            other => (&mut self.durable, other.durable_write()),
        };
        match write {
            Some(Write::Put(key, value)) => _ = store.insert(key, value),
            Some(Write::Delete(key)) => _ = store.remove(&key),
            None => {}
        }
    }
}

impl Effect {
    /// What it writes to the store that survives a power loss. The writes of one step make one transaction.
    pub(crate) fn durable_write(&self) -> Option<Write> {
        match self {
            Self::Identify(info) => Some(put(IDENTITY.into(), Value::Identity((**info).clone()))),
            Self::Estate(estate) => Some(put(ESTATE.into(), Value::Estate((**estate).clone()))),
            Self::Persist(write) => Some(write.clone()),
            _ => None,
        }
    }
}

/// Why an agent cannot take up what is stored.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RecoveryError {
    /// A record cannot be read, or one that it refers to is missing.
    #[error(transparent)]
    Damaged(#[from] Invalid),
    /// The flags have changed in a way that the policy, or what the agent holds, does not allow.
    #[error("its {0}")]
    Reconfigured(String),
}

impl Agent {
    /// Gives a [new](Self::new) agent without an id all that its last run has stored. It has effects then, and the
    /// containerizer must report on each of its [`processes`](Self::processes).
    pub fn recover(mut self, stored: &Stored) -> Result<Self, RecoveryError> {
        let earlier = self.restore_durable(stored)?;
        let later = Description {
            info: self.config.info(self.id.as_ref(), Format::Refined),
            resources: self.config.resources.clone(),
        };
        let settings = self.config.recovery;
        let changed = earlier.filter(|earlier| earlier.info != later.info && !settings.cleans_up);
        if let Some(earlier) = &changed {
            self.reconfigure(stored, earlier, &later)?;
        }
        if self.id.is_none() || has_tasks_of_another(stored, self.id.as_ref()) {
            self.effects.extend(stored.tasks.keys().map(|key| Effect::Store(Write::Delete(key.clone()))));
        } else {
            self.restore_entries(stored.tasks.iter().map(|(key, value)| (&key[..], &value[..])))?;
        }
        if self.id.is_none() {
            self.operations = Default::default();
            let others = stored.durable.keys().filter(|key| ![IDENTITY, ESTATE].contains(&key.as_slice()));
            self.effects.extend(others.map(|key| Effect::Persist(Write::Delete(key.clone()))));
        }
        // Only a loss of power takes the tasks back to before a change of the estate. The start that saw the new boot
        // has then died before it could store that they are gone.
        let is_whole = changed.is_none() && !settings.cleans_up && self.counters.recovery_errors == 0;
        if stored.rebooted || (is_whole && !self.overdraft().is_empty()) {
            let message = "The agent's machine was started again, which ended the task";
            let news = News::from_agent(TaskState::TaskGone, Reason::AgentRestarted, message);
            self.write_off(self.processes.keys().cloned().collect(), &news);
        }
        if let Some(earlier) = &changed {
            self.check_fit(earlier, &later).map_err(RecoveryError::Reconfigured)?;
            self.effects.push(Effect::Identify(self.config.info(self.id.as_ref(), Format::Refined).into()));
        }
        if settings.cleans_up {
            self.depart("it was started with --recover=cleanup".into(), false);
        }
        self.unreported = self.processes.keys().cloned().collect();
        Ok(self)
    }

    /// Ends containers that are known to have no process.
    pub(super) fn write_off(&mut self, containers: BTreeSet<ContainerId>, news: &News) {
        // None of them is to be killed for the end of another in its group.
        for run in containers.iter().filter_map(|id| self.processes.get(id)) {
            if let Some(member) = self.containers.get_mut(run).filter(|own| own.pod().is_some()) {
                member.ending.get_or_insert(Ending::KillRequested);
            }
        }
        containers.into_iter().for_each(|id| self.process_ended(id, Outcome::Stopped(news.clone())));
    }

    pub(super) fn expired(&mut self, container: ContainerId) {
        let message = "The task was killed, since its agent stayed away for longer than --recovery_timeout";
        self.write_off(
            [container].into(),
            &News::from_agent(TaskState::TaskFailed, Reason::ExecutorTerminated, message),
        );
    }

    /// Passes over what cannot be read, unless the agent is strict.
    pub(crate) fn tolerate(&mut self, fault: Invalid) -> Result<(), Invalid> {
        if self.config.recovery.strict {
            return Err(fault);
        }
        warn!(%fault, "passed over a part of the agent's records, since --strict is off");
        self.counters.recovery_errors += 1;
        Ok(())
    }

    pub(crate) fn count_recovery_errors(&mut self, count: u64) {
        self.counters.recovery_errors += count;
    }

    /// Returns how the agent described itself, if it has ever registered.
    fn restore_durable(&mut self, stored: &Stored) -> Result<Option<Description>, Invalid> {
        let (mut earlier, mut has_estate) = (None, false);
        for (key, bytes) in &stored.durable {
            let outcome = decode(bytes).and_then(|value| match value {
                Value::Identity(info) => {
                    let resources = Resources::from_wire(&info.resources)?;
                    self.id = info.id.as_ref().map(|id| AgentId::parse(&id.value)).transpose()?;
                    earlier = Some(Description { info, resources });
                    Ok(())
                }
                Value::Estate(estate) => self.restore_estate(&estate.estate).map(|()| {
                    has_estate = true;
                    self.estate.unstored = Some(estate.chores).filter(|chores| !chores.is_empty());
                }),
                Value::Operation(operation) => {
                    self.operations.insert(operation);
                    Ok(())
                }
                _ => Err(Invalid("a record is in the wrong store".into())),
            });
            if let Err(fault) = outcome {
                self.tolerate(fault)?;
                self.effects.push(Effect::Persist(Write::Delete(key.clone())));
            }
        }
        match &earlier {
            Some(earlier) if !has_estate => self.estate.total = earlier.resources.clone(),
            None if has_estate || !stored.tasks.is_empty() => {
                self.tolerate(Invalid("its identity is missing".into()))?;
                self.estate = super::estate::Estate::new(self.config.resources.clone());
                self.effects.push(Effect::Persist(Write::Delete(ESTATE.into())));
            }
            _ => {}
        }
        Ok(earlier)
    }

    /// Where the policy forbids the change, an agent that has nothing to lose by it starts as a new one.
    fn reconfigure(
        &mut self,
        stored: &Stored,
        earlier: &Description,
        later: &Description,
    ) -> Result<(), RecoveryError> {
        let objection = self.config.recovery.reconfiguration.objection(earlier, later);
        if let Some((change, id)) = objection.zip(self.id.as_ref()) {
            let holds_any = !stored.tasks.is_empty() || self.operations.iter().len() > 0;
            if !stored.rebooted && (holds_any || self.estate.total != earlier.resources) {
                return Err(RecoveryError::Reconfigured(change));
            }
            warn!(earlier_id = %id, "starting as a new agent, since its {change}");
            self.id = None;
        }
        let refitted = refit(&self.estate.total, &earlier.resources, &later.resources);
        self.estate.total = refitted.map_err(RecoveryError::Reconfigured)?;
        self.estate.unstored.get_or_insert_default();
        Ok(())
    }

    fn check_fit(&self, earlier: &Description, later: &Description) -> Result<(), String> {
        let (old, new, lacking) = (earlier.info.port(), later.info.port(), self.overdraft());
        if old != new && !self.processes.is_empty() {
            return Err(format!("port has changed from {old} to {new}, and what it runs knows only the old one"));
        }
        if lacking.is_empty() { Ok(()) } else { Err(format!("resources lack {lacking}, which tasks use")) }
    }

    /// What tasks and executors use of the agent's own resources beyond what it has.
    pub(super) fn overdraft(&self) -> Resources {
        let used: Resources = self.resources_in_use().map(|(_, own)| own).sum();
        used.exclusive().filter(|own| own.provider().is_none()).without(&self.estate.total)
    }
}

/// A loss of power can bring back the tasks that were deleted when the agent took a new id.
fn has_tasks_of_another(stored: &Stored, id: Option<&AgentId>) -> bool {
    let first = stored.tasks.values().find_map(|bytes| match decode(bytes).ok()? {
        Value::Task(task) => Some(task.task.agent_id.value),
        _ => None,
    });
    first.is_some_and(|own| Some(own.as_str()) != id.map(AgentId::as_str))
}
