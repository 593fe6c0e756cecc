//! Task descriptions and records.

use mesolith_model::{Invalid, Role, Run, Runner, Task, TaskSpec};
use mesolith_wire::v1::{self, TaskState::*};
use serde_json::{Value, json};

use crate::{assert_names, message};

fn parse(fields: Value) -> Result<TaskSpec, Invalid> {
    let cpus = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}});
    let mut task = json!({"name": "n", "task_id": {"value": "t"}, "agent_id": {"value": "a"}, "resources": cpus, "command": {"value": "true"}});
    task.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    TaskSpec::parse(message(task), "f")
}

fn with_variable(variable: Value) -> Value {
    json!({"command": {"value": "true", "environment": {"variables": variable}}})
}

#[test]
fn a_task_that_could_not_run_is_refused_with_the_field() {
    let executor = |fields: Value| json!({"command": null, "executor": fields});
    let cases = [
        (json!({"resources": {"name": "cpus", "type": "SCALAR", "scalar": {"value": 0}}}), "must use some"),
        (json!({"command": null}), "'command' or an 'executor'"),
        (json!({"command": {"value": "a\0b"}}), "NUL"),
        (json!({"command": {"value": "true", "uris": {"value": " "}}}), "uris"),
        (with_variable(json!({"name": "A=B", "value": ""})), "'='"),
        (with_variable(json!({"name": "A", "type": "SECRET", "secret": {"type": "REFERENCE"}})), "a 'reference'"),
        (json!({"health_check": {}}), "health_check: 'type' must be"),
        (
            json!({"container": {"type": "MESOS", "volumes": {"mode": "RW", "container_path": "x"}}}),
            "needs one of 'host_path'",
        ),
        (json!({"limits": {"cpus": {"value": 0.5}}}), "below"),
        (json!({"limits": {"mem": {"value": 1}}}), "among the task's resources"),
        (json!({"limits": {"disk": {"value": 1}}}), "only cpus and mem"),
        (json!({"max_completion_time": {"nanoseconds": -1}}), "max_completion_time"),
        (executor(json!({"executor_id": {"value": "e"}})), "executor: 'command' is missing"),
        (executor(json!({"executor_id": {"value": "e"}, "type": "DEFAULT"})), "CUSTOM"),
        (executor(json!({"executor_id": {"value": "e"}, "framework_id": {"value": "g"}})), "framework_id"),
    ];
    cases.into_iter().for_each(|(fields, cause)| assert_names(parse(fields), cause));
}

#[test]
fn a_secret_reaches_the_environment_and_no_debug_output() {
    let secret = json!({"name": "A", "type": "SECRET", "secret": {"type": "VALUE", "value": {"data": "aHVudGVyMg=="}}});
    let spec = parse(with_variable(secret)).unwrap();
    assert!(
        matches!(&spec.runner, Runner::Command(program) if program.environment == [("A".into(), "hunter2".into())])
    );
    assert!(!format!("{spec:?}").contains("hunter2"));
}

#[test]
fn a_record_keeps_a_bounded_history_and_its_first_end() {
    let spec = parse(json!({"labels": {"labels": {"key": "k"}}, "limits": {"cpus": {"value": "Infinity"}}})).unwrap();
    let mut task = Task::new(&spec, Run(1), "f".parse().unwrap(), "a".parse().unwrap(), Role::parse("dev").unwrap());
    let status =
        |state: v1::TaskState| v1::TaskStatus { state: state.into(), data: Some(vec![0; 100]), ..Default::default() };
    [TaskStarting, TaskRunning, TaskRunning].into_iter().for_each(|state| task.remember(&status(state)));
    assert_eq!(
        task.statuses().map(|own| (own.state(), own.data)).collect::<Vec<_>>(),
        [(TaskStarting, None), (TaskRunning, None)]
    );

    [TaskStarting, TaskRunning].repeat(100).into_iter().for_each(|state| task.remember(&status(state)));
    assert_eq!((task.statuses().count(), task.advance(TaskFailed), task.advance(TaskFinished)), (32, true, false));
    assert_eq!(Task::from_wire(task.to_wire(), Run(1)).as_ref(), Ok(&task));
}
