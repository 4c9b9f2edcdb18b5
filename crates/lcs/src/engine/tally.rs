//! Counts and reports how each item ends.

use std::sync::Arc;

use super::meter::Meter;
use crate::context::Notes;
use crate::{Failure, FailureKind, Message};

pub(super) type Observer = Arc<dyn Fn(ItemReport<'_>) + Send + Sync>;

/// How one item ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ItemReport<'a> {
    /// The message that it came in.
    pub message: &'a Message,
    /// Its [label](crate::Item::label), or else the id of its message.
    pub label: &'a str,
    /// Saved, or why not. That may be a [skip](Failure::is_skip).
    pub result: Result<(), &'a Failure>,
    /// What the stage [warned](crate::Context::warn) of.
    pub warnings: &'a [String],
}

pub(super) struct Tally {
    meter: Arc<Meter>,
    observer: Option<Observer>,
    pub(super) failures_in_a_row: u64,
}

impl Tally {
    pub(super) fn new(meter: Arc<Meter>, observer: Option<Observer>) -> Self {
        Self {
            meter,
            observer,
            failures_in_a_row: 0,
        }
    }

    pub(super) fn record(
        &mut self,
        message: &Message,
        label: Option<&str>,
        result: Result<(), &Failure>,
        notes: &Notes,
    ) {
        self.count(result, notes);
        let (message_id, item) = (message.id(), label.unwrap_or(message.id()));
        for warning in &notes.warnings {
            let message_id = Some(message_id).filter(|&id| id != item);
            tracing::warn!(message_id, item, "{warning}");
        }
        if let Some(observer) = &self.observer {
            return observer(ItemReport {
                message,
                label: item,
                result,
                warnings: &notes.warnings,
            });
        }
        let Err(why) = result else {
            return tracing::debug!(message_id, item, "saved");
        };
        match why.kind() {
            FailureKind::Skipped => tracing::info!(message_id, item, %why, "skipped"),
            FailureKind::SkippedWithWarning => tracing::warn!(message_id, item, %why, "skipped"),
            _ => tracing::error!(message_id, item, attempt = message.attempt(), %why, "failed"),
        }
    }

    fn count(&mut self, result: Result<(), &Failure>, notes: &Notes) {
        let figures = &mut self.meter.read().figures;
        let is_unexpected_skip =
            result.is_err_and(|why| why.kind() == FailureKind::SkippedWithWarning);
        figures.warned += u64::from(is_unexpected_skip || !notes.warnings.is_empty());
        match result {
            Ok(()) => {
                figures.saved += 1;
                self.failures_in_a_row = 0;
            }
            Err(why) if why.is_skip() => figures.skipped += 1,
            Err(_) => {
                figures.failed += 1;
                self.failures_in_a_row += 1;
                // The item will run again, and would be counted twice.
                return;
            }
        }
        for &(name, amount) in &notes.counts {
            *figures.counts.entry(name).or_default() += amount;
        }
    }
}
