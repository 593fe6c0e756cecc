use super::*;
use crate::protocol::{Envelope, Requests};

fn request(point: Point) -> Value {
    let Call { framework, agent, subject, .. } = call(0, point);
    let requests = Requests::new(json!({"team": "é😀\n"}).as_object().unwrap());
    let line = requests.line(&Context { id: 3, point, framework, agent }, &subject);
    assert!(line.is_ascii() && line.iter().position(|byte| *byte == b'\n') == Some(line.len() - 1));
    serde_json::from_slice(&line).unwrap()
}

fn apply(point: Point, reply: &str) -> Result<Subject, Stop> {
    let mut subject = subject_of(point);
    Envelope::open(reply.as_bytes()).map_err(Stop::Fail)?.apply(&mut subject).map(|()| subject)
}

#[test]
fn a_request_has_the_keys_of_its_point_and_an_echo_of_the_subject_changes_nothing() {
    for (point, keys) in [
        (PRE, "task"),
        (Point::ExecutorEnvironment, "environment executor"),
        (Point::TaskStatusLabels, "status"),
        (Point::AgentResources, "resources"),
        (Point::AgentAttributes, "attributes"),
        (Point::PostFetch, "id container_id directory executor"),
        (Point::AgentLost, "id"),
    ] {
        let (request, own) = (request(point), keys.split(' ').next().unwrap());
        let mut expected: Vec<_> = keys.split(' ').chain(["id", "point", "framework", "agent", "parameters"]).collect();
        expected.sort();
        expected.dedup();
        assert!(request.as_object().unwrap().keys().eq(expected), "{request}");
        assert_eq!((&request["point"], &request["parameters"]), (&json!(point.name()), &json!({"team": "é😀\n"})));
        assert_eq!(apply(point, &json!({"id": 3, own: request[own]}).to_string()), Ok(subject_of(point)));
    }
}

#[test]
fn a_reply_passes_vetoes_or_fails_and_null_is_absent() {
    assert_eq!(apply(PRE, "\u{feff}{\"id\": 3, \"task\": null, \"reject\": null}\r\n"), Ok(subject_of(PRE)));
    assert_eq!(apply(PRE, r#"{"id": 3, "reject": "no", "task": {}}"#), Err(Stop::Reject("no".into())));
    assert_eq!(apply(PRE, r#"{"id": 3, "error": "down"}"#), Err(Stop::Fail("down".into())));
}

#[test]
fn a_bad_reply_is_told_what_is_wrong() {
    let misspelt = json!({"id": 3, "task": merged(request(PRE)["task"].take(), json!({"lables": {}}))}).to_string();
    let crowded = Value::from_iter((0..65).map(|key| (key.to_string(), 0))).to_string();
    for (point, reply, fault) in [
        (PRE, r#"{"id": 3, "rejected": "no"}"#, r#"bad reply: unknown key "rejected" (did you mean "reject"?)"#),
        (PRE, &misspelt, r#"bad reply: task: lables: unknown field (did you mean "labels"?)"#),
        (PRE, r#"{"id": 3, "task": {}}"#, "required field is missing"),
        (PRE, r#"{"id": 3, "reject": true}"#, "reject: expected a string"),
        (PRE, r#"{"id": 3, "id": 3}"#, r#"the key "id" is given twice"#),
        (PRE, r#"{"id": "3"}"#, "id: expected the number"),
        (PRE, "{}", r#""id" is missing"#),
        (PRE, "[3]", "expected a JSON object"),
        (PRE, &crowded, "more than 64 keys"),
        (Point::PostFetch, r#"{"id": 3, "task": {}}"#, r#"unknown key "task": expected one of id, reject, error"#),
        (Point::AgentResources, r#"{"id": 3, "resources": "cpus:1"}"#, "resources: expected a list"),
    ] {
        let outcome = apply(point, reply);
        assert!(matches!(&outcome, Err(Stop::Fail(cause)) if cause.contains(fault)), "{reply}: {outcome:?}");
    }
}
