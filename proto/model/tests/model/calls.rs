//! The calls of schedulers and executors.

use std::time::Duration;

use mesolith_model::{
    CallError, executor,
    scheduler::{Call, Request},
};
use serde_json::{Value, json};

use crate::{assert_names, message};

fn call(kind: &str, payload: Value) -> Result<Request, CallError> {
    Request::parse(message(json!({"type": kind, "framework_id": {"value": "f"}, kind.to_lowercase(): payload})))
}

#[test]
fn an_incomplete_call_is_refused_with_what_it_lacks() {
    assert_names(call("KILL", Value::Null), "needs the field 'kill'");
    assert_names(call("DANCE", json!({})), "'type'");
    assert_names(call("SUBSCRIBE", json!({"framework_info": {"user": "", "name": ""}})), "must be the same");
    assert_names(
        call("ACKNOWLEDGE", json!({"agent_id": {"value": "a"}, "task_id": {"value": "t"}, "uuid": "AAAA"})),
        "16 bytes",
    );
    assert_names(Request::parse(message(json!({"type": "REVIVE"}))), "'framework_id'");
    assert!(matches!(call("UNKNOWN", json!({})), Err(CallError::Unsupported(_))));
}

#[test]
fn a_refusal_is_five_seconds_unless_it_is_a_sensible_number_and_at_most_a_year() {
    for (given, seconds) in
        [(Value::Null, 5), (json!(-1), 5), (json!("NaN"), 5), (json!(0), 0), (json!("Infinity"), 31_536_000)]
    {
        let expected = Call::Decline { offers: Vec::new(), refusal: Duration::from_secs(seconds) };
        assert_eq!(
            call("DECLINE", json!({"filters": {"refuse_seconds": given}})),
            Ok(Request::Call { framework: "f".into(), call: expected })
        );
    }
}

#[test]
fn a_faulty_framework_is_refused_on_its_stream() {
    let cases = [
        (json!({"roles": ["dev"]}), "MULTI_ROLE"),
        (json!({"role": "dev", "capabilities": {"type": "MULTI_ROLE"}}), "not 'role'"),
        (json!({"roles": ["dev", "dev"], "capabilities": {"type": "MULTI_ROLE"}}), "twice"),
        (json!({"failover_timeout": 1e30}), "failover_timeout"),
        (
            json!({"offer_filters": {"*": {"min_allocatable_resources": {"quantities": {"quantities": {"cpus": {"value": -1}}}}}}}),
            "offer_filters",
        ),
    ];
    for (mut info, cause) in cases {
        (info["user"], info["name"], info["id"]) = (json!(""), json!(""), json!({"value": "f"}));
        let Ok(Request::Subscribe(subscription)) = call("SUBSCRIBE", json!({"framework_info": info})) else {
            panic!("{cause}")
        };
        assert_names(subscription, cause);
    }
}

#[test]
fn an_executor_cannot_send_an_update_that_is_not_its_to_send() {
    let cases = [
        ("uuid", Value::Null),
        ("source", json!("SOURCE_AGENT")),
        ("state", json!("TASK_STAGING")),
        ("executor_id", json!({"value": "x"})),
    ];
    for (field, value) in cases {
        let mut status = json!({"task_id": {"value": "t"}, "state": "TASK_RUNNING", "source": "SOURCE_EXECUTOR", "uuid": "AAAAAAAAAAAAAAAAAAAAAA=="});
        status[field] = value;
        let call = json!({"type": "UPDATE", "framework_id": {"value": "f"}, "executor_id": {"value": "e"}, "update": {"status": status}});
        assert_names(executor::Request::parse(message(call)), if field == "state" { "TASK_STAGING" } else { field });
    }
}
