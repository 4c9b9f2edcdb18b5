//! The queue and the workers that every policy is scored on.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::Scenario;
use super::outcome::{TaskRecord, WorkerRecord};
use crate::trace::{Second, Task};

/// A receive that finds nothing comes back empty after this long.
const POLL: Second = 10;

/// Workers are numbered in launch order, so the highest is the newest.
pub(super) type WorkerId = usize;

#[derive(Debug, Default)]
pub(super) struct Worker {
    pub(super) launched: Second,
    /// Whether it has booted and is not yet terminated.
    pub(super) up: bool,
    pub(super) running: u32,
    /// When it booted, or last went from empty to busy or back.
    pub(super) since: Second,
    pub(super) finished: u64,
    pub(super) finished_seconds: u64,
    pub(super) terminated: Option<Second>,
    pub(super) closed: bool,
    busy_seconds: Second,
    receive: Option<Receive>,
}

impl Worker {
    pub(super) fn is_idle(&self) -> bool {
        self.up && self.running == 0
    }

    pub(super) fn is_receiving(&self) -> bool {
        self.receive.is_some()
    }
}

#[derive(Debug, Clone, Copy)]
struct Receive {
    began: Second,
    /// The worker's place in `World::receivers`.
    place: usize,
}

/// Totals since the start, from which metrics over any interval follow.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Totals {
    pub(super) open_seconds: u64,
    pub(super) polling_seconds: u64,
    pub(super) waited_seconds: u64,
}

/// What a policy can see and do. It offers no future arrival, and no unfinished task's length.
pub(super) struct World<'a> {
    tasks: &'a [Task],
    slots: u32,
    boot: Second,
    dealer: fastrand::Rng,
    now: Second,
    arrived: usize,
    queue: VecDeque<usize>,
    ends: BinaryHeap<Reverse<(Second, usize)>>,
    records: Vec<TaskRecord>,
    killed: u64,
    workers: Vec<Worker>,
    booting: VecDeque<WorkerId>,
    /// The workers that are up and not closed.
    taking_work: u64,
    /// The workers that take work and have a free slot.
    receivers: Vec<WorkerId>,
    changed: Vec<WorkerId>,
    empty_receives: u64,
    totals: Totals,
}

impl<'a> World<'a> {
    pub(super) fn new(tasks: &'a [Task], scenario: &Scenario) -> Self {
        Self {
            tasks,
            slots: scenario.slots,
            boot: scenario.boot,
            dealer: fastrand::Rng::with_seed(scenario.seed),
            now: 0,
            arrived: 0,
            queue: VecDeque::new(),
            ends: BinaryHeap::new(),
            records: vec![TaskRecord::default(); tasks.len()],
            killed: 0,
            workers: Vec::new(),
            booting: VecDeque::new(),
            taking_work: 0,
            receivers: Vec::new(),
            changed: Vec::new(),
            empty_receives: 0,
            totals: Totals::default(),
        }
    }

    pub(super) fn now(&self) -> Second {
        self.now
    }

    pub(super) fn waiting(&self) -> u32 {
        self.queue.len() as u32
    }

    pub(super) fn running(&self) -> u32 {
        self.ends.len() as u32
    }

    pub(super) fn finished(&self) -> u32 {
        self.arrived as u32 - self.waiting() - self.running()
    }

    pub(super) fn totals(&self) -> Totals {
        self.totals
    }

    pub(super) fn worker(&self, id: WorkerId) -> &Worker {
        &self.workers[id]
    }

    /// The workers that booted, or began or finished a task, since the last call.
    pub(super) fn take_changed(&mut self) -> Vec<WorkerId> {
        self.changed.sort_unstable();
        self.changed.dedup();
        std::mem::take(&mut self.changed)
    }

    /// The receives that came back empty since the last call.
    pub(super) fn take_empty_receives(&mut self) -> u64 {
        for &id in &self.receivers {
            if let Some(receive) = &mut self.workers[id].receive {
                let empty = (self.now - receive.began) / POLL;
                receive.began += empty * POLL;
                self.empty_receives += u64::from(empty);
            }
        }
        std::mem::take(&mut self.empty_receives)
    }

    pub(super) fn launch(&mut self) -> WorkerId {
        let id = self.workers.len();
        self.workers.push(Worker {
            launched: self.now,
            ..Worker::default()
        });
        self.booting.push_back(id);
        id
    }

    /// Lets a worker take tasks again.
    pub(super) fn open(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        self.taking_work += u64::from(worker.up && worker.closed);
        worker.closed = false;
        self.receive_if_able(id);
    }

    /// Stops a worker from starting a receive. One that is open may still bring a task.
    pub(super) fn wind_down(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        self.taking_work -= u64::from(worker.up && !worker.closed);
        worker.closed = true;
    }

    /// Stops a worker from taking tasks. Those that it has run on.
    pub(super) fn close(&mut self, id: WorkerId) {
        self.wind_down(id);
        self.end_receive(id);
    }

    /// Ends a worker. Any task on it is killed, and goes back to the queue.
    pub(super) fn terminate(&mut self, id: WorkerId) {
        self.close(id);
        if self.workers[id].running > 0 {
            self.kill_tasks_on(id);
        }
        let worker = &mut self.workers[id];
        worker.up = false;
        worker.terminated = Some(self.now);
    }

    pub(super) fn is_finished(&self) -> bool {
        self.arrived == self.tasks.len() && self.queue.is_empty() && self.ends.is_empty()
    }

    /// Moves to the next second at which anything happens, and no further than `limit`.
    pub(super) fn advance(&mut self, limit: Second) {
        let arrival = self.tasks.get(self.arrived).map(|task| task.arrival);
        let end = self.ends.peek().map(|&Reverse((at, _))| at);
        let events = [arrival, end, self.next_boot()];
        let next = events.into_iter().flatten().fold(limit, Second::min);

        let passed = u64::from(next - self.now);
        self.totals.open_seconds += passed * self.taking_work;
        self.totals.polling_seconds += passed * self.receivers.len() as u64;
        self.totals.waited_seconds += passed * self.queue.len() as u64;
        self.now = next;

        self.finish_tasks();
        self.finish_boots();
        while (self.tasks.get(self.arrived)).is_some_and(|task| task.arrival <= next) {
            self.queue.push_back(self.arrived);
            self.arrived += 1;
        }
    }

    /// Every task, every worker, and how many tasks were killed. Workers still alive end now.
    pub(super) fn into_records(self) -> (Vec<TaskRecord>, Vec<WorkerRecord>, u64) {
        let workers = self.workers.iter().map(|worker| WorkerRecord {
            launch: worker.launched,
            terminate: worker.terminated.unwrap_or(self.now),
            busy: worker.busy_seconds,
        });
        (self.records, workers.collect(), self.killed)
    }

    fn next_boot(&self) -> Option<Second> {
        let &id = self.booting.front()?;
        Some(self.workers[id].launched + self.boot)
    }

    fn finish_boots(&mut self) {
        while self.next_boot().is_some_and(|at| at <= self.now)
            && let Some(id) = self.booting.pop_front()
        {
            let worker = &mut self.workers[id];
            if worker.terminated.is_none() {
                worker.up = true;
                worker.since = self.now;
                self.taking_work += u64::from(!worker.closed);
                self.changed.push(id);
                self.receive_if_able(id);
            }
        }
    }

    fn finish_tasks(&mut self) {
        while let Some(&Reverse((at, task))) = self.ends.peek()
            && at <= self.now
        {
            self.ends.pop();
            let id = self.records[task].worker as WorkerId;
            self.workers[id].finished += 1;
            self.workers[id].finished_seconds += u64::from(self.tasks[task].duration);
            self.free_slot(id);
            self.changed.push(id);
            self.receive_if_able(id);
        }
    }

    /// Gives each waiting task, oldest first, to a random worker with a receive open.
    pub(super) fn deal(&mut self) {
        while !self.receivers.is_empty()
            && let Some(task) = self.queue.pop_front()
        {
            let id = self.receivers[self.dealer.u32(..self.receivers.len() as u32) as usize];
            let end = self.now + self.tasks[task].duration;
            self.records[task] = TaskRecord {
                arrival: self.tasks[task].arrival,
                start: self.now,
                end,
                worker: id as u32,
            };
            self.ends.push(Reverse((end, task)));
            let worker = &mut self.workers[id];
            if worker.running == 0 {
                worker.since = self.now;
            }
            worker.running += 1;
            self.changed.push(id);
            self.end_receive(id);
            self.receive_if_able(id);
        }
    }

    fn kill_tasks_on(&mut self, id: WorkerId) {
        let (killed, others): (Vec<_>, Vec<_>) = (self.ends.drain())
            .partition(|&Reverse((_, task))| self.records[task].worker as WorkerId == id);
        self.ends = others.into();
        for Reverse((_, task)) in killed {
            self.killed += 1;
            self.free_slot(id);
            let place = self.queue.partition_point(|&older| older < task);
            self.queue.insert(place, task);
        }
    }

    fn free_slot(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        worker.running -= 1;
        if worker.running == 0 {
            worker.busy_seconds += self.now - worker.since;
            worker.since = self.now;
        }
    }

    fn receive_if_able(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id];
        if worker.up && !worker.closed && worker.running < self.slots && worker.receive.is_none() {
            worker.receive = Some(Receive {
                began: self.now,
                place: self.receivers.len(),
            });
            self.receivers.push(id);
        }
    }

    fn end_receive(&mut self, id: WorkerId) {
        let Some(Receive { began, place }) = self.workers[id].receive.take() else {
            return;
        };
        self.empty_receives += u64::from((self.now - began) / POLL);
        self.receivers.swap_remove(place);
        if let Some(&moved) = self.receivers.get(place)
            && let Some(receive) = &mut self.workers[moved].receive
        {
            receive.place = place;
        }
    }
}
