//! What the dispatcher takes from a hook's result.

use super::{dispatch::Bench, *};

const ON_AGENT: Point = Point::PreAgentLaunchTask;

fn outcome(point: Point, before: Subject, after: Subject) -> Outcome {
    let mut bench = Bench::new(&[json!({"name": "h", "on_failure": "ignore"})], point.daemon());
    bench.call([Call { subject: before, ..call(0, point) }]);
    bench.reply(Ok(Some(after)));
    bench.outcome()
}

#[track_caller]
fn assert_invalid(outcome: Outcome, start: &str) {
    assert!(
        matches!(&outcome, Outcome::Invalid { hook, fault } if hook == "h" && fault.starts_with(start)),
        "{outcome:?}"
    );
}

#[test]
fn ids_and_the_kind_of_task_stay_and_the_result_must_be_a_valid_task() {
    let (command, custom) = (json!({}), on_executor(json!({})));
    for (before, after, fault) in [
        (&command, json!({"task_id": {"value": "u"}}), r#"task_id: a hook cannot change it from "t" to "u""#),
        (&command, json!({"agent_id": {"value": "b"}}), "agent_id: "),
        (&custom, on_executor(json!({"executor_id": {"value": "x"}})), "executor.executor_id: "),
        (&command, custom.clone(), "a hook cannot switch"),
        (&custom, command.clone(), "a hook cannot switch"),
        (&command, json!({"command": {}}), "command: 'value' is missing"),
    ] {
        for point in [PRE, ON_AGENT] {
            assert_invalid(outcome(point, task(before.clone()), task(after.clone())), fault);
        }
    }
    assert_invalid(outcome(PRE, task(command), Subject::Agent), "the result is not a subject of");
}

#[test]
fn resources_and_the_executor_may_change_on_the_master_alone() {
    let more = json!({"resources": scalars(&[("cpus", 2.0)])});
    for (before, after, fault) in [
        (json!({}), more.clone(), "resources: "),
        (on_executor(json!({})), on_executor(more), "executor.resources: "),
        (on_executor(json!({})), on_executor(json!({"name": "n"})), "executor: "),
    ] {
        assert_eq!(outcome(PRE, task(before.clone()), task(after.clone())), changed(task(after.clone()), &["h"]));
        assert_invalid(outcome(ON_AGENT, task(before), task(after)), fault);
    }
    let mut moved = scalars(&[("cpus", 1.0), ("mem", 32.0)]);
    moved[0]["allocation_info"] = json!({"role": "other"});
    assert_invalid(outcome(ON_AGENT, task(json!({})), task(json!({"resources": moved}))), "resources: ");
}

#[test]
fn another_spelling_of_the_same_resources_or_executor_is_no_change() {
    let reordered = json!({"resources": scalars(&[("mem", 32.0), ("cpus", 0.5), ("cpus", 0.5)])});
    assert_eq!(outcome(ON_AGENT, task(json!({})), task(reordered)), unchanged());
    let spelt_out = on_executor(json!({"command": {"value": "./e", "shell": true}}));
    for point in [PRE, ON_AGENT] {
        assert_eq!(outcome(point, task(on_executor(json!({}))), task(spelt_out.clone())), unchanged());
    }
}

#[test]
fn new_variables_are_checked_and_an_executors_may_change_on_the_master_alone() {
    let with =
        |name: &str| json!({"command": {"value": "./e", "environment": {"variables": [{"name": name, "value": "x"}]}}});
    let (plain, custom) = (json!({"command": {"value": "./e"}}), on_executor(json!({})));
    for point in [PRE, ON_AGENT] {
        assert_eq!(outcome(point, task(plain.clone()), task(with("A"))), changed(task(with("A")), &["h"]));
        assert_invalid(outcome(point, task(plain.clone()), task(with("A="))), "command: environment");
    }
    let after = task(on_executor(with("A")));
    assert_eq!(outcome(PRE, task(custom.clone()), after.clone()), changed(after.clone(), &["h"]));
    assert_invalid(outcome(ON_AGENT, task(custom.clone()), after), "executor: ");
    assert_invalid(outcome(PRE, task(custom), task(on_executor(with("A=")))), "executor: command: environment");
}

#[test]
fn a_member_of_a_group_is_checked_as_one() {
    let pod = json!({"executor": {"type": "DEFAULT", "executor_id": {"value": "pod"}}});
    let with = |fields| task(merged(pod.clone(), fields));
    for point in [PRE, ON_AGENT] {
        let after = with(json!({"command": {"value": "false"}}));
        assert_eq!(outcome(point, with(json!({})), after.clone()), changed(after, &["h"]));
        assert_invalid(outcome(point, with(json!({})), with(json!({"command": null}))), "a task of the DEFAULT");
    }
}

#[test]
fn a_fault_that_the_task_had_before_is_not_blamed_on_the_hook() {
    let after = task(merged(json!({"resources": []}), labels(&["k"])));
    assert_eq!(outcome(PRE, task(json!({"resources": []})), after.clone()), changed(after, &["h"]));
}

#[test]
fn of_a_launched_task_and_of_a_status_only_the_labels_are_taken() {
    let wild = json!({"task_id": {"value": "u"}, "state": "TASK_FAILED"});
    assert_eq!(outcome(POST, task(json!({})), task(wild.clone())), unchanged());
    let labelled = merged(wild, labels(&["k"]));
    assert_eq!(outcome(POST, task(json!({})), task(labelled.clone())), changed(task(labels(&["k"])), &["h"]));
    let (point, status) = (Point::TaskStatusLabels, |fields| Subject::Status(Box::new(message(fields))));
    let expected = status(merged(json!({"task_id": {"value": "t"}, "state": "TASK_RUNNING"}), labels(&["k"])));
    assert_eq!(outcome(point, subject_of(point), status(labelled)), changed(expected, &["h"]));
}

#[test]
fn variables_resources_and_attributes_are_checked() {
    let environment = message(json!({"variables": [{"name": "A=B", "value": ""}]}));
    for (point, after, fault) in [
        (Point::ExecutorEnvironment, Subject::Environment { executor: Box::default(), environment }, "environment: "),
        (Point::AgentResources, Subject::Resources(vec![message(scalars(&[("cpus", -1.0)])[0].take())]), "resources: "),
        (Point::AgentAttributes, Subject::Attributes(vec![Default::default()]), "the attribute"),
    ] {
        assert_invalid(outcome(point, subject_of(point), after), fault);
    }
}

#[test]
fn a_secret_variable_reaches_the_agent_as_a_value() {
    let (point, secret) = (Point::ExecutorEnvironment, json!({"type": "VALUE", "value": {"data": "eA=="}}));
    let with = |variable: Value| Subject::Environment {
        executor: Box::default(),
        environment: message(json!({"variables": [variable]})),
    };
    let outcome = outcome(
        point,
        with(json!({"name": "B", "value": ""})),
        with(json!({"name": "A", "type": "SECRET", "secret": secret})),
    );
    assert_eq!(outcome, changed(with(json!({"name": "A", "value": "x"})), &["h"]));
}
