//! The queue port. It serves the figures that the driver gives it.

use super::{Call, MemoryCloud};
use fleet::ports::{CallError, ErrorKind, Queues};
use fleet::{QueueCounts, QueueMinute, Time};
use std::collections::VecDeque;

/// Far more than a look asks for.
const MINUTES_KEPT: usize = 60;

#[derive(Debug, Default)]
pub(super) struct Queue {
    counts: QueueCounts,
    minutes: VecDeque<QueueMinute>,
}

impl MemoryCloud {
    /// Sets a queue's counts, and creates the queue if it is new.
    pub fn set_counts(&self, queue: &str, counts: QueueCounts) {
        self.with_queue(queue, |queue| queue.counts = counts);
    }

    /// Publishes one minute of a queue's metrics, in place of any earlier figures for that minute.
    pub fn publish_minute(&self, queue: &str, minute: QueueMinute) {
        self.with_queue(queue, |Queue { minutes, .. }| {
            minutes.retain(|earlier| earlier.start != minute.start);
            minutes.push_front(minute);
            minutes.truncate(MINUTES_KEPT);
        });
    }

    fn with_queue(&self, name: &str, change: impl FnOnce(&mut Queue)) {
        let mut queues = self.queues.borrow_mut();
        match queues.get_mut(name) {
            Some(queue) => change(queue),
            None => change(queues.entry(name.to_owned()).or_default()),
        }
    }
}

impl Queues for MemoryCloud {
    async fn counts(&self, queue: &str) -> Result<QueueCounts, CallError> {
        self.count(Call::Counts);
        let counts = (self.queues.borrow().get(name_in(queue))).map(|queue| queue.counts);
        counts.ok_or_else(|| {
            Call::Counts.failed(
                ErrorKind::Missing,
                format!("the queue {queue} does not exist"),
            )
        })
    }

    async fn minutes(
        &self,
        queue: &str,
        from: Time,
        to: Time,
    ) -> Result<Vec<QueueMinute>, CallError> {
        self.count(Call::Minutes);
        let queues = self.queues.borrow();
        let minutes = (queues.get(name_in(queue)).into_iter()).flat_map(|queue| &queue.minutes);
        let asked_for = minutes.filter(|minute| (from..to).contains(&minute.start));
        Ok(asked_for.copied().collect())
    }
}

fn name_in(name_or_url: &str) -> &str {
    name_or_url.rsplit('/').next().unwrap_or(name_or_url)
}
