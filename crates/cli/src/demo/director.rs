//! Plays the parts of AWS and of the user, one second of the demo's clock at a time.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use fleet::ports::{Access, Clock, Desired};
use fleet::{
    Drain, InstanceId, Origin, QueueCounts, QueueMinute, Scaler, Schedule, Sweeper, Time, Verdict,
};
use penstock_lcs::Message;
use simulator::cloud::{GroupSpec, Happening, MemoryCloud, State};
use tokio::time::MissedTickBehavior;

use super::arrivals::Arrivals;
use super::instance::Instance;
use super::queue::{LONG_POLL, Queue};
use super::view::{Scene, Speaker, View, WorkerRow};
use super::worker::{Job, SLOTS};
use super::{Counts, SPEED, plural};

const STACK: &str = "demo";
const GROUP: &str = "workers";
const QUEUE: &str = "files";
pub(super) const MOST_WORKERS: u32 = 8;

// All on the demo's clock, in seconds.
const BOOT: u64 = 30;
/// Once nothing has run for this long, the clock runs ten times faster still.
const HURRY_AFTER: u64 = 120;
const GIVE_UP_AFTER: u64 = 2 * 3600;

pub(super) struct Director<'a> {
    job: &'a Job,
    scratch: PathBuf,
    view: View,
    queue: Arc<Queue>,
    arrivals: Arrivals,
    instances: BTreeMap<InstanceId, Instance>,
    second: u64,
    last_busy: u64,
    settled_by_last_minute: usize,
    load: Option<f64>,
    /// The busy worker that the group picked to terminate, and when.
    picked: Option<(InstanceId, u64)>,
    counts: Counts,
}

impl<'a> Director<'a> {
    pub(super) fn new(tasks: Vec<Message>, job: &'a Job, scratch: PathBuf, view: View) -> Self {
        let count = tasks.len();
        Self {
            job,
            scratch,
            view,
            queue: Arc::default(),
            arrivals: Arrivals::of(tasks),
            instances: BTreeMap::new(),
            second: 0,
            last_busy: 0,
            settled_by_last_minute: 0,
            load: None,
            picked: None,
            counts: Counts {
                tasks: count,
                ..Counts::default()
            },
        }
    }

    /// Runs until every file is settled and the group is empty.
    pub(super) async fn run(mut self) -> Result<Counts> {
        // It starts on the next minute, so that the demo's minutes are CloudWatch's.
        let start = Time::from_unix(Time::from(SystemTime::now()).unix().next_multiple_of(60));
        let cloud = &MemoryCloud::new(start);
        let group = GroupSpec::fleet(GROUP, STACK, QUEUE)
            .tagged("penstock:slots", SLOTS)
            .tagged("penstock:max-drain", "48h")
            .tagged("penstock:poll-rate", format!("1/{}s", LONG_POLL.as_secs()));
        cloud.add_group(GroupSpec {
            max: MOST_WORKERS,
            boot: Duration::from_secs(BOOT),
            ..group
        });
        let hook = Sweeper::new(cloud, STACK, Access::Apply, fastrand::u64(..));
        let invocation = || Scaler::new(cloud, STACK, Access::Apply, fastrand::u64(..));

        // If the machine stalls, so does the demo's clock.
        let mut ticks = tokio::time::interval(Duration::from_secs(1) / SPEED);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.queue.messages().settled() < self.counts.tasks || self.counts.final_workers > 0 {
            if self.second - self.last_busy < HURRY_AFTER || self.second.is_multiple_of(10) {
                ticks.tick().await;
            }
            self.second += 1;
            cloud.advance_to(start + Duration::from_secs(self.second));
            self.send_files(cloud)?;
            for instance in self.instances.values_mut() {
                instance.tick(cloud).await?;
            }
            if self.second.is_multiple_of(60) {
                self.publish_minute(cloud);
                hook.sweep().await?;
            }
            if self.second.is_multiple_of(10) {
                let (schedule, mut looks) = (Schedule::new(1, Duration::from_secs(90)), Vec::new());
                invocation().run(schedule, |look| looks.push(look)).await;
                for plan in looks.iter().filter_map(|look| look.plan()) {
                    self.load = plan.figures.load;
                    self.view.tell_plan(self.second, plan)?;
                }
            }
            self.pick_a_busy_worker(cloud)?;
            self.follow_group(cloud, &hook).await?;
            self.show(cloud)?;
        }
        let mut messages = self.queue.messages();
        messages.failures.sort();
        Ok(Counts {
            done: messages.done,
            failures: messages.failures.clone(),
            ..self.counts
        })
    }

    fn send_files(&mut self, cloud: &MemoryCloud) -> Result<()> {
        if let Some(news) = self.arrivals.send_due(self.second, &self.queue) {
            self.view.tell(self.second, Speaker::Queue, &news)?;
        }
        let messages = self.queue.messages();
        let (waiting, in_flight) = (
            messages.waiting.len() as u64,
            messages.in_flight.len() as u64,
        );
        cloud.set_counts(QUEUE, QueueCounts { waiting, in_flight });
        if in_flight > 0 {
            self.last_busy = self.second;
        }
        ensure!(
            self.second - self.last_busy < GIVE_UP_AFTER,
            "the fleet is stuck with nothing running, which is a fault in penstock"
        );
        Ok(())
    }

    fn publish_minute(&mut self, cloud: &MemoryCloud) {
        let mut messages = self.queue.messages();
        let before = std::mem::replace(&mut self.settled_by_last_minute, messages.settled());
        let minute = QueueMinute {
            start: cloud.now() - Duration::from_mins(1),
            empty_receives: Some(std::mem::take(&mut messages.empty_receives).into()),
            deleted: Some((messages.settled() - before) as f64),
        };
        cloud.publish_minute(QUEUE, minute);
    }

    /// Once half of the files have been taken, terminates the worker that took one last.
    fn pick_a_busy_worker(&mut self, cloud: &MemoryCloud) -> Result<()> {
        let messages = self.queue.messages();
        let is_midway = 2 * (messages.settled() + messages.in_flight.len()) >= self.counts.tasks;
        let Some((_, id)) = messages
            .in_flight
            .last()
            .filter(|_| is_midway && self.picked.is_none())
        else {
            return Ok(());
        };
        let tasks = cloud
            .peek_item(GROUP, id)
            .and_then(|item| item.report?.tasks);
        if tasks.is_some_and(|tasks| tasks.held > 0) {
            cloud.with_group(GROUP, |group| group.terminate(id, Desired::Keep))?;
            self.picked = Some((id.clone(), self.second));
            let held = plural(messages.held_by(id), "task");
            let text = format!(
                "Auto Scaling picks {id} to terminate, as it may at any time. It holds {held}"
            );
            self.view.tell(self.second, Speaker::Aws, &text)?;
        }
        Ok(())
    }

    async fn follow_group(
        &mut self,
        cloud: &MemoryCloud,
        hook: &Sweeper<'_, MemoryCloud>,
    ) -> Result<()> {
        let mut events = VecDeque::from(cloud.take_events());
        while let Some(event) = events.pop_front() {
            let id = &event.instance;
            match event.what {
                Happening::InService => {
                    let instance = Instance::boot(GROUP, id, self.job, &self.queue, &self.scratch)?;
                    self.instances.insert(id.clone(), instance);
                }
                Happening::Held(_) => {
                    self.tell_holds(hook.notified(GROUP, id, Origin::Group).await?)?
                }
                Happening::Terminated(_) => self.power_off(id)?,
                Happening::Launched | Happening::Warmed => {}
            }
            events.extend(cloud.take_events());
        }
        Ok(())
    }

    fn tell_holds(&self, drain: Option<Drain>) -> Result<()> {
        for step in drain.iter().flat_map(|drain| &drain.steps) {
            if matches!(step.verdict, Verdict::Hold { .. }) {
                let text = format!("{} is {}", step.instance, step.verdict);
                self.view.tell(self.second, Speaker::Hook, &text)?;
            }
        }
        Ok(())
    }

    fn power_off(&mut self, id: &InstanceId) -> Result<()> {
        self.instances.remove(id);
        let killed = self.queue.take_back_from(id);
        self.counts.killed += killed;
        if let Some((_, at)) = self.picked.as_ref().filter(|(picked, _)| picked == id) {
            self.counts.held_s = self.second - at;
            let text = format!(
                "{id} goes after {} s, with {} on it",
                self.counts.held_s,
                plural(killed, "task")
            );
            self.view.tell(self.second, Speaker::Hook, &text)?;
        }
        Ok(())
    }

    fn show(&mut self, cloud: &MemoryCloud) -> Result<()> {
        let listed: Vec<_> = cloud.with_group(GROUP, |group| {
            let alive = group
                .listed()
                .filter(|machine| machine.state != State::TerminatingProceed);
            alive
                .map(|machine| (machine.id.clone(), machine.state))
                .collect()
        });
        self.counts.final_workers = listed.len();
        self.counts.peak_workers = self.counts.peak_workers.max(listed.len());
        let messages = self.queue.messages();
        let row = |(id, state): (InstanceId, State)| WorkerRow {
            held: messages.held_by(&id),
            order: cloud
                .peek_item(GROUP, &id)
                .map(|item| item.standing_order(cloud.now())),
            state,
            id,
        };
        let scene = Scene {
            second: self.second,
            tasks: self.counts.tasks,
            waiting: messages.waiting.len(),
            running: messages.in_flight.len(),
            settled: messages.settled(),
            load: self.load,
            workers: listed.into_iter().map(row).collect(),
        };
        drop(messages);
        Ok(self.view.show(&scene)?)
    }
}
