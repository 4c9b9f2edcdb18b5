//! Runs actors on one thread and on simulated time, in an order that depends only on the seed.

use fleet::Time;
use futures::executor::LocalPool;
use futures::future::{AbortHandle, Abortable, FutureExt, poll_fn};
use futures::task::LocalSpawnExt;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Duration;

/// The actors that are alive.
#[derive(Debug, Default)]
pub(super) struct Executor(LocalPool);

impl Executor {
    /// Starts an actor. Its handle, which it is also given, drops it wherever it next waits.
    pub(super) fn spawn<F>(&self, actor: impl FnOnce(AbortHandle) -> F) -> AbortHandle
    where
        F: Future<Output = ()> + 'static,
    {
        let (handle, registration) = AbortHandle::new_pair();
        let actor = Abortable::new(actor(handle.clone()), registration).map(drop);
        let spawned = self.0.spawner().spawn_local(actor);
        spawned.expect("the pool outlives its own spawner");
        handle
    }

    /// Runs every actor until it waits for a later second.
    pub(super) fn run(&mut self) {
        self.0.run_until_stalled();
    }
}

/// Who waits for which second.
#[derive(Debug)]
pub(super) struct Alarms {
    now: Cell<Time>,
    /// The sleepers of each coming second, beginning with the next.
    coming: RefCell<VecDeque<Vec<Waker>>>,
}

impl Alarms {
    pub(super) fn new(now: Time) -> Self {
        Self {
            now: now.into(),
            coming: RefCell::default(),
        }
    }

    pub(super) async fn sleep(&self, span: Duration) {
        let until = self.now.get() + span;
        let mut set = false;
        let wait = poll_fn(|context| {
            let seconds = until.since(self.now.get()).as_secs() as usize;
            if seconds == 0 {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut set, true) {
                let mut coming = self.coming.borrow_mut();
                if coming.len() < seconds {
                    coming.resize_with(seconds, Vec::new);
                }
                coming[seconds - 1].push(context.waker().clone());
            }
            Poll::Pending
        });
        wait.await;
    }

    /// Moves on by a second, and returns the new time.
    pub(super) fn tick(&self) -> Time {
        self.now.update(|now| now + Duration::from_secs(1));
        let due = self.coming.borrow_mut().pop_front();
        due.into_iter().flatten().for_each(Waker::wake);
        self.now.get()
    }
}
