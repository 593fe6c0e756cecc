//! The exact text that messages become.

use super::read;
use crate::json::{AsJson, Member, members, to_string, write};
use crate::v1::value::{Range, Scalar};
use crate::v1::{CommandInfo, Credential, Filters, FrameworkInfo, Resource, Secret, TaskId, TaskStatus, Uuid};
use crate::v1::{environment, quota, scheduler, secret};
use crate::{Encoding, Wire};

#[test]
fn each_encoding_has_its_media_type() {
    assert_eq!(Encoding::Json.media_type(), "application/json");
    assert_eq!(Encoding::Protobuf.media_type(), "application/x-protobuf");
}

#[test]
fn lists_maps_and_enums_are_written_compactly() {
    let config = r#"{"role":"r","guarantees":{"cpus":{"value":1.5},"gpus":{"value":0.0}},"limits":{"":{"value":2.0}}}"#;
    assert_eq!(to_string(&read::<quota::QuotaConfig>(config)), config);
    let call = r#"{"type":"REVIVE","revive":{"roles":["a","b"]},"suppress":{}}"#;
    assert_eq!(to_string(&read::<scheduler::Call>(call)), call);
}

#[test]
fn an_unset_field_is_written_with_its_explicit_default() {
    assert_eq!(to_string(&Filters::default()), r#"{"refuse_seconds":5.0}"#);
    assert_eq!(to_string(&CommandInfo::default()), r#"{"shell":true}"#);
    assert_eq!(to_string(&CommandInfo { shell: Some(false), ..Default::default() }), r#"{"shell":false}"#);
    assert_eq!(to_string(&environment::Variable::default()), r#"{"name":"","type":"VALUE"}"#);
}

#[test]
fn a_deprecated_field_is_written_only_when_set() {
    let info = r#"{"user":"","name":"","failover_timeout":0.0,"checkpoint":false}"#;
    assert_eq!(to_string(&FrameworkInfo::default()), info);
    assert_eq!(to_string(&Resource::default()), r#"{"name":"","type":"SCALAR"}"#);
    assert!(to_string(&Resource { role: Some("*".into()), ..Default::default() }).contains(r#""role":"*""#));
}

#[test]
fn integers_are_bare_and_doubles_are_always_valid_json() {
    assert_eq!(to_string(&Range { begin: 0, end: u64::MAX }), r#"{"begin":0,"end":18446744073709551615}"#);
    for (value, text) in [(4.0, "4.0"), (0.1, "0.1"), (f64::INFINITY, r#""Infinity""#), (f64::NAN, r#""NaN""#)] {
        let json = to_string(&Scalar { value });
        assert_eq!(json, format!(r#"{{"value":{text}}}"#));
        assert_eq!(read::<Scalar>(&json).value.to_bits(), value.to_bits());
    }
}

#[test]
fn text_is_escaped_to_one_line_of_ascii() {
    let id = TaskId { value: "a\"\\\n\t\r\0é😀,".into() };
    assert_eq!(to_string(&id), r#"{"value":"a\"\\\n\t\r\u0000\u00e9\ud83d\ude00,"}"#);
}

#[test]
fn bytes_are_padded_standard_base64() {
    assert_eq!(to_string(&Uuid { value: b"hi>?".into() }), r#"{"value":"aGk+Pw=="}"#);
}

#[test]
fn an_unknown_enum_number_is_written_as_unset() {
    let variable = environment::Variable { r#type: Some(99), ..Default::default() };
    assert_eq!(to_string(&variable), r#"{"name":"","type":"VALUE"}"#);
    let status = TaskStatus { state: 99, reason: Some(-1), ..Default::default() };
    assert_eq!(to_string(&status), r#"{"task_id":{"value":""}}"#);
}

#[test]
fn writing_appends_to_what_is_there() {
    let mut out = b"[1,".to_vec();
    write(&scheduler::Call::default(), &mut out);
    assert_eq!(out, b"[1,{}");
}

#[test]
fn a_message_embeds_in_serde_json_output() {
    let filters = Filters::default();
    assert_eq!(serde_json::to_string(&[AsJson(&filters)]).unwrap(), r#"[{"refuse_seconds":5.0}]"#);
    assert_eq!(serde_json::json!({"f": AsJson(&filters)})["f"]["refuse_seconds"], 5.0);
}

#[test]
fn debug_output_hides_secrets() {
    let credential = Credential { principal: "ops".into(), secret: Some("hunter2".into()) };
    assert_eq!(format!("{credential:?}"), r#"Credential { principal: "ops", secret: Some(<redacted>) }"#);
    let secret = Secret { value: Some(secret::Value { data: b"hunter2".into() }), ..Default::default() };
    assert!(format!("{secret:?}").contains("Value { data: <redacted> }"));
}

#[test]
fn the_members_of_an_encoded_message_are_written_one_by_one_without_unknown_enum_numbers() {
    let json = r#"{"task_id":{"value":"é"},"state":"TASK_RUNNING","labels":{"labels":[{"key":"a"},{"key":"b"}]}}"#;
    let bytes = Encoding::Protobuf.encode(&TaskStatus { reason: Some(9999), ..read(json) });
    let text = |member: &Member<'_>| {
        let mut out = format!("{}=", member.name()).into_bytes();
        member.write(&mut out);
        String::from_utf8(out).unwrap()
    };
    let all: Vec<_> = members(TaskStatus::schema(), &bytes).collect();
    assert_eq!(all.len(), 3);
    assert_eq!([text(&all[0]), text(&all[1])], [r#"task_id={"value":"\u00e9"}"#, r#"state="TASK_RUNNING""#]);
    assert_eq!(all[1].members().count(), 0);
    let labels: Vec<_> = all[2].members().map(|label| text(&label)).collect();
    assert_eq!(labels, [r#"labels={"key":"a"}"#, r#"labels={"key":"b"}"#]);
}
