//! An invocation by penstock's scaler: the function polls a fleet's queues, one message at a time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use worker_protocol::UnknownVersion;
use worker_protocol::overflow::{Event, RECEIVES_FOR, Report, StopReason};

use super::Lambda;
use super::table::Table;
use crate::engine::{CANCEL_GRACE, rounded_seconds};
use crate::gate::unix_time;
use crate::{Failure, Message, Outcome, Queue, Received, Settled, Source, Stage, lock};

/// A function is billed while it waits, but a poll with no wait can miss messages.
const LONG_POLL: Duration = Duration::from_secs(1);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The time kept back to record a cut-off, return its message and report.
const CLOSING_MARGIN: Duration = Duration::from_secs(15);
const FIRST_REPORT_AFTER: Duration = Duration::from_secs(10);
const REPORT_EVERY: Duration = Duration::from_secs(60);
const RECEIVE_TRIES: u32 = 3;
/// A message that keeps failing, with no success between, is left to instances at this attempt.
const LAST_DOUBTFUL_ATTEMPT: u32 = 3;
/// A longer message would make each read of the gate cost more.
const LONGEST_STOP_MESSAGE: usize = 500;

struct Invocation<'a, S> {
    lambda: &'a mut Lambda<S>,
    reporter: Reporter,
    receives_until: Instant,
    cuts_off_at: Instant,
    stopped_for: Option<StopReason>,
}

/// Polls until the queues are empty, the gate closes or the time for receives is over.
pub(super) async fn poll<S: Stage>(
    lambda: &mut Lambda<S>,
    event: Event,
    time_left: Duration,
) -> Result<Value, Failure> {
    if let Some(unknown) = UnknownVersion::of(event.version.into()) {
        return Err(format!("cannot use the scaler's event: {unknown}").into());
    }
    let is = |name, value| std::env::var(name).is_ok_and(|found| found == value);
    if is("AWS_SAM_LOCAL", "true") && !is("PENSTOCK_APPLY", "1") {
        return Ok(json!({ "note": "under `sam local`, set PENSTOCK_APPLY=1 to take messages" }));
    }
    let (began, now) = (Instant::now(), unix_time().as_secs_f64());
    let report = Report::new(now, now + time_left.as_secs_f64());
    let table = Table::connect(&event).await;
    let created = table.create(&report).await;
    if !created.map_err(|why| why.during(format!("writing to the table {}", event.table)))? {
        return Ok(json!({ "note": "another invocation has had this event" }));
    }
    let mut invocation = Invocation {
        lambda,
        reporter: Reporter {
            table,
            report,
            due_at: began + FIRST_REPORT_AFTER,
        },
        receives_until: began + RECEIVES_FOR.min(time_left / 3),
        cuts_off_at: began + time_left - CLOSING_MARGIN.min(time_left / 4),
        stopped_for: None,
    };
    let worked = if time_left < SHORTEST_TIMEOUT {
        let why = format!("the function's timeout must be over {SHORTEST_TIMEOUT:?}");
        invocation.stop(StopReason::Refused, why).await
    } else {
        invocation.work(&event.queues).await
    };
    let reporter = &mut invocation.reporter;
    reporter.report.ended_at = Some(unix_time().as_secs_f64());
    reporter.write().await;
    worked.map(|()| json!({ "report": reporter.report, "stopped_for": invocation.stopped_for }))
}

impl<S: Stage> Invocation<'_, S> {
    /// Takes from each queue in turn, and leaves one once it is found empty.
    async fn work(&mut self, urls: &[String]) -> Result<(), Failure> {
        let mut queues = VecDeque::new();
        for url in urls {
            match Queue::connect(url).await {
                Ok(queue) if queue.last_attempt() == Some(1) => {
                    let why = format!("{url} would dead-letter a message that is returned");
                    let why = format!("{why}: raise its maxReceiveCount");
                    return self.stop(StopReason::Refused, why).await;
                }
                Ok(queue) => queues.push_back(queue.with_long_poll(LONG_POLL)),
                Err(why) => return self.stop(StopReason::Failing, why.to_string()).await,
            }
        }
        let mut errors = 0;
        while let Some(queue) = queues.pop_front() {
            if !self.may_receive().await? {
                break;
            }
            match queue.receive(1).await {
                Ok(Received::Messages(mut messages)) => match messages.pop() {
                    Some(message) => self.take(&queue, message).await?,
                    None => continue,
                },
                Ok(Received::End) => continue,
                Err(why) if errors + 1 == RECEIVE_TRIES => {
                    let why = format!("cannot receive messages: {why}");
                    self.stop(StopReason::Failing, why).await?;
                }
                Err(why) => {
                    tracing::warn!(%why, "could not receive messages");
                    errors += 1;
                    sleep(LONG_POLL).await;
                }
            }
            queues.push_back(queue);
        }
        Ok(())
    }

    async fn may_receive(&self) -> Result<bool, Failure> {
        let is_in_time = || Instant::now() < self.receives_until;
        if self.stopped_for.is_some() || !is_in_time() {
            return Ok(false);
        }
        let is_open = self.reporter.table.is_open().await;
        Ok(is_open.map_err(|why| why.during("reading the gate"))? && is_in_time())
    }

    /// Runs a message and settles it. A stop is recorded first, so that no function takes it again.
    async fn take(&mut self, queue: &Queue, message: Message) -> Result<(), Failure> {
        let began = Instant::now();
        let mut outcome = self.run(queue, &message).await;
        // A stage that watches its deadline may give up just before it.
        if !outcome.is_done() && Instant::now() + CANCEL_GRACE >= self.cuts_off_at {
            (outcome, self.lambda.has_cut_off) = (Outcome::Released, true);
            let (id, seconds) = (message.id(), began.elapsed().as_secs());
            let why = format!("message {id} was cut off after {seconds} s, before the timeout");
            self.stop(StopReason::CutOff, why).await?;
        } else {
            let report = &mut self.reporter.report;
            report.finished += 1;
            report.failed += u64::from(!outcome.is_done());
            report.finished_seconds += began.elapsed().as_secs_f64();
            if let Outcome::Failed(why) = &outcome
                && !why.is_permanent()
                && self.is_failing(queue, &message)
            {
                let why = format!("messages keep failing: {why}");
                self.stop(StopReason::Failing, why).await?;
            }
        }
        if let Err(why) = queue.settle(&[Settled { message, outcome }]).await {
            tracing::warn!(%why, "could not settle a message: it will be delivered again");
        }
        Ok(())
    }

    /// Has the engine run a message and keep it hidden, and reports meanwhile.
    async fn run(&mut self, queue: &Queue, message: &Message) -> Outcome {
        let (began, has_ended, reporter) = (Instant::now(), Notify::new(), &mut self.reporter);
        let waited = rounded_seconds(message.waited().unwrap_or_default());
        *reporter.report.waits.entry(waited).or_default() += 1;
        let held = Arc::new(Held {
            queue: queue.clone(),
            outcome: Mutex::new(Outcome::Released),
        });
        let work = async {
            let (source, messages) = (Arc::clone(&held), vec![message.clone()]);
            let engine = &mut self.lambda.engine;
            (engine.run_in_hand(source, messages, Some(self.cuts_off_at))).await;
            has_ended.notify_one();
        };
        let reports = async {
            loop {
                let is_running = (timeout_at(reporter.due_at, has_ended.notified()).await).is_err();
                let report = &mut reporter.report;
                report.held = is_running.into();
                report.longest_seconds = report.longest_seconds.max(began.elapsed().as_secs_f64());
                if !is_running {
                    break;
                }
                reporter.write().await;
            }
        };
        join(work, reports).await;
        self.lambda.publish(&self.lambda.engine.handle().figures());
        lock(&held.outcome).clone()
    }

    /// The fault may be the function's alone, so it leaves a message half of its attempts.
    fn is_failing(&self, queue: &Queue, failed: &Message) -> bool {
        let half = queue.last_attempt().map_or(u32::MAX, |last| last / 2);
        let is_spent = failed.attempt() >= LAST_DOUBTFUL_ATTEMPT.min(half);
        self.lambda.engine.is_failing() || is_spent && self.lambda.engine.doubts(failed)
    }

    async fn stop(&mut self, reason: StopReason, mut why: String) -> Result<(), Failure> {
        tracing::error!(%reason, why, "stopping the fleet's overflow");
        self.stopped_for = Some(reason);
        why.truncate(why.floor_char_boundary(LONGEST_STOP_MESSAGE));
        let written = self.reporter.table.stop(reason, &why).await;
        written.map_err(|why| why.during("stopping the overflow"))
    }
}

struct Reporter {
    table: Table,
    report: Report,
    due_at: Instant,
}

impl Reporter {
    async fn write(&mut self) {
        self.due_at = Instant::now() + REPORT_EVERY;
        self.report.written_at = unix_time().as_secs_f64();
        if let Err(why) = self.table.write(&self.report).await {
            tracing::warn!(%why, "could not write the report");
        }
    }
}

/// The source of one message in hand. It is kept hidden, but its outcome is only noted.
struct Held {
    queue: Queue,
    outcome: Mutex<Outcome>,
}

impl Source for Held {
    async fn receive(&self, _most: usize) -> Result<Received, Failure> {
        Ok(Received::End)
    }

    async fn settle(&self, settled: &[Settled]) -> Result<(), Failure> {
        if let Some(Settled { outcome, .. }) = settled.first() {
            *lock(&self.outcome) = outcome.clone();
        }
        Ok(())
    }

    fn lease(&self) -> Option<Duration> {
        self.queue.lease()
    }

    async fn extend(&self, held: &[Message]) -> Result<(), Failure> {
        self.queue.extend(held).await
    }

    fn is_shared(&self) -> bool {
        false
    }
}
