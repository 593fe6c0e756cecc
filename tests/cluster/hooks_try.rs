//! `mesolith hooks try`, with the hooks in `examples/hooks/`.

mod https;

use std::{fs, path::Path, process::Command};

use serde_json::json;

use crate::{
    examples::example,
    harness::{BINARY, Cluster},
};

const EXAMPLES: &str = "--modules=examples/hooks/modules.json";

/// The exit status, stdout and stderr.
fn try_with(binary: impl AsRef<Path>, flags: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(binary.as_ref());
    let output = command.args(["hooks", "try"]).args(flags).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn the_examples_give_the_output_that_the_documentation_shows() {
    let (code, stdout, stderr) = try_with(BINARY, &[EXAMPLES, "--hooks=team,record"]);
    let expected = "pre_master_launch_task: changed by team\n  \
        + task.labels.labels: {\"key\":\"team\",\"value\":\"search\"}\nagent_lost: no change\n";
    assert_eq!((code, stdout.as_str()), (0, expected), "{stderr}");
    assert!(stderr.contains(r#"hook record: {"id":2,"point":"agent_lost","agent":{"#), "{stderr}");
    let docs = include_str!("../../docs/hooks.md");
    let (_, embed) = include_str!("../../examples/hooks/embed.rs").split_once("\n\n").unwrap();
    let scripts = [include_str!("../../examples/hooks/team.py"), include_str!("../../examples/hooks/record.sh")];
    for text in scripts.into_iter().chain([expected, embed, include_str!("../../examples/hooks/modules.json")]) {
        assert!(docs.contains(text), "{text}");
    }
}

#[test]
fn a_veto_of_a_task_from_a_file_ends_the_run_with_status_1() {
    let cluster = Cluster::new();
    fs::write(cluster.path("task.json"), r#"{"command": {"value": "id", "user": "root"}}"#).unwrap();
    let flags = [EXAMPLES, "--hooks=team,record", "--task", &cluster.path("task.json").display().to_string()];
    let (code, stdout, _) = try_with(BINARY, &flags);
    assert_eq!((code, stdout.as_str()), (1, "pre_master_launch_task: rejected by team: tasks may not run as root\n"));
}

#[test]
fn a_failure_that_a_daemon_would_pass_over_is_shown_with_the_programs_stderr() {
    let program = ["sh", "-c", "read _; echo no database >&2; exit 2"];
    let hook = json!({"name": "h", "program": program, "points": ["post_agent_launch_task"], "timeout": "1mins"});
    let (code, stdout, stderr) = try_with(BINARY, &["--hooks=h", &format!("--modules={}", json!({"hooks": [hook]}))]);
    assert!(stdout.ends_with("! h failed, and the chain went on: its program exited with status 2\n"), "{stdout}");
    assert!(code == 1 && stderr.contains("hook h: no database"), "{stderr}");
}

#[test]
fn the_shipped_hooks_need_only_their_names_and_later_points_see_the_changed_task() {
    let (code, stdout, stderr) = try_with(BINARY, &["--hooks=policy,stamp,audit"]);
    assert!(code == 0 && stdout.contains("\npre_agent_launch_task: no change\n"), "{stdout}{stderr}");
    assert!(stderr.contains(r#""labels":{"agent_hostname":"agent.example","framework_name":"example"}"#), "{stderr}");
}

#[test]
fn a_misspelt_cap_is_pointed_out_once() {
    let modules = r#"--modules={"hooks": [{"name": "policy", "parameters": {"max_resources": "cpu:4"}}]}"#;
    let (code, _, stderr) = try_with(BINARY, &["--hooks=policy", modules]);
    let warning = r#"max_resources: "cpu" is not a standard resource (did you mean "cpus"?)"#;
    assert_eq!((code, stderr.matches(warning).count()), (0, 1), "{stderr}");
}

#[test]
fn bad_flags_are_explained() {
    for (flags, fault) in [
        (&[][..], "--hooks is required"),
        (&["--hooks=stamp", "--points=agent_lost"], "no hook has a point to run at"),
        (&["--hooks=stamp", "--points=post_fech"], "did you mean \"post_fetch\"?"),
        (&["--hooks=stamp", r#"--task={"lables": {}}"#], "did you mean \"labels\"?"),
        (&["--hooks=stamp", r#"--task={"command": {}}"#], "'value' is missing"),
    ] {
        let (code, _, stderr) = try_with(BINARY, flags);
        assert!(code == 1 && stderr.starts_with("mesolith hooks try: ") && stderr.contains(fault), "{stderr}");
    }
}

#[test]
fn an_embedder_registers_a_rust_hook_by_name() {
    let modules = r#"--modules={"hooks": [{"name": "short", "builtin": "deadline", "parameters": {"hours": 1}}]}"#;
    let (code, stdout, stderr) = try_with(example("embed"), &["--hooks=short,deadline", modules]);
    let expected =
        "pre_master_launch_task: changed by short\n  + task.max_completion_time.nanoseconds: 3600000000000\n";
    assert_eq!((code, stdout.as_str()), (0, expected), "{stderr}");
}

#[test]
fn a_program_gets_no_variable_that_stands_in_for_a_flag_and_no_descriptor_of_the_daemon() {
    let script = r#"read _; echo "{\"id\": 1, \"reject\": \"$MESOS_MODULES$OTHER $(ls -l /proc/$$/fd | grep -c -e socket -e anon_inode)\"}""#;
    let hook = json!({"name": "h", "program": ["sh", "-c", script], "points": ["post_fetch"], "timeout": "1mins"});
    let mut command = Command::new(BINARY);
    command.args(["hooks", "try", "--hooks=h", "--modules", &json!({"hooks": [hook]}).to_string()]);
    let output = command.env("MESOS_MODULES", "secret").env("OTHER", "kept").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "post_fetch: rejected by h: kept 0\n");
}
