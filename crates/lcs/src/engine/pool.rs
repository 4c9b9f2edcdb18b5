//! The compute threads.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::lock;

type Job = Box<dyn FnOnce() + Send>;

/// Threads with a queue of their own, so that one goes from item to item without waiting for the
/// async runtime. They are not joined: one may be stuck for good, and ends with the process.
pub(super) struct Pool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// How many more jobs may start, when they are paced.
    allowance: Option<usize>,
    sleeping: usize,
    closed: bool,
}

impl State {
    fn startable(&self) -> usize {
        self.jobs.len().min(self.allowance.unwrap_or(usize::MAX))
    }
}

impl Pool {
    pub(super) fn new(threads: usize) -> io::Result<Self> {
        let pool = Self(Arc::default());
        for _ in 0..threads {
            let shared = Arc::clone(&pool.0);
            // As much stack as a main thread has, which is what most code was tried on.
            let thread = std::thread::Builder::new()
                .name("compute".into())
                .stack_size(8 << 20);
            thread.spawn(move || std::iter::from_fn(|| shared.next()).for_each(|job| job()))?;
        }
        Ok(pool)
    }

    pub(super) fn push(&self, job: Job) {
        self.change(|state| state.jobs.push_back(job));
    }

    pub(super) fn allow(&self, allowance: Option<usize>) {
        self.change(|state| state.allowance = allowance);
    }

    /// Drops the jobs that have not started.
    pub(super) fn clear(&self) {
        let jobs = std::mem::take(&mut lock(&self.0.state).jobs);
        drop(jobs);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0.state);
        let before = state.startable();
        change(&mut state);
        // Threads were woken for the jobs that could already start.
        let to_wake = state.startable().min(state.sleeping).saturating_sub(before);
        drop(state);
        (0..to_wake).for_each(|_| self.0.has_work.notify_one());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.has_work.notify_all();
    }
}

impl Shared {
    fn next(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        while state.startable() == 0 && !state.closed {
            state.sleeping += 1;
            state = self
                .has_work
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.sleeping -= 1;
        }
        state.allowance = state.allowance.map(|allowance| allowance.saturating_sub(1));
        state.jobs.pop_front()
    }
}
