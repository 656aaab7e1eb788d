#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fpwalk::fuzzing::ehabi(bytes));
