//! One item's way through load, compute and save.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::meter::{Cost, Ticket};
use super::pool::Pool;
use crate::machine::thread_cpu;
use crate::{Context, Failure, Stage};

/// How an item ended.
#[derive(Debug)]
pub(super) enum Ending {
    Saved {
        footprint: u64,
    },
    Failed(Failure),
    /// The worker began to stop before its compute started.
    Unstarted,
}

impl From<Failure> for Ending {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(super) struct Journey<S: Stage> {
    pub(super) stage: Arc<S>,
    pub(super) item: Arc<S::Item>,
    pub(super) context: Context,
    pub(super) ticket: Ticket,
}

impl<S: Stage> Journey<S> {
    pub(super) async fn travel(mut self, pool: Arc<Pool>) -> Result<Ending, Ending> {
        let load = async { self.stage.load(&self.item, &self.context).await };
        let (loaded, cost) = measured(load).await;
        self.ticket.advance(cost, loaded.is_ok());
        let loaded = loaded?;

        let (reply, replied) = oneshot::channel();
        let queued = Instant::now();
        pool.push(Box::new(move || {
            let computed = self.compute(loaded, queued);
            // Nobody listens for an abandoned item, so its result goes no further.
            drop(reply.send(computed.map(|computed| (self, computed))));
        }));
        let (mut this, computed) = replied.await.map_err(|_| Ending::Unstarted)??;

        let save = async { this.stage.save(&this.item, computed, &this.context).await };
        let (saved, cost) = measured(save).await;
        this.ticket.advance(cost, saved.is_ok());
        saved?;
        Ok(Ending::Saved {
            footprint: this.context.account().footprint(),
        })
    }

    fn compute(&mut self, loaded: S::Loaded, queued: Instant) -> Result<S::Computed, Ending> {
        if self.context.run().stopping.load(Relaxed) {
            return Err(Ending::Unstarted);
        }
        let began = Instant::now();
        self.ticket.advance(
            Cost {
                time: began - queued,
                cpu: Duration::ZERO,
            },
            true,
        );
        let mut cpu = Duration::ZERO;
        let computed = guarded(&mut cpu, || {
            self.stage.compute(&self.item, loaded, &self.context)
        });
        let computed = computed.flatten();
        self.context.account().release_reservation();
        self.ticket.advance(
            Cost {
                time: began.elapsed(),
                cpu,
            },
            computed.is_ok(),
        );
        Ok(computed?)
    }
}

/// Calls the stage's code, adding its CPU time to `cpu` and turning a panic into a failure.
fn guarded<T>(cpu: &mut Duration, call: impl FnOnce() -> T) -> Result<T, Failure> {
    let before = thread_cpu();
    let result = catch_unwind(AssertUnwindSafe(call));
    *cpu += thread_cpu().saturating_sub(before);
    result.map_err(Failure::from_panic)
}

async fn measured<T>(work: impl Future<Output = Result<T, Failure>>) -> (Result<T, Failure>, Cost) {
    let (began, mut cpu, mut work) = (Instant::now(), Duration::ZERO, pin!(work));
    let result = std::future::poll_fn(|task| {
        guarded(&mut cpu, || work.as_mut().poll(task))
            .unwrap_or_else(|panic| Poll::Ready(Err(panic)))
    })
    .await;
    (
        result,
        Cost {
            time: began.elapsed(),
            cpu,
        },
    )
}
