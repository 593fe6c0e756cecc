use mesolith_model::CallError;
use mesolith_runtime::store::{Durability, Options, Store};
use mesolith_wire::{link::to_master::Message, v1::OperationState::*};
use serde_json::json;

use super::harness::*;
use crate::{Limits, Report, Request};

#[test]
fn reconciliation_tells_connected_from_away_from_gone_from_never_seen_also_after_a_restart() {
    let (mut harness, here) = Harness::with_provider();
    let [away, gone] = [harness.join(), harness.join()];
    for (number, peer) in [(1, &here), (2, &away), (3, &gone), (4, &away)] {
        harness.apply(number, "CREATE_DISK", &peer.raw(10));
    }
    harness.report(&away, 4, status(9, OperationFailed, &[]));
    harness.disconnect(&away);
    harness.disconnect(&gone);
    harness.mark_gone(&gone.id).unwrap();
    for _ in 0..2 {
        for (number, provider, expected) in [
            (1, None, OperationPending),
            (1, Some("stranger"), OperationPending),
            (8, Some(here.id.as_str()), OperationUnknown),
            (2, None, OperationUnreachable),
            (8, Some(away.id.as_str()), OperationUnreachable),
            (4, Some(away.id.as_str()), OperationFailed),
            (3, None, OperationGoneByOperator),
            (8, Some(gone.id.as_str()), OperationGoneByOperator),
            (8, Some("stranger"), OperationUnknown),
            (8, None, OperationUnknown),
        ] {
            assert_eq!(harness.reconcile(number, provider), expected, "{number} of {provider:?}");
        }
        harness.restart();
        harness.register("A");
        harness.subscribe(Some(&here.id)).unwrap();
    }
}

#[test]
fn a_provider_returns_only_as_itself_and_takes_over_from_its_old_stream() {
    let (mut harness, peer) = Harness::with_provider();
    let renamed = harness.subscribe_as(json!({"type": "test", "name": "other", "id": {"value": peer.id}}));
    assert!(matches!(renamed, Err(CallError::Conflict(_))));
    assert!(matches!(harness.subscribe("invented".parse().ok().as_ref()), Err(CallError::NotSubscribed(_))));

    harness.subscribe(Some(&peer.id)).unwrap();
    assert_eq!(harness.heard(), ["END", "SUBSCRIBED"]);
    assert!(matches!(harness.sent()[..], [Message::ProviderLeft(_)]));
    harness.disconnect(&peer);
    assert!(harness.call(&peer, state_call(2, vec![], vec![])).is_err() && harness.events.is_empty());
}

#[test]
fn nobody_subscribes_while_the_agent_has_no_id() {
    let mut harness = Harness::new(Limits::default());
    harness.request(Request::LinkOpened { link: 2, agent: None });
    assert!(matches!(harness.subscribe(None), Err(CallError::Unavailable(_))));
}

#[test]
fn only_a_provider_without_offered_resources_can_be_marked_gone() {
    let (mut harness, peer) = Harness::with_provider();
    let pending = harness.apply(1, "CREATE_DISK", &peer.raw(10));
    assert!(matches!(harness.mark_gone(&peer.id), Err(CallError::Conflict(_))));
    harness.state(&peer, 2, &[], &[pending]);
    harness.clear();

    harness.mark_gone(&peer.id).unwrap();
    assert_eq!(harness.heard(), ["TEARDOWN", "END"]);
    let [Message::ProviderLeft(_), Message::OperationUpdate(update)] = &harness.sent()[..] else { panic!() };
    assert_eq!(update.status.state(), OperationGoneByOperator);
    assert_eq!(update.status.resource_provider_id, Some(peer.id.to_wire()));
    assert!(harness.subscribe(Some(&peer.id)).unwrap_err().to_string().contains("marked the provider"));
    harness.acknowledge(1, update.status.uuid.clone().unwrap());
    assert!(harness.manager.snapshot().operations.is_empty());
}

#[test]
fn churn_leaves_no_more_than_the_bounds_and_nothing_for_the_master() {
    let mut harness = Harness::new(Limits { known: 4, removed: 3, ..Limits::default() });
    let (busy, used) = (harness.join(), harness.join());
    harness.apply(1, "CREATE_DISK", &busy.raw(10));
    harness.state(&used, 2, &[used.mount(100)], &[]);
    [&busy, &used].into_iter().for_each(|peer| harness.disconnect(peer));
    let mut passers = Vec::new();
    for round in 0..40 {
        let peer = harness.join();
        harness.disconnect(&peer);
        if round % 2 == 0 {
            harness.mark_gone(&peer.id).unwrap();
        }
        passers.push(peer.id);
    }
    assert_eq!(harness.store.len(), 1 + 4 + 3 + 1);
    assert_eq!(harness.reconcile(8, Some(passers[34].as_str())), OperationGoneByOperator);
    assert_eq!(harness.reconcile(8, Some(passers[32].as_str())), OperationUnknown);
    assert_eq!(harness.reconcile(8, Some(passers[39].as_str())), OperationUnreachable);
    harness.request(Request::LinkOpened { link: 2, agent: "A".parse().ok() });
    assert!(matches!(&harness.reports[..], [Report::Account { providers, .. }] if providers.is_empty()));
    assert!(harness.subscribe(Some(&busy.id)).is_ok() && harness.subscribe(Some(&used.id)).is_ok());
}

#[test]
fn a_provider_is_refused_while_there_is_no_room() {
    let mut harness = Harness::new(Limits { connected: 1, known: 1, ..Limits::default() });
    let peer = harness.join();
    assert!(harness.subscribe(None).unwrap_err().to_string().contains("at most 1 connected"));
    harness.apply(1, "CREATE_DISK", &peer.raw(10));
    harness.disconnect(&peer);
    assert!(harness.subscribe(None).unwrap_err().to_string().contains("mark some gone"));
    harness.mark_gone(&peer.id).unwrap();
    harness.subscribe(None).unwrap();
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("providers.db");
    std::fs::write(&path, include_bytes!("format-1.db")).unwrap();
    let store = Store::open(path, Options { durability: Durability::PowerLoss, format: 1 }).unwrap();
    let mut harness = Harness::new(Limits::default());
    harness.store = store.load().unwrap().into_iter().collect();
    harness.restart();
    harness.clear();
    harness.register("A");

    assert!(matches!(&harness.updates()[..], [update] if update.status.state() == OperationFinished));
    assert_eq!(harness.reconcile(2, None), OperationUnreachable);
    assert_eq!(harness.reconcile(8, Some("00000000-0000-0001-0000-000000000002")), OperationGoneByOperator);
    let peer = harness.subscribe("00000000-0000-0001-0000-000000000001".parse().ok().as_ref()).unwrap();
    harness.state(&peer, 1, &[peer.raw(70), peer.reserved(30)], &[]);
    assert_eq!(harness.restated().unwrap().estate.ledger[0].framework_id(), "F");
}

#[test]
fn a_record_that_cannot_be_read_is_an_error() {
    let (mut harness, _) = Harness::with_provider();
    assert!(harness.manager.restore([&b"\xff"[..]]).is_err());
}
