//! Programs, as shell scripts.

use std::{fs, path::Path};

use tempfile::TempDir;

use super::*;

/// `next` reads a request into `$line` and `$id`, and `reply` answers it.
const PRELUDE: &str = r#"cd "$0"; echo $$ >> pids
next() { IFS= read -r line && id=${line%%,*} && id=${id#*:}; }
reply() { echo "{\"id\": $id$1}"; }
"#;

fn start(script: &str, fields: Value) -> (Session, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let program = json!(["sh", "-c", format!("{PRELUDE}{script}"), folder.path()]);
    let hook = json!({"name": "h", "program": program, "points": [PRE.name()], "timeout": "1mins"});
    let chain = load(&json!([merged(hook, fields)]), &Registry::default(), Daemon::Master).unwrap();
    (Session::start(chain).unwrap(), folder)
}

fn pids(folder: &TempDir, count: usize) -> Vec<String> {
    let read = || fs::read_to_string(folder.path().join("pids")).unwrap_or_default();
    eventually(|| Some(read().lines().map(String::from).collect::<Vec<_>>()).filter(|pids| pids.len() >= count))
}

fn is_reaped(pid: &str) -> bool {
    !Path::new("/proc").join(pid).exists()
}

#[test]
fn one_process_serves_a_burst() {
    let (session, folder) = start("echo; echo chatter >&2; while next; do reply; done", json!({}));
    assert!(session.run_all(burst(2000)).unwrap().iter().all(|answer| answer.outcome == unchanged()));
    assert_eq!(pids(&folder, 1).len(), 1);
}

#[test]
fn replies_may_come_in_any_order_and_a_second_one_is_dropped() {
    let script =
        r#"next; first=$id; next; reply ', "reject": "no"'; reply; id=$first; reply; while next; do reply; done"#;
    let (session, _folder) = start(script, json!({}));
    let mut answers = session.run_all(burst(2)).unwrap();
    answers.sort_by_key(|answer| answer.ticket);
    assert_eq!(answers[0].outcome, unchanged());
    assert_eq!(answers[1].outcome, Outcome::Rejected { hook: "h".into(), reason: "no".into() });
    assert_eq!((session.run(named("t")).unwrap(), &session.page()["hooks"][0]["restarts"]), (unchanged(), &json!(0)));
}

#[test]
fn a_request_that_is_larger_than_the_pipe_arrives_whole() {
    let (session, _folder) = start(r#"while next; do reply ", \"reject\": \"${#line}\""; done"#, json!({}));
    let length = |answer: &Answer| match &answer.outcome {
        Outcome::Rejected { reason, .. } => reason.parse::<usize>().unwrap(),
        other => panic!("{other:?}"),
    };
    let answers = session.run_all(vec![named(&"x".repeat(200_000)), named("")]).unwrap();
    assert_eq!(length(&answers[0]).abs_diff(length(&answers[1])), 200_000);
}

#[test]
fn a_broken_run_fails_the_call_that_it_has_and_the_next_call_waits_for_a_new_process() {
    for (deed, fault) in [
        ("exit 3", "its program exited with status 3"),
        ("kill -9 $$", "its program was killed by signal 9"),
        ("sleep 600 & exit 4", "its program exited with status 4"),
        ("exec >&-; sleep 600", "its program closed its stdout"),
        ("echo hello", "its program wrote a line to stdout that is not a reply: expected a JSON object"),
        ("id=77; reply", "its program wrote a line to stdout that is not a reply: no request had the id 77"),
        ("cat /dev/zero", "a reply is longer than 16MB"),
    ] {
        let (session, folder) =
            start(&format!("while next; do case $line in *poison*) {deed};; *) reply; esac; done"), json!({}));
        assert_eq!(cause(session.run(named("poison")).unwrap()), fault);
        assert_eq!(session.run(named("t")).unwrap(), unchanged(), "{deed}");
        assert!(is_reaped(&pids(&folder, 2)[0]), "{deed}");
        let page = &session.page()["hooks"][0];
        assert_eq!((&page["restarts"], &page["latest_failures"][0]["cause"]), (&json!(1), &json!(fault)));
    }
}

#[test]
fn a_reply_just_before_the_exit_counts_and_a_bad_one_with_an_id_fails_only_its_call() {
    let (session, folder) = start(r#"next; reply ', "tsak": {}'; next; printf '{"id": %s}' $id"#, json!({}));
    assert!(cause(session.run(named("t")).unwrap()).ends_with(r#"(did you mean "task"?)"#));
    assert_eq!(session.run(named("t")).unwrap(), unchanged());
    pids(&folder, 2);
}

#[test]
fn a_program_that_reads_nothing_blocks_nothing_and_is_replaced_in_the_end() {
    let (session, folder) = start("exec sleep 600", json!({"timeout": "30ms"}));
    let first = pids(&folder, 1).remove(0);
    eventually(|| {
        let answers = session.run_all(vec![named(&"x".repeat(50_000)); 3]).unwrap();
        assert!(answers.into_iter().all(|answer| !cause(answer.outcome).is_empty()));
        is_reaped(&first).then_some(())
    });
    pids(&folder, 2);
}

#[test]
fn a_program_that_has_gone_from_the_disk_fails_calls_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hook");
    std::os::unix::fs::symlink("/bin/sh", &path).unwrap();
    let hook = json!([{"name": "h", "program": [path], "points": [PRE.name()], "timeout": "1mins"}]);
    let chain = load(&hook, &Registry::default(), Daemon::Master).unwrap();
    fs::remove_file(path).unwrap();
    let cause = cause(Session::start(chain).unwrap().run(named("t")).unwrap());
    assert!(cause.starts_with("its program cannot start: No such file"), "{cause}");
}

#[test]
fn a_stop_ends_the_input_and_then_the_whole_group() {
    let (session, folder) = start("trap '' TERM; sleep 600 & echo $! >> pids; cat; touch ended; wait", json!({}));
    let pids = pids(&folder, 2);
    drop(session);
    assert!(is_reaped(&pids[0]) && folder.path().join("ended").exists());
    let stat = || fs::read_to_string(format!("/proc/{}/stat", pids[1])).unwrap_or(") Z".into());
    eventually(|| stat().contains(") Z").then_some(()));
}
