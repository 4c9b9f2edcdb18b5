//! Checks that must hold for any bytes, one for each parser that penstock wrote.
//!
//! `scripts/fuzz` runs them under libFuzzer. This crate's tests run each on a few hundred seeded
//! changes to its samples, so that they keep up with the code.

#![allow(clippy::unwrap_used, reason = "a check fails by panicking")]

mod converted;
mod delimited;
mod json;
mod stored;
mod values;

use std::path::PathBuf;
use std::{env, fs};

struct Target {
    name: &'static str,
    check: fn(&[u8]),
    /// Inputs to start from.
    samples: &'static [&'static str],
}

const TARGETS: [Target; 8] = [
    delimited::CSV,
    json::JSON,
    values::NUMBERS,
    values::DATES,
    values::SCHEMAS,
    stored::TAGS,
    stored::ITEMS,
    stored::MEMORY,
];

/// The check that `FUZZ_TARGET` names. It puts the target's samples in the folder `FUZZ_CORPUS`.
pub fn chosen_check() -> fn(&[u8]) {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let Some(target) = TARGETS.iter().find(|target| target.name == name) else {
        panic!(
            "set FUZZ_TARGET to one of {:?}",
            TARGETS.map(|target| target.name)
        );
    };
    if let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) {
        for (index, sample) in target.samples.iter().enumerate() {
            fs::write(corpus.join(format!("sample-{index}")), sample).unwrap();
        }
    }
    target.check
}

#[cfg(test)]
mod tests {
    use super::TARGETS;

    #[test]
    fn every_check_holds_for_its_samples_and_for_small_changes_to_them() {
        for target in TARGETS {
            let rng = &mut fastrand::Rng::with_seed(0);
            let alphabet = target.samples.concat().into_bytes();
            for round in 0..200 {
                let mut bytes = target.samples[round % target.samples.len()]
                    .as_bytes()
                    .to_vec();
                for _ in 0..round / target.samples.len() % 3 {
                    let at = rng.usize(..bytes.len());
                    let replacement = rng.bool().then(|| alphabet[rng.usize(..alphabet.len())]);
                    bytes.splice(at..at + rng.usize(..2), replacement);
                }
                println!("{}: {}", target.name, bytes.escape_ascii());
                (target.check)(&bytes);
            }
        }
    }

    #[test]
    fn the_first_and_last_nanoseconds_are_read() {
        let dates = TARGETS.iter().find(|it| it.name == "dates").unwrap();
        for ticks in [i64::MIN, i64::MAX] {
            (dates.check)(&ticks.to_le_bytes());
        }
    }

    #[test]
    fn the_script_runs_every_target() {
        let names = TARGETS.map(|target| target.name).join(" ");
        assert!(include_str!("../../../scripts/fuzz").contains(&format!("set -- {names}\n")));
    }
}
