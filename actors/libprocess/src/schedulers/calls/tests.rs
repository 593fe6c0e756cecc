use std::time::Duration;

use mesolith_model::scheduler::Named;
use mesolith_wire::json;
use proptest::prelude::*;

use super::*;
use crate::letter;

fn wire<M: mesolith_wire::Wire>(text: &str) -> M {
    json::from_slice(text.as_bytes()).unwrap().message
}

fn framework() -> v1::FrameworkId {
    v1::FrameworkId { value: "F".into() }
}

fn call_of(kind: Type) -> messages::Call {
    messages::Call { framework_id: Some(framework()), kind: Some(kind.into()), ..Default::default() }
}

#[track_caller]
fn order(message: &impl Message) -> Order {
    match read(&letter::of(message)) {
        Ok(Wish::Call { framework, call }) if framework == "F" => call,
        other => panic!("{other:?}"),
    }
}

/// Whether it is valid, and whether it is forced.
#[track_caller]
fn subscription(message: &impl Message) -> (bool, bool) {
    match read(&letter::of(message)) {
        Ok(Wish::Subscribe { subscription, force }) => (subscription.is_ok(), force),
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_older_message_is_the_call_that_took_its_place() {
    let (framework_id, task_id) = (framework, v1::TaskId { value: "t".into() });
    let task = |agent: Option<&str>| Named { task: "t".into(), agent: agent.map(Into::into) };
    let kill_policy = Some(wire(r#"{"grace_period": {"nanoseconds": 7}}"#));
    assert_eq!(
        order(&KillTaskMessage { framework_id: framework_id(), task_id, kill_policy }),
        Order::Call(Call::Kill { task: task(None), grace_period: Some(Duration::from_nanos(7)) })
    );
    let statuses = vec![wire(r#"{"task_id": {"value": "t"}, "state": "TASK_LOST", "agent_id": {"value": "S"}}"#)];
    assert_eq!(
        order(&ReconcileTasksMessage { framework_id: framework_id(), statuses, framework: None }),
        Order::Call(Call::Reconcile(vec![task(Some("S"))]))
    );
    let (filters, offer_ids) = (wire(r#"{"refuse_seconds": 2}"#), vec![v1::OfferId { value: "O".into() }]);
    assert_eq!(
        order(&LaunchTasksMessage { framework_id: framework_id(), tasks: Vec::new(), filters, offer_ids }),
        Order::Call(Call::Decline { offers: vec!["O".into()], refusal: Duration::from_secs(2) })
    );
    let revive = ReviveOffersMessage { framework_id: framework_id(), roles: vec!["a".into()] };
    assert_eq!(order(&revive), Order::Call(Call::Revive(vec!["a".into()])));
    let request = ResourceRequestMessage { framework_id: framework_id(), requests: Vec::new() };
    assert_eq!(order(&request), Order::Call(Call::Request));
    assert_eq!(order(&UnregisterFrameworkMessage { framework_id: framework_id() }), Order::Call(Call::Teardown));
    assert_eq!(order(&DeactivateFrameworkMessage { framework_id: framework_id() }), Order::Deactivate);
}

#[test]
fn a_faulty_subscription_or_update_becomes_an_error_for_the_driver() {
    let new: v1::FrameworkInfo = wire(r#"{"user": "u", "name": "n", "id": {"value": ""}}"#);
    let old = v1::FrameworkInfo { id: Some(framework()), ..new.clone() };
    assert_eq!(subscription(&RegisterFrameworkMessage { framework: new.clone() }), (true, false));
    assert_eq!(subscription(&RegisterFrameworkMessage { framework: old.clone() }), (false, false));
    assert_eq!(subscription(&ReregisterFrameworkMessage { framework: old.clone(), failover: true }), (true, true));
    assert!(!subscription(&ReregisterFrameworkMessage { framework: new.clone(), failover: true }).0);
    for (framework_info, is_valid) in [(old, true), (new, false)] {
        let subscribe = Some(Subscribe { framework_info, force: Some(true), ..Default::default() });
        assert_eq!(subscription(&messages::Call { subscribe, ..call_of(Type::Subscribe) }), (is_valid, true));
    }
    assert!(matches!(order(&call_of(Type::UpdateFramework)), Order::BadUpdate(_)));
}

#[test]
fn feedback_on_operations_is_not_supported() {
    let accept = Some(wire(r#"{"operations": [{"type": "RESERVE", "id": {"value": "o"}}]}"#));
    let Order::Call(Call::Accept(accept)) = order(&messages::Call { accept, ..call_of(Type::Accept) }) else {
        panic!()
    };
    assert!(matches!(&accept.steps[..], [Step::Operate(_, Err(fault))] if fault.0.contains("v1 API")));
    let refusal = read(&letter::of(&call_of(Type::ReconcileOperations))).unwrap_err();
    assert!(refusal.to_string().contains("on the v0 protocol"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_call_is_read_as_the_v1_api_reads_the_same_bytes(kind in 0..24, field in 4..20u8, body in "(\n\x03\n\x01a|\x12\x03\n\x01b|\x1a\x00){0,3}") {
        let mut bytes = messages::Call { kind: Some(kind), ..call_of(Type::Unknown) }.encode();
        prost::encoding::string::encode(field.into(), &body, &mut bytes);
        let v1 = mesolith_wire::Encoding::Protobuf.decode::<Wire>(&bytes).ok().and_then(|own| Request::parse(own.message).ok());
        let v0 = read(&Letter { body: bytes.into(), ..letter::of(&call_of(Type::Unknown)) });
        match (v0, v1) {
            (Ok(Wish::Call { call: Order::Call(v0), .. }), Some(Request::Call { call, .. })) => prop_assert_eq!(v0, without_feedback(call)),
            (Ok(Wish::Call { call: Order::Call(v0), .. }), _) => prop_assert!(false, "only v0 takes {v0:?}"),
            (_, Some(Request::Call { call, .. })) => prop_assert!(call.kind().as_str_name().contains("OPERATION"), "{call:?}"),
            _ => {}
        }
    }
}
