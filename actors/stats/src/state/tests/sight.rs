use mesolith_access::{Action, Caller, Guard, Policy};

use super::*;

/// It may see all but that user's.
fn blind_to(action: Action, user: &str) -> Caller {
    let acls = serde_json::json!({action.key(): [{"principals": {"type": "NONE"}, "users": {"values": [user]}}]});
    Guard::new([], Policy { acls: Some(acls.to_string().parse().unwrap()), ..Policy::default() }).caller(None)
}

/// The executor `a` with the tasks `own` and `odd`, of which the second has another user, and the command task `job`.
fn with_exports() -> Harness {
    let mut it = Harness::new(roomy(), &["a", "job"]);
    ["own", "odd"].into_iter().for_each(|task| it.start_task("a", task));
    it.apply(Change::TaskRunsAs("a".parse().unwrap(), "odd".parse().unwrap(), "stranger".into()));
    for (container, task) in [("a", None), ("a", Some("own")), ("a", Some("odd")), ("job", None)] {
        it.export(container, task, &format!(r#"{{"of_{}": 1}}"#, task.unwrap_or(container))).unwrap();
    }
    it
}

#[test]
fn a_reader_gets_only_what_it_may_see_of_framework_executor_and_task_also_after_their_end() {
    let mut it = with_exports();
    it.end_task("a", "odd");
    it.end("job");
    for (action, user, expected) in [
        (Action::ViewFramework, "boss", &[][..]),
        (Action::ViewExecutor, "a-user", &["job"]),
        (Action::ViewTask, "a-user", &["a", "odd", "job"]),
        (Action::ViewTask, "stranger", &["a", "own", "job"]),
        (Action::ViewTask, "job-user", &["a", "own", "odd"]),
    ] {
        let reader = blind_to(action, user);
        let series = pages(|after| it.store.series_for(&reader, after)).concat();
        for text in [it.text(&Filter { reader, ..Filter::default() }), series] {
            let seen = ["a", "own", "odd", "job"].into_iter().filter(|name| text.contains(&format!("of_{name}")));
            assert_eq!(seen.collect::<Vec<_>>(), expected, "{action:?} {user}");
        }
    }
}

#[test]
fn a_search_finds_no_hidden_task_and_other_rules_give_another_version() {
    let it = with_exports();
    let summary = |user, task_id: Option<&str>| {
        let reader = blind_to(Action::ViewTask, user);
        it.store.summary(&Filter { reader, task_id: task_id.map(Into::into), ..Filter::default() })
    };
    assert_eq!(["stranger", "a-user"].map(|user| summary(user, Some("odd")).entries), [0, 1]);
    assert_ne!(summary("stranger", None).version, summary("a-user", None).version);
}
