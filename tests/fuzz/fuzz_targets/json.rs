//! Feeds [`mesolith_fuzz::json`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mesolith_fuzz::json(input));
