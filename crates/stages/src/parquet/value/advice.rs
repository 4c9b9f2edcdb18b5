//! Names the setting that would let a value be read.

use super::{Moment, Notation, Number, boolean, unpadded};
use crate::parquet::settings::{DateOrder, DecimalMark};

const USUAL_NULLS: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "nil", "\\n", "-", "?"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::parquet) enum Advice {
    DecimalMark,
    ThousandsMark,
    DateOrder,
    NullValues,
}

impl Advice {
    /// For a field of CSV or TSV that could not be read in this notation.
    pub(in crate::parquet) fn for_field(text: &str, notation: Notation) -> Option<Self> {
        let text = unpadded(text);
        if USUAL_NULLS
            .iter()
            .any(|null| text.eq_ignore_ascii_case(null))
        {
            Some(Self::NullValues)
        } else if Number::parse(text, notation).is_some() {
            None
        } else if is_number(text, None) {
            Some(Self::DecimalMark)
        } else if is_grouped_number(text) {
            Some(Self::ThousandsMark)
        } else {
            Self::for_date(text, notation)
        }
    }

    pub(in crate::parquet) fn for_date(text: &str, notation: Notation) -> Option<Self> {
        (Moment::parse(text, notation.date_order).is_none() && is_date(text))
            .then_some(Self::DateOrder)
    }

    /// Whether the rest of the file might settle it, with no setting.
    pub(in crate::parquet) fn concerns_a_doubt(self) -> bool {
        matches!(self, Self::DecimalMark | Self::DateOrder)
    }

    pub(in crate::parquet) fn text(self) -> &'static str {
        match self {
            Self::DecimalMark => {
                "set decimal-mark to point or comma, and thousands-mark if digits are grouped"
            }
            Self::ThousandsMark => "if its digits are grouped, set thousands-mark",
            Self::DateOrder => "set date-order to dmy or mdy",
            Self::NullValues => "if it stands for a missing value, add it to null-values",
        }
    }
}

/// Whether it is a number, a date or a boolean in any notation.
pub(in crate::parquet) fn looks_typed(text: &str) -> bool {
    let text = unpadded(text);
    is_number(text, None) || is_date(text) || boolean(text).is_some() || is_grouped_number(text)
}

fn is_number(text: &str, thousands_mark: Option<char>) -> bool {
    [DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .any(|mark| {
            Number::parse(
                text,
                Notation {
                    thousands_mark,
                    ..Notation::with_mark(mark)
                },
            )
            .is_some()
        })
}

fn is_grouped_number(text: &str) -> bool {
    ",. '".chars().any(|mark| is_number(text, Some(mark)))
}

fn is_date(text: &str) -> bool {
    [DateOrder::DayFirst, DateOrder::MonthFirst]
        .into_iter()
        .any(|order| Moment::parse(text, Some(order)).is_some())
}
