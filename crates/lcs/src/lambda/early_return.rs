//! Returns a function's failed messages to their queue early, when waiting would help nothing.
//!
//! Lambda leaves a failed message hidden for the queue's visibility timeout, which is often half an
//! hour or more. That suits an outage, so other failures are left to it.

use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::{Failure, FailureKind, Outcome, Queue, Settled, Source};

const LONGEST_CALL: Duration = Duration::from_secs(10);

pub(super) struct EarlyReturn {
    url: String,
    /// Connected on first use, so that a cold start does not wait for it.
    queue: OnceCell<Queue>,
}

impl EarlyReturn {
    pub(super) fn new(url: String) -> Self {
        Self {
            url,
            queue: OnceCell::new(),
        }
    }

    pub(super) async fn hand_back(&self, settled: &[Settled], time_limit: Duration) {
        let is_early = |settled: &&Settled| match &settled.outcome {
            Outcome::Done => false,
            Outcome::Failed(why) => why.is_permanent() || why.kind() == FailureKind::Conflict,
            // While the rest of a FIFO group is hidden, its failed head cannot return either.
            Outcome::Released => true,
        };
        let early: Vec<_> = settled.iter().filter(is_early).cloned().collect();
        if early.is_empty() {
            return;
        }
        let hand_back = async {
            let queue = self.queue.get_or_try_init(|| Queue::connect(&self.url));
            queue.await?.settle(&early).await
        };
        let returned = timeout(time_limit.min(LONGEST_CALL), Box::pin(hand_back)).await;
        if let Err(why) = returned.map_err(Failure::from).flatten() {
            tracing::warn!(%why, "could not return failed messages early");
        }
    }
}
