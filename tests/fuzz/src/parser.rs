//! Feeds libFuzzer's inputs to the parser that `FUZZ_PARSER` names.

#![no_main]

use std::sync::LazyLock;

use drover_fuzz::{Check, PARSERS};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_PARSER").unwrap_or_default();
    PARSERS
        .iter()
        .find(|(name, _)| *name == wanted)
        .expect("FUZZ_PARSER names a folder of tests/fuzz/inputs")
        .1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    CHECK(input);
});
