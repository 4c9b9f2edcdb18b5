//! What a fleet remembers from look to look.

use super::activity::Activity;
use super::arrivals::Arrivals;
use super::boots::Boots;
use super::by_hand::ByHand;
use super::history::History;
use super::polling::{self, Polling};
use super::roster::Roster;
use super::spares::Spares;
use super::task_length::TaskLength;
use super::timetable::Timetable;
use crate::waits::WaitMeter;
use crate::{FORMAT_VERSION, Journal, Reason, Settings, Snapshot, Time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Looks further apart than this have not watched the time between them.
const LONGEST_WATCHED_GAP: Duration = Duration::from_secs(90);

/// Auto Scaling normally creates an instance within 20 s of being asked.
const LAUNCH_OVERDUE_AFTER: Duration = Duration::from_mins(1);

/// What a fleet has learned. It fits in one table item, and losing it only costs relearning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    version: u32,
    /// What the latest looks saw and did.
    pub journal: Journal,
    looked_at: Time,
    /// Whether the latest look passed a plain fleet's test for shrinking.
    quiet: bool,
    /// Slots per unit of capacity, as workers last reported them.
    pub(super) slots: Option<u32>,
    unfilled_since: Option<Time>,
    pub(super) activity: Activity,
    pub(super) boots: Boots,
    pub(super) by_hand: ByHand,
    pub(super) polling: Polling,
    pub(super) arrivals: Arrivals,
    pub(super) history: History,
    pub(super) spares: Spares,
    pub(super) timetable: Timetable,
    pub(super) task_length: TaskLength,
    pub(crate) waits: WaitMeter,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            version: FORMAT_VERSION,
            journal: Journal::default(),
            looked_at: Time::default(),
            quiet: false,
            slots: None,
            unfilled_since: None,
            activity: Activity::default(),
            boots: Boots::default(),
            by_hand: ByHand::default(),
            polling: Polling::default(),
            arrivals: Arrivals::default(),
            history: History::default(),
            spares: Spares::default(),
            timetable: Timetable::default(),
            task_length: TaskLength::default(),
            waits: WaitMeter::default(),
        }
    }
}

impl Memory {
    /// A memory that knows only a load measured at `now`, for planning from figures alone.
    pub fn with_load(load: Option<f64>, workers: f64, now: Time) -> Self {
        Self {
            polling: Polling::measured(load, workers, now),
            ..Self::default()
        }
    }

    /// Whether a recent look found minutes with no message, and load near 0.
    pub fn is_quiet(&self, now: Time) -> bool {
        self.quiet && now.since(self.looked_at) <= LONGEST_WATCHED_GAP
    }

    /// The span of CloudWatch minutes to read, if a read is due.
    pub(crate) fn minutes_wanted(&self, now: Time) -> Option<(Time, Time)> {
        self.polling.minutes_wanted(now)
    }

    pub(crate) fn launches_overdue(&self, now: Time) -> bool {
        self.unfilled_since
            .is_some_and(|since| now.since(since) >= LAUNCH_OVERDUE_AFTER)
    }

    /// Takes in a snapshot, and corrects the roster with what only memory knows.
    pub(super) fn learn(
        &mut self,
        settings: &Settings,
        snapshot: &Snapshot,
        roster: &mut Roster,
        notes: &mut Vec<Reason>,
    ) {
        let now = snapshot.now;
        let watched = Some(now.since(self.looked_at)).filter(|gap| *gap <= LONGEST_WATCHED_GAP);
        self.looked_at = now;
        self.slots = roster.reported_unit_slots.or(self.slots);
        self.unfilled_since =
            (snapshot.group.unfilled() > 0).then(|| self.unfilled_since.unwrap_or(now));

        self.boots.observe(roster, notes);
        self.by_hand.observe(settings.mode, snapshot, watched);
        let deleted = self
            .polling
            .observe(settings, snapshot, roster, self.activity.empty_since());
        let finished = self.task_length.count_finished(snapshot, roster, deleted);
        self.activity.observe(snapshot, watched, finished);
        roster.estimate_unreported(
            snapshot.counts,
            self.polling.full_workers(),
            self.presumed_full(snapshot),
        );
        self.task_length.observe(roster, watched, finished);
        self.waits
            .observe(settings, snapshot, roster.held(), self.task_length.mean_s());
        self.arrivals
            .observe(now, snapshot.counts.waiting + roster.held(), finished);

        let empty_for = self.activity.empty_for(now);
        self.quiet = empty_for >= polling::QUIET_SPAN && self.polling.is_near_zero();
        if roster.has_unreported() {
            notes.extend(self.polling.doubt(empty_for));
        }
    }

    /// Whether a backlog proves that workers which don't report are full, rather than still starting.
    fn presumed_full(&self, snapshot: &Snapshot) -> bool {
        let now = snapshot.now;
        // Waiting longer the longer nothing moves keeps a broken image from racing to the maximum.
        let patience = (self.boots.boot_time() * 5 / 2).max(self.activity.stalled_for(now) / 2);
        self.activity.backlog_for(now) >= Duration::from_secs(30)
            && self.by_hand.since_growth(now) >= patience
    }
}

#[cfg(test)]
mod tests {
    use crate::{Group, Instance, Lifecycle, Memory, QueueCounts, Settings, Snapshot, Time, plan};
    use serde_json::Value;

    const SAMPLE: &str = include_str!("../../../../docs/formats/memory.json");

    fn group(booting: usize) -> Group {
        let tags = [("penstock:queues", "jobs"), ("penstock:workers", "agent")];
        let instance = |n| Instance {
            id: format!("i-{n:017x}").as_str().into(),
            state: Lifecycle::Pending,
            weight: 1,
            zone: 0,
            protected: false,
        };
        Group {
            max: 10_000,
            instances: (0..booting).map(instance).collect(),
            tags: tags.map(|(key, value)| (key.into(), value.into())).into(),
            ..Group::default()
        }
    }

    fn look(memory: Memory, second: u64, group: Group, waiting: u64) -> Memory {
        let counts = QueueCounts {
            waiting,
            in_flight: 0,
        };
        let snapshot = Snapshot::new(Time::from_unix(1_767_225_600 + second), group, counts);
        plan(&Settings::of(&snapshot.group).unwrap(), memory, &snapshot).1
    }

    /// Equal, but for fields that have been added since.
    fn keeps(now: &Value, then: &Value) -> bool {
        match then {
            Value::Object(fields) => fields.iter().all(|(name, value)| keeps(&now[name], value)),
            _ => now == then,
        }
    }

    #[test]
    fn the_stored_sample_opens_whole() {
        let memory: Memory = serde_json::from_str(SAMPLE).unwrap();
        let saved_again = serde_json::to_string(&memory).unwrap();
        let [now, then] = [&saved_again, SAMPLE].map(|json| serde_json::from_str(json).unwrap());
        assert!(keeps(&now, &then), "{saved_again}");
    }

    #[test]
    fn the_largest_memory_fits_in_one_item() {
        let mut memory = Memory::default();
        for step in 0..23_040 {
            memory.history.record(
                Time::from_unix(1_767_225_600 + step * 30),
                step % 2 * u64::MAX,
            );
        }
        let memory = look(memory, 23_040 * 30, group(10_000), 1_000_000);
        let json = serde_json::to_string(&memory).unwrap();
        assert!(
            (200_000..350_000).contains(&json.len()),
            "{} bytes",
            json.len()
        );
        assert_eq!(serde_json::from_str::<Memory>(&json).unwrap(), memory);
    }
}
