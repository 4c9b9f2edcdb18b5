//! A stack, its fleets and their queues, stepped second by second.

mod script;

use super::executor::Executor;
use super::host::{Host, Image, NEVER};
use super::queue::{Queue, Task};
use super::scene::{Record, Scene};
use super::worker::{Running, WorkerKind, WorkerSpec};
use super::{Trouble, functions};
use crate::cloud::{Ending, Event, GroupSpec, Happening};
use fleet::{HOOK_NAME, InstanceId, Notice, Settings, Time};
use futures::future::AbortHandle;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

/// The name of a world's stack.
pub const STACK: &str = "penstock";

/// The second of each minute at which the sweep runs. The scaler starts at 0.
const SWEEP_SECOND: u64 = 25;

/// The real scaler, hook and agents, with simulated workers. Nothing goes wrong until it is told to.
pub struct World {
    pub(super) scene: Rc<Scene>,
    pub(super) hosts: BTreeMap<InstanceId, Rc<RefCell<Host>>>,
    pub(super) queues: Vec<Queue>,
    executor: Executor,
    fleets: BTreeMap<String, Fleet>,
    tasks: Vec<Task>,
    /// The latest scaler to have been invoked.
    scaler: Option<AbortHandle>,
    agenda: BTreeMap<Time, Vec<Errand>>,
}

type Errand = Box<dyn FnOnce(&mut World)>;

struct Fleet {
    queues: Vec<usize>,
    workers: WorkerSpec,
    image: Image,
}

impl World {
    /// A world with no fleet yet.
    pub fn new(seed: u64, record: Record) -> Self {
        Self {
            scene: Rc::new(Scene::new(seed, record)),
            hosts: BTreeMap::new(),
            queues: Vec::new(),
            executor: Executor::default(),
            fleets: BTreeMap::new(),
            tasks: Vec::new(),
            scaler: None,
            agenda: BTreeMap::new(),
        }
    }

    /// Creates a group, and the queues that its tag names, which are separated by spaces.
    pub fn add_fleet(&mut self, group: GroupSpec, workers: WorkerSpec) {
        let first = self.queues.len();
        let names = group.tags.get("penstock:queues").into_iter();
        let names = names.flat_map(|names| names.split(' '));
        (self.queues).extend(names.map(|name| Queue::new(name, &self.scene)));
        let fleet = Fleet {
            queues: (first..self.queues.len()).collect(),
            workers,
            image: Image::Sound,
        };
        self.fleets.insert(group.name.clone(), fleet);
        self.scene.cloud.add_group(group);
    }

    /// Does something once this much time has passed.
    pub fn after(&mut self, delay: Duration, errand: impl FnOnce(&mut Self) + 'static) {
        let at = self.now() + delay.max(Duration::from_secs(1));
        self.agenda.entry(at).or_default().push(Box::new(errand));
    }

    /// Lets one second pass.
    pub fn step(&mut self) {
        let now = self.scene.alarms.tick();
        self.scene.cloud.advance_to(now);
        self.scene.land_late_writes();
        for errand in self.agenda.remove(&now).into_iter().flatten() {
            errand(self);
        }
        self.follow_events();

        for host in self.hosts.values() {
            Host::supervise(host, &self.scene, &self.executor);
            (host.borrow_mut()).step(&self.scene, &mut self.queues, &mut self.tasks);
        }
        for queue in 0..self.queues.len() {
            self.deal(queue);
            self.queues[queue].step(&self.scene);
        }

        match now.unix() % 60 {
            0 => self.on_schedule(Trouble::TwoScalers, Self::invoke_scaler),
            SWEEP_SECOND => self.on_schedule(Trouble::TwoSweeps, |world, after| {
                functions::invoke_sweep(&world.scene, &world.executor, after);
            }),
            _ => {}
        }
        self.executor.run();
        self.follow_events();
        self.scene.cloud.take_ordered();
    }

    fn on_schedule(&mut self, twice: Trouble, invoke: impl Fn(&mut Self, Duration)) {
        if !self.scene.strikes(Trouble::InvocationMissed) {
            invoke(self, Duration::ZERO);
        }
        if self.scene.strikes(twice) {
            invoke(self, self.scene.span(0..=59));
        }
    }

    /// Gives each waiting message to a random worker that has a receive open.
    fn deal(&mut self, queue: usize) {
        let (scene, now) = (&self.scene, self.scene.now());
        while !self.queues[queue].waiting.is_empty() {
            let receiving = self.hosts.values().filter(|host| {
                let host = host.borrow();
                host.queues.contains(&queue)
                    && (host.process.as_ref()).is_some_and(|process| process.is_receiving(now))
            });
            let Some(host) = scene.draw(|rng| rng.choice(receiving.collect::<Vec<_>>())) else {
                return;
            };
            let (mut host, from) = (host.borrow_mut(), &mut self.queues[queue]);
            let task = from.receive(scene).expect("a message is waiting");
            if host.spec.acknowledges_early {
                from.delete();
            }
            let Task { length, starts, .. } = &mut self.tasks[task.0];
            starts.push((now, host.id.clone()));
            let running = Running {
                task,
                queue,
                length: *length,
                ends: now + *length,
            };
            host.deliver(running, scene);
        }
    }

    fn follow_events(&mut self) {
        for event in self.scene.cloud.take_events() {
            (self.scene).tell(format_args!("{}: {:?}", event.instance, event.what));
            match &event.what {
                Happening::Warmed => self.boot(&event, Some(Notice::WarmPool)),
                Happening::Launched => self.boot(&event, None),
                Happening::InService => {
                    let warm = |notice: &mut Notice| *notice == Notice::WarmPool;
                    self.on_host(&event.instance, |host, _| host.notice.take_if(warm));
                }
                Happening::Held(hook) if hook == HOOK_NAME => self.announce_hold(&event),
                Happening::Held(_) => {}
                Happening::Terminated(ending) => self.power_off(&event.instance, *ending),
            }
            self.scene.keep(|history| history.events.push(event));
        }
    }

    /// Powers on a new instance, or one from the warm pool.
    fn boot(&mut self, event: &Event, notice: Option<Notice>) {
        let (scene, fleet, id) = (&self.scene, &self.fleets[&*event.group], &event.instance);
        let mut up = scene.now() + fleet.workers.startup;
        if scene.strikes(Trouble::SlowBoot) {
            up = up + scene.span(60..=1200);
        }
        if let Some(host) = self.hosts.get(id) {
            let mut host = host.borrow_mut();
            host.agent_starts = host.agent_starts.min(up);
            return;
        }
        let (weight, settings) = scene.cloud.with_group(&event.group, |group| {
            let weight = group.machine(id).map_or(1, |machine| machine.weight);
            (weight, Settings::for_draining(&group.describe()))
        });
        let mut spec = fleet.workers;
        spec.slots *= weight;
        let mut host = Host::new(id.clone(), event.group.clone(), fleet.queues.clone(), spec);
        (host.notice, host.agent_starts, host.image) = (notice, up, fleet.image);
        if spec.kind != WorkerKind::Plain {
            scene.referee.borrow_mut().watch(id, settings.max_drain);
            if scene.strikes(Trouble::AgentNeverStarts) {
                host.image = Image::NoAgent;
            } else if scene.strikes(Trouble::WorkerNeverStarts) {
                host.image = Image::NoWorker;
            }
        }
        self.hosts.insert(id.clone(), Rc::new(host.into()));
    }

    fn announce_hold(&mut self, event: &Event) {
        let scene = &self.scene;
        let before_hooks =
            (scene.cloud).with_group(&event.group, |group| group.spec().before_hooks);
        (scene.referee.borrow_mut()).terminating(&event.instance, event.at - before_hooks);
        if scene.strikes(Trouble::NotificationLost) {
            return;
        }
        let late = scene.strikes(Trouble::NotificationLate);
        let delay = scene.span(if late { 5..=900 } else { 1..=1 });
        self.notify(&event.group, &event.instance, delay);
        if scene.strikes(Trouble::NotificationRepeated) {
            self.notify(&event.group, &event.instance, scene.span(1..=900));
        }
    }

    fn power_off(&mut self, id: &InstanceId, ending: Ending) {
        let now = self.now();
        if let Some(host) = self.hosts.remove(id) {
            let mut host = host.borrow_mut();
            host.stop_agent(NEVER);
            let tasks = host.kill_worker(&mut self.queues, now);
            (self.scene.referee.borrow_mut()).terminated(id, ending, tasks, now);
        }
    }

    /// Changes an instance, if it still lives.
    pub(super) fn on_host<T>(
        &mut self,
        id: &InstanceId,
        change: impl FnOnce(&mut Host, &mut [Queue]) -> T,
    ) -> Option<T> {
        Some(change(
            &mut self.hosts.get(id)?.borrow_mut(),
            &mut self.queues,
        ))
    }
}
