//! Feeds [`mesolith_fuzz::recordio`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mesolith_fuzz::recordio(input));
