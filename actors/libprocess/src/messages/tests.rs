use mesolith_wire::v1;
use proptest::prelude::*;

use super::*;

fn update() -> StatusUpdateMessage {
    let status = v1::TaskStatus { task_id: v1::TaskId { value: "t".into() }, state: 1, ..Default::default() };
    let framework_id = v1::FrameworkId { value: "F".into() };
    let update = StatusUpdate { framework_id, status, timestamp: 2.0, uuid: Some(vec![7]), ..Default::default() };
    StatusUpdateMessage { update, pid: Some("p".into()) }
}

const UPDATE: &[u8] =
    b"\x0a\x1a\x0a\x03\x0a\x01F\x22\x07\x0a\x03\x0a\x01t\x10\x01\x29\0\0\0\0\0\0\0\x40\x32\x01\x07\x12\x01p";

#[test]
fn a_message_has_the_bytes_of_protobuf_and_unknown_fields_are_skipped() {
    assert_eq!(update().encode(), UPDATE);
    let unknown = b"\x78\x01\x7a\x01x\x7d1234\x7912345678";
    assert_eq!(StatusUpdateMessage::decode(&[unknown, UPDATE].concat()), Ok(update()));
    assert_eq!(Call::NAME, "mesos.scheduler.Call");
}

#[test]
fn a_fault_names_its_field() {
    for (bytes, fault) in [
        (&b""[..], "update: required field is missing"),
        (b"\x0a\x00", "update: framework_id: required field is missing"),
        (b"\x0a\x02\x0a\x00", "update: framework_id: "),
        (b"\x08\x01", "update: it has the wrong wire type"),
        (b"\x12\x01\xff", "pid: it is not UTF-8"),
        (&UPDATE[..9], "it is cut off"),
    ] {
        let found = StatusUpdateMessage::decode(bytes).unwrap_err().0;
        assert!(found.starts_with(fault), "{found}");
    }
}

/// The bytes of `message`, with one that is not UTF-8 for each `~`.
fn spoiled(message: &impl Message) -> Vec<u8> {
    message.encode().into_iter().map(|byte| if byte == b'~' { 0xff } else { byte }).collect()
}

#[test]
fn a_status_message_that_is_not_utf8_is_mended_and_another_faulty_update_spoils_no_reregistration() {
    let (mut cut, mut faulty, mut mended) = (update(), update(), update().update);
    cut.update.status.message = Some("caf~".into());
    faulty.update.status.task_id.value = "~".into();
    mended.status.message = Some("caf\u{fffd}".into());
    assert_eq!(StatusUpdateMessage::decode(&spoiled(&cut)).unwrap().update, mended);
    assert!(StatusUpdateMessage::decode(&spoiled(&faulty)).unwrap_err().0.contains("task_id"));

    let updates = vec![cut.update, faulty.update, update().update];
    let bytes = spoiled(&ReregisterExecutorMessage { updates, ..Default::default() });
    assert_eq!(ReregisterExecutorMessage::decode(&bytes).unwrap().updates, [mended, update().update]);
}

#[test]
fn many_small_elements_cannot_take_more_memory_than_the_limit() {
    let count = mesolith_wire::MAX_DECODED_BYTES / size_of::<v1::TaskStatus>() + 1;
    let fault = ReconcileTasksMessage::decode(&b"\x12\x06\x0a\x02\x0a\x00\x10\x01".repeat(count)).unwrap_err();
    assert!(fault.0.contains("once decoded"), "{fault}");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_read_from_damaged_bytes_is_read_again_from_its_own(changes in prop::collection::vec((0..UPDATE.len(), any::<u8>()), 0..3)) {
        let mut bytes = UPDATE.to_vec();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        if let Ok(message) = StatusUpdateMessage::decode(&bytes) {
            prop_assert_eq!(StatusUpdateMessage::decode(&message.encode()).unwrap().encode(), message.encode());
        }
    }
}
