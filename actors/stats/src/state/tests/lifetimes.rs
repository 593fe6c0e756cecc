use super::*;
use crate::state::roster::MAX_ENDED_TASKS;

#[test]
fn statistics_stay_for_the_retention_after_the_end_of_their_task_or_executor() {
    let mut it = Harness::new(roomy(), &["a", "silent"]);
    for task in ["early", "late"] {
        it.start_task("a", task);
        it.export("a", Some(task), "{}").unwrap();
    }
    it.end_task("a", "early");
    assert_eq!(it.names(), ["a", "a/early!", "a/late"]);
    it.pass(RETENTION / 2);
    it.end("a");
    it.end("silent");
    assert_eq!(it.names(), ["a!", "a/early!", "a/late!"]);
    it.pass(RETENTION / 2);
    assert_eq!(it.names(), ["a!", "a/late!"]);
    it.pass(RETENTION / 2);
    assert_eq!((it.metric("entries"), it.metric("memory_bytes"), it.store.next_deadline()), (0, 0, None));
}

#[test]
fn an_export_that_is_overtaken_by_the_end_of_its_task_still_counts() {
    let mut it = Harness::new(roomy(), &["a"]);
    it.start_task("a", "t");
    it.end_task("a", "t");
    it.export("a", Some("t"), "{}").unwrap();
    assert_eq!(it.names(), ["a", "a/t!"]);
    it.pass(RETENTION);
    assert!(it.names().is_empty());
}

#[test]
fn endless_short_tasks_neither_fill_their_executor_nor_grow_the_store() {
    for (max_size, kept) in [(1 << 20, MAX_ENDED_TASKS), (100, 10)] {
        let mut it = Harness::new(Config { max_size, ..roomy() }, &["a"]);
        for task in (1000..1000 + 2 * MAX_ENDED_TASKS).map(|number| number.to_string()) {
            it.start_task("a", &task);
            it.export("a", Some(&task), &padded(10)).unwrap();
            it.end_task("a", &task);
        }
        assert_eq!(it.names().len(), 1 + kept);
        assert_eq!(it.metric("evicted"), 2 * MAX_ENDED_TASKS - kept);
        assert_eq!(it.export("a", Some("1000"), "{}"), Err(Rejection::UnknownTask("1000".into())));
    }
}

#[test]
fn a_task_that_runs_again_starts_without_statistics() {
    let mut it = Harness::new(roomy(), &["a"]);
    it.start_task("a", "t");
    it.export("a", Some("t"), "{}").unwrap();
    it.start_task("a", "t");
    assert_eq!(it.names(), ["a", "a/t"]);
    it.end_task("a", "t");
    it.start_task("a", "t");
    assert!(it.names().is_empty());
}

#[test]
fn a_new_run_replaces_the_last_with_its_first_export() {
    let mut it = Harness::new(roomy(), &["a.1"]);
    it.export("a.1", None, "{}").unwrap();
    it.end("a.1");
    it.pass(RETENTION / 2);
    it.start("a.2");
    assert_eq!(it.names(), ["a.1!"]);
    it.export("a.2", None, "{}").unwrap();
    assert_eq!(it.names(), ["a.2"]);
    it.pass(RETENTION);
    assert_eq!(it.names(), ["a.2"]);
}

#[test]
fn runs_that_overlap_keep_their_own_statistics_and_share_their_series() {
    let mut it = Harness::new(roomy(), &["a.1", "a.2"]);
    it.export("a.1", None, r#"{"n":1}"#).unwrap();
    it.export("a.2", None, r#"{"n":2}"#).unwrap();
    assert_eq!(it.names(), ["a.1", "a.2"]);
    assert_eq!(it.series(), [r#"{executor_id="a",task_id="",key="n"} 1"#]);
    it.end("a.1");
    assert_eq!(it.series(), [r#"{executor_id="a",task_id="",key="n"} 2"#]);
}
