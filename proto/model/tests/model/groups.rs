//! Task groups.

use mesolith_model::{GroupSpec, Invalid, Runner};
use serde_json::{Value, json};

use crate::{assert_names, message};

fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
    base
}

fn resources(amounts: &[(&str, f64)]) -> Value {
    amounts.iter().map(|(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}})).collect()
}

fn parse(executor: Value, second: Value) -> Result<GroupSpec, Invalid> {
    let task = |id| json!({"name": "n", "task_id": {"value": id}, "agent_id": {"value": "a"}, "resources": resources(&[("cpus", 1.0)]), "command": {"value": "true"}});
    let own = resources(&[("cpus", 0.1), ("mem", 32.0), ("disk", 1.0)]);
    let executor = with(json!({"type": "DEFAULT", "executor_id": {"value": "pod"}, "resources": own}), executor);
    let tasks = [task("a"), with(task("b"), second)];
    GroupSpec::parse(message(json!({"executor": executor, "task_group": {"tasks": tasks}})), "f")
}

#[test]
fn the_agent_runs_the_commands_of_the_default_executor_and_a_custom_one_gets_them_as_they_are() {
    let group = parse(json!({}), json!({})).unwrap();
    assert!(group.executor().is_default());
    assert!(group.tasks.iter().all(|task| task.in_group && matches!(task.runner, Runner::Member(..))));

    let group = parse(json!({"type": "CUSTOM", "command": {"value": "run"}}), json!({"command": null})).unwrap();
    assert!(group.tasks.iter().all(|task| task.in_group && task.program().is_none()));
    assert!(group.tasks[0].info.command.is_some());
}

#[test]
fn one_fault_refuses_the_group_and_is_named() {
    let docker = json!({"container": {"type": "DOCKER", "docker": {"image": "i"}}});
    let executors = [
        (json!({"type": null}), "DEFAULT or CUSTOM"),
        (json!({"command": {"value": "true"}}), "must not have a 'command'"),
        (json!({"resources": resources(&[("cpus", 1.0), ("mem", 32.0)])}), "some disk"),
        (json!({"data": "AAAA".repeat(3 << 20)}), "over 16 MiB"),
        (docker.clone(), "cannot have an image"),
    ];
    executors.into_iter().for_each(|(fields, cause)| assert_names(parse(fields, json!({})), cause));
    let tasks = [
        (json!({"command": null}), "task \"b\": a task of the DEFAULT executor needs a 'command'"),
        (json!({"task_id": {"value": "a"}}), "two tasks"),
        (json!({"executor": {"executor_id": {"value": "other"}}}), "differs"),
        (json!({"limits": {"cpus": {"value": 2}}}), "share_cgroups"),
        (docker, "must be MESOS"),
    ];
    tasks.into_iter().for_each(|(fields, cause)| assert_names(parse(json!({}), fields), cause));
}
