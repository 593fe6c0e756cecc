//! What is checked in protobuf input, and the one way in which output differs from prost's.

use std::fmt::Debug;

use super::{nested, read, varint};
use crate::v1::health_check::HttpCheckInfo;
use crate::v1::quota::QuotaConfig;
use crate::v1::scheduler::Call;
use crate::v1::{CapabilityInfo, TaskId, TaskStatus};
use crate::{Encoding, Wire, json};

#[track_caller]
fn refusal<M: Wire + Debug>(bytes: &[u8]) -> String {
    let error = Encoding::Protobuf.decode::<M>(bytes).unwrap_err();
    let mut out = Vec::new();
    assert_eq!(json::transcode(M::schema(), bytes, &mut out), Err(error.clone()));
    assert_eq!(out, b"");
    error.to_string()
}

fn transcoded<M: Wire>(bytes: &[u8]) -> String {
    let mut out = Vec::new();
    json::transcode(M::schema(), bytes, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_missing_required_field_is_named_with_its_path() {
    let subscribe = nested(3, &nested(1, &nested(2, b"name")));
    assert_eq!(refusal::<Call>(&subscribe), "subscribe.framework_info.user: required field is missing");
    let decline = nested(5, &[nested(1, &nested(1, b"o")), nested(2, b""), nested(1, b"")].concat());
    assert_eq!(refusal::<Call>(&decline), "decline.offer_ids[1].value: required field is missing");
    let limits = nested(3, &[nested(1, b"cpus"), nested(2, b"")].concat());
    assert_eq!(refusal::<QuotaConfig>(&limits), r#"limits["cpus"].value: required field is missing"#);
}

#[test]
fn malformed_bytes_are_refused_with_their_cause() {
    for (bytes, error) in [
        (&varint(1, 7)[..], "value: expected wire type length-delimited, found varint"),
        (&nested(1, b"a\xff"), "value: invalid UTF-8 at byte 1"),
        (b"\x0a\x05ab", "value: invalid protobuf: the input ends inside a value"),
        (b"\x00", "invalid protobuf: a field number is out of range"),
        (b"\x13", "invalid protobuf: groups are not supported"),
        (b"\x17", "invalid protobuf: a wire type is unknown"),
        (&[0xff; 11], "invalid protobuf: a varint has more than 64 bits"),
    ] {
        assert_eq!(refusal::<TaskId>(bytes), error);
    }
}

#[test]
fn a_malformed_map_entry_is_refused() {
    assert_eq!(refusal::<QuotaConfig>(&nested(3, &nested(1, b"\xff"))), "limits: invalid UTF-8 at byte 0");
    assert_eq!(
        refusal::<QuotaConfig>(&nested(3, &nested(2, b"").repeat(2))),
        "limits: invalid protobuf: a map entry has two keys or two values"
    );
}

#[test]
fn unknown_fields_are_dropped_in_silence() {
    let bytes = [varint(9, 1), nested(1, b"t"), nested(900, b"\xff"), b"\x15abcd".to_vec()].concat();
    let decoded = Encoding::Protobuf.decode::<TaskId>(&bytes).unwrap();
    assert_eq!((decoded.message.value.as_str(), decoded.ignored.len()), ("t", 0));
}

#[test]
fn an_unknown_number_in_a_required_enum_is_refused() {
    assert_eq!(refusal::<TaskStatus>(&varint(2, 99)), "state: unknown enum number 99");
}

#[test]
fn an_unknown_number_in_an_optional_enum_is_unset_and_reported() {
    let bytes = nested(4, &nested(2, &varint(1, 99)));
    let decoded = Encoding::Protobuf.decode::<Call>(&bytes).unwrap();
    assert_eq!(decoded.message.accept.unwrap().operations[0].r#type, None);
    assert_eq!(decoded.ignored[0].to_string(), r#"accept.operations[0].type: unknown enum value "99""#);
    assert_eq!(transcoded::<Call>(&bytes), r#"{"accept":{"operations":[{}]}}"#);
}

#[test]
fn lists_of_numbers_may_be_packed() {
    let bytes = [nested(4, &[1, 2]), varint(1, 80), nested(4, &[]), varint(4, 3)].concat();
    assert_eq!(Encoding::Protobuf.decode::<HttpCheckInfo>(&bytes).unwrap().message.statuses, [1, 2, 3]);
    assert_eq!(transcoded::<HttpCheckInfo>(&bytes), r#"{"port":80,"statuses":[1,2,3],"protocol":"IPv4"}"#);
    assert_eq!(Encoding::Protobuf.decode::<CapabilityInfo>(&nested(1, &[7, 0])).unwrap().message.capabilities, [0]);
    assert!(refusal::<HttpCheckInfo>(&nested(4, &[0x80])).starts_with("statuses: invalid protobuf"));
}

#[test]
fn a_map_value_of_zero_is_written_out_but_may_be_absent_in_input() {
    let json = r#"{"role":"r","limits":{"gpus":{"value":0.0}}}"#;
    let config = |value: &[u8]| [nested(1, b"r"), nested(3, &[&nested(1, b"gpus"), value].concat())].concat();
    let message = read::<QuotaConfig>(json);
    assert_eq!(Encoding::Protobuf.encode(&message), config(&nested(2, b"\x09\0\0\0\0\0\0\0\0")));
    assert_eq!(Encoding::Protobuf.decode::<QuotaConfig>(&config(b"")).unwrap().message, message);
    assert_eq!(transcoded::<QuotaConfig>(&config(b"")), json);
}
