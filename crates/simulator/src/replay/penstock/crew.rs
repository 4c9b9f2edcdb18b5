//! The fleet's agents, each woken only by a change or a heartbeat, and the delays between them and
//! the table.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fleet::ports::AgentTable;
use fleet::{InstanceId, WorkerItem};

use super::member::{Member, Writes};
use super::{GROUP, at_once};
use crate::replay::Scenario;
use crate::replay::world::{WorkerId, World};
use crate::trace::Second;

/// The time that an order takes to reach a worker, and a report or a seal to reach the table.
const DELAY: Second = 5;

#[derive(Default)]
pub(super) struct Crew {
    /// By worker, until it is terminated.
    members: Vec<Option<Box<Member>>>,
    /// By worker: its earliest alarm. Any other in `alarms` is obsolete.
    due: Vec<Second>,
    alarms: BinaryHeap<Reverse<(Second, WorkerId)>>,
    orders: VecDeque<(Second, WorkerId, Option<WorkerItem>)>,
    writes: VecDeque<(Second, InstanceId, Writes)>,
}

impl Crew {
    /// Puts an agent on the newest worker, which takes nothing until the agent starts it.
    pub(super) fn join(&mut self, instance: InstanceId, scenario: &Scenario, world: &mut World) {
        let id = self.members.len();
        world.close(id);
        self.members
            .push(Some(Box::new(Member::new(instance, id, scenario))));
        self.due.push(Second::MAX);
    }

    pub(super) fn part(&mut self, id: WorkerId) {
        if let Some(member) = self.members.get_mut(id) {
            *member = None;
        }
    }

    /// Sends a worker its item, with a new order on it.
    pub(super) fn tell(&mut self, id: WorkerId, item: Option<WorkerItem>, now: Second) {
        self.orders.push_back((now + DELAY, id, item));
    }

    /// Lands what is due, and has the world deal among the workers that are then open.
    pub(super) fn step(&mut self, table: &impl AgentTable, world: &mut World) {
        let now = world.now();
        while let Some((_, instance, writes)) = self.writes.pop_front_if(|(at, ..)| *at <= now) {
            if let Some(order) = writes.seal {
                _ = at_once(table.seal(GROUP, &instance, order));
            }
            if let Some(report) = writes.report {
                at_once(table.report(GROUP, &instance, report));
            }
        }

        let mut woken = world.take_changed();
        while let Some((_, id, item)) = self.orders.pop_front_if(|(at, ..)| *at <= now) {
            if let Some(Some(member)) = self.members.get_mut(id) {
                member.heard = item;
                woken.push(id);
            }
        }
        self.settle(woken, world);

        world.deal();
        let mut woken = world.take_changed();
        while let Some(&Reverse((at, id))) = self.alarms.peek()
            && at <= now
        {
            self.alarms.pop();
            if self.due[id] == at {
                self.due[id] = Second::MAX;
                woken.push(id);
            }
        }
        self.settle(woken, world);
    }

    /// When there is next something to do.
    pub(super) fn due(&self) -> Option<Second> {
        let alarm = self.alarms.peek().map(|&Reverse((at, _))| at);
        let order = self.orders.front().map(|&(at, ..)| at);
        let write = self.writes.front().map(|&(at, ..)| at);
        [alarm, order, write].into_iter().flatten().min()
    }

    fn settle(&mut self, woken: Vec<WorkerId>, world: &mut World) {
        for id in woken {
            let Some(Some(member)) = self.members.get_mut(id) else {
                continue;
            };
            if !world.worker(id).up {
                continue;
            }
            let writes = member.settle(world);
            if writes != Writes::default() {
                self.writes
                    .push_back((world.now() + DELAY, member.instance.clone(), writes));
            }
            let due = member.due(world.now());
            if due < self.due[id] {
                self.due[id] = due;
                self.alarms.push(Reverse((due, id)));
            }
        }
    }
}
