//! The items under way: admits them, and books how they end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::Instant;

use super::journey::{Ending, Journey, Probe};
use super::ledger::{Key, Ledger};
use super::meter::Meter;
use super::pool::Pool;
use super::{Engine, ItemReport, Observer};
use crate::budget::Budget;
use crate::context::Run;
use crate::{Context, Failure, Item, Message, Outcome, Stage};

type Joined = Result<(Id, Result<Ending, Ending>), JoinError>;

pub(super) struct Items<S: Stage> {
    stage: Arc<S>,
    budget: Arc<Budget>,
    observer: Option<Observer>,
    tasks: JoinSet<Result<Ending, Ending>>,
    under_way: HashMap<Id, (Key, Arc<S::Item>)>,
    admitted: u64,
    pub(super) pool: Arc<Pool>,
    pub(super) meter: Arc<Meter>,
    pub(super) run: Arc<Run>,
    pub(super) failures_in_a_row: u64,
}

impl<S: Stage> Items<S> {
    pub(super) fn new(engine: &Engine<S>, deadline: Option<Instant>) -> Self {
        let budget = Budget::new(engine.config.memory_budget, engine.config.spill_dir.clone());
        Self {
            stage: Arc::clone(&engine.stage),
            meter: engine.handle.begin_run(&budget),
            budget,
            observer: engine.observer.clone(),
            tasks: JoinSet::new(),
            under_way: HashMap::new(),
            admitted: 0,
            pool: Arc::clone(&engine.pool),
            run: Arc::new(Run {
                deadline: deadline.map(Instant::into_std),
                ..Run::default()
            }),
            failures_in_a_row: 0,
        }
    }

    pub(super) fn any_running(&self) -> bool {
        !self.tasks.is_empty()
    }

    fn expected_bytes(&self, item: Option<&S::Item>) -> u64 {
        let usual = self.meter.read().footprint.mean() as u64;
        item.and_then(Item::size_hint)
            .map_or(usual, |size| size.max(usual))
    }

    pub(super) fn has_room_for(&self, item: Option<&S::Item>) -> bool {
        self.budget.has_room(self.expected_bytes(item))
    }

    /// Starts up to `most` items of the backlog, and says how many.
    pub(super) fn admit(
        &mut self,
        ledger: &mut Ledger<S::Item>,
        most: usize,
        may_overdraw: impl Fn(usize) -> bool,
    ) -> usize {
        for admitted in 0..most {
            let bytes = self.expected_bytes(ledger.backlog.front().map(|(_, item)| item));
            let fits = may_overdraw(admitted) || self.budget.has_room(bytes);
            let Some((key, item)) = ledger.backlog.pop_front_if(|_| fits) else {
                return admitted;
            };
            let item = Arc::new(item);
            let probe = Probe::new(self.admitted, self.meter.read().latencies.compute.known());
            self.admitted += 1;
            let journey = Journey {
                probe,
                stage: Arc::clone(&self.stage),
                item: Arc::clone(&item),
                context: Context::new(Arc::clone(&self.run), self.budget.admit(bytes)),
                ticket: self.meter.ticket(),
            };
            let task = self.tasks.spawn(journey.travel(Arc::clone(&self.pool)));
            self.under_way.insert(task.id(), (key, item));
        }
        most
    }

    /// Waits for an item to end. Never returns while there is none.
    pub(super) async fn ended(&mut self, ledger: &mut Ledger<S::Item>) {
        match self.tasks.join_next_with_id().await {
            Some(joined) => self.book(ledger, joined, &Outcome::Released),
            None => std::future::pending().await,
        }
    }

    /// Books all that has ended since the last call.
    pub(super) fn collect(&mut self, ledger: &mut Ledger<S::Item>) {
        while let Some(joined) = self.tasks.try_join_next_with_id() {
            self.book(ledger, joined, &Outcome::Released);
        }
        for (message, failure) in ledger.unreadable.drain(..) {
            self.report(&message, None, Err(&failure));
        }
    }

    /// From now on, an item that reaches compute is handed back instead.
    pub(super) fn stop_starting(&self) {
        self.run.stopping.store(true, Relaxed);
        self.pool.allow(None);
        self.pool.clear();
    }

    /// Ends every item with `outcome`, but for those already saved.
    pub(super) async fn abandon(&mut self, ledger: &mut Ledger<S::Item>, outcome: &Outcome) {
        // Aborted first, so that what a cancelled compute returns can never be saved.
        self.tasks.abort_all();
        self.run.cancelled.store(true, Relaxed);
        while let Some(joined) = self.tasks.join_next_with_id().await {
            self.book(ledger, joined, outcome);
        }
        self.stop_starting();
        while let Some((key, item)) = ledger.backlog.pop_front() {
            self.end(ledger, key, &item, outcome.clone());
        }
        self.collect(ledger);
    }

    fn book(&mut self, ledger: &mut Ledger<S::Item>, joined: Joined, if_unfinished: &Outcome) {
        let (id, ending) = match joined {
            Ok((id, Ok(ending) | Err(ending))) => (id, ending),
            Err(error) => {
                let id = error.id();
                let panic = error.try_into_panic().map(Failure::from_panic);
                (id, panic.map_or(Ending::Unstarted, Ending::Failed))
            }
        };
        let Some((key, item)) = self.under_way.remove(&id) else {
            return;
        };
        let outcome = match ending {
            Ending::Saved { footprint } => {
                self.meter.read().footprint.add(footprint as f64);
                Outcome::Done
            }
            Ending::Failed(failure) => Outcome::Failed(failure),
            Ending::Unstarted => if_unfinished.clone(),
        };
        self.end(ledger, key, &item, outcome);
    }

    fn end(&mut self, ledger: &mut Ledger<S::Item>, key: Key, item: &S::Item, outcome: Outcome) {
        match (ledger.message(key), &outcome) {
            (Some(message), Outcome::Done) => self.report(message, item.label(), Ok(())),
            (Some(message), Outcome::Failed(why)) => self.report(message, item.label(), Err(why)),
            _ => {}
        }
        let is_skip = matches!(&outcome, Outcome::Failed(why) if why.is_skip());
        ledger.end_item(key, if is_skip { Outcome::Done } else { outcome });
    }

    fn report(&mut self, message: &Message, label: Option<&str>, result: Result<(), &Failure>) {
        let (message_id, item) = (message.id(), label.unwrap_or(message.id()));
        match result {
            Ok(()) => {
                self.meter.read().figures.saved += 1;
                self.failures_in_a_row = 0;
            }
            Err(why) if why.is_skip() => self.meter.read().figures.skipped += 1,
            Err(_) => {
                self.meter.read().figures.failed += 1;
                self.failures_in_a_row += 1;
            }
        }
        match (&self.observer, result) {
            (Some(observer), _) => observer(ItemReport {
                message,
                label: item,
                result,
            }),
            (None, Ok(())) => tracing::debug!(message_id, item, "saved"),
            (None, Err(why)) if why.is_skip() => tracing::info!(message_id, item, %why, "skipped"),
            (None, Err(why)) => {
                tracing::error!(message_id, item, attempt = message.attempt(), %why, "failed");
            }
        }
    }
}

impl<S: Stage> Drop for Items<S> {
    /// A run whose future is dropped must not leave computes or their commands running.
    fn drop(&mut self) {
        self.tasks.abort_all();
        self.run.cancelled.store(true, Relaxed);
        self.stop_starting();
    }
}
