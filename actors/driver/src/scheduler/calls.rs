//! Every call that a scheduler can make.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mesolith_model::{Role, units::duration_to_wire};
use tokio::sync::watch;

use super::{Event, Events, Framework, Plan, link::State, session, terms::Terms};
use crate::{
    Access, Detector, Error, Verdict,
    v1::{
        self,
        offer::{Operation, operation},
        scheduler::{Call, call, call::Type},
    },
};

/// A scheduler's handle on the master. Clones share one subscription.
///
/// Calls reach the master in the order in which they are made, and none waits for the one before. Each returns a
/// [`Verdict`], which need not be awaited. While the driver has no subscription they fail with
/// [`Error::Disconnected`]. The [crate's page](crate) has a whole scheduler.
#[derive(Clone, Debug)]
pub struct SchedulerDriver(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: watch::Sender<State>,
    /// The acknowledgement of the update that the scheduler is handling.
    owed: Mutex<Option<Call>>,
    terms: Terms,
    access: Access,
    /// Held from reading the terms to sending the call, so that changes go out in the order in which they build up.
    changing: Mutex<()>,
    /// Whether the scheduler itself has ended the driver.
    dismissed: AtomicBool,
}

impl SchedulerDriver {
    /// Subscribes, and from then on subscribes again whenever the connection is lost. It needs a tokio runtime.
    ///
    /// It follows redirects to the leader, and waits up to 30 s for a master that is not ready. If none answers at
    /// all it fails, unless [`Framework::wait_for_master`] says otherwise. A credential that the master refuses is a
    /// final error, now or later.
    pub async fn connect(master: Detector, mut framework: Framework) -> Result<(Self, Events), Error> {
        let (master, access) = framework.equip(master)?;
        let state = watch::Sender::new(State::Disconnected);
        let acknowledges = framework.acknowledges;
        let terms = Terms::new(framework.info.clone());
        let queue = session::start(master, framework, access.clone(), terms.clone(), state.clone()).await?;
        let driver = Self(Arc::new(Shared {
            state,
            owed: Mutex::default(),
            terms,
            access,
            changing: Mutex::default(),
            dismissed: false.into(),
        }));
        Ok((driver.clone(), Events { queue, driver, acknowledges }))
    }

    /// The credential and TLS that it uses, for [`AgentFiles::with_access`](crate::AgentFiles::with_access).
    pub fn access(&self) -> &Access {
        &self.0.access
    }

    /// The framework's principal, which its reservations and volumes must name.
    pub fn principal(&self) -> Option<String> {
        self.0.terms.latest().framework_info.principal
    }

    /// Launches the plan's tasks, or declines its offers if it has none. What is left over stays away for `refuse`.
    pub fn launch(&self, plan: Plan, refuse: Duration) -> Verdict {
        let (offer_ids, task_infos) = plan.into_parts();
        if task_infos.is_empty() {
            return self.decline(offer_ids, refuse);
        }
        let launch = Some(operation::Launch { task_infos });
        let operation = Operation { r#type: Some(operation::Type::Launch.into()), launch, ..Default::default() };
        self.accept(offer_ids, vec![operation], refuse)
    }

    /// Uses offers of one agent for any operations. What is left over stays away for `refuse`.
    pub fn accept(&self, offer_ids: Vec<v1::OfferId>, operations: Vec<Operation>, refuse: Duration) -> Verdict {
        let accept = Some(call::Accept { offer_ids, operations, filters: filters(refuse) });
        self.call(Call { accept, ..bare(Type::Accept) })
    }

    /// Gives offers back. Their resources stay away for `refuse`, or until more is free on their agent.
    pub fn decline(&self, offer_ids: Vec<v1::OfferId>, refuse: Duration) -> Verdict {
        self.call(Call { decline: Some(call::Decline { offer_ids, filters: filters(refuse) }), ..bare(Type::Decline) })
    }

    /// Asks for offers again: ends a suppression, and forgets what was refused.
    pub fn revive(&self) -> Verdict {
        self.set_suppressed(false)
    }

    /// Asks for no more offers, until [`revive`](Self::revive) or the next subscription.
    pub fn suppress(&self) -> Verdict {
        self.set_suppressed(true)
    }

    /// Changes the framework's description, suppressed roles or offer constraints, and keeps its stream and tasks.
    ///
    /// `change` gets them as they are, with the earlier changes that still await their verdict, and must not call the
    /// driver. The master takes all of it or nothing. Later subscriptions state what it has accepted last.
    ///
    /// ```no_run
    /// # async fn example(driver: mesolith_driver::SchedulerDriver) -> Result<(), mesolith_driver::Error> {
    /// driver.update_framework(|terms| terms.framework_info.failover_timeout = Some(3600.0)).await?;
    /// # Ok(()) }
    /// ```
    pub fn update_framework(&self, change: impl FnOnce(&mut call::UpdateFramework)) -> Verdict {
        let _turn = self.0.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let State::Subscribed(link) = &*self.0.state.borrow() else { return Verdict::known(Err(Error::Disconnected)) };
        let (terms, mut update) = (self.0.terms.clone(), self.0.terms.latest());
        change(&mut update);
        update.framework_info.id = Some(link.framework_id.clone());
        let number = terms.propose(update.clone());
        link.call_then(Call { update_framework: Some(update), ..bare(Type::UpdateFramework) }, move |verdict| {
            if terms.settle(number, verdict.is_ok()) { verdict } else { verdict.and(Err(Error::Disconnected)) }
        })
    }

    /// Asks for offers to one more role, even while the others are suppressed. Adding a role twice changes nothing.
    pub fn add_role(&self, role: &str) -> Verdict {
        // Sent, it would take the changes that follow down with it.
        if let Err(fault) = Role::parse(role) {
            return Verdict::known(Err(fault.into()));
        }
        self.update_framework(|terms| {
            let roles = &mut terms.framework_info.roles;
            roles.extend(roles.iter().all(|own| own != role).then(|| role.into()));
        })
    }

    /// Leaves a role, if the framework has it. Its offers are rescinded, and its tasks run on.
    pub fn remove_role(&self, role: &str) -> Verdict {
        self.update_framework(|terms| {
            terms.framework_info.roles.retain(|own| own != role);
            terms.suppressed_roles.retain(|own| own != role);
            terms.offer_constraints.iter_mut().for_each(|all| _ = all.role_constraints.remove(role));
        })
    }

    /// Kills a task. `grace` is the time between SIGTERM and SIGKILL, in place of the task's own.
    pub fn kill(&self, task_id: &v1::TaskId, grace: Option<Duration>) -> Verdict {
        let kill_policy = grace.map(|grace| v1::KillPolicy { grace_period: Some(duration_to_wire(grace)) });
        let kill = Some(call::Kill { task_id: task_id.clone(), agent_id: None, kill_policy });
        self.call(Call { kill, ..bare(Type::Kill) })
    }

    /// Ends an executor, and with it its tasks.
    pub fn shutdown(&self, agent_id: &v1::AgentId, executor_id: &v1::ExecutorId) -> Verdict {
        let shutdown = Some(call::Shutdown { agent_id: agent_id.clone(), executor_id: executor_id.clone() });
        self.call(Call { shutdown, ..bare(Type::Shutdown) })
    }

    /// Confirms an update, for a framework with [`Framework::manual_acknowledgements`]. Until then the update is
    /// repeated, and the task's next one is held back. For an update that needs no confirmation this does nothing.
    pub fn acknowledge(&self, status: &v1::TaskStatus) -> Verdict {
        acknowledgement(status).map_or_else(|| Verdict::known(Ok(())), |call| self.call(call))
    }

    /// Asks for an update on each of these tasks, or with none given, on every task that the master knows.
    pub fn reconcile(&self, task_ids: impl IntoIterator<Item = v1::TaskId>) -> Verdict {
        let tasks = task_ids.into_iter().map(|task_id| call::reconcile::Task { task_id, agent_id: None }).collect();
        self.call(Call { reconcile: Some(call::Reconcile { tasks }), ..bare(Type::Reconcile) })
    }

    /// Like [`acknowledge`](Self::acknowledge), for the status of an operation.
    pub fn acknowledge_operation(&self, status: &v1::OperationStatus) -> Verdict {
        operation_acknowledgement(status).map_or_else(|| Verdict::known(Ok(())), |call| self.call(call))
    }

    /// Asks for one [`Event::OperationUpdate`] on each of these operations, or with none given, on every one that is
    /// pending or unacknowledged. Name the agent and the provider of each: only then can the answer for an operation
    /// that nobody knows tell a provider that is away from one that is gone.
    pub fn reconcile_operations(
        &self,
        operations: impl IntoIterator<Item = call::reconcile_operations::Operation>,
    ) -> Verdict {
        let reconcile_operations = Some(call::ReconcileOperations { operations: operations.into_iter().collect() });
        self.call(Call { reconcile_operations, ..bare(Type::ReconcileOperations) })
    }

    /// Sends bytes to an executor. They may be lost on the way.
    pub fn message(&self, agent_id: &v1::AgentId, executor_id: &v1::ExecutorId, data: impl Into<Vec<u8>>) -> Verdict {
        let message = call::Message { agent_id: agent_id.clone(), executor_id: executor_id.clone(), data: data.into() };
        self.call(Call { message: Some(message), ..bare(Type::Message) })
    }

    /// Removes the framework, kills its tasks and stops the driver. Await it before the program exits.
    /// Without a subscription it fails, and the driver goes on.
    pub fn teardown(&self) -> Verdict {
        self.settle();
        let mut verdict = Verdict::known(Err(Error::Disconnected));
        self.0.state.send_if_modified(|state| {
            let State::Subscribed(link) = state else { return false };
            verdict = link.call(bare(Type::Teardown));
            self.0.dismissed.store(true, Ordering::Relaxed);
            *state = State::Stopped;
            true
        });
        verdict
    }

    /// Stops the driver once the calls made so far are answered. The tasks run on for the failover timeout.
    pub fn stop(&self) {
        self.0.dismissed.store(true, Ordering::Relaxed);
        self.0.state.send_replace(State::Stopped);
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.0.dismissed.load(Ordering::Relaxed)
    }

    /// Notes that the scheduler is about to handle an event.
    pub(super) fn owe(&self, event: &Event) {
        let owed = match event {
            Event::Update(status) => acknowledgement(status),
            Event::OperationUpdate(status) => operation_acknowledgement(status),
            _ => return,
        };
        *self.0.owed.lock().unwrap_or_else(PoisonError::into_inner) = owed;
    }

    /// Acknowledges the update that the scheduler has handled. If that fails, the update comes again.
    pub(super) fn settle(&self) {
        let owed = self.0.owed.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(call) = owed {
            self.call(call);
        }
    }

    fn set_suppressed(&self, suppressed: bool) -> Verdict {
        let _turn = self.0.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let State::Subscribed(link) = &*self.0.state.borrow() else { return Verdict::known(Err(Error::Disconnected)) };
        self.0.terms.set_suppressed(suppressed);
        link.call(bare(if suppressed { Type::Suppress } else { Type::Revive }))
    }

    fn call(&self, call: Call) -> Verdict {
        match &*self.0.state.borrow() {
            State::Subscribed(link) => link.call(call),
            State::Disconnected | State::Stopped => Verdict::known(Err(Error::Disconnected)),
        }
    }
}

pub(super) fn bare(kind: Type) -> Call {
    Call { r#type: Some(kind.into()), ..Call::default() }
}

fn filters(refuse: Duration) -> Option<v1::Filters> {
    Some(v1::Filters { refuse_seconds: Some(refuse.as_secs_f64()) })
}

fn acknowledgement(status: &v1::TaskStatus) -> Option<Call> {
    let uuid = status.uuid.clone().filter(|uuid| !uuid.is_empty())?;
    let acknowledge = call::Acknowledge { agent_id: status.agent_id.clone()?, task_id: status.task_id.clone(), uuid };
    Some(Call { acknowledge: Some(acknowledge), ..bare(Type::Acknowledge) })
}

fn operation_acknowledgement(status: &v1::OperationStatus) -> Option<Call> {
    let acknowledge_operation_status = Some(call::AcknowledgeOperationStatus {
        agent_id: status.agent_id.clone(),
        resource_provider_id: status.resource_provider_id.clone(),
        uuid: status.uuid.clone()?.value,
        operation_id: status.operation_id.clone()?,
    });
    Some(Call { acknowledge_operation_status, ..bare(Type::AcknowledgeOperationStatus) })
}
