//! Feedback on operations, their reconciliation, and the resources of providers.

use mesolith_wire::{
    link::{self, to_agent::Message, to_master},
    v1::{self, OperationState, OperationState::*, TaskState::*},
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    harness::{Client, Cluster, Link, SECOND, merged, message, task},
    reservations::{operate, operation, reserved},
};
use crate::Command;

pub fn named(id: &str, operation: Value) -> Value {
    merged(operation, json!({"id": {"value": id}}))
}

pub fn raw(size: f64) -> Value {
    let disk = json!({"source": {"type": "RAW", "profile": "fast"}});
    json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size}, "provider_id": {"value": "p"}, "disk": disk})
}

pub fn mount(size: f64) -> Value {
    merged(raw(size), json!({"disk": {"source": {"type": "MOUNT", "id": "d", "mount": {"root": "m"}}}}))
}

pub fn create_disk(size: f64) -> Value {
    json!({"type": "CREATE_DISK", "create_disk": {"source": raw(size), "target_type": "MOUNT"}})
}

pub fn provider_state(epoch: u64, total: &[Value]) -> to_master::Message {
    let info = json!({"id": {"value": "p"}, "type": "t", "name": "n"});
    to_master::Message::ProviderState(message(json!({"info": info, "epoch": epoch, "estate": {"total": total}})))
}

pub fn provider_left() -> to_master::Message {
    to_master::Message::ProviderLeft(link::ProviderLeft { provider_id: "p".into() })
}

/// An update of an operation, whose status has the operation's own uuid.
pub fn status(operation: &v1::Operation, state: OperationState, convert: Option<(Value, Value)>) -> to_master::Message {
    let status = v1::OperationStatus {
        state: state.into(),
        uuid: Some(operation.uuid.clone()),
        ..operation.latest_status.clone()
    };
    to_master::Message::OperationUpdate(link::OperationUpdate {
        operation: v1::Operation { latest_status: status.clone(), ..operation.clone() },
        status,
        convert: convert.map(|(from, to)| message(json!({"consumed": [from], "produced": [to], "time": 0}))),
    })
}

pub fn sent_operation(order: Message) -> Option<v1::Operation> {
    match order {
        Message::Convert(convert) => convert.operation,
        Message::Apply(apply) => Some(apply.operation),
        _ => None,
    }
}

struct Scene {
    cluster: Cluster,
    agent: Link,
    client: Client,
    offers: Vec<Value>,
}

impl Scene {
    /// A framework that is offered an agent, and 200 MB of a provider's raw space.
    fn new() -> Self {
        let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"checkpoint": true}));
        cluster.report(&agent, provider_state(7, &[raw(200.0)]));
        Self { cluster, agent, client, offers: vec![offer] }
    }

    /// The provider's disk in the open offers, by type.
    fn offered(&mut self) -> Vec<String> {
        self.offers.extend(self.cluster.offers(&self.client));
        let rescinded = self.cluster.take(&self.client, "RESCIND");
        self.offers.retain(|offer| rescinded.iter().all(|own| own["offer_id"] != offer["id"]));
        let all = self.offers.iter().flat_map(|offer| offer["resources"].as_array().unwrap());
        let provided: Vec<_> = all.filter(|own| !own["provider_id"].is_null()).cloned().map(message).collect();
        mesolith_model::Resources::from_wire(&provided).unwrap().iter().map(ToString::to_string).collect()
    }

    /// Returns the operations that the agent is to report on.
    fn apply(&mut self, operations: Value) -> Vec<v1::Operation> {
        self.offered();
        let offers = std::mem::take(&mut self.offers);
        self.cluster.accept(&self.client, &offers.iter().collect::<Vec<_>>(), operations);
        self.cluster.orders(&self.agent).into_iter().filter_map(sent_operation).collect()
    }

    fn report(&mut self, report: to_master::Message) {
        self.cluster.report(&self.agent, report);
    }

    fn statuses(&mut self) -> Vec<String> {
        let line = |own: &Value| {
            format!("{} {}", own["operation_id"]["value"].as_str().unwrap(), own["state"].as_str().unwrap())
        };
        self.cluster.take(&self.client, "UPDATE_OPERATION_STATUS").iter().map(|own| line(&own["status"])).collect()
    }

    fn acknowledge(&mut self, operation: &v1::Operation) -> Option<String> {
        let wire: Value = serde_json::from_slice(&mesolith_wire::json::to_vec(operation)).unwrap();
        let call =
            json!({"operation_id": wire["info"]["id"], "agent_id": wire["agent_id"], "uuid": wire["uuid"]["value"]});
        self.cluster.call(&self.client, "ACKNOWLEDGE_OPERATION_STATUS", call).unwrap()
    }

    fn reconcile(&mut self, entries: Value) -> Vec<String> {
        self.cluster.call(&self.client, "RECONCILE_OPERATIONS", json!({"operations": entries})).unwrap();
        self.statuses()
    }

    fn on_agent(&self, id: &str) -> Value {
        json!({"operation_id": {"value": id}, "agent_id": {"value": self.agent.id}})
    }

    fn acknowledgements(&mut self) -> usize {
        self.cluster.orders(&self.agent).iter().filter(|own| matches!(own, Message::AcknowledgeOperation(_))).count()
    }
}

fn reserve(id: &str) -> Value {
    named(id, operation("RESERVE", &reserved("cpus", 1.0, "ever")))
}

#[test]
fn an_id_is_taken_until_the_end_of_its_operation_is_acknowledged() {
    let mut scene = Scene::new();
    let sent = scene.apply(json!([reserve("a")])).remove(0);
    scene.report(status(&sent, OperationFinished, None));
    assert_eq!(scene.apply(json!([reserve("a")])), []);
    assert_eq!(scene.statuses(), ["a OPERATION_FINISHED", "a OPERATION_ERROR"]);

    let other = v1::Operation { uuid: v1::Uuid { value: Uuid::max().into() }, ..sent.clone() };
    assert_eq!((scene.acknowledge(&other), scene.cluster.master.operations().len()), (None, 1));
    assert_eq!((scene.acknowledge(&sent), scene.cluster.master.operations().len()), (None, 0));
    assert!(scene.acknowledge(&sent).unwrap().starts_with("no status of an operation \"a\""));
    scene.cluster.wait(SECOND);
    assert_eq!((scene.acknowledgements(), scene.apply(json!([reserve("a")])).len()), (2, 1));
}

#[test]
fn a_refused_operation_gets_an_error_that_names_the_cause() {
    let mut scene = Scene::new();
    for (operation, cause) in [
        (named("a", create_disk(201.0)), "does not have disk[RAW]:201"),
        (named("a", operation("RESERVE", &reserved("cpus", 5.0, "ever"))), "which lacks \"cpus:1\""),
        (named("a/b", create_disk(1.0)), "id: \"a/b\" holds a slash"),
        (named("a", json!({})), "'type' is missing"),
    ] {
        assert_eq!(scene.apply(json!([operation])), []);
        let status = scene.cluster.take(&scene.client, "UPDATE_OPERATION_STATUS").remove(0)["status"].take();
        assert!(status["state"] == "OPERATION_ERROR" && status["uuid"].is_null(), "{status}");
        assert!(status["message"].as_str().unwrap().contains(cause), "{status}");
        scene.cluster.wait(SECOND);
    }
}

#[test]
fn an_agent_of_the_first_release_is_not_asked_for_feedback() {
    let mut scene = Scene::new();
    let id = v1::AgentId { value: scene.agent.id.clone() };
    scene.agent = scene.cluster.register(scene.agent.port, |own| (own.info.id, own.revision) = (Some(id), None));
    assert_eq!((scene.apply(json!([reserve("a")])), scene.statuses()), (vec![], vec!["a OPERATION_ERROR".into()]));
    assert_eq!(scene.reconcile(json!([scene.on_agent("a")])), ["a OPERATION_UNKNOWN"]);
}

#[test]
fn the_source_of_a_disk_is_withheld_until_its_operation_ends() {
    let mut scene = Scene::new();
    let sent = scene.apply(json!([named("made", create_disk(50.0)), named("failed", create_disk(30.0))]));
    assert_eq!(sent[0].info.create_disk.as_ref().unwrap().source.allocation_info.as_ref().unwrap().role(), "dev");
    assert_eq!(scene.offered(), ["disk[RAW]:120"]);
    scene.report(status(&sent[0], OperationFinished, Some((raw(50.0), mount(50.0)))));
    scene.report(status(&sent[1], OperationFailed, None));
    assert_eq!(scene.offered(), ["disk[RAW]:150", "disk[MOUNT]:50"]);
    assert_eq!(scene.statuses(), ["made OPERATION_FINISHED", "failed OPERATION_FAILED"]);
}

#[test]
fn a_providers_resources_leave_and_return_with_it_but_for_what_is_pending() {
    let mut scene = Scene::new();
    scene.apply(json!([named("a", create_disk(50.0))]));
    scene.report(provider_left());
    assert_eq!((scene.offered(), scene.cluster.metric("master/disk_total")), (vec![], 4096.0));
    scene.report(provider_state(8, &[raw(300.0)]));
    assert_eq!(scene.offered(), ["disk[RAW]:250"]);
}

#[test]
fn what_a_task_uses_of_a_provider_that_has_left_is_never_offered() {
    let mut scene = Scene::new();
    let user = task(&scene.offers[0], "t", json!({"resources": [raw(80.0)]}));
    scene.offered();
    let offer = scene.offers.pop().unwrap();
    let launched = scene.cluster.launch(&scene.client, &scene.agent, &offer, &[user]).remove(0);
    scene.report(provider_left());
    assert_eq!(scene.cluster.metric("master/disk_total"), 4176.0);
    let held = [(&launched, TaskRunning)];
    scene.agent = scene.cluster.reregister(&scene.agent, json!({"id": {"value": scene.client.id}}), &held);
    scene.cluster.update(&scene.agent, &launched, TaskFinished, TaskFinished);
    assert_eq!((scene.offered(), scene.cluster.metric("master/disk_total")), (vec![], 4096.0));
}

#[test]
fn a_reservation_on_a_provider_goes_to_it_and_is_released_with_its_framework() {
    let mut scene = Scene::new();
    let bound = merged(raw(50.0), json!({"reservations": reserved("disk", 1.0, "framework")["reservations"]}));
    let sent = scene.apply(json!([operation("RESERVE", &bound)])).remove(0);
    assert_eq!(scene.offered(), ["disk[RAW]:150", "disk(dev, dynamic)[RAW]:50"]);
    scene.report(status(&sent, OperationFinished, None));
    assert_eq!((scene.acknowledgements(), scene.statuses().len(), scene.cluster.master.operations().len()), (1, 0, 0));

    scene.cluster.call(&scene.client, "TEARDOWN", json!({})).unwrap();
    let [Message::Apply(apply)] = &scene.cluster.orders(&scene.agent)[..] else { panic!("expected one Apply") };
    assert!(apply.epoch == 7 && apply.operation.info.unreserve.is_some() && apply.convert.is_some());
    assert_eq!(scene.cluster.metric("master/reservations"), 0.0);
}

#[test]
fn an_operator_can_reserve_on_a_provider_but_makes_no_disks() {
    let Scene { mut cluster, agent, .. } = Scene::new();
    let disk = merged(raw(50.0), json!({"reservations": reserved("disk", 1.0, "ever")["reservations"]}));
    operate(&mut cluster, &agent, operation("RESERVE", &disk)).unwrap();
    assert_eq!(cluster.orders(&agent).into_iter().filter_map(sent_operation).next().unwrap().framework_id, None);
    assert!(operate(&mut cluster, &agent, create_disk(1.0)).unwrap_err().to_string().starts_with("only a framework"));
}

#[test]
fn an_end_that_does_not_fit_has_the_provider_state_its_resources_again() {
    let mut scene = Scene::new();
    let sent = scene.apply(json!([named("a", create_disk(50.0))])).remove(0);
    scene.report(status(&sent, OperationFinished, Some((raw(500.0), mount(500.0)))));
    assert!(matches!(scene.cluster.orders(&scene.agent)[..], [Message::RestateProvider(_)]));
    assert_eq!(scene.offered(), ["disk[RAW]:200"]);
}

#[test]
fn reconciliation_is_referred_to_the_agent_and_answered_once_even_if_the_link_breaks() {
    let mut scene = Scene::new();
    let sent = scene.apply(json!([named("pending", create_disk(50.0)), reserve("ended")]));
    scene.report(status(&sent[1], OperationFinished, None));
    scene.statuses();
    assert_eq!(
        scene.reconcile(json!([{"operation_id": {"value": "pending"}}, {"operation_id": {"value": "x"}}])),
        ["x OPERATION_UNKNOWN"]
    );
    let [Message::OperationQuestions(asked)] = &scene.cluster.orders(&scene.agent)[..] else { panic!("not asked") };
    assert_eq!((asked.questions.len(), asked.questions[0].provider_id()), (1, "p"));
    let answers = link::OperationAnswers { ticket: asked.ticket, statuses: vec![sent[0].latest_status.clone()] };
    (0..2).for_each(|_| scene.report(to_master::Message::OperationAnswers(answers.clone())));
    assert_eq!(scene.statuses(), ["pending OPERATION_PENDING"]);

    scene.reconcile(json!([scene.on_agent("pending"), scene.on_agent("x")]));
    let unknown = message(json!({"operation_id": {"value": "x"}, "state": "OPERATION_UNKNOWN"}));
    let answers =
        link::OperationAnswers { ticket: asked.ticket + 1, statuses: vec![unknown, sent[0].latest_status.clone()] };
    scene.report(to_master::Message::OperationAnswers(answers));
    assert_eq!(scene.statuses(), ["pending OPERATION_PENDING", "x OPERATION_UNKNOWN"]);

    assert_eq!(scene.reconcile(json!([])).len(), 0);
    scene.cluster.cut(&scene.agent);
    assert_eq!(scene.statuses(), ["ended OPERATION_FINISHED", "pending OPERATION_UNREACHABLE"]);
}

#[test]
fn questions_beyond_those_that_agents_may_have_wait_for_the_earlier_answers() {
    let mut scene = Scene::new();
    let named = mesolith_model::scheduler::NamedOperation {
        id: "a".into(),
        agent: Some(scene.agent.id.clone()),
        provider: None,
    };
    let (cluster, client) = (&mut scene.cluster, &scene.client);
    let call = mesolith_model::scheduler::Call::ReconcileOperations(vec![named; 52_000]);
    cluster.master.call(&client.id, Some(client.stream), call, cluster.now).unwrap();
    let drain = |cluster: &mut Cluster| {
        (0..60).for_each(|_| cluster.master.stream_drained(client.stream, cluster.now));
        let count = |effect| match effect {
            crate::Effect::Order(_, Message::OperationQuestions(own)) => (own.questions.len(), 0),
            crate::Effect::Event(_, event) => (0, usize::from(event.update_operation_status.is_some())),
            _ => (0, 0),
        };
        cluster.master.effects().map(count).fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1))
    };
    assert_eq!(drain(cluster), (49 * 1024, 0));
    cluster.master.link_closed(scene.agent.key, "cut by the test", cluster.now);
    assert_eq!(drain(cluster), (0, 52_000));
}

#[test]
fn the_master_answers_for_an_agent_that_is_recovering_unreachable_or_gone() {
    let mut scene = Scene::new();
    scene.apply(json!([named("a", create_disk(50.0))]));
    (0..3).for_each(|_| scene.cluster.wait(SECOND * 1000));
    assert_eq!([scene.statuses(), scene.reconcile(json!([]))], [["a OPERATION_UNREACHABLE"]; 2]);
    scene.cluster.command(Command::MarkGone(scene.agent.id.clone())).unwrap();
    assert_eq!(
        [scene.statuses(), scene.reconcile(json!([scene.on_agent("a")]))],
        [["a OPERATION_GONE_BY_OPERATOR"]; 2]
    );

    let mut scene = Scene::new();
    scene.cluster.restart();
    scene.client = scene.cluster.subscribe(json!({"id": {"value": scene.client.id}}));
    assert_eq!(scene.reconcile(json!([scene.on_agent("a")])), ["a OPERATION_RECOVERING"]);
}

#[test]
fn an_operation_that_its_agent_returns_without_is_dropped() {
    let mut scene = Scene::new();
    let mut sent = scene.apply(json!([named("kept", create_disk(50.0)), reserve("lost")]));
    let (id, kept) = (v1::AgentId { value: scene.agent.id.clone() }, vec![sent.remove(0)]);
    scene.cluster.register(scene.agent.port, |own| (own.info.id, own.operations) = (Some(id), kept));
    assert_eq!((scene.statuses(), scene.cluster.master.operations().len()), (vec!["lost OPERATION_DROPPED".into()], 1));
    assert_eq!(
        ["pending", "reserve/dropped"].map(|name| scene.cluster.metric(&format!("master/operations/{name}"))),
        [1.0; 2]
    );
}

#[test]
fn the_master_acknowledges_for_a_framework_that_is_removed() {
    let mut scene = Scene::new();
    let sent = scene.apply(json!([reserve("ended"), named("later", create_disk(50.0))]));
    scene.report(status(&sent[0], OperationFinished, None));
    scene.cluster.call(&scene.client, "TEARDOWN", json!({})).unwrap();
    assert_eq!(scene.acknowledgements(), 1);
    scene.report(status(&sent[1], OperationFailed, None));
    assert_eq!((scene.acknowledgements(), scene.cluster.master.operations().len()), (1, 0));
}

#[test]
fn a_repetition_that_crosses_its_acknowledgement_leaves_nothing() {
    let mut scene = Scene::new();
    let sent = scene.apply(json!([reserve("a")])).remove(0);
    scene.report(status(&sent, OperationFinished, None));
    scene.acknowledge(&sent);
    scene.report(status(&sent, OperationFinished, None));
    assert_eq!((scene.statuses().len(), scene.cluster.master.operations().len()), (1, 0));
}

#[test]
fn a_disk_that_is_stated_anew_is_not_offered_before_its_task_has_ended() {
    let mut scene = Scene::new();
    scene.report(provider_state(8, &[mount(200.0)]));
    scene.offered();
    let offer = scene.offers.pop().unwrap();
    let user = task(&offer, "t", json!({"resources": [mount(200.0)]}));
    let launched = scene.cluster.launch(&scene.client, &scene.agent, &offer, &[user]).remove(0);
    scene.report(provider_state(9, &[mount(300.0)]));
    assert_eq!(scene.offered().len(), 0);
    scene.cluster.update(&scene.agent, &launched, TaskFinished, TaskFinished);
    assert_eq!(scene.offered(), ["disk[MOUNT]:300"]);
    assert!(matches!(scene.cluster.orders(&scene.agent)[..], [Message::RestateProvider(_)]));
}

#[test]
fn a_release_that_a_provider_fails_is_tried_again_after_a_pause() {
    let mut scene = Scene::new();
    let bound = merged(raw(200.0), json!({"reservations": reserved("disk", 1.0, "framework")["reservations"]}));
    scene.apply(json!([operation("RESERVE", &bound)]));
    scene.cluster.call(&scene.client, "TEARDOWN", json!({})).unwrap();
    let releases =
        |scene: &mut Scene| Vec::from_iter(scene.cluster.orders(&scene.agent).into_iter().filter_map(sent_operation));
    let failed = status(&releases(&mut scene)[0], OperationFailed, None);
    let to_master::Message::ProviderState(mut state) = provider_state(8, std::slice::from_ref(&bound)) else {
        panic!()
    };
    state.estate.ledger.push(message(json!({"framework_id": scene.client.id, "resources": [bound], "since": 0})));
    scene.report(failed);
    scene.report(to_master::Message::ProviderState(state));
    for (seconds, count) in [(9, 0), (1, 1)] {
        scene.cluster.wait(SECOND * seconds);
        assert_eq!(releases(&mut scene).len(), count);
    }
}
