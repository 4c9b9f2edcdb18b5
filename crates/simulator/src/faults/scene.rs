//! What a world's actors share: the cloud, the time, the dice and the record.

use super::executor::Alarms;
use super::link::Network;
use super::referee::Referee;
use super::{Tally, Trouble};
use crate::cloud::{Event, MemoryCloud};
use fleet::ports::Clock;
use fleet::{Drain, FleetLook, Time};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

/// A Thursday at midnight.
pub(super) const START: Time = Time::from_unix(1_767_225_600);

/// How much of a run is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record {
    /// Only its outcome, which is faster.
    Nothing,
    /// Its whole [`History`].
    Everything,
}

/// What has happened, oldest first.
#[derive(Debug, Default)]
pub struct History {
    /// Every look at a fleet.
    pub looks: Vec<FleetLook>,
    /// What each sweep and notification did.
    pub drains: Vec<Drain>,
    /// What happened to instances.
    pub events: Vec<Event>,
    /// All of that and more, in words.
    pub story: Vec<String>,
}

pub(super) struct Scene {
    pub(super) cloud: MemoryCloud,
    pub(super) alarms: Alarms,
    pub(super) network: RefCell<Network>,
    pub(super) referee: RefCell<Referee>,
    pub(super) tally: RefCell<Tally>,
    pub(super) history: RefCell<History>,
    record: Record,
    odds: [Cell<f64>; Trouble::ALL.len()],
    rng: RefCell<fastrand::Rng>,
}

impl Scene {
    pub(super) fn new(seed: u64, record: Record) -> Self {
        Self {
            cloud: MemoryCloud::new(START),
            alarms: Alarms::new(START),
            network: RefCell::default(),
            referee: RefCell::default(),
            tally: RefCell::default(),
            history: RefCell::default(),
            record,
            odds: Trouble::ALL.map(|_| Cell::new(0.0)),
            rng: fastrand::Rng::with_seed(seed).into(),
        }
    }

    pub(super) fn now(&self) -> Time {
        self.cloud.now()
    }

    pub(super) fn set_odds(&self, trouble: Trouble, odds: f64) {
        self.odds[trouble as usize].set(odds);
    }

    /// Rolls for a fault that may find nothing to strike, and so is not counted yet.
    pub(super) fn threatens(&self, trouble: Trouble) -> bool {
        let odds = self.odds[trouble as usize].get();
        odds > 0.0 && self.rng.borrow_mut().f64() < odds
    }

    /// Rolls for a fault, and counts it.
    pub(super) fn strikes(&self, trouble: Trouble) -> bool {
        let struck = self.threatens(trouble);
        if struck {
            self.tally.borrow_mut().add_one(trouble);
        }
        struck
    }

    pub(super) fn draw<T>(&self, draw: impl FnOnce(&mut fastrand::Rng) -> T) -> T {
        draw(&mut self.rng.borrow_mut())
    }

    /// A span within this range of seconds, with short ones likelier than long ones.
    pub(super) fn span(&self, seconds: RangeInclusive<u64>) -> Duration {
        let width = (seconds.end() - seconds.start() + 1) as f64;
        let share = self.draw(fastrand::Rng::f64).powi(3);
        Duration::from_secs(seconds.start() + (share * width) as u64)
    }

    pub(super) fn keep(&self, add: impl FnOnce(&mut History)) {
        if self.record == Record::Everything {
            add(&mut self.history.borrow_mut());
        }
    }

    pub(super) fn tell(&self, line: fmt::Arguments) {
        self.keep(|history| history.story.push(format!("{} {line}", stamp(self.now()))));
    }
}

/// The time since the start, as `h:mm:ss`.
pub(super) fn stamp(time: Time) -> String {
    let seconds = time.since(START).as_secs();
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{hours}:{minutes:02}:{:02}", seconds % 60)
}
