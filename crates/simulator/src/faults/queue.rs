//! Queues with real messages, and the imperfect figures that SQS and CloudWatch give of them.

use super::Trouble;
use super::scene::Scene;
use fleet::{InstanceId, QueueCounts, QueueMinute, Time};
use std::collections::VecDeque;
use std::time::Duration;

const MINUTE: Duration = Duration::from_mins(1);

/// How long a dead worker's message stays in flight.
const VISIBILITY: Duration = Duration::from_mins(5);

/// How long the metrics of a queue that has been idle for hours take to resume.
const WAKES_IN: Duration = Duration::from_mins(15);

/// A task's number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TaskId(pub(super) usize);

/// A task, and what has become of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Task {
    /// When it was sent.
    pub sent: Time,
    /// How long it takes.
    pub length: Duration,
    /// When and where it was started, each time.
    pub starts: Vec<(Time, InstanceId)>,
    /// When it last finished.
    pub finished: Option<Time>,
}

#[derive(Debug)]
pub(super) struct Queue {
    pub(super) name: String,
    pub(super) waiting: VecDeque<TaskId>,
    pub(super) in_flight: u64,
    pub(super) empty_receives: u64,
    deleted: u64,
    /// Messages that nobody will delete, and when each is visible again.
    returning: VecDeque<(Time, TaskId)>,
    shown: QueueCounts,
    /// Until when `shown` is not brought up to date.
    frozen_until: Time,
    asleep_until: Time,
    unpublished: Vec<(Time, QueueMinute)>,
}

impl Queue {
    pub(super) fn new(name: &str, scene: &Scene) -> Self {
        scene.cloud.set_counts(name, QueueCounts::default());
        let asleep = scene.strikes(Trouble::MetricsAsleep);
        Self {
            name: name.to_owned(),
            waiting: VecDeque::new(),
            in_flight: 0,
            empty_receives: 0,
            deleted: 0,
            returning: VecDeque::new(),
            shown: QueueCounts::default(),
            frozen_until: Time::default(),
            asleep_until: scene.now() + WAKES_IN * u32::from(asleep),
            unpublished: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight == 0
    }

    pub(super) fn receive(&mut self, scene: &Scene) -> Option<TaskId> {
        let task = self.waiting.pop_front()?;
        self.in_flight += 1;
        if scene.strikes(Trouble::DuplicateDelivery) {
            self.in_flight += 1;
            self.abandon(task, scene.now());
        }
        Some(task)
    }

    pub(super) fn delete(&mut self) {
        self.in_flight -= 1;
        self.deleted += 1;
    }

    pub(super) fn abandon(&mut self, task: TaskId, now: Time) {
        self.returning.push_back((now + VISIBILITY, task));
    }

    pub(super) fn step(&mut self, scene: &Scene) {
        let now = scene.now();
        while let Some((_, task)) = self.returning.pop_front_if(|(at, _)| *at <= now) {
            self.in_flight -= 1;
            self.waiting.push_back(task);
        }
        if now >= self.frozen_until {
            self.show_counts(scene);
        }
        if now.unix().is_multiple_of(MINUTE.as_secs()) {
            self.end_minute(scene);
            for (_, minute) in self.unpublished.extract_if(.., |(at, _)| *at <= now) {
                scene.cloud.publish_minute(&self.name, minute);
            }
        }
    }

    fn show_counts(&mut self, scene: &Scene) {
        let mut counts = QueueCounts {
            waiting: self.waiting.len() as u64,
            in_flight: self.in_flight,
        };
        let false_zero = !self.is_empty() && scene.strikes(Trouble::FalseZero);
        if false_zero {
            counts = QueueCounts::default();
        }
        if false_zero || scene.strikes(Trouble::CountsLag) {
            self.frozen_until = scene.now() + scene.span(5..=90);
        }
        if std::mem::replace(&mut self.shown, counts) != counts {
            scene.cloud.set_counts(&self.name, counts);
        }
    }

    fn end_minute(&mut self, scene: &Scene) {
        let now = scene.now();
        let empty_receives = std::mem::take(&mut self.empty_receives) as f64;
        let deleted = std::mem::take(&mut self.deleted) as f64;
        if now <= self.asleep_until || scene.strikes(Trouble::MetricGap) {
            return;
        }
        let share = |share: f64| QueueMinute {
            start: now - MINUTE,
            empty_receives: Some((empty_receives * share).floor()),
            deleted: Some((deleted * share).floor()),
        };
        let mut due = now + MINUTE;
        if scene.strikes(Trouble::MetricLate) {
            due = due + scene.span(60..=240);
        }
        if scene.strikes(Trouble::MetricPartial) {
            let part = share(scene.draw(fastrand::Rng::f64));
            self.unpublished.push((due - MINUTE, part));
        }
        self.unpublished.push((due, share(1.0)));
    }
}
