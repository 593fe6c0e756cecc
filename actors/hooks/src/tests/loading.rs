use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

fn program(fields: Value) -> Result<Chain, String> {
    let usual = json!({"name": "h", "program": ["cat"], "points": ["pre_master_launch_task"]});
    load(&json!([merged(usual, fields)]), &Registry::default(), Daemon::Master)
}

fn choose(names: &str, document: &str) -> Result<Chain, String> {
    let mut modules = Modules::default();
    let chain = modules.add(document).and_then(|()| Chain::load(names, &modules, &Registry::default(), Daemon::Master));
    chain.map_err(|fault| fault.0)
}

#[test]
fn a_fault_in_a_definition_names_the_hook_and_the_key() {
    for (fields, fault) in [
        (json!({"timout": "1secs"}), r#"unknown key "timout" (did you mean "timeout"?)"#),
        (json!({"points": ["slave_lost"]}), r#"points: unknown point "slave_lost" (did you mean "agent_lost"?)"#),
        (json!({"points": ["agent_lost", "agent_lost"]}), r#"points: "agent_lost" is listed twice"#),
        (json!({"points": []}), "points: the list is empty"),
        (json!({"points": null}), r#""points" is missing"#),
        (json!({"program": "cat"}), "program: expected a list of strings"),
        (json!({"program": []}), "program: it is empty"),
        (json!({"program": ["cat", "\0"]}), "program: no argument can hold a NUL"),
        (json!({"program": ["no-such-hook"]}), r#"program: "no-such-hook" is not in PATH"#),
        (json!({"program": ["cat --token=x"]}), r#"program: "cat ..." is not in PATH; each argument"#),
        (json!({"program": ["/"]}), r#"program: "/" is not a file"#),
        (json!({"program": null}), "it needs one of"),
        (json!({"url": "http://localhost/"}), "a hook has only one of"),
        (json!({"program": null, "url": "localhost:80"}), "url: expected one that starts with http://"),
        (json!({"program": null, "url": "/hook"}), "url: relative URL"),
        (json!({"program": null, "builtin": "stmap"}), r#"unknown builtin "stmap" (did you mean "stamp"?)"#),
        (json!({"program": null, "builtin": "policy", "points": ["agent_lost"]}), "points: it has nothing to do at"),
        (json!({"parameters": [{"key": "k"}]}), "parameters: expected an object"),
        (json!({"timeout": 5}), "timeout: expected a duration"),
        (json!({"timeout": "5s"}), r#"timeout: "5s": expected a number and a unit"#),
        (json!({"timeout": "0secs"}), r#"timeout: "0secs": expected at least 1ms"#),
        (json!({"on_failure": "ignroe"}), r#"on_failure: unknown value "ignroe" (did you mean "ignore"?)"#),
        (json!({"max_in_flight": 0}), "max_in_flight: 0: expected a whole number from 1 to 4096"),
    ] {
        let error = program(fields).unwrap_err();
        assert!(error.starts_with(&format!("hook \"h\": {fault}")), "{error}");
    }
}

#[test]
fn a_fault_in_the_document_or_the_names_is_explained() {
    for (names, document, fault) in [
        ("", r#"{"libraries": [{"file": "a.so"}]}"#, "libraries: C++ modules are not supported; docs/hooks.md"),
        ("", r#"{"hook": []}"#, r#"unknown key "hook" (did you mean "hooks"?)"#),
        ("", r#"{"name": "a"}"#, "a hook goes in a list"),
        ("", r#"{"hooks": {}}"#, "hooks: expected a list"),
        ("", r#"{"hooks": [{}]}"#, r#"hooks[0]: "name" is missing"#),
        ("", r#"{"hooks": [{"name": "a/b"}]}"#, r#"hooks[0]: name: "a/b": expected"#),
        ("", r#"{"hooks": [{"name": "a"}, {"name": "a"}]}"#, r#"hook "a" is defined twice"#),
        ("audit, audit", "", r#""audit" is listed twice"#),
        ("wanted", "", r#"unknown hook "wanted": expected one of audit, policy, stamp; --modules defines"#),
    ] {
        let error = choose(names, document).unwrap_err();
        assert!(error.starts_with(fault), "{error}");
    }
    assert!(choose(" ,", "\u{feff}{\r\n\"libraries\": []}\r\n").unwrap().points().is_empty());
}

#[test]
fn a_script_that_could_not_start_is_refused_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hook");
    for (text, mode, fault) in [
        ("#!/bin/sh\n", 0o644, "is not executable"),
        ("#!/bin/sh\r\n", 0o755, "has CRLF line ends"),
        ("\u{feff}#!/bin/sh\n", 0o755, "starts with a byte order mark"),
        ("#! /no/python -u\n", 0o755, r#"needs "/no/python", which cannot be run"#),
    ] {
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        let error = program(json!({"program": [path]})).unwrap_err();
        assert!(error.contains(&format!("{path:?} {fault}")), "{error}");
    }
}

#[test]
fn one_file_serves_both_daemons_and_what_never_runs_gets_a_warning() {
    let both = program(json!({"points": ["agent_lost", "post_fetch"]})).unwrap();
    assert_eq!((both.points(), both.warnings().len()), (Points::from_iter([Point::AgentLost]), 0));
    let other = program(json!({"program": ["/only/on/agents"], "points": ["post_fetch"]})).unwrap();
    assert_eq!(other.warnings(), ["hook \"h\" has no point on the master, and never runs"]);
    assert!(other.points().is_empty());
    let unchosen = choose("", r#"{"hooks": [{"name": "audit"}]}"#).unwrap();
    assert_eq!(unchosen.warnings(), ["--modules defines hooks, but --hooks chooses none"]);
}

#[test]
fn neither_the_page_nor_debug_shows_what_may_be_a_secret() {
    let url = json!({"program": null, "url": "https://me:hunter2@localhost:8/hunter2?hunter2"});
    for (fields, target) in [(json!({"program": ["/bin/sh", "hunter2"]}), "/bin/sh"), (url, "https://localhost:8")] {
        let chain = program(merged(fields, json!({"parameters": {"k": "hunter2"}}))).unwrap();
        let page = Dispatcher::new(&chain).page();
        assert_eq!(page["hooks"][0]["target"], target);
        assert!(!format!("{page} {chain:?}").contains("hunter2"));
    }
}
