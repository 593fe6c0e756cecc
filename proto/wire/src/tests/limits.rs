//! The bounds on depth and on decoded size.

use super::{nested, read, refusal};
use crate::v1::scheduler::{Call, call};
use crate::v1::{ContainerId, TaskId, Uuid, quota, value};
use crate::{Encoding, MAX_DEPTH, Wire};

const TOO_DEEP: &str = "nested deeper than the limit of 64 levels";

#[test]
fn a_container_id_nests_up_to_the_limit_in_both_encodings() {
    let chain = |levels| {
        let child = |parent| ContainerId { value: "c".into(), parent: Some(Box::new(parent)) };
        (1..levels).fold(ContainerId::default(), |parent, _| child(parent))
    };
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let decode = |levels| encoding.decode::<ContainerId>(&encoding.encode(&chain(levels)));
        assert_eq!(decode(MAX_DEPTH).unwrap().message, chain(MAX_DEPTH));
        let error = decode(MAX_DEPTH + 1).unwrap_err();
        assert!(error.to_string().ends_with(TOO_DEEP) && error.path().len() <= 256 && !error.is_too_large());
    }
}

#[test]
fn an_ignored_field_nests_up_to_the_same_limit() {
    read::<Call>(&format!(r#"{{"x":{}{}}}"#, "[".repeat(MAX_DEPTH - 1), "]".repeat(MAX_DEPTH - 1)));
    assert_eq!(refusal::<Call>(&format!(r#"{{"x":{}"#, "[".repeat(MAX_DEPTH))), format!("x: {TOO_DEEP}"));
    assert_eq!(refusal::<Call>(&r#"{"x":"#.repeat(100_000)), format!("x: {TOO_DEEP}"));
}

#[test]
fn a_flood_of_empty_messages_is_refused_as_too_large() {
    let json = format!(r#"{{"operations":[{}{{}}]}}"#, "{},".repeat(5 << 20));
    let protobuf = nested(2, b"").repeat(8 << 20);
    for (encoding, bytes) in [(Encoding::Json, json.as_bytes()), (Encoding::Protobuf, &protobuf)] {
        let error = encoding.decode::<call::Accept>(bytes).map(drop).unwrap_err();
        assert!(error.is_too_large());
        assert_eq!(error.to_string(), "operations: the message would take more than 256 MiB once decoded");
    }
}

#[track_caller]
fn assert_needs_between<M: Wire>(message: &M, least: usize, most: usize) {
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let decode = |limit| encoding.decode_within::<M>(&encoding.encode(message), limit).map(drop);
        let error = decode(least).unwrap_err();
        assert!(error.is_too_large() && error.to_string().contains(&format!("more than {least} bytes")));
        assert_eq!(decode(most), Ok(()));
    }
}

#[test]
fn text_bytes_lists_and_maps_all_count_toward_a_callers_own_limit() {
    assert_needs_between(&TaskId { value: "x".repeat(3000) }, 3000, 3100);
    assert_needs_between(&Uuid { value: vec![0; 3000] }, 3000, 3100);
    let slots = 1024 * size_of::<String>();
    assert_needs_between(&call::Revive { roles: vec![String::new(); 1000] }, slots, slots + 100);
    let limits = (0..1000).map(|n| (n.to_string(), value::Scalar::default())).collect();
    assert_needs_between(&quota::QuotaConfig { limits, ..Default::default() }, 32_000, 80_000);
}
