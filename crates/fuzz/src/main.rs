//! Gives libFuzzer the target that `FUZZ_TARGET` names.

#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(fuzz::chosen_check);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
