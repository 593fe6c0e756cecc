use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{Guard, Policy};

fn entity(text: &str) -> Value {
    match text {
        "ANY" | "NONE" => json!({"type": text}),
        _ => json!({"values": text.split(',').collect::<Vec<_>>()}),
    }
}

fn acls<T: AsRef<str>>(action: Action, permissive: bool, rules: &[(T, T)]) -> Acls {
    let rule =
        |(who, what): &(T, T)| json!({"principals": entity(who.as_ref()), action.field(): entity(what.as_ref())});
    json!({"permissive": permissive, action.key(): Value::from_iter(rules.iter().map(rule))})
        .to_string()
        .parse()
        .unwrap()
}

#[test]
fn the_first_rule_that_matches_decides_and_none_matches_all() {
    let rules = [("alice", "dev"), ("alice", "NONE"), ("NONE", "prod"), ("ANY", "test")];
    for permissive in [false, true] {
        let acls = acls(Action::RegisterFramework, permissive, &rules);
        for (principal, role, expected) in [
            (Some("alice"), Some("dev"), true),
            (Some("alice"), Some("test"), false),
            (Some("alice"), None, false),
            (Some("bob"), Some("prod"), false),
            (None, Some("prod"), false),
            (None, Some("test"), true),
            (None, Some("dev"), permissive),
            (Some("bob"), None, permissive),
        ] {
            assert_eq!(acls.allows(principal, Action::RegisterFramework, role), expected, "{principal:?} {role:?}");
        }
        assert_eq!(acls.allows(Some("alice"), Action::RunTask, Some("dev")), permissive);
    }
}

#[test]
fn a_percent_covers_the_roles_below_and_means_nothing_for_users() {
    let allowed = |action, name| acls(action, false, &[("ANY", "web,eng/%,a/b/%")]).allows(None, action, Some(name));
    assert!(["web", "eng/a", "eng/a/b", "a/b/c"].iter().all(|role| allowed(Action::ViewRole, role)));
    assert!(!["eng", "engine", "web/a", "a/b", "a"].iter().any(|role| allowed(Action::ViewRole, role)));
    assert!(!allowed(Action::RunTask, "eng/a"));
}

#[test]
fn a_mistake_is_an_error_that_says_where() {
    for (text, expected) in [
        (r#"{"register_framework": []}"#, "unknown key \"register_framework\": did you mean register_frameworks?"),
        (r#"{"zzz": []}"#, "lists the keys"),
        (r#"{"run_tasks": [], "run_tasks": []}"#, "the key \"run_tasks\" stands twice"),
        (r#"{"permissive": 0}"#, "permissive: expected true or false"),
        (r#"{"run_tasks": [{"principals": {}}]}"#, "run_tasks[0]: expected an object with principals and users"),
        (r#"{"run_tasks": {"principals": {}, "users": {}, "roles": {}}}"#, "unknown key \"roles\""),
        (r#"{"run_tasks": {"principals": {"value": "a"}, "users": {}}}"#, "principals: unknown key \"value\""),
        (r#"{"run_tasks": {"principals": {"type": "any"}, "users": {}}}"#, "expected SOME, ANY or NONE"),
        (r#"{"run_tasks": {"principals": {}, "users": {"values": [1]}}}"#, "users: values must be strings"),
        (r#"{"view_flags": {"principals": {}, "flags": {"values": ["a"]}}}"#, "must be ANY or NONE"),
        (r#"{"get_endpoints": {"principals": {}, "paths": {"values": ["/state"]}}}"#, "these do: "),
        ("[]", "expected a JSON object"),
        ("", "not valid JSON"),
        (&"{\"a\":".repeat(1000), "recursion limit"),
    ] {
        let fault = text.parse::<Acls>().unwrap_err().0;
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn a_file_as_editors_save_it_reads_like_a_clean_one() {
    let clean = "{\n\"permissive\": \"false\",\n\"run_tasks\": null\n}";
    let saved = format!("\u{feff}\r\n{}  \r\n", clean.replace('\n', " \r\n\r\n"));
    assert_eq!(saved.parse::<Acls>().unwrap(), acls::<&str>(Action::RunTask, false, &[]));
}

#[test]
fn a_refusal_names_the_principal_the_deed_and_the_key() {
    let guard = Guard::new([], Policy { acls: Some(acls::<&str>(Action::RunTask, false, &[])), ..Policy::default() });
    let earlier = guard.caller(Some("bob"));
    let expected = "the principal \"bob\" may not run a task as the user \"root\"; see run_tasks in --acls";
    assert_eq!(earlier.check(Action::RunTask, Some("root")).unwrap_err().0, expected);
    guard.replace(Policy::default());
    assert_eq!(guard.caller(Some("bob")).check(Action::RunTask, Some("root")), Ok(()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn all_is_allowed_only_if_each_is(
        rules in prop::collection::vec(("ANY|NONE|p|q|p,q", "ANY|NONE|a|b|a/%|a,b/%"), 0..5),
        permissive: bool,
        principal in prop::option::of("p|q|r"),
    ) {
        let (acls, principal) = (acls(Action::ViewRole, permissive, &rules), principal.as_deref());
        let objects = [None, Some("a"), Some("b"), Some("a/x"), Some("b/x"), Some("z")];
        let each = objects.iter().all(|role| acls.allows(principal, Action::ViewRole, *role));
        prop_assert!(each || !acls.allows_all(principal, Action::ViewRole));
    }
}

#[test]
fn a_principal_that_is_nearly_a_known_one_is_pointed_out() {
    let rule = r#"{"principals": {"values": ["Bob", " alice.", "alice", "carol", "EVE"]}, "flags": {"type": "NONE"}}"#;
    let acls: Acls = format!(r#"{{"view_flags": [{rule}]}}"#).parse().unwrap();
    let known = "alice a\nbob b\neve e\nEVE f".parse().unwrap();
    assert_eq!(acls.near_misses(&known), [(" alice.", "alice"), ("Bob", "bob")].into());
}
