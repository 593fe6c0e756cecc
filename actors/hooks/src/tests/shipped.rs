use std::fs;

use super::*;

fn chain(name: &str, parameters: &Value, daemon: Daemon) -> Result<Chain, String> {
    load(&json!([{"name": name, "parameters": parameters, "timeout": "1mins"}]), &Registry::default(), daemon)
}

fn run(name: &str, parameters: &Value, point: Point, subject: Subject) -> Outcome {
    let session = Session::start(chain(name, parameters, point.daemon()).unwrap()).unwrap();
    session.run(Call { subject, ..call(0, point) }).unwrap()
}

#[test]
fn stamp_alone_says_where_a_task_comes_from_and_where_it_runs() {
    let labels = json!([{"key": "framework_name", "value": "web"}, {"key": "agent_hostname", "value": "here"}]);
    let expected = task(json!({"labels": {"labels": labels}}));
    assert_eq!(run("stamp", &json!({}), PRE, task(json!({}))), changed(expected, &["stamp"]));
}

#[test]
fn stamp_replaces_what_a_task_has_under_the_same_names() {
    let parameters = json!({"labels": {"team": "x"}, "environment": {"A": "1"}});
    let environment = json!({"variables": [{"name": "A", "value": "1"}]});
    let forged = json!({"labels": {"labels": [{"key": "team"}, {"key": "own", "value": "x"}, {"key": "team"}]}});
    let expected = merged(labels(&["team", "own"]), json!({"command": {"value": "true", "environment": environment}}));
    assert_eq!(run("stamp", &parameters, PRE, task(forged)), changed(task(expected), &["stamp"]));

    let custom = |fields| task(merged(labels(&["team"]), on_executor(fields)));
    let expected = custom(json!({"command": {"value": "./e", "environment": environment}}));
    assert_eq!(run("stamp", &parameters, PRE, custom(json!({}))), changed(expected, &["stamp"]));
    assert_eq!(run("stamp", &parameters, Point::PreAgentLaunchTask, custom(json!({}))), unchanged());
    let outcome = run("stamp", &parameters, Point::ExecutorEnvironment, subject_of(Point::ExecutorEnvironment));
    let Outcome::Passed { subject: Some(Subject::Environment { environment: new, .. }), .. } = outcome else {
        panic!()
    };
    assert_eq!(new, message(environment));
}

#[test]
fn policy_caps_resources_and_limits_and_requires_labels() {
    let (caps, team) = (json!({"max_resources": "cpus:1;gpus:0"}), json!({"required_labels": ["team"]}));
    let asks = |amounts| json!({"resources": scalars(amounts)});
    for (parameters, fields, reason) in [
        (&caps, json!({}), None),
        (&caps, asks(&[("cpus", 0.5), ("cpus", 0.6)]), Some("cpus:1.1 is above the cap of cpus:1")),
        (&caps, asks(&[("gpus", 1.0)]), Some("gpus:1 is above the cap of gpus:0")),
        (&caps, on_executor(asks(&[("cpus", 1.0)])), Some("cpus:2 is above the cap of cpus:1")),
        (&caps, json!({"limits": {"cpus": {"value": 8}}}), Some("the limit cpus:8 is above the cap of cpus:1")),
        (&team, labels(&["team"]), None),
        (
            &team,
            json!({"labels": {"labels": [{"key": "team"}]}}),
            Some("a task needs the label \"team\", with a value"),
        ),
        (&json!({}), json!({}), None),
        (&json!({}), asks(&[("cpus", 1.0)]), Some("a task must ask for mem")),
    ] {
        let expected = reason.map(|reason| Outcome::Rejected { hook: "policy".into(), reason: reason.into() });
        assert_eq!(run("policy", parameters, PRE, task(fields)), expected.unwrap_or_else(unchanged));
    }
}

#[test]
fn policy_warns_of_each_resource_that_is_not_a_standard_one_and_still_caps_it() {
    let warnings = |parameters| chain("policy", &parameters, Daemon::Master).unwrap().warnings().to_vec();
    assert!(
        warnings(json!({"max_resources": "cpus:1;gpus:0;mem:1;disk:1", "required_resources": ["ports"]})).is_empty()
    );
    for (name, meant) in [("cpu", "cpus"), ("gpu", "gpus"), ("memory", "mem"), ("DISK", "disk"), ("fpgas", "")] {
        let guess = if meant.is_empty() { String::new() } else { format!(" (did you mean \"{meant}\"?)") };
        for (key, value) in [("max_resources", json!(format!("mem:1;{name}:1"))), ("required_resources", json!([name]))]
        {
            let start = format!("hook \"policy\": {key}: \"{name}\" is not a standard resource{guess};");
            let warnings = warnings(json!({key: value}));
            assert!(matches!(&warnings[..], [only] if only.starts_with(&start)), "{warnings:?}");
        }
    }
    let asks = task(json!({"resources": scalars(&[("fpgas", 2.0)])}));
    assert!(matches!(run("policy", &json!({"max_resources": "fpgas:1"}), PRE, asks), Outcome::Rejected { .. }));
}

#[test]
fn audit_writes_a_line_for_each_call_without_variables_and_follows_a_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let session = Session::start(chain("audit", &json!({"path": path}), Daemon::Agent).unwrap()).unwrap();
    let secret =
        json!({"command": {"value": "true", "environment": {"variables": [{"name": "A", "value": "hunter2"}]}}});
    for (call, key, value) in [
        (Call { subject: task(secret), ..call(0, Point::PostAgentLaunchTask) }, "resources", "cpus:1;mem:32"),
        (call(0, Point::TaskStatusLabels), "state", "TASK_RUNNING"),
        (call(0, Point::ExecutorRemoved), "directory", "/sandbox"),
    ] {
        assert_eq!(session.run(call.clone()).unwrap(), unchanged());
        let text = fs::read_to_string(&path).unwrap();
        let line: Value = serde_json::from_str(&text).unwrap();
        assert_eq!([&line["point"], &line["framework_id"], &line[key]], [call.point.name(), "f", value]);
        assert!(text.ends_with("}\n") && !text.contains("hunter2"));
        fs::remove_file(&path).unwrap();
    }
    drop(folder);
    session.run(call(0, Point::ExecutorRemoved)).unwrap();
    assert!(session.page()["hooks"][0]["latest_failures"][0]["cause"].as_str().unwrap().starts_with("cannot write"));
}

#[test]
fn bad_parameters_stop_the_start() {
    for (name, parameters, fault) in [
        ("stamp", json!({"label": {}}), r#"unknown key "label" (did you mean "labels"?)"#),
        ("stamp", json!({"labels": {"a": 1}}), "labels: expected an object of strings"),
        ("stamp", json!({"environment": {"A=B": ""}}), r#"environment: "A=B": "#),
        ("policy", json!({"max_resources": "cpus:four"}), r#"max_resources: "cpus:four": "#),
        ("policy", json!({"max_resources": "ports:[1-2]"}), r#"max_resources: "ports:[1-2]": expected a name and a"#),
        ("policy", json!({"required_labels": "team"}), "required_labels: expected a list"),
        ("audit", json!({"path": "/no/folder/audit"}), r#"path: cannot write to "/no/folder/audit""#),
        ("audit", json!({"path": "/"}), r#"path: cannot write to "/""#),
    ] {
        let error = chain(name, &parameters, Daemon::Master).unwrap_err();
        assert!(error.starts_with(&format!("hook \"{name}\": parameters: {fault}")), "{error}");
    }
}
