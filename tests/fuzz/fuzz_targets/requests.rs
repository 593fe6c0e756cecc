//! Feeds [`mesolith_fuzz::requests`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mesolith_fuzz::requests(input));
