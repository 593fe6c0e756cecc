use mesolith_wire::v1::{self, OperationState::*};
use serde_json::json;

use super::harness::*;
use crate::{Limits, Report, Request};

fn states(harness: &mut Harness) -> Vec<v1::OperationState> {
    harness.updates().iter().map(|update| update.status.state()).collect()
}

#[test]
fn statuses_go_one_at_a_time_and_again_until_acknowledged_even_across_a_restart() {
    let (mut harness, peer) = Harness::with_provider();
    harness.apply(1, "CREATE_DISK", &peer.raw(10));
    harness.report(&peer, 1, status(8, OperationPending, &[]));
    harness.report(&peer, 1, status(9, OperationFinished, &[peer.mount(10)]));
    let updates = harness.updates();
    assert!(updates.iter().all(|update| update.status.uuid == Some(uuid(8))));
    assert!(updates[1].convert.is_some() && updates[1].operation.latest_status.state() == OperationFinished);

    harness.acknowledge(1, uuid(9));
    for (seconds, repetitions) in [(9, 0), (1, 1), (19, 0), (1, 1)] {
        harness.wait(seconds);
        assert_eq!(harness.updates().iter().filter(|update| update.convert.is_none()).count(), repetitions);
    }
    harness.request(Request::Resend("F".parse().unwrap()));
    harness.acknowledge(1, uuid(8));
    assert_eq!(states(&mut harness), [OperationPending, OperationFinished]);
    assert_eq!(harness.heard(), ["APPLY_OPERATION", "ACKNOWLEDGE_OPERATION_STATUS"]);

    harness.restart();
    harness.register("A");
    assert_eq!(states(&mut harness), [OperationFinished]);
    harness.acknowledge(1, uuid(9));
    assert!(harness.manager.snapshot().operations.is_empty() && harness.manager.next_deadline().is_none());
}

#[test]
fn the_manager_acknowledges_what_no_framework_will() {
    let (mut harness, peer) = Harness::with_provider();
    let asked = harness.apply(1, "CREATE_DISK", &peer.raw(10));
    harness.report(&peer, 1, status(8, OperationFailed, &[]));
    harness.clear();
    harness.report(&peer, 1, status(9, OperationFinished, &[peer.mount(10)]));
    harness.acknowledge(1, uuid(8));
    harness.report(&peer, 1, status(8, OperationFailed, &[]));
    harness.state(&peer, 1, &[peer.raw(100)], &[with_status(asked, status(8, OperationFailed, &[]))]);
    assert_eq!((harness.heard(), harness.sent()), (vec!["ACKNOWLEDGE_OPERATION_STATUS"; 4], vec![]));
}

#[test]
fn an_end_that_comes_only_as_the_latest_status_or_without_a_uuid_is_delivered_all_the_same() {
    let (mut harness, peer) = Harness::with_provider();
    harness.apply(1, "CREATE_DISK", &peer.raw(10));
    let (first, last) = (status(8, OperationPending, &[]), status(9, OperationFailed, &[]));
    harness.call(&peer, status_call(uuid(1), first, Some(last.clone()))).unwrap();
    harness.acknowledge(1, uuid(8));
    assert_eq!(states(&mut harness), [OperationPending]);
    harness.wait(10);
    assert_eq!(states(&mut harness), [OperationFailed]);

    harness.apply(2, "CREATE_DISK", &peer.raw(10));
    harness.report(&peer, 2, v1::OperationStatus { uuid: None, ..status(0, OperationRecovering, &[]) });
    harness.report(&peer, 2, v1::OperationStatus { uuid: None, ..last });
    let updates: Vec<_> = harness.updates().iter().map(|own| (own.status.state(), own.status.uuid.is_some())).collect();
    assert_eq!(updates, [(OperationRecovering, false), (OperationFailed, true)]);
}

#[test]
fn a_flood_of_statuses_is_bounded_and_its_end_gets_through() {
    let (mut harness, peer) = Harness::with_provider();
    harness.apply(1, "CREATE_DISK", &peer.raw(10));
    (100..200).for_each(|number| harness.report(&peer, 1, status(number, OperationPending, &[])));
    harness.report(&peer, 1, status(9, OperationFailed, &[]));
    let statuses = harness.manager.snapshot().operations.remove(0).statuses;
    assert_eq!((statuses.len(), statuses[32].state()), (33, OperationFailed));
}

#[test]
fn an_operation_is_dropped_with_the_cause_if_its_provider_has_changed_or_left_or_is_full() {
    let mut harness = Harness::new(Limits { pending_per_provider: 1, operations: 4, ..Limits::default() });
    let peer = harness.join();
    harness.request(order(operation(1, "CREATE_DISK", &peer.raw(10)), 0));
    (2..4).for_each(|number| _ = harness.apply(number, "CREATE_DISK", &peer.raw(10)));
    assert_eq!(harness.heard(), ["APPLY_OPERATION"]);
    let mut updates = harness.updates();
    harness.disconnect(&peer);
    harness.clear();
    (4..6).for_each(|number| _ = harness.apply(number, "CREATE_DISK", &peer.raw(10)));
    updates.extend(harness.updates());

    let expected = [("have changed", true), ("at most 1", true), ("not connected", true), ("not connected", false)];
    assert_eq!(updates.len(), expected.len());
    for (update, (cause, is_kept)) in updates.iter().zip(expected) {
        let status = &update.status;
        assert!(status.state() == OperationDropped && status.message().contains(cause), "{status:?}");
        assert_eq!(status.uuid.is_some(), is_kept);
    }
}

#[test]
fn under_a_new_agent_id_no_framework_hears_of_the_old_operations_and_their_results_still_count() {
    let (mut harness, peer) = Harness::with_provider();
    harness.apply(1, "CREATE_DISK", &peer.raw(10));
    harness.request(Request::LinkOpened { link: 2, agent: None });
    let Some(Report::Account { operations, .. }) = harness.reports.pop() else { panic!() };
    assert!(operations[0].framework_id.is_some() && operations[0].info.id.is_none());
    harness.request(Request::Registered("B".parse().unwrap()));

    let agent_id = Some(message(json!({"value": "A"})));
    let stale = v1::OperationStatus { agent_id, ..status(9, OperationFinished, &[peer.mount(10)]) };
    harness.report(&peer, 1, stale.clone());
    let update = harness.updates().remove(0);
    assert!(update.convert.is_some() && update.status.operation_id.is_none());
    assert_eq!(update.status.agent_id.unwrap().value, "B");

    harness.state(&peer, 2, &[peer.raw(100)], &[]);
    harness.apply(2, "CREATE_DISK", &peer.raw(10));
    assert!(harness.call(&peer, status_call(uuid(2), stale, None)).unwrap().unwrap().contains("dropped"));
    assert_eq!(harness.reconcile(2, None), OperationPending);
}
