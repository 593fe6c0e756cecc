use super::*;
use crate::state::series::{MAX_KEY, MAX_SERIES};

fn filter(framework: Option<&str>, executor: Option<&str>, task: Option<&str>) -> Filter {
    let [framework_id, executor_id, task_id] = [framework, executor, task].map(|id| id.map(String::from));
    Filter { framework_id, executor_id, task_id, ..Filter::default() }
}

#[test]
fn an_export_comes_back_byte_for_byte() {
    let mut it = Harness::new(roomy(), &["a\"b"]);
    it.start_task("a\"b", "t");
    it.export("a\"b", Some("t"), " {\"z\": 1.50, \"a\":\"\\u00e9\"}\n").unwrap();
    let expected = concat!(
        r#"[{"agent_id":"agent","framework_id":"framework","executor_id":"a\"b","container_id":"a\"b","#,
        r#""terminated":false,"timestamp":1700000000.000250,"stats":{},"#,
        r#""tasks":{"t":{"terminated":false,"timestamp":1700000000.000250,"stats": {"z": 1.50, "a":"\u00e9"}"#,
        "\n}}}]"
    );
    assert_eq!(it.text(&Filter::default()), expected);
}

#[test]
fn filters_narrow_entries_and_tasks() {
    let mut it = Harness::new(roomy(), &["a", "job"]);
    for task in ["one", "two"] {
        it.start_task("a", task);
        it.export("a", Some(task), "{}").unwrap();
    }
    it.export("job", Some("job"), "{}").unwrap();
    assert_eq!(it.names(), ["a", "a/one", "a/two", "job"]);
    for (filter, entries) in [
        (filter(Some("framework"), None, None), 2),
        (filter(Some("other"), Some("a"), None), 0),
        (filter(None, Some("a"), None), 1),
        (filter(None, None, Some("job")), 1),
        (filter(None, None, Some("a")), 0),
    ] {
        assert_eq!(
            (it.store.summary(&filter).entries, it.text(&filter).matches("agent_id").count()),
            (entries, entries)
        );
    }
    let text = it.text(&filter(None, None, Some("two")));
    assert!(text.contains("\"two\"") && !text.contains("\"one\""), "{text}");
}

#[test]
fn a_version_ignores_what_its_filter_leaves_out_and_differs_after_a_restart() {
    let (mut it, only_a) = (Harness::new(roomy(), &["a", "b"]), filter(None, Some("a"), None));
    assert_ne!(it.store.summary(&only_a), Store::new(roomy(), it.now + RETENTION).summary(&only_a));
    it.export("a", None, "{}").unwrap();
    let before = it.store.summary(&only_a);
    it.export("b", None, "{}").unwrap();
    assert_eq!(it.store.summary(&only_a), before);
}

#[test]
fn a_long_list_comes_in_pages_that_survive_changes() {
    let containers = ["a", "b", "c", "d", "e"];
    let mut it = Harness::new(Config { retention: Duration::ZERO, ..roomy() }, &containers);
    let json = format!("{{\"n\":1,\"more\":{}}}", padded(150_000));
    containers.iter().for_each(|container| it.export(container, None, &json).unwrap());
    assert_eq!(pages(|after| it.store.list(&Filter::default(), after)).len(), 3);
    assert_eq!(it.names(), containers);
    assert_eq!(pages(|after| it.store.series(after)).concat().matches("# TYPE").count(), 1);
    assert_eq!(it.series().len(), 5);
    let after = it.store.list(&Filter::default(), None).next;
    it.end("b");
    it.pass(Duration::ZERO);
    let second = it.store.list(&Filter::default(), after.as_ref());
    assert_eq!(second.next.unwrap().executor.as_str(), "d");
}

#[test]
fn each_number_is_one_series() {
    let mut it = Harness::new(roomy(), &["a", "job"]);
    it.start_task("a", "t");
    it.export("a", None, r#"{"q.n":1,"q":{"n":2},"l":[-0.5,"7",true,null],"\"\n\\":1e999,"big":1e300}"#).unwrap();
    it.export("a", Some("t"), r#"{"q.n":30}"#).unwrap();
    it.export("job", None, r#"{"rows":-1e999}"#).unwrap();
    let expected = [
        r#"{executor_id="a",task_id="",key="\"\n\\"} +Inf"#,
        r#"{executor_id="a",task_id="",key="big"} 1e300"#,
        r#"{executor_id="a",task_id="",key="l.0"} -0.5"#,
        r#"{executor_id="a",task_id="",key="q.n"} 2"#,
        r#"{executor_id="a",task_id="t",key="q.n"} 30"#,
        r#"{executor_id="job",task_id="job",key="rows"} -Inf"#,
    ];
    assert_eq!(it.series(), expected);
}

#[test]
fn series_are_bounded_in_number_and_in_the_length_of_their_keys() {
    let mut it = Harness::new(roomy(), &["a", "b"]);
    for task in ["ended", "running"] {
        it.start_task("a", task);
        it.export("a", Some(task), &format!("{{\"n\":{:?}}}", [0; MAX_SERIES - 1])).unwrap();
    }
    it.end_task("a", "ended");
    it.export("b", None, &format!("{{\"{0}\":1,\"{0}k\":2}}", "k".repeat(MAX_KEY))).unwrap();
    let series = it.series();
    let count = |label: &str| series.iter().filter(|line| line.contains(label)).count();
    assert_eq!([count("\"running\""), count("\"ended\""), count("\"b\"")], [MAX_SERIES - 1, 1, 1]);
    assert_eq!([it.metric("series_capped"), it.metric("series_key_too_long")], [1, 1]);
}
