use mesolith_wire::v1::{self, OperationState::*, resource_provider::Call};
use serde_json::json;

use super::harness::*;
use crate::Limits;

#[test]
fn a_malformed_or_inconsistent_call_is_refused_with_its_cause_and_changes_nothing() {
    let (mut harness, peer) = Harness::with_provider();
    let other = harness.join();
    let foreign = harness.apply(1, "CREATE_DISK", &other.raw(10));
    let own = operation(2, "CREATE_DISK", &peer.raw(10));
    let state =
        |resources: &[v1::Resource], operations: &[v1::Operation]| state_call(2, resources.into(), operations.into());
    let report = |status| status_call(uuid(2), status, None);
    let volume = |mut disk: v1::Resource, id: &str| {
        disk.disk.as_mut().unwrap().persistence = Some(message(json!({"id": id})));
        disk
    };
    let many: Vec<_> = (0..20_000).map(|id| mounted(peer.raw(1), id.to_string())).collect();
    let short = v1::Uuid { value: vec![1] };
    let (before, store) = (harness.manager.snapshot(), harness.store.clone());
    harness.clear();
    for (call, cause) in [
        (Call::default(), "'type' is missing"),
        (message(json!({"type": "UPDATE_STATE"})), "needs the field 'update_state'"),
        (state(&[other.raw(1)], &[]), "'provider_id' must be that of the caller"),
        (state(&[v1::Resource { scalar: None, ..peer.raw(1) }], &[]), "needs the field 'scalar'"),
        (state(&[peer.mount(5), peer.mount(5)], &[]), "occurs twice"),
        (state(&[volume(peer.mount(5), "v")], &[]), "must lie on reserved disk"),
        (state(&[volume(reserved(peer.mount(5)), "../v")], &[]), "disk.persistence.id"),
        (state(&many, &[]), "may take at most"),
        (state(&[], &[own.clone(), own.clone()]), "operations[1]: its uuid occurs twice"),
        (state(&[], &[foreign]), "must be those of the caller"),
        (state(&[], &[v1::Operation { uuid: uuid(1), ..own.clone() }]), "that of another provider"),
        (state(&[], &[v1::Operation { uuid: short.clone(), ..own }]), "expected 16 bytes"),
        (status_call(short, status(9, OperationFailed, &[]), None), "operation_uuid: expected 16 bytes"),
        (status_call(uuid(1), status(9, OperationFailed, &[]), None), "that of another provider"),
        (report(status(9, OperationGoneByOperator, &[])), "cannot report OPERATION_GONE_BY_OPERATOR"),
        (report(status(9, OperationFinished, &[other.mount(10)])), "converted_resources"),
    ] {
        let refusal = harness.call(&peer, call).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let impostor = Peer { stream: other.stream, ..peer };
    assert!(harness.call(&impostor, state(&[], &[])).unwrap_err().to_string().contains("Mesos-Stream-Id"));
    harness.drain();
    assert!(harness.manager.snapshot() == before && harness.store == store && harness.reports.is_empty());
}

#[test]
fn a_subscription_needs_a_plain_type_and_name() {
    let mut harness = Harness::new(Limits::default());
    for name in [String::new(), "a\x1b[2J".into(), "x".repeat(256)] {
        let refusal = harness.subscribe_as(json!({"type": "test", "name": name})).unwrap_err();
        assert!(refusal.to_string().starts_with("resource_provider_info.name"), "{refusal}");
    }
}

#[test]
fn a_long_message_is_cut_between_characters() {
    let (mut harness, peer) = Harness::with_provider();
    harness.apply(1, "CREATE_DISK", &peer.raw(10));
    harness.report(
        &peer,
        1,
        v1::OperationStatus { message: Some("€".repeat(9000)), ..status(9, OperationFailed, &[]) },
    );
    assert_eq!(harness.updates()[0].status.message().len(), 4095);
}

#[test]
fn states_are_refused_past_the_bytes_of_all_providers() {
    let mut harness = Harness::new(Limits { resource_bytes: 100, ..Limits::default() });
    let (first, second) = (harness.join(), harness.subscribe(None).unwrap());
    let call = || state_call(1, vec![second.raw(1)], Vec::new());
    assert!(harness.call(&second, call()).unwrap_err().to_string().contains("at most 100 bytes"));
    harness.disconnect(&first);
    harness.call(&second, call()).unwrap();
}
