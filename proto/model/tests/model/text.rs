//! What people write in flags.

use std::time::Duration;

use mesolith_model::{Attributes, Quantities, Resources, Role, TaskId, legacy::Legacy, units};
use proptest::prelude::*;
use serde_json::json;

use crate::{assert_names, seeded};

#[test]
fn resources_read_the_same_however_they_were_saved() {
    let clean: Resources = "cpus:2;mem(web):64;ports:[1-2,5-6]".parse().unwrap();
    let saved = [
        "\u{feff}cpus:2\r\n\r\nmem( web ) : 64\r\nports:[1-2,\r\n 5 - 6]\r\n",
        ";cpus:1;;cpus(*):1;ports:[5-6];ports:[1-2];mem(web):64",
    ];
    assert_eq!(saved.map(|text| text.parse()), [Ok(clean.clone()), Ok(clean)]);
}

#[test]
fn bad_resources_are_refused_with_the_entry_and_the_cause() {
    let cases = [
        ("cpus:four", r#""cpus:four": expected a number, ranges or a set"#),
        ("mem:1GB", "MB"),
        ("cpus", "a name and an amount"),
        ("cpus(web:1", "parentheses"),
        ("cpus(a b):1", "not a valid role"),
        ("ports:[80]", "80-80"),
        ("ports:80", "ranges"),
        ("cpus:[1-2]", "must be a number"),
        ("x:1;x:{a}", "two types"),
        (r#"[{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "rol": "web"}]"#, "rol"),
        ("[1", "JSON"),
    ];
    cases.into_iter().for_each(|(text, cause)| assert_names(text.parse::<Resources>(), cause));
    assert_names("cpus:1;mem".parse::<Quantities>(), "\"mem\"");
}

#[test]
fn an_attribute_is_a_number_ranges_or_else_text() {
    let attributes: Attributes = "\u{feff}a:007; b : Ubuntu 22\r\nc:[3-4,1-2];d:-1;e:x:y;f:inf".parse().unwrap();
    let expected = json!({"a": 7.0, "b": "Ubuntu22", "c": "[1-4]", "d": "-1", "e": "x:y", "f": "inf"});
    assert_eq!(json!(Legacy(&attributes)), expected);
    assert_eq!(Attributes::from_wire(attributes.as_wire().to_vec()), Ok(attributes));
    for (text, cause) in
        [("rack", "a name and a value"), ("d:{a,b}", "set"), (r#"{"a": 1}"#, "JSON"), ("r:[2-1]", "2-1")]
    {
        assert_names(text.parse::<Attributes>(), cause);
    }
}

#[test]
fn ids_and_roles_that_could_not_name_a_folder_are_refused() {
    for id in ["", ".", "..", "a/b", "a\\b", "a\nb", &"x".repeat(256)] {
        assert!(TaskId::parse(id).is_err(), "{id:?}");
    }
    for role in ["", "/a", "a/", "a//b", "a/..", "a/*", "-a", "a b", &"x".repeat(1025)] {
        assert!(Role::parse(role).is_err(), "{role:?}");
    }
    assert!(TaskId::parse("grüß dich").is_ok() && Role::parse("é/a-b").is_ok());
    assert!(!Role::parse("engine").unwrap().is_within(&Role::parse("eng").unwrap()));
}

#[test]
fn a_duration_needs_a_unit_and_must_fit() {
    assert_eq!(units::parse_duration("0.025mins"), Ok(Duration::from_millis(1500)));
    for (text, cause) in
        [("10", "unit"), ("5s", "secs"), ("-1secs", "a number"), ("secs", "a number"), ("99999weeks", "too large")]
    {
        assert_names(units::parse_duration(text), cause);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn durations_and_sizes_read_back_exactly(count in 0..1_000_000_u64, scale in prop::sample::select(&[1, 1024, 1_000_000, 60_000_000_000][..])) {
        let duration = Duration::from_nanos(count * scale);
        prop_assert_eq!(units::parse_duration(&units::format_duration(duration)), Ok(duration));
        prop_assert_eq!(units::parse_size(&units::format_size(count * scale)), Ok(count * scale));
    }

    #[test]
    fn any_text_is_read_or_refused_and_what_is_read_prints_as_it_reads(
        text in r"((cpus|ports|x|é)(\((a|\*|a/b)?\)?)?:?(\[[0-9, -]{0,8}\]?|\{[a-c,]{0,4}\}|[0-9.e-]{0,5})[; \n]?){0,3}",
    ) {
        _ = (text.parse::<Attributes>(), text.parse::<Quantities>(), units::parse_duration(&text));
        if let Ok(resources) = text.parse::<Resources>() {
            prop_assert_eq!(resources.to_string().parse(), Ok(resources));
        }
    }
}
