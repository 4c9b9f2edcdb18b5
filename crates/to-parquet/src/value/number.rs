//! Numbers as they were written, and the types that hold them without loss.

use super::float::{POWERS_OF_TEN, SAFE_FLOAT_DIGITS, long_float};
use super::{DecimalMark, Notation};
use crate::schema::DECIMAL_DIGITS;

/// Past this, a float skips integers.
const LARGEST_FLOAT_INTEGER: u128 = 1 << 53;
/// `digits` × 10^`exponent`, with its sign.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Number<'a> {
    negative: bool,
    digits: u128,
    exponent: i32,
    pub(crate) form: Form,
    /// How many digits follow the mark. Zero if there is an exponent.
    pub(crate) decimals: u8,
    /// The text, if Rust's own float parser would read it as it stands.
    plain_text: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Integer,
    /// `1.5`, `0.125`, `1.5e3`: the mark can only be a decimal mark.
    Fraction,
    /// `1.234`: elsewhere in the world, the same mark groups thousands.
    FractionOrGroup,
    /// `1e-05`
    SignedExponent,
    /// `12e3`, which is also how codes and hashes look.
    BareExponent,
}

impl<'a> Number<'a> {
    /// Refuses what only looks like a number, such as `007` or `+4930123`, and numbers with
    /// more digits than any type holds.
    #[inline(always)]
    pub(crate) fn parse(text: &'a str, notation: Notation) -> Option<Self> {
        let Some(number) = Self::parse_ungrouped(text, notation) else {
            return Self::parse_grouped(text, notation.thousands_mark?, notation);
        };
        let is_plain = notation.decimal_mark != Some(DecimalMark::Comma);
        Some(Self {
            plain_text: is_plain.then_some(text),
            ..number
        })
    }

    #[inline(always)]
    fn parse_ungrouped(text: &str, notation: Notation) -> Option<Self> {
        let (negative, rest) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] if notation.declared => (false, rest),
            rest => (false, rest),
        };
        let mut short_digits = 0;
        let (whole, rest) = take_digits(rest, &mut short_digits);
        let (fraction, rest, mark) = match (rest, notation.decimal_mark) {
            ([first, rest @ ..], Some(mark)) if *first == mark as u8 => {
                let (fraction, rest) = take_digits(rest, &mut short_digits);
                (fraction, rest, Some(*first))
            }
            _ => (&[][..], rest, None),
        };
        let last_part = if mark.is_some() { fraction } else { whole };
        if last_part.is_empty() || matches!(whole, [b'0', _, ..]) {
            return None;
        }

        let could_be_group =
            fraction.len() == 3 && whole.len() <= 3 && !matches!(whole, [] | [b'0']);
        let (power, form) = match (rest, mark) {
            ([], None) => (0, Form::Integer),
            ([], Some(_)) if could_be_group => (0, Form::FractionOrGroup),
            ([], Some(_)) => (0, Form::Fraction),
            ([b'e' | b'E', power @ ..], _) => {
                let form = match (mark, power) {
                    (Some(_), _) => Form::Fraction,
                    (None, [b'+' | b'-', ..]) => Form::SignedExponent,
                    (None, _) => Form::BareExponent,
                };
                (str::from_utf8(power).ok()?.parse::<i16>().ok()?, form)
            }
            _ => return None,
        };
        let (digits, zeros) = if whole.len() + fraction.len() <= 19 {
            (short_digits.into(), 0)
        } else {
            long_digits(whole, fraction)?
        };
        let decimals = u8::try_from(fraction.len()).ok();
        let exponent = i32::from(power) + zeros - i32::try_from(fraction.len()).ok()?;
        Some(Self {
            negative,
            digits,
            exponent,
            form,
            decimals: decimals.filter(|_| rest.is_empty()).unwrap_or(0),
            plain_text: None,
        })
    }

    /// Reads `1,234,567.5`, and the Indian `12,34,567.5`.
    fn parse_grouped(text: &str, mark: char, notation: Notation) -> Option<Self> {
        let is_mark = |character| thousands_mark(character) == Some(mark);
        // Most texts that come here are no numbers, and show it at once.
        let unsigned = text.trim_start_matches(['-', '+']);
        if !unsigned
            .trim_start_matches(|first: char| first.is_ascii_digit())
            .starts_with(is_mark)
        {
            return None;
        }
        let decimal_mark = notation.decimal_mark.map(char::from);
        let end = decimal_mark.and_then(|mark| text.find(mark));
        let (whole, fraction) = text.split_at(end.unwrap_or(text.len()));
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_mark);
        let well_grouped = matches!(groups.next()?.len(), 1..=3)
            && groups.next_back()?.len() == 3
            && groups.all(|group| matches!(group.len(), 2 | 3))
            && !whole.contains(['e', 'E']);
        let joined = well_grouped.then(|| whole.replace(is_mark, "") + fraction)?;
        Self::parse_ungrouped(&joined, notation)
    }

    /// An integer as written, which `-0` and `5.0` are not.
    pub(crate) fn to_integer(self) -> Option<i64> {
        let is_negative_zero = self.negative && self.digits == 0;
        (self.form == Form::Integer && !is_negative_zero).then(|| self.to_whole())?
    }

    /// A whole number, however it is written.
    pub(crate) fn to_whole(self) -> Option<i64> {
        if let (0, Ok(magnitude)) = (self.exponent, i64::try_from(self.digits)) {
            return Some(if self.negative { -magnitude } else { magnitude });
        }
        self.to_decimal(DECIMAL_DIGITS, 0)?.try_into().ok()
    }

    /// The float that prints as this number.
    #[inline]
    pub(crate) fn to_float(self) -> Option<f64> {
        match POWERS_OF_TEN.get(self.exponent.unsigned_abs() as usize) {
            // Both operands are exact, so the result is correctly rounded.
            Some(power) if self.digits < SAFE_FLOAT_DIGITS && self.exponent <= 0 => {
                let magnitude = self.digits as i64 as f64 / power;
                Some(if self.negative { -magnitude } else { magnitude })
            }
            _ => self.to_long_float(),
        }
    }

    fn to_long_float(self) -> Option<f64> {
        if let (Ok(digits), Ok(decimals)) = (self.digits.try_into(), (-self.exponent).try_into())
            && let Some(magnitude) = long_float(digits, decimals)
        {
            return Some(if self.negative { -magnitude } else { magnitude });
        }
        let float = self.nearest_float()?;
        let exact = if self.form == Form::Integer {
            self.to_decimal(DECIMAL_DIGITS, 0)?.unsigned_abs() <= LARGEST_FLOAT_INTEGER
        } else {
            (self.digits < SAFE_FLOAT_DIGITS && float.is_normal())
                || self.equals(zmij::Buffer::new().format_finite(float))
        };
        exact.then_some(float)
    }

    /// The float that gives this number when printed to as many digits, which is how
    /// `0.10000000000000001` comes from 0.1.
    pub(crate) fn to_float_printed_in_full(self) -> Option<f64> {
        let float = self.nearest_float()?;
        let decimals = match self.form {
            Form::Integer => self.size().0.checked_sub(1)?,
            _ => self.digits.checked_ilog10()?,
        } as usize;
        self.equals(&format!("{float:.decimals$e}"))
            .then_some(float)
    }

    fn nearest_float(self) -> Option<f64> {
        let sign = if self.negative { "-" } else { "" };
        let float: f64 = match self.plain_text {
            Some(text) => text.parse().ok()?,
            None => format!("{sign}{}e{}", self.digits, self.exponent)
                .parse()
                .ok()?,
        };
        float.is_finite().then_some(float)
    }

    fn equals(self, printed: &str) -> bool {
        self.plain_text == Some(printed) || {
            let notation = Notation::with_mark(DecimalMark::Point);
            Number::parse(printed, notation).is_some_and(|other| other.reduced() == self.reduced())
        }
    }

    /// The number times 10^`scale`, if that is whole and has at most `precision` digits.
    pub(crate) fn to_decimal(self, precision: u8, scale: u8) -> Option<i128> {
        let (digits, exponent) = match self.exponent + i32::from(scale) {
            0.. if self.digits != 0 => (self.digits, self.exponent),
            _ => self.reduced(),
        };
        let shift = u32::try_from(exponent + i32::from(scale)).ok()?;
        let scaled = digits.checked_mul(10u128.checked_pow(shift)?)?;
        let scaled = (scaled < 10u128.pow(precision.into())).then_some(scaled as i128)?;
        Some(if self.negative { -scaled } else { scaled })
    }

    /// How many digits it needs before the decimal mark, and after.
    pub(crate) fn size(self) -> (u32, u32) {
        let (digits, exponent) = self.reduced();
        // Arithmetic on 128 bits is many times slower.
        let log =
            u64::try_from(digits).map_or_else(|_| digits.checked_ilog10(), u64::checked_ilog10);
        let length = log.map_or(0, |log| log + 1);
        (
            length.saturating_add_signed(exponent),
            exponent.min(0).unsigned_abs(),
        )
    }

    /// The digits and exponent, without trailing zeros.
    fn reduced(self) -> (u128, i32) {
        let (mut digits, mut exponent) = (self.digits, self.exponent);
        if digits == 0 {
            return (0, 0);
        }
        while digits % 10 == 0 {
            digits /= 10;
            exponent += 1;
        }
        (digits, exponent)
    }
}

/// The thousands mark that a character may stand for, as the setting of that name has it.
pub(crate) fn thousands_mark(character: char) -> Option<char> {
    match character {
        ',' | '.' => Some(character),
        ' ' | '\u{a0}' | '\u{202f}' => Some(' '),
        '\'' | '’' => Some('\''),
        _ => None,
    }
}

/// Splits off leading digits and appends them to `value`, which wraps past 19 digits.
#[inline]
fn take_digits<'a>(bytes: &'a [u8], value: &mut u64) -> (&'a [u8], &'a [u8]) {
    let mut length = 0;
    while let Some(digit @ 0..=9) = bytes.get(length).map(|byte| byte.wrapping_sub(b'0')) {
        *value = value.wrapping_mul(10).wrapping_add(digit.into());
        length += 1;
    }
    bytes.split_at(length)
}

/// The digits without their trailing zeros, and how many of those there were.
#[cold]
fn long_digits(whole: &[u8], fraction: &[u8]) -> Option<(u128, i32)> {
    let all = whole.iter().chain(fraction);
    let zeros = all
        .clone()
        .rev()
        .take_while(|digit| **digit == b'0')
        .count();
    let digits = all
        .take(whole.len() + fraction.len() - zeros)
        .try_fold(0u128, |value, digit| {
            value.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
    Some((digits, zeros.try_into().ok()?))
}

/// A shortcut for the commonest numbers. Where it answers, [`Number::to_integer`] agrees.
#[inline]
pub(crate) fn short_integer(text: &str) -> Option<i64> {
    let (sign, digits) = match text.as_bytes() {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    let mut value = 0;
    match take_digits(digits, &mut value) {
        ([b'1'..=b'9', more @ ..], []) if more.len() < 18 => Some(sign * value as i64),
        _ => None,
    }
}

/// The spellings that languages give to floats that are not numbers. `Nan` is someone's name.
pub(crate) fn non_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" | "nan" => Some(f64::NAN),
        "inf" | "Inf" | "Infinity" => Some(f64::INFINITY),
        "-inf" | "-Inf" | "-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}
