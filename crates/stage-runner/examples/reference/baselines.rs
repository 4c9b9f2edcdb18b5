//! Two simpler ways to run the reference job.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::job::{Reference, compute};
use crate::tally::Tally;

/// Each core loads, computes and saves in turn.
pub(crate) fn sequential(job: Reference, cores: usize, tally: &Tally) {
    let job = Arc::new(job);
    for _ in 0..cores {
        let (job, tally) = (Arc::clone(&job), tally.clone());
        std::thread::spawn(move || {
            loop {
                tally.take(1);
                std::thread::sleep(job.load_time());
                compute();
                std::thread::sleep(job.save_time());
                tally.finish(1);
            }
        });
    }
}

struct Loops {
    job: Reference,
    tally: Tally,
    cores: Semaphore,
    waiting: AtomicUsize,
}

impl Loops {
    async fn carry_one(self: Arc<Self>) -> anyhow::Result<()> {
        sleep(self.job.load_time()).await;
        self.waiting.fetch_add(1, SeqCst);
        let core = self.cores.acquire().await?;
        self.waiting.fetch_sub(1, SeqCst);
        tokio::task::spawn_blocking(compute).await?;
        drop(core);
        sleep(self.job.save_time()).await;
        self.tally.finish(1);
        Ok(())
    }
}

/// Backs off once as many items wait for compute, or run, as there are cores. Otherwise backs on.
pub(crate) async fn ratchet(job: Reference, cores: usize, tally: Tally) {
    let (shortest, longest) = (Duration::from_millis(10), Duration::from_secs(1));
    let loops = Arc::new(Loops {
        job,
        tally,
        cores: Semaphore::new(cores),
        waiting: AtomicUsize::new(0),
    });
    let (mut batch, mut pause) = (cores, shortest);
    loop {
        if loops.waiting.load(SeqCst) >= cores || loops.cores.available_permits() == 0 {
            (batch, pause) = ((batch / 2).max(cores), (pause * 2).min(longest));
        } else {
            loops.tally.take(batch);
            (0..batch).for_each(|_| drop(tokio::spawn(Arc::clone(&loops).carry_one())));
            (batch, pause) = ((batch * 2).min(256), shortest);
        }
        sleep(pause).await;
    }
}
