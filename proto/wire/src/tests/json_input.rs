//! What the JSON reader takes, and how it refuses the rest.

use super::{read, refusal};
use crate::v1::scheduler::{Call, attribute_constraint::Selector, call};
use crate::v1::value::{Range, Scalar};
use crate::v1::{Address, CommandInfo, DurationInfo, FrameworkInfo, TaskStatus, Uuid, check_info, master, quota};
use crate::{Duration, Encoding};

#[test]
fn null_means_unset_in_a_field_a_list_and_a_map() {
    let json = r#"{"user":"u","name":"n","id":null,"roles":[null,"a"],"capabilities":null,"offer_filters":{"a":null}}"#;
    let expected = FrameworkInfo { user: "u".into(), name: "n".into(), roles: vec!["a".into()], ..Default::default() };
    assert_eq!(read::<FrameworkInfo>(json), expected);
}

#[test]
fn a_bare_value_is_a_list_of_one() {
    assert_eq!(read::<call::Revive>(r#"{"roles":"a"}"#).roles, ["a"]);
    assert_eq!(read::<call::Decline>(r#"{"offer_ids":{"value":"o"}}"#).offer_ids[0].value, "o");
}

#[test]
fn numbers_and_booleans_may_be_strings() {
    let range = read::<Range>(r#"{"begin":"1e3","end":"18446744073709551615"}"#);
    assert_eq!(range, Range { begin: 1000, end: u64::MAX });
    assert_eq!(read::<CommandInfo>(r#"{"shell":"false"}"#).shell, Some(false));
    assert_eq!(read::<CommandInfo>(r#"{"shell":"true"}"#).shell, Some(true));
    for (text, value) in [("2", 2.0), (r#""0.5""#, 0.5), (r#""-Infinity""#, f64::NEG_INFINITY)] {
        assert_eq!(read::<Scalar>(&format!(r#"{{"value":{text}}}"#)).value, value);
    }
}

#[test]
fn integers_take_whole_doubles_and_keep_all_their_bits() {
    assert_eq!(read::<Range>(r#"{"begin":1.0,"end":18446744073709551615}"#), Range { begin: 1, end: u64::MAX });
    assert_eq!(read::<DurationInfo>(r#"{"nanoseconds":-9223372036854775808}"#).nanoseconds, i64::MIN);
    assert_eq!(read::<DurationInfo>(r#"{"nanoseconds":1e18}"#).nanoseconds, 10_i64.pow(18));
}

#[test]
fn integers_refuse_fractions_and_values_out_of_range() {
    assert_eq!(refusal::<Address>(r#"{"port":1.5}"#), "port: expected an integer, found the number 1.5");
    assert_eq!(
        refusal::<check_info::Tcp>(r#"{"port":-1}"#),
        "port: expected an integer from 0 to 4294967295, found the number -1"
    );
    for error in [
        refusal::<Address>(r#"{"port":2147483648}"#),
        refusal::<Range>(r#"{"begin":18446744073709551616}"#),
        refusal::<Range>(r#"{"begin":1e300}"#),
        refusal::<DurationInfo>(r#"{"nanoseconds":-9223372036854775809}"#),
        refusal::<DurationInfo>(r#"{"nanoseconds":"9223372036854775808"}"#),
    ] {
        assert!(error.contains("expected an integer from"), "{error}");
    }
}

#[test]
fn a_value_of_the_wrong_type_is_named_with_its_path() {
    for (json, error) in [
        (r#"{"kill":{"task_id":{"value":7}}}"#, "kill.task_id.value: expected a string, found the number 7"),
        (r#"{"kill":{"task_id":"t"}}"#, r#"kill.task_id: expected an object, found the string "t""#),
        (r#"{"kill":[]}"#, "kill: expected an object, found an array"),
        (r#"{"type":6}"#, "type: expected an enum name, found the number 6"),
        (r#"{"revive":{"roles":["a",["b"]]}}"#, "revive.roles[1]: expected a string, found an array"),
        (r#"{"revive":{"roles":{}}}"#, "revive.roles: expected a string, found an object"),
        (r#"{"message":{"data":true}}"#, "message.data: expected a base64 string, found true"),
        ("[]", "expected an object, found an array"),
        ("null", "expected an object, found null"),
    ] {
        assert_eq!(refusal::<Call>(json), error);
    }
    assert_eq!(refusal::<CommandInfo>(r#"{"shell":1}"#), "shell: expected true or false, found the number 1");
    assert_eq!(refusal::<quota::QuotaConfig>(r#"{"limits":[]}"#), "limits: expected an object, found an array");
    assert_eq!(
        refusal::<quota::QuotaConfig>(r#"{"limits":{"cpus":{"value":"inf"}}}"#),
        r#"limits["cpus"].value: expected a number, found the string "inf""#
    );
}

#[test]
fn a_missing_required_field_is_named_with_its_path() {
    for info in [r#"{"name":"n"}"#, r#"{"name":"n","user":null}"#] {
        let error = refusal::<Call>(&format!(r#"{{"subscribe":{{"framework_info":{info}}}}}"#));
        assert_eq!(error, "subscribe.framework_info.user: required field is missing");
    }
    let error = Encoding::Json.decode::<Call>(br#"{"kill":{"taskId":{"value":"t"}}}"#).unwrap_err();
    assert_eq!(error.to_string(), r#"kill.task_id: required field is missing (found "taskId" instead)"#);
    assert_eq!((error.path(), error.is_too_large()), ("kill.task_id", false));
}

#[test]
fn an_unknown_name_in_a_required_enum_is_refused() {
    assert_eq!(
        refusal::<TaskStatus>(r#"{"state":"TASK_RUNING"}"#),
        r#"state: unknown enum value "TASK_RUNING" (did you mean "TASK_RUNNING"?)"#
    );
}

#[test]
fn base64_may_lack_padding_and_hold_whitespace() {
    for text in ["aGk+Pw==", "aGk+Pw", "aGk+Pw=", r" aGk+\nPw==\r\n"] {
        assert_eq!(read::<Uuid>(&format!(r#"{{"value":"{text}"}}"#)).value, b"hi>?");
    }
    assert_eq!(refusal::<Uuid>(r#"{"value":"aGk-"}"#), "value: invalid base64: '-' at byte 3");
    assert_eq!(refusal::<Uuid>(r#"{"value":"aGk+P"}"#), "value: invalid base64: its last group has only one character");
}

#[test]
fn a_duration_is_an_ordinary_message() {
    let drain = read::<master::call::DrainAgent>(r#"{"agent_id":{"value":"a"},"max_grace_period":{"seconds":600}}"#);
    assert_eq!(drain.max_grace_period, Some(Duration { seconds: 600, nanos: 0 }));
}

#[test]
fn a_key_that_appears_twice_is_refused() {
    assert_eq!(refusal::<Call>(r#"{"revive":{},"r\u0065vive":{}}"#), "revive: the key appears twice");
    assert_eq!(
        refusal::<quota::QuotaConfig>(r#"{"limits":{"a":{"value":1},"a":null}}"#),
        r#"limits["a"]: the key appears twice"#
    );
}

#[test]
fn two_members_of_a_oneof_are_refused() {
    assert_eq!(
        refusal::<Selector>(r#"{"pseudoattribute_type":"ZONE","attribute_name":"rack"}"#),
        r#"attribute_name: cannot be set together with "pseudoattribute_type""#
    );
    assert!(read::<Selector>(r#"{"pseudoattribute_type":null,"attribute_name":"rack"}"#).selector.is_some());
}

#[test]
fn a_byte_order_mark_and_outer_whitespace_are_skipped() {
    assert_eq!(read::<Call>("\u{feff} {}\r\n"), Call::default());
}

#[test]
fn a_syntax_error_has_a_path_and_a_position() {
    assert_eq!(refusal::<Call>("{} x"), "invalid JSON: trailing characters at line 1 column 4");
    assert_eq!(refusal::<Call>(""), "invalid JSON: EOF while parsing a value at line 1 column 0");
    assert_eq!(
        refusal::<Call>(r#"{"kill":{"task_id":?"#),
        "kill.task_id: invalid JSON: expected value at line 1 column 20"
    );
    let error = Encoding::Json.decode::<Call>(b"{\"revive\":{\"roles\":\"\xff\"}}").unwrap_err();
    assert_eq!(error.path(), "revive.roles");
}

#[test]
fn a_quoted_value_is_cut_short_and_escaped() {
    let error = refusal::<Address>(&format!(r#"{{"port":"\n{}"}}"#, "é".repeat(1000)));
    assert_eq!(error, format!(r#"port: expected an integer, found the string "\n{}...""#, "é".repeat(31)));
}
