//! What a test can do to a world, and ask of it.

use super::World;
use crate::cloud::{GroupSpec, MemoryCloud, ScalingGroup};
use crate::faults::{
    Disruption, History, Image, Losses, Task, TaskId, Trouble, Violation, functions,
};
use fleet::{InstanceId, Notice, Time};
use std::cell::Ref;
use std::time::Duration;

const SPOT_WARNING: Duration = Duration::from_mins(2);

impl World {
    /// The true time.
    pub fn now(&self) -> Time {
        self.scene.now()
    }

    /// The cloud, with no fault in the way.
    pub fn cloud(&self) -> &MemoryCloud {
        &self.scene.cloud
    }

    /// What has happened, if it is being recorded.
    pub fn history(&self) -> Ref<'_, History> {
        self.scene.history.borrow()
    }

    /// The promises that have been broken.
    pub fn violations(&self) -> Vec<Violation> {
        self.scene.referee.borrow().violations.clone()
    }

    /// The tasks that have died without a promise being broken.
    pub fn losses(&self) -> Losses {
        self.scene.referee.borrow().losses
    }

    /// Every task that has been sent.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// One task.
    pub fn task(&self, id: TaskId) -> &Task {
        &self.tasks[id.0]
    }

    /// Whether an instance is powered on, or in a warm pool.
    pub fn lives(&self, id: &InstanceId) -> bool {
        self.hosts.contains_key(id)
    }

    /// Whether an instance's worker would take a task, given a free slot.
    pub fn takes_work(&self, id: &InstanceId) -> bool {
        (self.hosts.get(id)).is_some_and(|host| host.borrow().takes_work(self.now()))
    }

    /// The tasks that are running on an instance.
    pub fn held(&self, id: &InstanceId) -> usize {
        self.hosts.get(id).map_or(0, |host| host.borrow().held())
    }

    /// Lets this much time pass.
    pub fn run_for(&mut self, span: Duration) {
        (0..span.as_secs()).for_each(|_| self.step());
    }

    /// Sends a task of this length.
    ///
    /// # Panics
    /// If no fleet has that queue.
    pub fn send(&mut self, queue: &str, length: Duration) -> TaskId {
        let id = TaskId(self.tasks.len());
        self.tasks.push(Task {
            sent: self.now(),
            length,
            starts: Vec::new(),
            finished: None,
        });
        let queue = self.queues.iter_mut().find(|known| known.name == queue);
        queue.expect("a fleet has this queue").waiting.push_back(id);
        id
    }

    /// Reads or changes a group, as AWS or a person would.
    pub fn group<T>(&self, name: &str, act: impl FnOnce(&mut ScalingGroup) -> T) -> T {
        self.scene.cloud.with_group(name, act)
    }

    /// Changes a group's bounds or tags.
    pub fn reconfigure(&self, name: &str, change: impl FnOnce(&mut GroupSpec)) {
        self.scene.referee.borrow_mut().reconfigured_at = self.now();
        self.group(name, |group| group.update(change));
    }

    /// Sets what a fleet launches from now on.
    ///
    /// # Panics
    /// If there is no such fleet.
    pub fn set_image(&mut self, group: &str, image: Image) {
        let fleet = self.fleets.get_mut(group).expect("this fleet was added");
        fleet.image = image;
    }

    /// Sets a fault's chance at each opportunity. Those that need no opportunity, such as a
    /// reboot, come only in a storm.
    pub fn set_odds(&self, trouble: Trouble, odds: f64) {
        self.scene.set_odds(trouble, odds);
    }

    /// Makes some calls go wrong.
    pub fn disrupt(&self, disruption: Disruption) {
        self.scene.disrupt(disruption);
    }

    /// Invokes one more scaler, after a delay.
    pub fn invoke_scaler(&mut self, after: Duration) {
        self.scaler = Some(functions::invoke_scaler(&self.scene, &self.executor, after));
    }

    /// Ends the latest scaler where it stands.
    pub fn crash_scaler(&mut self) {
        self.scaler.take().inspect(|scaler| scaler.abort());
    }

    /// Delivers a notification of a termination, after a delay.
    pub fn notify(&self, group: &str, instance: &InstanceId, after: Duration) {
        functions::notify(&self.scene, &self.executor, after, group, instance);
    }

    /// Gives an instance its spot notice, and takes it back two minutes later.
    pub fn reclaim(&mut self, id: &InstanceId) {
        let warned = self.on_host(id, |host, _| {
            host.notice = Some(Notice::Spot);
            (host.group.clone(), host.id.clone())
        });
        if let Some((group, id)) = warned {
            self.after(SPOT_WARNING, move |world| {
                _ = world.group(&group, |group| group.kill(&id));
            });
        }
    }

    /// Stops an instance's agent for this long. Its worker runs on.
    pub fn stop_agent(&mut self, id: &InstanceId, span: Duration) {
        let until = self.now() + span;
        self.on_host(id, |host, _| host.stop_agent(until));
    }

    /// Freezes an instance's worker, with its tasks, for this long.
    pub fn freeze_worker(&mut self, id: &InstanceId, span: Duration) {
        let until = self.now() + span;
        self.on_host(id, |host, _| {
            if let Some(process) = &mut host.process {
                process.frozen_until = until;
            }
        });
    }

    /// Kills an instance's worker and agent, and brings them back after this long.
    pub fn reboot(&mut self, id: &InstanceId, span: Duration) {
        self.stop_agent(id, span);
        self.crash_worker(id);
    }

    /// Kills an instance's worker.
    pub fn crash_worker(&mut self, id: &InstanceId) {
        let now = self.now();
        let died = self.on_host(id, |host, queues| host.kill_worker(queues, now));
        self.scene.referee.borrow_mut().losses.to_crashes += died.unwrap_or(0);
    }

    /// Stops an instance's worker gently and starts it again, without its agent's knowledge.
    pub fn restart_worker(&mut self, id: &InstanceId) {
        let now = self.now();
        self.on_host(id, |host, _| {
            host.worker_starts = Some(now);
            if let Some(process) = &mut host.process {
                process.stopping = true;
            }
        });
    }
}
