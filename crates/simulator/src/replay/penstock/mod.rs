//! penstock as a policy: the real scaler, hook and agents, joined to the world by the in-memory
//! cloud.

mod crew;
mod member;
mod usage;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use fleet::ports::{Access, CallError};
use fleet::{
    Change, InstanceId, Origin, Plan, QueueCounts, QueueMinute, Scaler, Schedule, Sweeper, Time,
};
use futures::executor::block_on;

use super::world::{WorkerId, World};
use super::{Controller, Decision, PERIOD, Scenario, WorkerKind, next_multiple};
use crate::cloud::{GroupSpec, Happening, MemoryCloud};
use crate::trace::{MINUTE, Second};
use crew::Crew;
pub use usage::Usage;

const STACK: &str = "penstock";
const GROUP: &str = "workers";
const QUEUE: &str = "tasks";
/// Second 0: Monday, 5 January 2026, at 00:00 UTC.
const MONDAY: u64 = 1_767_571_200;
/// CloudWatch has each minute this many minutes after it ends.
const METRICS_LAG: usize = 2;
const ACTIONS_EXPLAINED: usize = 6;

/// A cloud with the scenario's fleet in it.
pub(super) fn cloud_for(scenario: &Scenario) -> MemoryCloud {
    let mut spec = GroupSpec::fleet(GROUP, STACK, QUEUE)
        .tagged("penstock:slots", scenario.slots)
        .tagged("penstock:wait-price", scenario.wait_price);
    if scenario.worker_kind == WorkerKind::Plain {
        spec = spec.tagged("penstock:workers", "plain");
    }
    let cloud = MemoryCloud::new(time_of(0));
    cloud.add_group(GroupSpec {
        min: scenario.min,
        max: scenario.max,
        boot: Duration::from_secs(scenario.boot.into()),
        ..spec
    });
    cloud
}

pub(super) struct Penstock<'a> {
    scenario: Scenario,
    cloud: &'a MemoryCloud,
    seeds: fastrand::Rng,
    sweeper: Sweeper<'a, MemoryCloud>,
    crew: Crew,
    workers: HashMap<InstanceId, WorkerId>,
    unpublished: VecDeque<QueueMinute>,
    finished_by_last_minute: u32,
    decisions: Vec<Decision>,
}

impl<'a> Penstock<'a> {
    pub(super) fn new(cloud: &'a MemoryCloud, scenario: &Scenario) -> Self {
        let mut seeds = fastrand::Rng::with_seed(scenario.seed).fork();
        Self {
            scenario: *scenario,
            cloud,
            sweeper: Sweeper::new(cloud, STACK, Access::Apply, seeds.u64(..)),
            seeds,
            crew: Crew::default(),
            workers: HashMap::new(),
            unpublished: VecDeque::new(),
            finished_by_last_minute: 0,
            decisions: Vec::new(),
        }
    }

    pub(super) fn usage(&self) -> Usage {
        Usage::of(self.cloud, self.workers.keys())
    }

    pub(super) fn into_decisions(self) -> Vec<Decision> {
        self.decisions
    }

    /// Does what the template's schedule does: six looks to an invocation, and a sweep a minute.
    fn look(&mut self, world: &mut World) {
        let now = world.now();
        if now > 0 && now.is_multiple_of(MINUTE) {
            self.end_minute(world);
            at_once(self.sweeper.sweep());
        }
        let scaler = Scaler::new(self.cloud, STACK, Access::Apply, self.seeds.u64(..))
            .without(self.scenario.without);
        let mut looks = Vec::new();
        let schedule = Schedule::new(1, Duration::from_secs(90));
        block_on(scaler.run(schedule, |look| looks.push(look)));
        if self.scenario.explain {
            let reasons = looks.iter().filter_map(|look| explain(look.plan()?));
            self.decisions
                .extend(reasons.map(|reason| Decision { at: now, reason }));
        }
    }

    fn end_minute(&mut self, world: &mut World) {
        self.unpublished.push_back(QueueMinute {
            start: time_of(world.now() - MINUTE),
            empty_receives: Some(world.take_empty_receives() as f64),
            deleted: Some((world.finished() - self.finished_by_last_minute).into()),
        });
        self.finished_by_last_minute = world.finished();
        if self.unpublished.len() > METRICS_LAG
            && let Some(minute) = self.unpublished.pop_front()
        {
            self.cloud.publish_minute(QUEUE, minute);
        }
    }

    /// Makes the world do what the group did, and notifies the hook, which may do more.
    fn follow_group(&mut self, world: &mut World) {
        let mut events = self.cloud.take_events();
        while !events.is_empty() {
            let mut held = Vec::new();
            for event in events {
                match event.what {
                    Happening::Launched => self.launch(event.instance, world),
                    Happening::Held(_) => held.push(event.instance),
                    Happening::Terminated(_) => self.terminate(&event.instance, world),
                    Happening::InService | Happening::Warmed => {}
                }
            }
            match &held[..] {
                [] => {}
                [one] => _ = at_once(self.sweeper.notified(GROUP, one, Origin::Group)),
                // It does what each notification would, and reads the whole fleet only once.
                _ => _ = at_once(self.sweeper.sweep()),
            }
            events = self.cloud.take_events();
        }
    }

    fn launch(&mut self, instance: InstanceId, world: &mut World) {
        self.workers.insert(instance.clone(), world.launch());
        if self.scenario.worker_kind != WorkerKind::Plain {
            self.crew.join(instance, &self.scenario, world);
        }
    }

    fn terminate(&mut self, instance: &InstanceId, world: &mut World) {
        if let Some(id) = self.workers.remove(instance) {
            world.terminate(id);
            self.crew.part(id);
        }
    }
}

impl Controller for Penstock<'_> {
    fn step(&mut self, world: &mut World) -> Second {
        let now = world.now();
        self.cloud.advance_to(time_of(now));
        self.crew.step(self.cloud, world);
        let counts = QueueCounts {
            waiting: world.waiting().into(),
            in_flight: world.running().into(),
        };
        self.cloud.set_counts(QUEUE, counts);
        if now.is_multiple_of(PERIOD) {
            self.look(world);
        }
        self.follow_group(world);
        for instance in self.cloud.take_ordered() {
            if let Some(&id) = self.workers.get(&instance) {
                self.crew
                    .tell(id, self.cloud.peek_item(GROUP, &instance), now);
            }
        }
        let due = self
            .crew
            .due()
            .into_iter()
            .chain(self.cloud.next_due().map(second_of));
        due.fold(next_multiple(now, PERIOD), Second::min)
    }
}

/// The plan as the logs have it, if it changes the fleet.
fn explain(plan: &Plan) -> Option<String> {
    let mut plan = plan.clone();
    plan.actions
        .retain(|action| !matches!(action.change, Change::Forget { .. }));
    let count = plan.actions.len();
    plan.actions.truncate(ACTIONS_EXPLAINED);
    (count > 0).then(|| match count - plan.actions.len() {
        0 => plan.to_string(),
        more => format!("{plan}\n  and {more} more"),
    })
}

fn at_once<T>(call: impl Future<Output = Result<T, CallError>>) -> T {
    block_on(call).expect("the in-memory cloud fails no listing and no write")
}

fn time_of(second: Second) -> Time {
    Time::from_unix(MONDAY + u64::from(second))
}

fn second_of(time: Time) -> Second {
    time.unix().saturating_sub(MONDAY) as Second
}
