use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::{master, parse};
use crate::flags::{
    Class, Flag, Flags, Kind, Table,
    tables::{AGENT, MASTER},
};

fn row() -> impl Strategy<Value = (&'static Table, &'static Flag)> {
    select(
        [&MASTER, &AGENT]
            .into_iter()
            .flat_map(|table| table.flags().map(move |flag| (table, flag)))
            .collect::<Vec<_>>(),
    )
}

fn value() -> impl Strategy<Value = String> {
    prop_oneof![
        "true|false|[01]|\\{\\}|127\\.0\\.0\\.1",
        "[0-9]{1,22}(\\.[0-9])?(ms|secs|weeks|KB|TB|%)?",
        "[^-]\\PC{0,8}"
    ]
}

fn word() -> impl Strategy<Value = OsString> {
    let tail = || prop::collection::vec(any::<u8>(), 0..6);
    let near_flag = ("--|--no-|-|", row(), "=|", tail());
    let near_flag =
        near_flag.prop_map(|(a, (_, flag), b, tail)| [format!("{a}{}{b}", flag.name).into_bytes(), tail].concat());
    prop_oneof![near_flag, tail(), value().prop_map(String::into_bytes)].prop_map(OsString::from_vec)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_command_line_is_accepted_or_refused_in_plain_lines(words in prop::collection::vec(word(), 0..6)) {
        if let Err(error) = Flags::parse(&AGENT, &words, &[]) {
            prop_assert!(error.0.lines().all(|line| line.contains("--") || line.contains("flag")), "{error}");
            prop_assert!(!error.0.contains(|c: char| c.is_control() && c != '\n'));
        }
    }

    #[test]
    fn every_form_of_a_flag_means_the_same((table, flag) in row(), value in value()) {
        let outcome = |arguments: &[&str], variables: &[(&str, &str)]| {
            parse(table, arguments, variables).ok().map(|flags| (flags.to_map(), flags.warnings().len()))
        };
        let usual = outcome(&[&format!("--{}={value}", flag.name)], &[]);
        for name in flag.names() {
            prop_assert_eq!(&outcome(&[&format!("--{}={value}", name.replace('_', "-"))], &[]), &usual);
            prop_assert_eq!(&outcome(&[], &[(&format!("MESOS_{}", name.to_uppercase()), &value)]), &usual);
            if flag.kind != Kind::Switch {
                prop_assert_eq!(&outcome(&[&format!("--{name}"), &value], &[]), &usual);
            }
        }
    }

    #[test]
    fn a_flag_that_does_not_work_never_passes_unnoticed((table, flag) in row(), value in value()) {
        match parse(table, &[&format!("--{}={value}", flag.name)], &[]) {
            Err(error) => prop_assert!(error.0.starts_with(&format!("--{}: \"", flag.name)), "{error}"),
            Ok(flags) if flag.is_harmless(flags.text(flag.name).unwrap()) => {}
            Ok(flags) => match flag.class {
                Class::Works(_) => prop_assert!(flags.warnings().is_empty()),
                Class::Ignored(_) => prop_assert_eq!(flags.warnings().len(), 1),
                Class::Refused(_) => prop_assert!(false, "--{} was accepted", flag.name),
            },
        }
    }

    #[test]
    fn the_map_of_flags_reads_back_as_itself(port: u16, millis in 1..u32::MAX, quiet: bool, cluster in "\\PC{0,12}") {
        let map = master(&[
            &format!("--port={port}"),
            &format!("--offer_timeout={millis}ms"),
            &format!("--quiet={}", u8::from(quiet)),
            &format!("--cluster={cluster}"),
        ]).unwrap().to_map();
        let words: Vec<_> = map.iter().map(|(name, text)| format!("--{name}={text}").into()).collect();
        prop_assert_eq!(Flags::parse(&MASTER, &words, &[]).unwrap().to_map(), map);
    }
}
