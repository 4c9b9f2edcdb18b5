//! A recurring scheduled action, which sets a group's sizes by the clock of a time zone.

use super::ScalingGroup;
use fleet::Time;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::ops::RangeInclusive;
use std::str::FromStr;

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// `PutScheduledUpdateGroupAction`. A size that is `None` stays as it is.
#[derive(Debug, Clone)]
pub struct ScheduledAction {
    /// When it runs.
    pub recurrence: Recurrence,
    /// Whose clock that is by.
    pub time_zone: TimeZone,
    /// The new minimum.
    pub min: Option<u32>,
    /// The new maximum.
    pub max: Option<u32>,
    /// The new desired capacity.
    pub desired: Option<u32>,
}

impl ScheduledAction {
    /// Changes the group if the action falls due in the minute that `now` is in.
    pub fn run_if_due(&self, group: &mut ScalingGroup, now: Time) {
        if self.is_due(now) && !group.spec().suspended.contains(&"ScheduledActions".into()) {
            group.update(|spec| {
                spec.min = self.min.unwrap_or(spec.min);
                spec.max = self.max.unwrap_or(spec.max);
            });
            // Outside the group's bounds it fails, which only the group's activities would show.
            _ = self.desired.map(|desired| group.set_desired(desired));
        }
    }

    fn is_due(&self, now: Time) -> bool {
        Timestamp::from_second(now.unix().cast_signed()).is_ok_and(|now| {
            let clock = self.time_zone.to_datetime(now);
            let weekday = clock.weekday().to_sunday_zero_offset();
            let parts = [
                clock.minute(),
                clock.hour(),
                clock.day(),
                clock.month(),
                weekday,
            ];
            (self.recurrence.0.iter().zip(parts))
                .all(|(field, part)| field.iter().any(|range| range.contains(&part)))
        })
    }
}

/// A cron expression of `*`, numbers, weekdays' names, ranges and lists, such as `0 8 * * MON-FRI`.
#[derive(Debug, Clone)]
pub struct Recurrence([Vec<RangeInclusive<i8>>; 5]);

impl FromStr for Recurrence {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let value = |text: &str| {
            let weekday = (0..)
                .zip(WEEKDAYS)
                .find(|(_, day)| day.eq_ignore_ascii_case(text));
            weekday.map(|(number, _)| number).or(text.parse().ok())
        };
        let range = |text: &str| match text.split_once('-').unwrap_or((text, text)) {
            ("*", "*") => Some(0..=i8::MAX),
            (first, last) => Some(value(first)?..=value(last)?),
        };
        let fields = text
            .split_whitespace()
            .map(|field| field.split(',').map(range).collect());
        let fields: Option<Vec<_>> = fields.collect();
        let five = fields.and_then(|fields| fields.try_into().ok());
        five.map(Self)
            .ok_or("not five fields of *, numbers, ranges and lists")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weekday_morning_follows_the_clocks_when_they_change() {
        let action = ScheduledAction {
            recurrence: "0 8 * * mon-FRI".parse().unwrap(),
            time_zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
            min: None,
            max: None,
            desired: None,
        };
        let friday = "2026-03-27T00:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .as_second();
        let minutes = (0..4 * 1440).map(|minute| friday + 60 * minute);
        let due = minutes.filter(|second| action.is_due(Time::from_unix(*second as u64)));
        assert_eq!(
            Vec::from_iter(due.map(|second| Timestamp::from_second(second).unwrap().to_string())),
            ["2026-03-27T07:00:00Z", "2026-03-30T06:00:00Z"]
        );
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        for text in ["0 8 * *", "*/5 * * * *", "0 8 * * weekdays"] {
            assert!(text.parse::<Recurrence>().is_err(), "{text}");
        }
    }
}
