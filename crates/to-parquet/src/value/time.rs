//! Dates and timestamps.
//!
//! General parsers bend values to fit: they turn second 60 into 59, or drop a tenth digit.
//! This one refuses them.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::DateOrder;
use crate::schema::{Type, Unit, Zone};

const DAY: i64 = 86_400;
const NANOS_IN_LAST_DIGIT: [u32; 9] = [
    100_000_000,
    10_000_000,
    1_000_000,
    100_000,
    10_000,
    1_000,
    100,
    10,
    1,
];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// A date, with or without a time of day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment {
    /// Since 1970, less any offset.
    seconds: i64,
    nanos: u32,
    /// None for a date alone.
    zone: Option<Zone>,
}

impl Moment {
    /// With no order given, a date must mean the same in both.
    #[inline]
    pub(crate) fn parse(text: &str, order: Option<DateOrder>) -> Option<Self> {
        let mut rest = Rest(text.as_bytes());
        let Days(days) = rest.iso_date().or_else(|| rest.other_date(order))?;
        let midnight = i64::from(days) * DAY;
        if rest.0.is_empty() {
            return Some(Self {
                seconds: midnight,
                nanos: 0,
                zone: None,
            });
        }
        let time = rest.time()?;
        rest.0.is_empty().then_some(Self {
            seconds: midnight + time.seconds,
            ..time
        })
    }

    pub(super) fn of(day: Date, time: Option<Time>, offset: Option<Offset>) -> Option<Self> {
        let Days(days) = date(day.year() as u32, day.month() as u32, day.day() as u32)?;
        let since_midnight = time.unwrap_or_default().duration_since(Time::midnight());
        let offset = offset.map(|offset| i64::from(offset.seconds()));
        Some(Self {
            seconds: i64::from(days) * DAY + since_midnight.as_secs() - offset.unwrap_or(0),
            nanos: since_midnight.subsec_nanos() as u32,
            zone: offset.map(|_| Zone::Utc).or(time.map(|_| Zone::Local)),
        })
    }

    /// The narrowest type that holds it.
    pub(crate) fn narrowest_type(self) -> Type {
        let unit = if self.has_nanos() {
            Unit::Nanos
        } else {
            Unit::Micros
        };
        self.zone
            .map_or(Type::Date, |zone| Type::Timestamp(unit, zone))
    }

    /// Whether it has digits past the microsecond.
    pub(crate) fn has_nanos(self) -> bool {
        !self.nanos.is_multiple_of(1000)
    }

    /// To the nearest microsecond. A half goes to the later.
    pub(crate) fn rounded_to_micros(self) -> Self {
        let nanos = (self.nanos + 500) / 1000 * 1000;
        Self {
            seconds: self.seconds + i64::from(nanos / 1_000_000_000),
            nanos: nanos % 1_000_000_000,
            ..self
        }
    }

    pub(crate) fn to_days(self) -> Option<i32> {
        self.zone.is_none().then_some((self.seconds / DAY) as i32)
    }

    #[inline]
    pub(crate) fn to_timestamp(self, unit: Unit, zone: Zone) -> Option<i64> {
        let nanos = i64::from(self.nanos);
        match unit {
            _ if self.zone != Some(zone) => None,
            Unit::Micros => (nanos % 1000 == 0).then_some(self.seconds * 1_000_000 + nanos / 1000),
            Unit::Nanos => {
                i64::try_from(i128::from(self.seconds) * 1_000_000_000 + i128::from(nanos)).ok()
            }
        }
    }

    /// Takes a date alone as its local midnight.
    pub(crate) fn or_midnight(self) -> Self {
        Self {
            zone: self.zone.or(Some(Zone::Local)),
            ..self
        }
    }
}

/// A date, as days since 1970.
struct Days(i32);

/// What is left to read.
struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    /// `2026-01-31`. It reads nothing unless it succeeds.
    #[inline]
    fn iso_date(&mut self) -> Option<Days> {
        let [c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = *self.0 else {
            return None;
        };
        let date = date(
            pair(c1, c2)? * 100 + pair(y1, y2)?,
            pair(m1, m2)?,
            pair(d1, d2)?,
        )?;
        self.0 = rest;
        Some(date)
    }

    /// `2026/1/31`, `31.01.2026`, `1/31/2026`, `31 Jan 2026` or `January 31, 2026`.
    fn other_date(&mut self, order: Option<DateOrder>) -> Option<Days> {
        if let Some(month) = self.month_name() {
            self.expect(b' ')?;
            let day = self.number(1, 2)?;
            self.eat(b',');
            self.expect(b' ')?;
            return date(self.number(4, 4)?, month, day);
        }
        if let Some(year) = self.number(4, 4) {
            self.expect(b'/')?;
            let month = self.number(1, 2)?;
            self.expect(b'/')?;
            return date(year, month, self.number(1, 2)?);
        }
        let first = self.number(1, 2)?;
        let separator = b"/.- "
            .iter()
            .copied()
            .find(|separator| self.eat(*separator))?;
        if let Some(month) = self.month_name() {
            self.expect(separator)?;
            return date(self.number(4, 4)?, month, first);
        }
        let second = self.number(1, 2)?;
        self.expect(separator)?;
        let year = self.number(4, 4)?;
        // Versions and part numbers have this shape too: 14.2.1234.
        let is_likely =
            separator == b'/' || (separator != b' ' && matches!(year, 1800..2200 | 9999));
        match order {
            _ if !is_likely => None,
            Some(DateOrder::DayFirst) => date(year, second, first),
            Some(DateOrder::MonthFirst) => date(year, first, second),
            None => date(year, first, second).filter(|_| first == second),
        }
    }

    fn month_name(&mut self) -> Option<u32> {
        let length = self
            .0
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count();
        let (word, rest) = self.0.split_at(length);
        if !matches!(rest, [b' ' | b'/' | b'.' | b'-', ..]) || length < 3 {
            return None;
        }
        let index = MONTHS
            .iter()
            .map(|month| month.as_bytes())
            .position(|month| {
                word.eq_ignore_ascii_case(month) || word.eq_ignore_ascii_case(&month[..3])
            })?;
        self.0 = rest;
        Some(index as u32 + 1)
    }

    /// What follows a date: `T10:30:00.25+05:30`, or ` 9:30 PM`.
    #[inline]
    fn time(&mut self) -> Option<Moment> {
        let (hour, minute, rest) = match *self.0 {
            [b'T' | b' ', h1, h2, b':', m1, m2, ref rest @ ..] => {
                (pair(h1, h2)?, pair(m1, m2)?, rest)
            }
            [b' ', h, b':', m1, m2, ref rest @ ..] => (pair(b'0', h)?, pair(m1, m2)?, rest),
            _ => return None,
        };
        self.0 = rest;
        let has_seconds = self.eat(b':');
        let second = if has_seconds { self.pair()? } else { 0 };
        let nanos = if has_seconds && self.eat(b'.') {
            self.nanos()?
        } else {
            0
        };
        let hour = self.hour_of_day(hour)?;
        let offset = match self.0 {
            [] => None,
            b"Z" | b" UTC" => {
                self.0 = &[];
                Some(0)
            }
            // Without seconds, `10:00-11:00` is more likely an hour-long meeting.
            _ if has_seconds => Some(self.offset()?),
            _ => return None,
        };
        (hour < 24 && minute < 60 && second < 60).then_some(Moment {
            seconds: i64::from(hour * 3600 + minute * 60 + second) - offset.unwrap_or(0),
            nanos,
            zone: Some(if offset.is_some() {
                Zone::Utc
            } else {
                Zone::Local
            }),
        })
    }

    #[inline]
    fn nanos(&mut self) -> Option<u32> {
        let before = self.0.len();
        let fraction = self.number(1, 9)?;
        let nanos = fraction * NANOS_IN_LAST_DIGIT[before - self.0.len() - 1];
        while self.eat(b'0') {}
        Some(nanos)
    }

    #[inline]
    fn hour_of_day(&mut self, hour: u32) -> Option<u32> {
        let (noon, rest) = match self.0 {
            [b' ', b'A' | b'a', b'M' | b'm', rest @ ..] => (0, rest),
            [b' ', b'P' | b'p', b'M' | b'm', rest @ ..] => (12, rest),
            _ => return Some(hour),
        };
        self.0 = rest;
        matches!(hour, 1..=12).then_some(hour % 12 + noon)
    }

    /// `+05:30`, `-0800` or `+01`, in seconds.
    fn offset(&mut self) -> Option<i64> {
        self.eat(b' ');
        let sign = if self.eat(b'+') {
            1
        } else {
            self.expect(b'-').map(|()| -1)?
        };
        let hours = self.pair()?;
        let minutes = if self.eat(b':') || !self.0.is_empty() {
            self.pair()?
        } else {
            0
        };
        (hours <= 18 && minutes < 60).then_some(sign * i64::from(hours * 3600 + minutes * 60))
    }

    #[inline]
    fn pair(&mut self) -> Option<u32> {
        let (&[tens, units], rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        pair(tens, units)
    }

    /// Reads nothing unless there are at least `fewest` digits.
    #[inline]
    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let digits = self
            .0
            .iter()
            .take(most)
            .take_while(|byte| byte.is_ascii_digit());
        let (length, value) = digits.fold((0, 0), |(length, value), digit| {
            (length + 1, value * 10 + u32::from(digit - b'0'))
        });
        (length >= fewest).then(|| {
            self.0 = &self.0[length..];
            value
        })
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        self.expect(byte).is_some()
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Option<()> {
        self.0 = self.0.strip_prefix(&[byte])?;
        Some(())
    }
}

#[inline]
fn pair(tens: u8, units: u8) -> Option<u32> {
    let (tens, units) = (tens.wrapping_sub(b'0'), units.wrapping_sub(b'0'));
    (tens < 10 && units < 10).then(|| u32::from(tens * 10 + units))
}

/// The year has at most four digits, and the rest two.
#[inline]
fn date(year: u32, month: u32, day: u32) -> Option<Days> {
    const EPOCH: i32 = 719_469;
    Date::new(year as i16, month as i8, day as i8)
        .ok()
        .filter(|_| year != 0)?;
    // Counted here because jiff's subtraction is not inlined. Years start in March, so that a leap
    // day ends one.
    let (year, month) = (year - u32::from(month < 3), (month + 9) % 12);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(Days(days as i32 - EPOCH))
}
