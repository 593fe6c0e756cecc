//! Feeds [`mesolith_fuzz::notation`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mesolith_fuzz::notation(input));
