//! One framework after another. Each acknowledges what it hears, and reconciles whenever it subscribes.

pub mod plans;

use std::collections::{BTreeMap, BTreeSet};

use mesolith_master::StreamId;
use mesolith_model::{
    Framework, OperationStateExt, TaskStateExt,
    scheduler::{Call, Named, NamedOperation, Request, Subscription},
};
use mesolith_runtime::Time;
use mesolith_wire::v1::{
    self, OperationState, TaskState,
    framework_info::{Capability, capability::Type},
    scheduler::Event,
};
use uuid::Uuid;

use crate::{
    env::Env,
    network::{Arrival, Stream},
    settings::{ROLES, SECOND},
};

/// What a framework believes of a task.
#[derive(Debug)]
pub struct Belief {
    pub agent: String,
    pub state: TaskState,
    /// The agent's terminal update has come.
    pub has_end: bool,
}

#[derive(Default)]
pub struct Scheduler {
    pub info: v1::FrameworkInfo,
    pub stream: Option<StreamId>,
    pub is_subscribed: bool,
    down_until: Time,
    pub offers: Vec<v1::Offer>,
    pub tasks: BTreeMap<String, Belief>,
    pub operations: BTreeMap<String, (NamedOperation, OperationState)>,
    /// Its questions on this stream about operations that never were, each of which must get one answer.
    pub riddles: BTreeSet<String>,
}

impl Scheduler {
    pub fn new(env: &mut Env) -> Self {
        let optional = [Type::PartitionAware, Type::TaskKillingState].into_iter().filter(|_| !env.one_in(3)).collect();
        let role = env.pick(ROLES).unwrap();
        let mut scheduler = Self::with(&[role], optional);
        scheduler.info.checkpoint = Some(!env.one_in(4));
        scheduler.info.failover_timeout = env.pick([0.0, 4.0, 1e5, 1e5, 1e5, 1e5]);
        scheduler
    }

    pub fn with(roles: &[&str], optional: Vec<Type>) -> Self {
        let kinds = [Type::MultiRole, Type::ReservationRefinement, Type::SharedResources].into_iter().chain(optional);
        let capabilities = kinds.map(|kind| Capability { r#type: Some(kind.into()) }).collect();
        let roles = roles.iter().map(ToString::to_string).collect();
        Self {
            info: v1::FrameworkInfo { user: "me".into(), roles, capabilities, ..Default::default() },
            ..Self::default()
        }
    }

    pub fn id(&self) -> &str {
        self.info.id.as_ref().map_or("", |id| &id.value)
    }

    /// Subscribes, or reads some events. Returns None if there is nothing to do.
    pub fn step(&mut self, has_master: bool, env: &mut Env) -> Option<()> {
        let Some(id) = self.stream else {
            return (has_master && env.is_past(self.down_until)).then(|| self.subscribe(env));
        };
        let mut next = Some(env.streams.get_mut(&id)?.down.receive(env.now)?);
        while let Some(arrival) = next {
            match arrival {
                Arrival::Message(event) => self.hear(*event, env),
                Arrival::End => self.disconnect(env),
            }
            let goes_on = self.stream == Some(id) && !env.one_in(6);
            next = env.streams.get_mut(&id).filter(|_| goes_on).and_then(|stream| stream.down.receive(env.now));
        }
        Some(())
    }

    fn subscribe(&mut self, env: &mut Env) {
        let (id, mut stream) = (StreamId(env.uuid()), Stream::default());
        let (framework, (suppressed, constraints)) = (Framework::parse(self.info.clone()).unwrap(), Default::default());
        stream.up.send(Request::Subscribe(Ok(Subscription { framework, suppressed, constraints }.into())));
        env.streams.insert(id, stream);
        self.stream = Some(id);
    }

    /// It leaves its stream, and the master may not see that before its next subscription.
    pub fn disconnect(&mut self, env: &mut Env) {
        let noticed = if env.mishap(3) { env.later() } else { env.now };
        if let Some(stream) = self.stream.take().and_then(|id| env.streams.get_mut(&id)) {
            stream.client_leaves(&mut env.rng);
            stream.up.due = noticed;
        }
        (self.is_subscribed, self.offers, self.riddles) = Default::default();
        self.down_until = env.later();
    }

    pub fn send(&self, call: Call, env: &mut Env) {
        let request = Request::Call { framework: self.id().into(), call };
        if let Some(stream) = self.stream.and_then(|id| env.streams.get_mut(&id)) {
            stream.up.send(request);
        }
    }

    fn hear(&mut self, event: Event, env: &mut Env) {
        if let Some(own) = event.subscribed {
            if self.info.id.replace(own.framework_id).is_some() {
                env.note("a framework subscribes again");
            }
            self.is_subscribed = true;
            self.reconcile(env);
        }
        self.offers.extend(event.offers.into_iter().flat_map(|own| own.offers));
        event.rescind.into_iter().for_each(|own| self.offers.retain(|offer| offer.id != own.offer_id));
        event.update.into_iter().for_each(|update| self.task_updated(update.status, env));
        event.update_operation_status.into_iter().for_each(|update| self.operation_updated(update.status, env));
        if let Some(error) = event.error {
            self.disconnect(env);
            if error.message.starts_with("Framework has been removed") {
                *self = Self::new(env);
            } else {
                assert!(error.message.starts_with("Framework failed over"), "{}", error.message);
            }
        }
    }

    fn task_updated(&mut self, status: v1::TaskStatus, env: &mut Env) {
        let belief = self.tasks.get_mut(&status.task_id.value).expect("a framework hears only of its own tasks");
        if !belief.has_end {
            (belief.state, belief.has_end) = (status.state(), status.state().is_terminal() && status.uuid.is_some());
        }
        if let Some(uuid) = status.uuid {
            let task = Named { task: status.task_id.value, agent: status.agent_id.map(|id| id.value) };
            self.send(Call::Acknowledge { task, uuid: Uuid::from_slice(&uuid).unwrap() }, env);
        }
    }

    fn operation_updated(&mut self, status: v1::OperationStatus, env: &mut Env) {
        let id = &status.operation_id.as_ref().unwrap().value;
        let Some((named, state)) = self.operations.get_mut(id) else {
            // A question from an earlier stream may be answered on this one.
            if self.riddles.remove(id) {
                env.note("a question about an operation is answered");
            }
            return env.oracle.answered(id);
        };
        if !state.is_terminal() {
            *state = status.state();
        }
        if let Some(uuid) = status.uuid {
            let operation = NamedOperation { agent: status.agent_id.map(|id| id.value), ..named.clone() };
            self.send(Call::AcknowledgeOperation { operation, uuid: Uuid::from_slice(&uuid.value).unwrap() }, env);
        }
    }

    /// Asks about all that it believes to go on, and about all that the master has.
    pub fn reconcile(&mut self, env: &mut Env) {
        let open = self.tasks.iter().filter(|(_, belief)| !belief.state.is_terminal());
        let tasks: Vec<_> = open.map(|(id, belief)| name(id, belief, env)).collect();
        if !tasks.is_empty() {
            self.send(Call::Reconcile(tasks), env);
        }
        if !self.tasks.is_empty() {
            self.send(Call::Reconcile(Vec::new()), env);
        }
        let open = self.operations.values().filter(|(_, state)| !state.is_terminal());
        let operations: Vec<_> = open.map(|(named, _)| named.clone()).collect();
        if !operations.is_empty() {
            self.send(Call::ReconcileOperations(operations), env);
        }
    }

    pub fn kill(&self, id: &str, env: &mut Env) {
        self.send(Call::Kill { task: name(id, &self.tasks[id], env), grace_period: None }, env);
    }

    /// Begins something.
    pub fn act(&mut self, env: &mut Env) -> Option<()> {
        self.is_subscribed.then_some(())?;
        match env.rng.u8(..24) {
            0..4 => {
                let id = env.pick(self.tasks.iter().filter(|(_, belief)| !belief.state.is_terminal()))?.0;
                self.kill(id, env);
            }
            4 => self.reconcile(env),
            5 => {
                let riddle = NamedOperation {
                    id: format!("q{}", env.serial()),
                    ..env.pick(self.operations.values())?.0.clone()
                };
                self.riddles.insert(riddle.id.clone());
                self.send(Call::ReconcileOperations(vec![riddle]), env);
            }
            6..9 => {
                let offers = vec![self.offers.pop()?.id.value];
                self.send(Call::Decline { offers, refusal: SECOND }, env);
            }
            9 if env.rng.bool() => {
                let agent_id = v1::AgentId { value: env.pick(self.tasks.values())?.agent.clone() };
                let executor_id = v1::ExecutorId { value: env.pick(plans::EXECUTORS)?.into() };
                self.send(Call::Shutdown(v1::scheduler::call::Shutdown { executor_id, agent_id }), env);
            }
            _ => self.accept(env)?,
        }
        Some(())
    }
}

/// A call need not name a task's agent.
fn name(id: &str, belief: &Belief, env: &mut Env) -> Named {
    Named { task: id.into(), agent: (!env.one_in(4)).then(|| belief.agent.clone()) }
}
