//! Hands libFuzzer's inputs to the target that `IMPEX_FUZZ_TARGET` names. `run` starts it.

#![no_main]

use std::sync::LazyLock;

use impex::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("IMPEX_FUZZ_TARGET").expect("IMPEX_FUZZ_TARGET is set");
    TARGETS.into_iter().find(|target| target.name == name).expect("the target exists")
});

fn write_seeds() {
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        std::fs::write(format!("corpus/{}/seed-{number}", TARGET.name), seed).expect("the corpus has its folder");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| (TARGET.check)(bytes));
