//! What is reported of input that was ignored.

use crate::json::from_slice;
use crate::v1::scheduler::Call;
use crate::v1::{CapabilityInfo, capability_info};

fn ignored(json: &str) -> Vec<String> {
    from_slice::<Call>(json.as_bytes()).unwrap().ignored.iter().map(ToString::to_string).collect()
}

#[test]
fn one_mistake_in_every_task_is_reported_once_with_its_first_path() {
    let task = r#"{"name":"n","task_id":{"value":"t"},"agent_id":{"value":"a"},"helth_check":{"a":[1,-1,0.5,true]}}"#;
    assert_eq!(
        ignored(&format!(r#"{{"accept":{{"operations":[{{"launch":{{"task_infos":[{task},{task}]}}}}]}}}}"#)),
        [r#"accept.operations[0].launch.task_infos[0].helth_check: unknown field (did you mean "health_check"?)"#]
    );
}

#[test]
fn only_a_close_name_is_suggested() {
    let suggestion = |key: &str| {
        let json = format!(r#"{{"request":{{"requests":{{"{key}":1}}}}}}"#);
        from_slice::<Call>(json.as_bytes()).unwrap().ignored[0].suggestion
    };
    for key in ["agentId", "AGENT_ID", "slave_id", "agnet_id"] {
        assert_eq!(suggestion(key), Some("agent_id"));
    }
    for key in ["", "id", "credentials"] {
        assert_eq!(suggestion(key), None);
    }
}

#[test]
fn an_unknown_key_with_a_null_value_is_not_reported() {
    assert_eq!(ignored(r#"{"a":null,"b":[null]}"#), ["b: unknown field"]);
}

#[test]
fn an_unknown_optional_enum_name_is_unset_and_reported() {
    let decoded = from_slice::<Call>(br#"{"type":"subscribe"}"#).unwrap();
    assert_eq!((decoded.message.r#type, decoded.ignored[0].enum_name.as_deref()), (None, Some("subscribe")));
    assert_eq!(decoded.ignored[0].to_string(), r#"type: unknown enum value "subscribe" (did you mean "SUBSCRIBE"?)"#);
}

#[test]
fn an_unknown_enum_name_in_a_list_is_left_out() {
    let decoded = from_slice::<CapabilityInfo>(br#"{"capabilities":["FLY","CHOWN"]}"#).unwrap();
    assert_eq!(decoded.message.capabilities, [capability_info::Capability::Chown as i32]);
    assert_eq!(decoded.ignored[0].path, "capabilities[0]");
}

#[test]
fn at_most_eight_are_kept_and_each_is_short() {
    let members: Vec<_> = (0..100).map(|n| format!(r#""{}\n{}":1"#, n / 2, "x".repeat(999))).collect();
    let mut reports = ignored(&format!("{{{}}}", members.join(",")));
    reports.dedup();
    assert_eq!(reports.len(), 8);
    assert!(reports.iter().all(|report| report.len() < 100 && !report.contains('\n')));
}
