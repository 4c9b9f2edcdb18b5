//! What a text looks like, in any notation.

use jiff::fmt::strtime::BrokenDownTime;

use super::{DateOrder, DecimalMark, Moment, Notation, Number, boolean, unpadded};

const THOUSANDS_MARKS: [char; 4] = [',', '.', ' ', '\''];
const SYMBOLS: [char; 7] = ['%', '$', '€', '£', '¥', '₹', '₽'];

/// Whether it is how some program writes a missing value.
pub(crate) fn is_null_word(text: &str) -> bool {
    matches!(
        text,
        "NA" | "na"
            | "N/A"
            | "n/a"
            | "#N/A"
            | "<NA>"
            | "NaT"
            | "NULL"
            | "Null"
            | "null"
            | "None"
            | "\\N"
    )
}

/// Whether it is a null word, or one that people write for a missing value or for zero.
pub(crate) fn may_mean_null(text: &str) -> bool {
    let words = ["n/a", "n.a.", "none", "nil", "-", "--", "?", "."];
    is_null_word(text) || words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether it is a number, a date or a boolean.
pub(crate) fn looks_typed(text: &str) -> bool {
    let text = unpadded(text);
    is_number(text, None)
        || is_date(text)
        || boolean(text, false).is_some()
        || is_grouped_number(text)
}

/// The number in an amount, such as `1.234,5 €`, if it can be read with this decimal mark.
pub(crate) fn amount(text: &str, mark: DecimalMark) -> Option<Number<'_>> {
    let is_padding = |character: char| character.is_whitespace() || SYMBOLS.contains(&character);
    let digits = text.trim_matches(is_padding);
    let mut groups = THOUSANDS_MARKS
        .into_iter()
        .filter(|group| *group != char::from(mark));
    groups.find_map(|group| {
        let notation = Notation {
            thousands_mark: Some(group),
            ..Notation::with_mark(mark)
        };
        Number::parse(digits, notation)
    })
}

/// Whether it is a number with a currency or a percent sign.
pub(crate) fn is_amount(text: &str) -> bool {
    let unsigned = text.trim_matches(['-', '+', '(', ')']);
    let marks = [DecimalMark::Point, DecimalMark::Comma];
    text.contains(SYMBOLS) && marks.iter().any(|mark| amount(unsigned, *mark).is_some())
}

/// Whether an amount can only be read with this decimal mark. None if it is neither an amount
/// with that mark nor a missing value.
pub(crate) fn proves_mark(text: &str, mark: DecimalMark) -> Option<bool> {
    match amount(text, mark) {
        Some(_) => Some(amount(text, mark.other()).is_none()),
        None => may_mean_null(unpadded(text)).then_some(false),
    }
}

pub(super) fn is_number(text: &str, thousands_mark: Option<char>) -> bool {
    let reads_with = |mark| {
        let notation = Notation {
            thousands_mark,
            ..Notation::with_mark(mark)
        };
        Number::parse(text, notation).is_some()
    };
    reads_with(DecimalMark::Point) || reads_with(DecimalMark::Comma)
}

pub(super) fn is_grouped_number(text: &str) -> bool {
    THOUSANDS_MARKS
        .iter()
        .any(|mark| is_number(text, Some(*mark)))
}

pub(crate) fn is_date(text: &str) -> bool {
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    orders
        .into_iter()
        .any(|order| Moment::parse(text, Some(order)).is_some())
}

/// Whether it starts with a date in a spelling that needs the `date-format` setting.
pub(crate) fn resembles_date(text: &str) -> bool {
    const PATTERNS: [&str; 12] = [
        "%m/%d/%y",
        "%d/%m/%y",
        "%d.%m.%y",
        "%d-%m-%y",
        "%m-%d-%y",
        "%d-%b-%y",
        "%d %b %y",
        "%b %d, %y",
        "%Y.%m.%d",
        "%d/%b/%Y",
        "%a, %d %b %Y",
        "%Y%m%dT%H%M",
    ];
    let starts = |pattern: &&str| {
        BrokenDownTime::parse_prefix(pattern, text).is_ok_and(|(_, length)| {
            matches!(text.as_bytes()[length..], [] | [b' ' | b':' | b'T', ..])
        })
    };
    // A pattern is slow to fail, so it is not tried on what has too few numbers to be a date.
    let numbers = text.split(|other: char| !other.is_ascii_digit());
    let has_numbers = || numbers.filter(|digits| !digits.is_empty()).count() > 1;
    matches!(text.len(), 6..=40) && has_numbers() && PATTERNS.iter().any(starts)
}
