//! How hard to poll: the batch size and the sleep between receives.

use std::time::Duration;

const LARGEST_BATCH: usize = 256;
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Ratchet {
    smallest: usize,
    batch: usize,
    sleep: Duration,
    next_receive: Duration,
}

impl Ratchet {
    pub(super) fn new(smallest: usize) -> Self {
        Self {
            smallest,
            batch: smallest,
            sleep: Duration::ZERO,
            next_receive: Duration::ZERO,
        }
    }

    pub(super) fn batch(&self) -> usize {
        self.batch
    }

    /// Whether the source last had nothing to give.
    pub(super) fn is_idle(&self) -> bool {
        !self.sleep.is_zero()
    }

    pub(super) fn next_receive(&self) -> Duration {
        self.next_receive
    }

    pub(super) fn grow(&mut self) {
        self.batch = (self.batch * 2).min(LARGEST_BATCH.max(self.smallest));
    }

    pub(super) fn shrink(&mut self) {
        self.batch = (self.batch / 2).max(self.smallest);
    }

    pub(super) fn wake(&mut self) {
        (self.sleep, self.next_receive) = (Duration::ZERO, Duration::ZERO);
    }

    /// The sleep counts from when the receive `began`, so long polls follow each other without a
    /// gap, at the steady rate that the load formula needs.
    pub(super) fn back_off(&mut self, began: Duration) {
        self.shrink();
        self.sleep = (self.sleep * 2).clamp(SHORTEST_SLEEP, LONGEST_SLEEP);
        self.next_receive = began + self.sleep;
    }
}
