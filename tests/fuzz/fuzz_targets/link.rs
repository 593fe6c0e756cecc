//! Feeds [`mesolith_fuzz::link`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mesolith_fuzz::link(input));
