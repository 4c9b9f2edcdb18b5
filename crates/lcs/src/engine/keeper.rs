//! Keeps the source informed: settles messages in batches, and extends the leases of the rest.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::ledger::{Entry, Ledger};
use crate::{Failure, Item, Outcome, Settled, Source};

/// How long a finished message waits for others to share its call.
const LINGER: Duration = Duration::from_millis(200);

/// Totals over the messages settled.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub(super) finished: u64,
    pub(super) finished_time: Duration,
    pub(super) released: u64,
}

enum Call {
    Settle(Result<(), Failure>),
    Extend(Instant, Result<(), Failure>),
}

pub(super) struct Keeper<Q> {
    source: Arc<Q>,
    calls: JoinSet<Call>,
    /// Messages in the settle call that is under way.
    settling: usize,
    is_extending: bool,
    settle_at: Option<Instant>,
    extend_at: Instant,
    /// When the last extension that succeeded began.
    renewed: Option<Instant>,
    pub(super) totals: Totals,
}

impl<Q: Source> Keeper<Q> {
    pub(super) fn new(source: Arc<Q>) -> Self {
        Self {
            source,
            calls: JoinSet::new(),
            settling: 0,
            is_extending: false,
            settle_at: None,
            extend_at: Instant::now(),
            renewed: None,
            totals: Totals::default(),
        }
    }

    pub(super) fn settling(&self) -> usize {
        self.settling
    }

    /// Starts the calls that are due, and says when a waiting batch will be.
    pub(super) fn tend<I: Item>(
        &mut self,
        ledger: &mut Ledger<I>,
        now: Instant,
    ) -> Option<Instant> {
        // An extension that landed after a release would hide the message again.
        let can_settle = self.settling == 0 && !self.is_extending && !ledger.ended.is_empty();
        if can_settle {
            let due = *self.settle_at.get_or_insert(now + LINGER);
            if now >= due || ledger.ended.len() >= self.source.batch_size() || !ledger.has_open() {
                self.settle(ledger, now);
            }
        }
        if let Some(lease) = self
            .source
            .lease()
            .filter(|_| now >= self.extend_at && !self.is_extending)
        {
            self.extend(ledger, now, lease);
        }
        self.settle_at.filter(|&due| due > now)
    }

    fn settle<I>(&mut self, ledger: &mut Ledger<I>, now: Instant) {
        let mut settled = Vec::with_capacity(ledger.ended.len());
        for entry in ledger.ended.drain(..) {
            if matches!(entry.outcome, Outcome::Released) {
                self.totals.released += 1;
            } else {
                self.totals.finished += 1;
                self.totals.finished_time += now - entry.received;
            }
            settled.push(Settled {
                message: entry.message,
                outcome: entry.outcome,
            });
        }
        (self.settling, self.settle_at) = (settled.len(), None);
        let source = Arc::clone(&self.source);
        self.calls
            .spawn(async move { Call::Settle(super::caught(source.settle(&settled)).await) });
    }

    /// Renews at a third of the lease, which leaves time for several more tries.
    fn extend<I: Item>(&mut self, ledger: &mut Ledger<I>, now: Instant, lease: Duration) {
        self.extend_at = now + lease / 10;
        let is_due = |entry: &Entry, at: Instant| at - entry.extended >= lease / 3;
        if let Some(at) = self.renewed.take() {
            ledger
                .entries()
                .filter(|entry| is_due(entry, at))
                .for_each(|entry| entry.extended = at);
        }
        let due = ledger.entries().filter(|entry| is_due(entry, now));
        let held: Vec<_> = due.map(|entry| entry.message.clone()).collect();
        if !held.is_empty() {
            self.is_extending = true;
            let source = Arc::clone(&self.source);
            self.calls
                .spawn(async move { Call::Extend(now, super::caught(source.extend(&held)).await) });
        }
    }

    /// Waits for a call to end. Never returns while there is none.
    pub(super) async fn call_ended(&mut self) {
        let Some(Ok(call)) = self.calls.join_next().await else {
            return std::future::pending().await;
        };
        match call {
            Call::Settle(result) => {
                self.settling = 0;
                if let Err(why) = result {
                    tracing::warn!(%why, "could not settle messages: they will be delivered again");
                }
            }
            Call::Extend(began, Ok(())) => {
                self.is_extending = false;
                self.renewed = Some(began);
            }
            Call::Extend(_, Err(why)) => {
                self.is_extending = false;
                tracing::warn!(%why, "could not extend the visibility of messages");
            }
        }
    }
}
