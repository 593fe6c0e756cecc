//! The programs in `examples/`, and the copies of them in the documentation.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    harness::BINARY,
    run::{Run, Site},
};

pub fn example(name: &str) -> PathBuf {
    let path = Path::new(BINARY).with_file_name("examples").join(name);
    assert!(path.exists(), "a plain `cargo test` builds {path:?}; with --test, run `cargo build --examples` first");
    path
}

#[test]
fn the_executor_runs_a_task_on_a_local_cluster() {
    let words = ["--local", "--executor", &example("executor").display().to_string(), "--", "one", "two three"];
    let (code, stdout, stderr) = Run::start(&words, None).end();
    assert_eq!((code, stdout.as_str()), (0, "task-0 has 3 words\n"), "{stderr}");
}

#[test]
fn one_executor_runs_many_tasks_and_ends_with_the_run() {
    let site = Site::new(&[]);
    let (code, stdout, stderr) = site.run(&["-n", "100", "--executor", example("executor").to_str().unwrap()]).end();
    assert_eq!((code, stdout.lines().count()), (0, 100), "{stderr}");
    assert_eq!(site.agent.metric("slave/executors_terminated"), 1.0);
}

#[test]
fn the_scheduler_hands_its_texts_to_the_executor() {
    let site = Site::new(&[]);
    let output = Command::new(example("scheduler")).arg(&site.master.address).output().unwrap();
    let mut lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    lines.sort();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(lines, [1, 2, 3].map(|words| format!("text-{}: TASK_FINISHED, {words} words", words - 1)));
}

#[test]
fn the_executor_says_how_to_launch_it_when_started_by_hand() {
    let output = Command::new(example("executor")).env_clear().output().unwrap();
    let advice = format!("mesolith run --local --executor {}\n", example("executor").display());
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(&advice), "{output:?}");
}

#[test]
fn the_documentation_shows_the_executor_as_it_is() {
    let (_, code) = include_str!("../../examples/executor.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../docs/executors.md").contains(code));
}
