//! The worker that each instance runs: the LCS engine, with the `parquet` stage slowed down.

use std::path::Path;
use std::time::Duration;

use penstock_lcs::{Blob, Config, Context, Engine, Error, Failure, Gate, Handle, Location};
use stages::{FileStage, ToParquet, Transform};
use tokio::task::JoinHandle;

use super::SPEED;
use super::queue::Client;

const COMPUTE_THREADS: usize = 3;
/// The engine keeps one file loaded ahead.
pub(super) const SLOTS: usize = COMPUTE_THREADS + 1;

/// What is added to each file on average, on the demo's clock.
const PAUSE: Duration = Duration::from_secs(50);
/// More files than this share the time that so many would take.
const FILES_AT_FULL_PAUSE: usize = 100;

/// A file takes milliseconds, and there would be no fleet to watch.
#[derive(Clone)]
pub(super) struct Job {
    to_parquet: ToParquet,
    to: Location,
    pause: Duration,
}

impl Job {
    pub(super) fn new(to: &Path, files: usize) -> Self {
        let share = FILES_AT_FULL_PAUSE as f64 / files.max(FILES_AT_FULL_PAUSE) as f64;
        Self {
            to_parquet: ToParquet::default(),
            to: Location::folder(to),
            pause: (PAUSE / SPEED).mul_f64(share),
        }
    }

    pub(super) fn rows(&self) -> u64 {
        self.to_parquet.rows()
    }
}

impl Transform for Job {
    fn output_name(&self, name: &str) -> Result<String, Failure> {
        self.to_parquet.output_name(name)
    }

    fn apply(&self, name: &str, input: Blob, context: &Context) -> Result<Blob, Failure> {
        std::thread::sleep(self.pause.mul_f64(0.6 + 0.8 * fastrand::f64()));
        self.to_parquet.apply(name, input, context)
    }
}

/// Dropping it is pulling the plug: whatever it holds is lost.
pub(super) struct Worker {
    pub(super) handle: Handle,
    task: JoinHandle<()>,
}

impl Worker {
    /// Takes the lock in `folder`, reads the gate there, and goes to work.
    pub(super) fn start(job: &Job, folder: &Path, client: Client) -> Result<Self, Error> {
        let mut config = Config::default();
        config.compute_workers = COMPUTE_THREADS;
        // The machine's memory is shared with the other workers.
        config.memory_budget = 64 << 20;
        let stage = FileStage::new(job.clone(), job.to.clone());
        let mut engine = Engine::new(stage, config)?
            .with_gate(Gate::join(folder)?)
            .on_item(|_| {});
        Ok(Self {
            handle: engine.handle(),
            task: tokio::spawn(async move { _ = engine.run(client).await }),
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.task.abort();
    }
}
