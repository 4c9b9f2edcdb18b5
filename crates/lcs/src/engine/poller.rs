//! The receives that are open.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::manager::Fill;
use crate::{Failure, Message, Received, Source};

/// A worker whose receives fail this often in a row reports itself unhealthy.
const UNHEALTHY_AFTER: u32 = 3;

pub(super) struct Poller<Q> {
    source: Arc<Q>,
    receives: JoinSet<(Instant, usize, Result<Received, Failure>)>,
    pub(super) asked: usize,
    pub(super) has_ended: bool,
    errors_in_a_row: u32,
}

/// What one receive came to.
pub(super) struct Delivery {
    pub(super) began: Instant,
    pub(super) messages: Vec<Message>,
    /// `None` at the end of the source, which is no reason to back off.
    pub(super) fill: Option<Fill>,
}

impl<Q: Source> Poller<Q> {
    pub(super) fn new(source: Arc<Q>) -> Self {
        Self {
            source,
            receives: JoinSet::new(),
            asked: 0,
            has_ended: false,
            errors_in_a_row: 0,
        }
    }

    pub(super) fn open(&self) -> usize {
        self.receives.len()
    }

    pub(super) fn is_healthy(&self) -> bool {
        self.errors_in_a_row < UNHEALTHY_AFTER
    }

    pub(super) fn ask(&mut self, most: usize, now: Instant) {
        self.asked += most;
        let source = Arc::clone(&self.source);
        self.receives
            .spawn(async move { (now, most, super::caught(source.receive(most)).await) });
    }

    pub(super) fn hang_up(&mut self) {
        (self.receives, self.asked) = (JoinSet::new(), 0);
    }

    /// Waits for a receive to end. Never returns while there is none.
    pub(super) async fn delivery(&mut self) -> Delivery {
        let Some(Ok((began, asked, result))) = self.receives.join_next().await else {
            return std::future::pending().await;
        };
        self.asked -= asked;
        self.errors_in_a_row = if result.is_ok() {
            0
        } else {
            self.errors_in_a_row.saturating_add(1)
        };
        let messages = match result {
            Ok(Received::Messages(messages)) => messages,
            Ok(Received::End) => {
                self.has_ended = true;
                return Delivery {
                    began,
                    messages: Vec::new(),
                    fill: None,
                };
            }
            Err(why) => {
                tracing::warn!(%why, "could not receive messages");
                Vec::new()
            }
        };
        Delivery {
            began,
            fill: Some(Fill::of(messages.len(), asked)),
            messages,
        }
    }
}
