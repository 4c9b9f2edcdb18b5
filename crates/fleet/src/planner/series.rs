//! Stores a history as text, in about a byte per change. The table bills every write by its size.
//!
//! The text is a list of numbers. An odd one, `2n + 1`, repeats the last value `n` times. An even
//! one, `2z`, changes it by 0, −1, 1, −2… for `z` = 0, 1, 2, 3… Each is written in base 32, lowest
//! digit first: its last digit counts from `]`, and any other from `(`. No crate reads this
//! form, and stored histories are in it.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use std::collections::VecDeque;

/// Eight days of half minutes: a week, and a day over to see whether last week's pattern holds.
pub(super) const STEPS_KEPT: u64 = 8 * 24 * 120;

const BASE: u64 = 32;
const DIGIT: u8 = b'(';
const LAST_DIGIT: u8 = b']';

pub(super) fn serialize<S: Serializer>(
    values: &VecDeque<u32>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&encode(values))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<VecDeque<u32>, D::Error> {
    decode(&String::deserialize(deserializer)?)
        .ok_or_else(|| D::Error::custom("not a series of demand"))
}

fn encode(values: &VecDeque<u32>) -> String {
    let mut text = String::new();
    let mut values = values.iter().map(|value| i64::from(*value)).peekable();
    let mut last = 0;
    while let Some(value) = values.next() {
        let mut number = match value - last {
            0 => 2 * (1 + std::iter::from_fn(|| values.next_if_eq(&last)).count() as u64) + 1,
            change => 2 * (2 * change.unsigned_abs() - u64::from(change < 0)),
        };
        last = value;
        while number >= BASE {
            text.push(char::from(DIGIT + (number % BASE) as u8));
            number /= BASE;
        }
        text.push(char::from(LAST_DIGIT + number as u8));
    }
    text
}

fn decode(text: &str) -> Option<VecDeque<u32>> {
    let mut values = VecDeque::new();
    let mut last = 0u32;
    for digits in text
        .as_bytes()
        .split_inclusive(|digit| *digit >= LAST_DIGIT)
    {
        let (highest, lower) = digits.split_last()?;
        let add = |number: u32, digit: &u8| {
            number
                .checked_mul(BASE as u32)?
                .checked_add(digit.checked_sub(DIGIT)?.into())
        };
        let number = lower
            .iter()
            .rev()
            .try_fold(u32::from(highest.checked_sub(LAST_DIGIT)?), add)?;
        let mut repeats = 1;
        match number % 4 {
            0 => last = last.checked_add(number / 4)?,
            2 => last = last.checked_sub(number / 4 + 1)?,
            _ => repeats = number as usize / 2,
        }
        if values.len() + repeats > STEPS_KEPT as usize {
            return None;
        }
        values.resize(values.len() + repeats, last);
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_history_reads_back_equal(runs in prop::collection::vec((prop_oneof![0..4u32, 0..=250_000u32], 1..60usize), 0..40)) {
            let values = runs.into_iter().flat_map(|(value, length)| vec![value; length]).collect();
            prop_assert_eq!(decode(&encode(&values)), Some(values));
        }

        #[test]
        fn any_text_is_refused_or_bounded(text in "[ -~]{0,30}") {
            prop_assert!(decode(&text).is_none_or(|values| values.len() <= STEPS_KEPT as usize));
        }
    }
}
