use super::*;

#[test]
fn only_the_token_of_a_running_container_exports_for_it() {
    let mut it = Harness::new(roomy(), &["a", "b"]);
    let show = |it: &mut Harness, secret: &str| {
        let token = Some(Token::new(secret));
        it.store.export(&Export { container: "a".parse().unwrap(), token, task: None, json: "{}".into() }, it.now)
    };
    assert_eq!(show(&mut it, "secret of b"), Err(Rejection::UnknownSender));
    assert_eq!(show(&mut it, "secret of a"), Ok(()));
    assert!(!format!("{:?}", it.store).contains("secret"));
    it.end("a");
    assert_eq!(show(&mut it, "secret of a"), Err(Rejection::UnknownSender));
    assert_eq!([it.metric("accepted"), it.metric("rejected"), it.metric("rejected_sender")], [1, 2, 2]);
}

#[test]
fn a_foreign_task_a_malformed_text_and_deep_nesting_are_refused_and_counted() {
    let mut it = Harness::new(roomy(), &["a", "b"]);
    it.start_task("b", "t");
    assert_eq!(it.export("a", Some("t"), "{}"), Err(Rejection::UnknownTask("t".into())));
    assert!(matches!(it.export("a", None, "[]"), Err(Rejection::Malformed(_))));
    assert_eq!(it.export("a", None, &("{\"a\":".repeat(65) + "1" + &"}".repeat(65))), Err(Rejection::TooDeep));
    assert!(it.names().is_empty());
    assert_eq!([it.metric("rejected"), it.metric("rejected_invalid"), it.metric("rejected_nesting")], [3, 2, 1]);
}

#[test]
fn the_size_limit_covers_an_executor_and_its_tasks_to_the_byte() {
    let mut it = Harness::new(Config { max_size: 100, ..roomy() }, &["a", "b"]);
    it.start_task("a", "t");
    assert_eq!(it.export("a", None, &padded(100)), Ok(()));
    assert_eq!(it.export("a", None, &padded(60)), Ok(()));
    assert_eq!(it.export("a", Some("t"), &padded(41)), Err(Rejection::TooLarge { size: 101, limit: 100 }));
    assert_eq!(it.export("a", Some("t"), &padded(40)), Ok(()));
    assert_eq!(it.export("b", None, &padded(100)), Ok(()));
    assert_eq!(it.metric("rejected_size"), 1);
}

#[test]
fn ended_tasks_give_way_to_their_executor_oldest_first() {
    let mut it = Harness::new(Config { max_size: 100, ..roomy() }, &["a"]);
    for task in ["z", "y", "x"] {
        it.start_task("a", task);
        it.export("a", Some(task), &padded(30)).unwrap();
        it.end_task("a", task);
    }
    it.export("a", None, &padded(20)).unwrap();
    assert_eq!(it.names(), ["a", "a/x!", "a/y!"]);
    it.export("a", Some("y"), &padded(80)).unwrap();
    assert_eq!(it.names(), ["a", "a/y!"]);
    assert_eq!(it.metric("evicted"), 2);
}

#[test]
fn the_rate_allows_a_burst_of_one_second_for_each_executor() {
    let mut it = Harness::new(Config { max_rate: 3.try_into().unwrap(), ..roomy() }, &["a", "b"]);
    let burst = |it: &mut Harness, container| (0..10).filter(|_| it.export(container, None, "{}").is_ok()).count();
    assert_eq!([burst(&mut it, "a"), burst(&mut it, "b")], [3, 3]);
    assert_eq!(it.export("a", None, "not even read"), Err(Rejection::TooFrequent(3)));
    it.pass(Duration::from_millis(340));
    assert_eq!(burst(&mut it, "a"), 1);
    it.pass(Duration::from_secs(100));
    assert_eq!(burst(&mut it, "a"), 3);
    assert_eq!(it.metric("rejected_rate"), 31);
}

#[test]
fn a_full_store_evicts_what_ended_first_and_then_refuses() {
    let mut it = Harness::new(Config { memory: 100_000, ..roomy() }, &["a", "b", "c", "d"]);
    for container in ["a", "b", "c"] {
        it.export(container, None, &padded(30_000)).unwrap();
    }
    assert_eq!(it.export("d", None, &padded(30_000)), Err(Rejection::Full(100_000)));
    it.end("c");
    it.pass(Duration::from_secs(1));
    it.end("a");
    assert_eq!(it.export("d", None, &padded(70_000)), Err(Rejection::Full(100_000)));
    assert_eq!(it.names(), ["a!", "b", "c!"]);
    it.export("d", None, &padded(30_000)).unwrap();
    assert_eq!(it.names(), ["a!", "b", "d"]);
    assert_eq!([it.metric("rejected_memory"), it.metric("evicted")], [2, 1]);
}

#[test]
fn bookkeeping_counts_toward_the_memory() {
    let mut it = Harness::new(Config { memory: 20_000, ..roomy() }, &["a"]);
    let fits = |number: &usize| {
        it.start_task("a", &number.to_string());
        it.export("a", Some(&number.to_string()), "{}").is_ok()
    };
    assert_eq!((0..100).filter(fits).count(), 35);
}
