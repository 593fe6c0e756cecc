//! When the master gets a new state of a provider, and what is in it.

use mesolith_wire::{
    link::{RestateProvider, to_master::Message},
    v1::OperationState::*,
};

use super::harness::*;
use crate::Request;

#[test]
fn operations_that_succeed_and_states_that_say_nothing_new_rescind_no_offer() {
    let (mut harness, peer) = Harness::with_provider();
    let reserve = with_status(harness.apply(1, "RESERVE", &peer.reserved(30)), status(8, OperationFinished, &[]));
    let disk = reserved(peer.mount(30));
    let end = status(9, OperationFinished, std::slice::from_ref(&disk));
    let create = with_status(harness.apply(2, "CREATE_DISK", &peer.reserved(30)), end.clone());
    // The status of the first is lost, and the state has the results of both.
    harness.report(&peer, 2, end);
    harness.state(&peer, 2, &[peer.raw(70), disk.clone()], &[reserve, create]);

    assert_eq!(harness.updates().iter().filter(|update| update.convert.is_some()).count(), 1);
    harness.assert_total(&[peer.raw(70), disk]);
    harness.request(Request::Restate(RestateProvider { provider_id: peer.id.to_string() }));
    assert_eq!(harness.restated().unwrap().estate.ledger[0].framework_id(), "F");
}

#[test]
fn a_failed_reservation_is_undone_at_once_with_what_was_built_on_it() {
    let (mut harness, peer) = Harness::with_provider();
    harness.apply(1, "RESERVE", &peer.reserved(30));
    harness.apply(2, "UNRESERVE", &peer.reserved(10));
    harness.report(&peer, 1, status(9, OperationFailed, &[]));
    assert_eq!(total(&harness.restated().unwrap().estate.total), total(&[peer.raw(100)]));
}

#[test]
fn a_reservation_that_crosses_a_state_stands_only_under_the_same_version() {
    for (version, reserved) in [(1, 30), (2, 0)] {
        let (mut harness, peer) = Harness::with_provider();
        harness.apply(1, "RESERVE", &peer.reserved(30));
        harness.state(&peer, version, &[peer.raw(100)], &[]);
        assert_eq!(harness.heard(), ["APPLY_OPERATION", "RECONCILE_OPERATIONS"]);
        assert_eq!(harness.restated().is_some(), reserved == 0);
        harness.assert_total(&[peer.raw(100 - reserved), peer.reserved(reserved)]);

        harness.report(&peer, 1, status(9, OperationFinished, &[]));
        assert_eq!(harness.restated().is_some(), reserved == 0);
        harness.assert_total(&[peer.raw(70), peer.reserved(30)]);
    }
}

#[test]
fn a_pending_reservation_counts_once_whether_or_not_the_state_includes_it() {
    for included in [0, 30] {
        let (mut harness, peer) = Harness::with_provider();
        let pending = harness.apply(1, "RESERVE", &peer.reserved(30));
        harness.restart();
        let peer = harness.subscribe(Some(&peer.id)).unwrap();
        harness.state(&peer, 2, &[peer.raw(100 - included), peer.reserved(included)], &[pending]);
        harness.assert_total(&[peer.raw(70), peer.reserved(30)]);
        harness.report(&peer, 1, status(9, OperationFinished, &[]));
        harness.assert_total(&[peer.raw(70), peer.reserved(30)]);
    }
}

#[test]
fn a_pending_operation_that_only_the_provider_knows_is_taken_on() {
    let (mut harness, peer) = Harness::with_provider();
    harness.state(&peer, 1, &[peer.raw(100)], &[operation(1, "CREATE_DISK", &peer.raw(10))]);
    assert_eq!(harness.restated().unwrap().operations[0].uuid, uuid(1));
    assert_eq!(harness.reconcile(1, None), OperationPending);
}

#[test]
fn what_happens_during_a_registration_is_told_after_it() {
    let (mut harness, stays) = Harness::with_provider();
    let leaves = harness.join();
    harness.apply(1, "CREATE_DISK", &stays.raw(10));
    harness.request(Request::LinkOpened { link: 2, agent: "A".parse().ok() });
    harness.report(&stays, 1, status(9, OperationFinished, &[stays.mount(10)]));
    harness.disconnect(&leaves);
    assert_eq!(harness.sent(), []);

    harness.request(Request::Registered("A".parse().unwrap()));
    let sent = harness.sent();
    let [Message::ProviderLeft(_), Message::OperationUpdate(update), Message::ProviderState(state)] = &sent[..] else {
        panic!("{sent:?}")
    };
    assert_eq!((&update.convert, total(&state.estate.total)), (&None, total(&[stays.raw(90), stays.mount(10)])));
}
