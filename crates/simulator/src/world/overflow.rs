//! Overflow functions: Lambda's delivery of each invocation, and what the function then does.

use super::World;
use super::dice::FaultKind;
use super::queue::Message;
use super::worker::SECOND;
use crate::cloud::{Call, Invoked};
use fleet::ports::Write;
use fleet::{FunctionReport, InstanceId, Time};
use std::collections::BTreeMap;
use std::time::Duration;
use worker_protocol::overflow::{RECEIVES_FOR, StopReason};

/// Lambda drops an invocation that it has not been able to start in this long.
const EVENT_AGE: Duration = Duration::from_mins(1);
const THROTTLED_RETRY: Duration = Duration::from_secs(4);
const SECOND_REPORT_AFTER: Duration = Duration::from_secs(10);
const REPORT_EVERY: Duration = Duration::from_mins(1);

/// What a task's record calls a function, before the invocation's number.
const NAME: &str = "function-";

/// Whether the worker that started a [`Task`](super::Task) is an overflow function.
pub fn is_function(worker: &InstanceId) -> bool {
    worker.as_str().starts_with(NAME)
}

/// One invocation's life, which is what Lambda bills.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Life {
    /// When it began, a second before it could take a task.
    pub began: Time,
    /// When it ended, if it has.
    pub ended: Option<Time>,
}

/// Every invocation of an overflow function.
#[derive(Debug, Default)]
pub(crate) struct Invocations {
    /// Those that have started. An invocation's number is its place here.
    pub(crate) lives: Vec<Life>,
    /// The tasks that were cut off at a timeout.
    pub(crate) cut_off: u64,
    /// The most that Lambda lets run, if it is less than the quota.
    pub(crate) throttled_to: Option<u32>,
    /// Until when every task fails in a function.
    pub(crate) fail_until: Time,
    due: BTreeMap<Time, Vec<Step>>,
    running: u32,
    /// Of those, the ones that the scaler has had every chance to count, by their fleet.
    countable: BTreeMap<usize, u32>,
}

#[derive(Debug)]
enum Step {
    /// Lambda tries to start an invocation, which it accepted at this time.
    Deliver(Invoked, Time),
    Work(Box<Running>),
    End(Box<Running>),
}

#[derive(Debug)]
struct Running {
    invoked: Invoked,
    number: usize,
    fleet: usize,
    is_countable: bool,
    deadline: Time,
    report: FunctionReport,
    report_due: Time,
    task: Option<Held>,
}

#[derive(Debug, Clone, Copy)]
struct Held {
    message: Message,
    queue: usize,
    since: Time,
}

impl Invocations {
    pub(super) fn next_due(&self) -> Option<Time> {
        self.due.keys().next().copied()
    }

    fn at(&mut self, time: Time, step: Step) {
        self.due.entry(time).or_default().push(step);
    }

    fn stop_counting(&mut self, function: &mut Running) {
        if std::mem::take(&mut function.is_countable) {
            *self.countable.entry(function.fleet).or_default() -= 1;
        }
    }
}

impl World {
    /// Takes over the invocations that Lambda has just accepted.
    pub(super) fn accept_invocations(&mut self) {
        let (dice, now) = (&self.shared.dice, self.now());
        for mut invoked in self.shared.cloud.take_invoked() {
            if dice.strikes(FaultKind::InvokeRepeated) {
                let repeat = Invoked {
                    is_late: true,
                    ..invoked.clone()
                };
                (self.invocations).at(now + dice.span(1..=300), Step::Deliver(repeat, now));
            }
            let mut delay = SECOND;
            if dice.strikes(FaultKind::InvokeLate) {
                (delay, invoked.is_late) = (dice.span(2..=70), true);
            }
            if !dice.strikes(FaultKind::InvokeLost) {
                self.invocations
                    .at(now + delay, Step::Deliver(invoked, now));
            }
        }
    }

    /// Lets the functions do what falls due. The instances have had their pick of the messages.
    pub(super) fn run_invocations(&mut self) {
        let now = self.now();
        while let Some(steps) = self.invocations.due.remove(&now) {
            for step in steps {
                match step {
                    Step::Deliver(invoked, accepted) => self.deliver(invoked, accepted),
                    Step::Work(function) => self.work(function),
                    Step::End(mut function) => {
                        function.report.ended_at = Some(now.unix() as f64);
                        self.write_report(&mut function);
                        self.end(&mut function);
                    }
                }
            }
        }
    }

    fn deliver(&mut self, mut invoked: Invoked, accepted: Time) {
        let (now, fleet) = (self.now(), self.place_of(&invoked.group));
        let Some((spec, quota)) = self.shared.cloud.peek_function(&invoked.function) else {
            return;
        };
        let all = &mut self.invocations;
        if all.running >= all.throttled_to.or(spec.reserved).unwrap_or(quota) {
            invoked.is_late = true;
            if now.since(accepted) < EVENT_AGE {
                all.at(now + THROTTLED_RETRY, Step::Deliver(invoked, accepted));
            }
            return;
        }
        let began = now - SECOND;
        let deadline = began + spec.timeout;
        let mut function = Box::new(Running {
            number: all.lives.len(),
            fleet,
            is_countable: !invoked.is_late,
            invoked,
            deadline,
            report: FunctionReport {
                written_at: now.unix() as f64,
                ..FunctionReport::new(began.unix() as f64, deadline.unix() as f64)
            },
            report_due: now + SECOND_REPORT_AFTER,
            task: None,
        });
        all.lives.push(Life { began, ended: None });
        all.running += 1;
        *all.countable.entry(fleet).or_default() += u32::from(function.is_countable);
        let cloud = &self.shared.cloud;
        if self.reaches_table(Call::FunctionWrite, &function)
            && cloud.put_report(&function.invoked, function.report, true) == Write::Made
        {
            self.work(function);
        } else {
            self.end(&mut function);
        }
    }

    /// Sees to the task that a function holds, or has it take another.
    fn work(&mut self, mut function: Box<Running>) {
        let (now, last_second) = (self.now(), function.deadline - SECOND);
        let end_of = |task: Held| task.since + Duration::from_secs(task.message.length_s.into());
        if let Some(task) = function.task.take() {
            let (report, ran_s) = (&mut function.report, now.since(task.since).as_secs_f64());
            report.longest_seconds = report.longest_seconds.max(ran_s);
            if self.shared.dice.strikes(FaultKind::FunctionCrash) {
                self.queues[task.queue].abandon(task.message, now);
                self.shared.referee.borrow_mut().losses.to_crashes += 1;
                return self.end(&mut function);
            } else if now < self.invocations.fail_until {
                (report.finished, report.failed) = (report.finished + 1, report.failed + 1);
                self.queues[task.queue].abandon(task.message, now);
            } else if now >= end_of(task) {
                (report.finished, report.finished_seconds) =
                    (report.finished + 1, report.finished_seconds + ran_s);
                self.queues[task.queue].delete();
                (self.news.finished_in_functions).push((task.message, function.number));
            } else if now >= last_second {
                self.invocations.cut_off += 1;
                self.shared
                    .dice
                    .struck
                    .borrow_mut()
                    .add_one(FaultKind::CutOff);
                self.stop_overflow(&function, StopReason::CutOff);
                self.queues[task.queue].hand_back(task.message);
            } else {
                function.task = Some(task);
            }
        }
        if function.task.is_none() && now < last_second {
            function.task = self.receive(&mut function);
        }
        function.report.held = function.task.is_some().into();
        let Some(task) = function.task else {
            return self.invocations.at(now + SECOND, Step::End(function));
        };
        if now >= function.report_due {
            self.write_report(&mut function);
        }
        let next = end_of(task).min(last_second).min(function.report_due);
        self.invocations.at(next, Step::Work(function));
    }

    fn receive(&mut self, function: &mut Running) -> Option<Held> {
        let (shared, now) = (self.shared.clone(), self.now());
        let (group, began) = (
            &function.invoked.group,
            self.invocations.lives[function.number].began,
        );
        let may_receive = now.since(began) < RECEIVES_FOR
            && self.reaches_table(Call::FunctionRead, function)
            && (shared.cloud).on_gate(Call::FunctionRead, group, |gate| gate.is_open(now));
        if !may_receive {
            return None;
        }
        let queues = self.queues.iter_mut().enumerate();
        let mut allowed = queues.filter(|(_, queue)| function.invoked.queues.contains(&queue.name));
        let (queue, message) = allowed.find_map(|(place, queue)| {
            queue.empty_receives += u64::from(queue.waiting.is_empty());
            Some((place, queue.receive(&shared)?))
        })?;
        if shared.dice.strikes(FaultKind::NeedsInstances) {
            self.stop_overflow(function, StopReason::NeedsInstances);
            self.queues[queue].hand_back(message);
            return None;
        }
        if let Some(task) = self.tasks.get_mut(message.task.0) {
            let name = format!("{NAME}{}", function.number);
            task.starts.push((now, name.as_str().into()));
            let countable = self.invocations.countable[&function.fleet];
            (shared.referee.borrow_mut()).started_in_function(&shared.cloud, group, countable);
        }
        function.report.waits.record(now.since(message.sent), 1);
        Some(Held {
            message,
            queue,
            since: now,
        })
    }

    fn stop_overflow(&self, function: &Running, reason: StopReason) {
        let (group, now) = (&function.invoked.group, self.now());
        (self.shared).tell(format_args!("{NAME}{}: {reason}", function.number));
        if self.reaches_table(Call::FunctionWrite, function) {
            self.shared
                .cloud
                .on_gate(Call::FunctionWrite, group, |gate| {
                    (gate.stopped_at, gate.stopped_for) = (now.unix(), Some(reason));
                });
        }
    }

    fn write_report(&mut self, function: &mut Running) {
        function.report.written_at = self.now().unix() as f64;
        function.report_due = self.now() + REPORT_EVERY;
        if self.reaches_table(Call::FunctionWrite, function) {
            _ = (self.shared.cloud).put_report(&function.invoked, function.report, false);
        } else {
            self.invocations.stop_counting(function);
        }
    }

    fn reaches_table(&self, call: Call, function: &Running) -> bool {
        let mut network = self.shared.network.borrow_mut();
        let fault = network.fault_for(call, &function.invoked.group, self.now());
        fault.is_none() && !self.shared.dice.strikes(FaultKind::Failed)
    }

    fn end(&mut self, function: &mut Running) {
        self.invocations.lives[function.number].ended = Some(self.now());
        self.invocations.running -= 1;
        self.invocations.stop_counting(function);
    }
}
