use mesolith_driver::{
    Error, ProviderEvent, ResourceProviderDriver, end_operation, json,
    serde_json::Value,
    v1::{
        self, OperationState,
        resource_provider::{Call, Event, call::UpdateOperationStatus, event},
    },
};

use crate::server::{Request, Server, closed_port, message, soon};

struct Harness {
    agent: Server,
    stream: Request,
    driver: ResourceProviderDriver,
    version: v1::Uuid,
}

fn start(address: &str) -> ResourceProviderDriver {
    ResourceProviderDriver::start(address, message(json!({"type": "test", "name": "disks"})))
}

fn uuid(number: u8) -> v1::Uuid {
    v1::Uuid { value: vec![number; 16] }
}

fn event(json: Value) -> Event {
    message(json)
}

async fn admit(agent: &mut Server, driver: &mut ResourceProviderDriver) -> Request {
    let stream = agent.next().await;
    stream.open_stream("S");
    stream.send(&event(json!({"type": "SUBSCRIBED", "subscribed": {"provider_id": {"value": "P"}}})));
    assert_eq!(soon(driver.next()).await.unwrap(), ProviderEvent::Subscribed(message(json!({"value": "P"}))));
    stream
}

impl Harness {
    async fn new() -> Self {
        let mut agent = Server::start();
        let mut driver = start(&agent.address);
        let stream = admit(&mut agent, &mut driver).await;
        driver.update_state(Vec::new(), Vec::new());
        let version = agent.accept::<Call>().await.update_state.unwrap().resource_version_uuid;
        Self { agent, stream, driver, version }
    }

    fn send_apply(&self, number: u8, resource_version_uuid: v1::Uuid) {
        let apply = event::ApplyOperation { operation_uuid: uuid(number), resource_version_uuid, ..Default::default() };
        self.stream.send(&Event { apply_operation: Some(apply), ..event(json!({"type": "APPLY_OPERATION"})) });
    }

    async fn apply(&mut self, number: u8) -> v1::Operation {
        self.send_apply(number, self.version.clone());
        let ProviderEvent::Apply(operation) = soon(self.driver.next()).await.unwrap() else { panic!("no operation") };
        *operation
    }

    fn acknowledge(&self, update: UpdateOperationStatus) {
        let (status_uuid, operation_uuid) = (update.status.uuid.unwrap(), update.operation_uuid);
        let acknowledge_operation_status = Some(event::AcknowledgeOperationStatus { status_uuid, operation_uuid });
        self.stream
            .send(&Event { acknowledge_operation_status, ..event(json!({"type": "ACKNOWLEDGE_OPERATION_STATUS"})) });
    }

    /// The next call, while the provider hears nothing.
    async fn update(&mut self) -> UpdateOperationStatus {
        tokio::select! {
            event = self.driver.next() => panic!("{event:?}"),
            call = self.agent.accept::<Call>() => call.update_operation_status.unwrap(),
        }
    }
}

#[tokio::test]
async fn statuses_go_in_order_and_are_repeated_after_a_loss_until_the_last_is_acknowledged() {
    let mut harness = Harness::new().await;
    let mut operation = harness.apply(1).await;
    operation.statuses.push(v1::OperationStatus { uuid: Some(uuid(8)), ..operation.latest_status.clone() });
    end_operation(&mut operation, Err("no room".into()));
    harness.driver.update_operation(operation.clone());
    let first = harness.update().await;
    assert_eq!(
        (first.status.state(), first.latest_status.as_ref().unwrap().message()),
        (OperationState::OperationPending, "no room")
    );
    harness.acknowledge(first);
    let last = harness.update().await;

    harness.stream.close();
    assert!(matches!(soon(harness.driver.next()).await, Ok(ProviderEvent::Disconnected { .. })));
    assert!(matches!(harness.driver.published(uuid(5), true).await, Err(Error::Disconnected)));
    harness.stream = admit(&mut harness.agent, &mut harness.driver).await;
    assert_eq!(harness.stream.call::<Call>().subscribe.unwrap().resource_provider_info.id.unwrap().value, "P");
    harness.driver.update_state(Vec::new(), vec![operation]);
    assert_eq!(harness.agent.accept::<Call>().await.update_state.unwrap().operations.len(), 1);
    assert_eq!(harness.update().await, last);
    harness.acknowledge(last);
    assert_eq!(soon(harness.driver.next()).await.unwrap(), ProviderEvent::Acknowledged(uuid(1)));
}

#[tokio::test]
async fn the_driver_drops_an_operation_of_an_earlier_state_and_one_that_never_arrived() {
    let mut harness = Harness::new().await;
    harness.apply(1).await;
    harness.send_apply(2, uuid(0));
    let reconcile_operations = Some(event::ReconcileOperations { operation_uuids: vec![uuid(1), uuid(3)] });
    harness.stream.send(&Event { reconcile_operations, ..event(json!({"type": "RECONCILE_OPERATIONS"})) });
    for number in [2, 3] {
        let update = harness.update().await;
        assert_eq!((&update.operation_uuid, update.status.state()), (&uuid(number), OperationState::OperationDropped));
        harness.acknowledge(update);
    }
    harness.stream.send(&event(json!({"type": "TEARDOWN"})));
    assert!(matches!(soon(harness.driver.next()).await, Err(Error::Ended(_))));
}

#[tokio::test]
async fn it_waits_for_an_agent_that_is_absent_or_not_ready_and_gives_up_when_refused() {
    let (socket, address) = closed_port();
    let mut driver = start(&address);
    assert!(
        matches!(soon(driver.next()).await, Ok(ProviderEvent::Disconnected { reason }) if reason.contains(&address))
    );
    let mut agent = Server::on(socket);
    agent.next().await.reply(503, "", "not yet");
    agent.next().await.reply(409, "", "gone");
    assert!(matches!(soon(driver.next()).await, Err(Error::Refused { status: 409, .. })));
}
