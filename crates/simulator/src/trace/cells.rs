//! Reads numbers, lengths and timestamps as databases and spreadsheets write them.
//!
//! The Parquet stage has its own readers because it refuses all that it cannot keep exactly. A replay
//! needs only the second, so this one also takes two-digit years, leap seconds and leading zeros.

use jiff::SignedDuration;
use jiff::civil::{Date, Time};

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

/// What is wrong with a cell, as the end of a sentence that begins with its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum CellError {
    /// Its row ends before it.
    #[error("is missing, because the row is cut short")]
    Missing,
    /// It is neither a number nor a timestamp.
    #[error("is not a time: write seconds, or a timestamp like 2026-01-31 14:05:00")]
    NotATime,
    /// It is not a length of time.
    #[error("is not a duration: write seconds, or hours, minutes and seconds like 0:12:30")]
    NotADuration,
    /// Nothing in the file says which of its parts is the month.
    #[error("could have the day or the month first: write dates like 2026-01-31")]
    DayOrMonth,
    /// Nothing in the file says whether its mark groups thousands.
    #[error("could have a decimal mark or a thousands mark: write numbers like 1234.5")]
    DecimalOrThousands,
    /// It is a number where the first task has a timestamp, or the reverse.
    #[error("is not written like the first task's arrival: use seconds or timestamps throughout")]
    Mixed,
    /// It is below zero.
    #[error("is negative")]
    Negative,
    /// The task ends before it starts.
    #[error("is before the task's start")]
    Backwards,
    /// The task is longer than a replay allows.
    #[error(
        "makes a task of over 30 days: if the unit is milliseconds, end the column's name in _ms"
    )]
    TooLong,
    /// It is far too late to be Unix seconds.
    #[error("is too large for seconds: if the unit is milliseconds, end the column's name in _ms")]
    TooLate,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Moment {
    /// Seconds from a start that the file does not name.
    Count(f64),
    /// Unix seconds.
    Timestamp(f64),
}

/// The habits of one file. One cell may be ambiguous, so they are learned from all of them first.
#[derive(Debug, Default)]
pub(super) struct Dialect {
    decimal_mark: Option<char>,
    day_first: Option<bool>,
    /// Whether 1.234 is a decimal when nothing says otherwise.
    trusts_points: bool,
}

impl Dialect {
    pub(super) fn separated_by(separator: u8) -> Self {
        Self {
            // Spreadsheets use semicolons where the decimal mark is a comma.
            trusts_points: separator != b';',
            ..Self::default()
        }
    }

    pub(super) fn learn(&mut self, cell: &str) {
        if let Some((date, _)) = split_timestamp(cell) {
            self.day_first = self.day_first.or_else(|| proves_day_first(date));
        } else if is_numeric(cell) {
            self.decimal_mark = self.decimal_mark.or_else(|| proves_decimal_mark(cell));
        }
    }

    pub(super) fn moment(&self, cell: &str, unit: Option<f64>) -> Result<Moment, CellError> {
        match split_timestamp(cell) {
            Some((date, clock)) => self.timestamp(date, clock).map(Moment::Timestamp),
            None => match self.seconds(cell, unit) {
                Ok(seconds) if seconds >= 1e11 => Err(CellError::TooLate),
                Ok(seconds) => Ok(Moment::Count(seconds)),
                Err(CellError::NotADuration) => Err(CellError::NotATime),
                Err(fault) => Err(fault),
            },
        }
    }

    pub(super) fn seconds(&self, cell: &str, unit: Option<f64>) -> Result<f64, CellError> {
        let seconds = if is_numeric(cell) {
            self.number(cell)? * unit.unwrap_or(1.0)
        } else {
            let length: SignedDuration = cell.parse().map_err(|_| CellError::NotADuration)?;
            length.as_secs_f64()
        };
        if seconds < 0.0 {
            return Err(CellError::Negative);
        }
        Ok(seconds)
    }

    fn number(&self, cell: &str) -> Result<f64, CellError> {
        let decimal = match (proves_decimal_mark(cell), self.decimal_mark) {
            (Some(own), Some(usual)) if own != usual => return Err(CellError::DecimalOrThousands),
            (_, Some(mark)) => mark,
            _ if !cell.contains(',') && (self.trusts_points || !cell.contains('.')) => '.',
            _ => return Err(CellError::DecimalOrThousands),
        };
        let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, ""));
        let groups = || whole.split(|c: char| matches!(c, '.' | ',') || c.is_whitespace());
        if groups().skip(1).any(|group| group.len() != 3) {
            return Err(CellError::NotADuration);
        }
        let mut digits: String = groups().collect();
        if !fraction.is_empty() {
            digits.extend([".", fraction]);
        }
        let number = digits.parse().ok().filter(|n: &f64| n.is_finite());
        number.ok_or(CellError::NotADuration)
    }

    fn timestamp(&self, date: &str, clock: &str) -> Result<f64, CellError> {
        let date = self.date(date)?;
        let midnight = date.to_datetime(Time::midnight());
        let midnight = midnight.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0));
        Ok(midnight.as_secs_f64() + utc_seconds(clock).ok_or(CellError::NotATime)?)
    }

    fn date(&self, text: &str) -> Result<Date, CellError> {
        let [a, b, c] = date_parts(text).ok_or(CellError::NotATime)?;
        let is_name = |part: &str| part.starts_with(char::is_alphabetic);
        let (year, month, day) = match self.day_first {
            _ if a.len() == 4 && !is_name(a) => (a, b, c),
            _ if is_name(a) => (c, a, b),
            _ if is_name(b) || text.contains('.') => (c, b, a),
            Some(true) => (c, b, a),
            Some(false) => (c, a, b),
            None => return Err(CellError::DayOrMonth),
        };
        calendar_date(year, month, day).ok_or(CellError::NotATime)
    }
}

/// Whether this is how some database or spreadsheet writes "no value".
pub(super) fn is_null(cell: &str) -> bool {
    let nulls = ["", "null", "\\N", "[null]", "<null>", "none", "NaT"];
    nulls.iter().any(|null| cell.eq_ignore_ascii_case(null))
}

fn is_numeric(cell: &str) -> bool {
    let allowed = |c: char| c.is_ascii_digit() || c.is_whitespace() || ".,+-eE".contains(c);
    cell.chars().all(allowed)
}

/// The decimal mark, if `number` can be read in one way only.
fn proves_decimal_mark(number: &str) -> Option<char> {
    let at = number.rfind(['.', ','])?;
    let (before, after) = (&number[..at], &number[at + 1..]);
    let (mark, other) = match number.as_bytes()[at] {
        b'.' => ('.', ','),
        _ => (',', '.'),
    };
    if before.contains(mark) {
        return Some(other);
    }
    let could_group = (1..=3).contains(&before.len())
        && !before.starts_with('0')
        && after.len() == 3
        && after.bytes().all(|byte| byte.is_ascii_digit());
    (!could_group).then_some(mark)
}

fn proves_day_first(date: &str) -> Option<bool> {
    let [a, b, _] = date_parts(date)?;
    match (a.parse::<u8>().ok()?, b.parse::<u8>().ok()?) {
        (13.., _) => Some(true),
        (_, 13..) => Some(false),
        _ => None,
    }
}

/// The date, and all from the hour on.
fn split_timestamp(cell: &str) -> Option<(&str, &str)> {
    let up_to_hour = cell[..cell.find(':')?].trim_end_matches(|c: char| c.is_ascii_digit());
    let date = up_to_hour.trim_end_matches(['T', 't', ' ', ',']);
    date_parts(date).map(|_| (date, &cell[up_to_hour.len()..]))
}

fn date_parts(date: &str) -> Option<[&str; 3]> {
    let mut parts = date
        .split(['-', '/', '.', ' ', ','])
        .filter(|part| !part.is_empty());
    let three = [parts.next()?, parts.next()?, parts.next()?];
    parts.next().is_none().then_some(three)
}

fn calendar_date(year: &str, month: &str, day: &str) -> Option<Date> {
    let century = if year.len() == 2 { 2000 } else { 0 };
    let month = month.parse().ok().or_else(|| {
        let short = month.get(..3)?;
        let place = MONTHS
            .iter()
            .position(|name| name.eq_ignore_ascii_case(short))?;
        Some(place as i8 + 1)
    })?;
    Date::new(
        century + year.parse::<i16>().ok()?,
        month,
        day.parse().ok()?,
    )
    .ok()
}

/// Seconds since the date's midnight in UTC, from the likes of `2:05 PM` or `14:05:00.5+01`.
fn utc_seconds(clock: &str) -> Option<f64> {
    let clock = clock.to_ascii_lowercase().replace(',', ".");
    let suffix = clock.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':' || c == '.');
    let mut parts = clock[..clock.len() - suffix.len()].splitn(3, ':');
    let (hour, minute): (u8, u8) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let second: f64 = parts.next().unwrap_or("0").parse().ok()?;
    let (hour, zone) = match suffix.trim_start().split_at_checked(2) {
        Some(("am", zone)) if hour <= 12 => (hour % 12, zone),
        Some(("pm", zone)) if hour <= 12 => (hour % 12 + 12, zone),
        _ => (hour, suffix),
    };
    let local = f64::from(hour) * 3600.0 + f64::from(minute) * 60.0 + second;
    let offset = offset_seconds(zone.trim_start())?;
    (hour < 24 && minute < 60 && second < 61.0).then_some(local - offset)
}

fn offset_seconds(zone: &str) -> Option<f64> {
    let (sign, digits) = match zone.split_at_checked(1) {
        _ if matches!(zone, "" | "z" | "utc" | "gmt") => return Some(0.0),
        Some(("+", digits)) => (1.0, digits),
        Some(("-", digits)) => (-1.0, digits),
        _ => return None,
    };
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = match minutes.trim_start_matches(':') {
        "" => 0,
        minutes => minutes.parse::<u8>().ok()?,
    };
    Some(sign * (f64::from(hours.parse::<u8>().ok()?) * 3600.0 + f64::from(minutes) * 60.0))
}
