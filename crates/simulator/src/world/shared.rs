//! What the parts of a world share: the cloud, the time, the dice and the record.

use super::dice::Dice;
use super::history::{History, Record, START, stamp};
use super::network::Network;
use super::referee::Referee;
use crate::cloud::MemoryCloud;
use fleet::Time;
use fleet::ports::Clock;
use futures::executor::LocalSpawner;
use futures::task::LocalSpawnExt;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::time::Duration;

/// Instances are numbered in the order that they were first powered on.
pub(crate) type HostId = usize;

/// How a world is set up.
#[derive(Debug, Clone, Copy)]
pub struct Setup {
    /// Decides all that is left to chance.
    pub seed: u64,
    /// How much is kept.
    pub record: Record,
    /// When it starts, on a whole minute.
    pub start: Time,
    /// Whether the scaler and the hook run. If not, the driver sizes the groups.
    pub has_stack: bool,
    /// How long every order, report and last receive takes. Without it, each takes as long as the
    /// agent's ticks and the worker's long polls make it.
    pub fixed_delay: Option<Duration>,
    /// How old a queue's counts are.
    pub counts_lag: Duration,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            seed: 0,
            record: Record::Nothing,
            start: START,
            has_stack: true,
            fixed_delay: None,
            counts_lag: Duration::ZERO,
        }
    }
}

pub(crate) struct Shared {
    pub(crate) setup: Setup,
    pub(crate) cloud: MemoryCloud,
    pub(crate) dice: Dice,
    pub(crate) network: RefCell<Network>,
    pub(crate) referee: RefCell<Referee>,
    pub(super) history: RefCell<History>,
    /// When each instance next has something to do. It ignores all but its earliest alarm.
    pub(super) alarms: RefCell<BinaryHeap<Reverse<(Time, HostId)>>>,
    background: LocalSpawner,
}

impl Shared {
    pub(super) fn new(setup: Setup, background: LocalSpawner) -> Self {
        Self {
            setup,
            cloud: MemoryCloud::new(setup.start),
            dice: Dice::new(setup.seed),
            network: RefCell::default(),
            referee: RefCell::default(),
            history: RefCell::default(),
            alarms: RefCell::default(),
            background,
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.cloud.now()
    }

    /// Starts an agent, or a write that is on its way.
    pub(super) fn spawn(&self, actor: impl Future<Output = ()> + 'static) {
        let spawned = self.background.spawn_local(actor);
        spawned.expect("the world outlives its actors");
    }

    pub(super) fn keep(&self, add: impl FnOnce(&mut History)) {
        if self.setup.record == Record::Everything {
            add(&mut self.history.borrow_mut());
        }
    }

    pub(crate) fn tell(&self, line: fmt::Arguments) {
        self.keep(|history| history.story.push(format!("{} {line}", stamp(self.now()))));
    }
}
