//! What the engine tells a running item, and what the item can tell the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::Spool;
use crate::budget::Account;

/// One item's link to the engine.
#[derive(Clone, Debug)]
pub struct Context(Arc<(Arc<Run>, Account)>);

/// What all the items of one run share.
#[derive(Debug, Default)]
pub(crate) struct Run {
    pub(crate) deadline: Option<Instant>,
    /// No more computes should start.
    pub(crate) stopping: AtomicBool,
    /// Running computes should give up.
    pub(crate) cancelled: AtomicBool,
    pub(crate) throttles: AtomicU64,
}

impl Context {
    pub(crate) fn new(run: Arc<Run>, account: Account) -> Self {
        Self(Arc::new((run, account)))
    }

    /// When the item will be abandoned, if the run has a deadline.
    pub fn deadline(&self) -> Option<Instant> {
        self.run().deadline
    }

    /// Whether the item has been abandoned. Its result will be dropped, so compute should return.
    pub fn is_cancelled(&self) -> bool {
        self.run().cancelled.load(Relaxed)
    }

    /// An empty buffer that counts against the memory budget, and moves to disk past it.
    pub fn spool(&self) -> Spool {
        Spool::new(self.clone())
    }

    /// Counts memory held in the stage's own types against the budget, until the item ends.
    pub fn hold_bytes(&self, bytes: u64) {
        self.account().declare(bytes);
    }

    /// Reports that a service asked for fewer requests. The engine halves its IO, then regrows it.
    pub fn throttled(&self) {
        self.run().throttles.fetch_add(1, Relaxed);
    }

    pub(crate) fn run(&self) -> &Run {
        &self.0.0
    }

    pub(crate) fn account(&self) -> &Account {
        &self.0.1
    }
}
