//! Feeds [`mesolith_fuzz::hook_replies`].

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mesolith_fuzz::hook_replies(input));
