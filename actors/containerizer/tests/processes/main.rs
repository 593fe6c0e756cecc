//! Tests with real processes. This binary is also their keeper and fetcher, so it has a `main` of its own.

/// Lists the tests of a module under their names.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::Test] = &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}

mod agent;
mod cgroups;
mod fetching;
mod isolated;
mod killing;
mod launching;
mod namespaces;
mod nesting;
mod privileges;
mod surviving;
mod volumes;

use std::{panic::catch_unwind, process::ExitCode};

type Test = (&'static str, fn());

fn main() -> ExitCode {
    mesolith_containerizer::run_helper_if_asked();
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let has_flag = |name| flags.iter().any(|flag| flag == name);
    let plain = [launching::TESTS, killing::TESTS, surviving::TESTS, fetching::TESTS, nesting::TESTS];
    let isolated = [cgroups::TESTS, namespaces::TESTS, volumes::TESTS, privileges::TESTS];
    // First, since with cgroups of version 2 this process can step aside only while it is alone in its own.
    let mut tests = [isolated.concat(), plain.concat()].concat();
    tests.retain(|(name, _)| filters.is_empty() || filters.iter().any(|filter| name.contains(filter)));
    tests.retain(|_| !has_flag("--ignored"));
    if has_flag("--list") {
        tests.iter().for_each(|(name, _)| println!("{name}: test"));
        return ExitCode::SUCCESS;
    }
    let mut failed = 0;
    for (name, test) in &tests {
        let passed = catch_unwind(test).is_ok();
        println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
        failed += usize::from(!passed);
    }
    let verdict = if failed == 0 { "ok" } else { "FAILED" };
    println!("\ntest result: {verdict}. {} passed; {failed} failed\n", tests.len() - failed);
    ExitCode::from(u8::from(failed > 0))
}
