#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fpwalk::fuzzing::core_file(bytes));
