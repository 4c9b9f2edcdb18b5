//! Shortcuts for the commonest numbers. Where one answers, [`Number`](super::Number) agrees.
//!
//! Digits are read eight at a time, since a loop that stops at an unforeseen digit costs more than
//! the digits do.

use super::DecimalMark;
use super::float::{POWERS_OF_TEN, SAFE_FLOAT_DIGITS, WHOLE_POWERS_OF_TEN, long_float};

/// A field's first bytes, and after its end whatever follows it in the file.
pub(crate) type Padded = [u8; 32];

const EACH_BYTE: u64 = u64::MAX / 0xff;

#[inline(always)]
pub(crate) fn integer(field: &Padded, length: usize) -> Option<i64> {
    let is_negative = field[0] == b'-';
    let digits = &field[usize::from(is_negative)..];
    let count = length.wrapping_sub(is_negative.into());
    let magnitude = if let 1..=8 = count {
        let word = digit_values(*digits.first_chunk()?) << (64 - 8 * count);
        (above_nine(word) == 0).then(|| join_digits(word))?
    } else {
        let mut long = 0;
        (matches!(count, 9..=18) && take_digits(digits, 0, &mut long)? == count).then_some(long)?
    } as i64;
    // Neither `007` nor `-0`. It is one test, since a branch on the length is often mispredicted.
    let is_plain = usize::from(digits[0] == b'0') * length <= 1;
    is_plain.then_some(if is_negative { -magnitude } else { magnitude })
}

/// The float, and how many decimals it was written with.
#[inline(always)]
pub(crate) fn float(field: &Padded, length: usize, mark: Option<DecimalMark>) -> Option<(f64, u8)> {
    let (is_negative, mut digits, whole_end) = whole_part(field)?;
    let mut decimals = 0;
    if whole_end != length {
        decimals = take_digits(field, whole_end + 1, &mut digits)? - whole_end - 1;
        if field[whole_end] != mark? as u8 || decimals == 0 || whole_end + 1 + decimals != length {
            return None;
        }
    }
    // More than 19 digits may have wrapped.
    if length - usize::from(is_negative) > 19 + usize::from(decimals > 0) {
        return None;
    }
    let magnitude = if u128::from(digits) < SAFE_FLOAT_DIGITS {
        digits as i64 as f64 / POWERS_OF_TEN[decimals]
    } else {
        long_float(digits, decimals)?
    };
    Some((
        if is_negative { -magnitude } else { magnitude },
        decimals as u8,
    ))
}

/// The sign, the digits before any mark, and where they end.
#[inline(always)]
fn whole_part(field: &Padded) -> Option<(bool, u64, usize)> {
    let (start, mut digits) = (usize::from(field[0] == b'-'), 0);
    let end = take_digits(field, start, &mut digits)?;
    let is_plain = end == start + 1 || (end > start && field[start] != b'0');
    is_plain.then_some((start == 1, digits, end))
}

/// Appends the digits from `at` on to `value`, which wraps past 19, and returns where they end.
#[inline(always)]
fn take_digits(field: &[u8], mut at: usize, value: &mut u64) -> Option<usize> {
    loop {
        let word = digit_values(*field.get(at..)?.first_chunk()?);
        let count = above_nine(word).trailing_zeros() / 8;
        *value = value
            .wrapping_mul(WHOLE_POWERS_OF_TEN[count as usize] as u64)
            .wrapping_add(join_digits(word.unbounded_shl(64 - 8 * count)));
        at += count as usize;
        if count < 8 {
            return Some(at);
        }
    }
}

/// Each digit's value, and more than nine for any other byte. The first is the least significant.
#[inline(always)]
fn digit_values(bytes: [u8; 8]) -> u64 {
    u64::from_le_bytes(bytes) ^ (EACH_BYTE * 0x30)
}

/// The top bit of the first byte that is above nine, and perhaps of later ones.
#[inline(always)]
fn above_nine(word: u64) -> u64 {
    (word.wrapping_add(EACH_BYTE * 0x76) | word) & (EACH_BYTE * 0x80)
}

/// The number that eight digits spell.
#[inline(always)]
fn join_digits(ones: u64) -> u64 {
    let tens = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let hundreds = (tens.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    hundreds.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[cfg(test)]
mod tests {
    use super::super::{Notation, Number};
    use super::*;

    fn padded(text: &str) -> Padded {
        let mut field = [b'7'; 32];
        field[..text.len()].copy_from_slice(text.as_bytes());
        field[text.len()] = b',';
        field
    }

    #[test]
    fn a_shortcut_agrees_with_the_general_reader() {
        let rng = &mut fastrand::Rng::with_seed(0);
        for _ in 0..50_000 {
            let mut text: String = (0..rng.usize(1..24)).map(|_| rng.digit(10)).collect();
            for _ in 0..rng.usize(..3) {
                let at = if rng.bool() {
                    0
                } else {
                    rng.usize(..=text.len())
                };
                text.insert(at, rng.choice(['.', '.', '.', '-', '0', ':', '/']).unwrap());
            }
            let general = Number::parse(&text, Notation::with_mark(DecimalMark::Point));
            if let Some(quick) = integer(&padded(&text), text.len()) {
                assert_eq!(Some(quick), general.and_then(Number::to_integer), "{text}");
            }
            if let Some((quick, decimals)) =
                float(&padded(&text), text.len(), Some(DecimalMark::Point))
            {
                let general = general
                    .and_then(|number| Some((number.to_float()?.to_bits(), number.decimals)));
                assert_eq!(Some((quick.to_bits(), decimals)), general, "{text}");
            }
        }
    }
}
