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
    pub(super) probe: Probe,
}

impl<S: Stage> Journey<S> {
    pub(super) async fn travel(mut self, pool: Arc<Pool>) -> Result<Ending, Ending> {
        let load = async { self.stage.load(&self.item, &self.context).await };
        let (loaded, cost) = self.probe.run(load).await;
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
        let (saved, cost) = this.probe.run(save).await;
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
        let computed = self.probe.call(&mut cpu, || {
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

/// Calls the stage's code: times it, and turns a panic into a failure.
#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    /// How many items this one's CPU time stands for. Zero means that it is not read.
    weight: u32,
}

impl Probe {
    const QUICK_SECONDS: f64 = 0.001;
    const QUICK_ITEMS_PER_READING: u32 = 32;

    /// The CPU clock is a system call, which can cost more than a quick item. Those are sampled.
    pub(super) fn new(items_before: u64, compute_seconds: Option<f64>) -> Self {
        let is_quick = compute_seconds.is_some_and(|seconds| seconds < Self::QUICK_SECONDS);
        let every = if is_quick {
            Self::QUICK_ITEMS_PER_READING
        } else {
            1
        };
        Self {
            weight: if items_before.is_multiple_of(every.into()) {
                every
            } else {
                0
            },
        }
    }

    fn call<T>(self, cpu: &mut Duration, call: impl FnOnce() -> T) -> Result<T, Failure> {
        let before = (self.weight > 0).then(thread_cpu);
        let result = catch_unwind(AssertUnwindSafe(call));
        if let Some(before) = before {
            *cpu += thread_cpu().saturating_sub(before) * self.weight;
        }
        result.map_err(Failure::from_panic)
    }

    async fn run<T>(
        self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> (Result<T, Failure>, Cost) {
        let (began, mut cpu, mut work) = (Instant::now(), Duration::ZERO, pin!(work));
        let result = std::future::poll_fn(|task| {
            self.call(&mut cpu, || work.as_mut().poll(task))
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
}
