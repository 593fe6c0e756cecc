//! A scheduler's driver that a test moves step by step.

use mesolith_libprocess::{Message, messages::*};
use mesolith_wire::{
    Wire, json,
    v1::{self, TaskState, scheduler::call::Type},
};
use serde_json::{Value, json};

use super::party::Party;
use crate::harness::{Daemon, command_task, eventually};

pub struct Driver {
    pub party: Party,
    pub leader: String,
    pub info: v1::FrameworkInfo,
}

pub fn wire<M: Wire>(value: Value) -> M {
    json::from_slice(value.to_string().as_bytes()).unwrap().message
}

pub fn frameworks(master: &Daemon) -> Vec<Value> {
    master.get("/state").json()["frameworks"].as_array().unwrap().clone()
}

#[track_caller]
pub fn await_flag(master: &Daemon, flag: &str, value: bool) {
    eventually(flag, || (frameworks(master)[0][flag] == value).then_some(()));
}

impl Driver {
    pub fn new(master: &Daemon) -> Self {
        let info = wire(json!({"user": "nobody", "name": "old", "failover_timeout": 600}));
        Self { party: Party::new("scheduler(1)"), leader: format!("master@{}", master.address), info }
    }

    pub fn registered(master: &Daemon) -> Self {
        let mut driver = Self::new(master);
        driver.register();
        driver.welcome();
        driver
    }

    /// Another scheduler of the same framework.
    pub fn successor(&self) -> Self {
        Self { party: Party::new("scheduler(1)"), leader: self.leader.clone(), info: self.info.clone() }
    }

    pub fn id(&self) -> v1::FrameworkId {
        self.info.id.clone().unwrap()
    }

    #[track_caller]
    pub fn send(&mut self, message: &impl Message) {
        self.party.send(&self.leader, message);
    }

    /// Sends a message that the master must drop, and returns why it did.
    #[track_caller]
    pub fn dropped(&mut self, message: &impl Message) -> String {
        let (status, cause) = self.party.post(&self.leader, message);
        assert!(status == 202 && !cause.is_empty(), "{status} {cause}");
        cause
    }

    pub fn registration(&self) -> RegisterFrameworkMessage {
        RegisterFrameworkMessage { framework: self.info.clone() }
    }

    #[track_caller]
    pub fn register(&mut self) {
        self.send(&self.registration());
    }

    #[track_caller]
    pub fn reregister(&mut self, failover: bool) {
        self.send(&ReregisterFrameworkMessage { framework: self.info.clone(), failover });
    }

    #[track_caller]
    pub fn welcome(&mut self) -> v1::MasterInfo {
        let (welcome, sender) = self.party.next_from::<FrameworkRegisteredMessage>();
        assert_eq!(sender, welcome.master_info.pid());
        self.info.id = Some(welcome.framework_id);
        welcome.master_info
    }

    #[track_caller]
    pub fn error(&self) -> String {
        self.party.next::<FrameworkErrorMessage>().message
    }

    /// A call as libmesos makes it, without its payload.
    pub fn call(&self, kind: Type) -> Call {
        Call { framework_id: self.info.id.clone(), kind: Some(kind.into()), ..Call::default() }
    }

    pub fn teardown(&self) -> UnregisterFrameworkMessage {
        UnregisterFrameworkMessage { framework_id: self.id() }
    }

    #[track_caller]
    pub fn offer(&self) -> v1::Offer {
        self.party.next::<ResourceOffersMessage>().offers.remove(0)
    }

    #[track_caller]
    pub fn launch(&mut self, offer: v1::Offer, id: &str, script: &str) {
        let tasks = vec![wire(command_task(&json!({"agent_id": {"value": offer.agent_id.value}}), id, script))];
        let (framework_id, offer_ids) = (self.id(), vec![offer.id]);
        self.send(&LaunchTasksMessage { framework_id, tasks, filters: Default::default(), offer_ids });
    }

    /// Acknowledges updates up to one in `state`.
    #[track_caller]
    pub fn until(&mut self, state: TaskState) -> StatusUpdateMessage {
        loop {
            let message: StatusUpdateMessage = self.party.next();
            let StatusUpdate { framework_id, slave_id, status, uuid, .. } = message.update.clone();
            let (found, task_id) = (status.state(), status.task_id);
            assert_eq!((&framework_id, uuid.is_some()), (&self.id(), message.pid.is_some()));
            if let (Some(slave_id), Some(uuid)) = (slave_id, uuid) {
                self.send(&StatusUpdateAcknowledgementMessage { slave_id, framework_id, task_id, uuid });
            }
            if found == state {
                return message;
            }
            assert!(matches!(found, TaskState::TaskStarting | TaskState::TaskRunning), "{message:?}");
        }
    }
}
