//! The agent: it turns orders into a gate, reports on its worker, and seals once that is idle.

use crate::ports::{AgentTable, CallError, Clock, Write};
use crate::{
    FORMAT_VERSION, Gate, InstanceId, Order, OrderKind, Report, Status, Time, Token, WorkerState,
};
use std::io;
use std::time::Duration;

/// The instance, as its agent uses it.
pub trait Host {
    /// The gate as it stands: [`Gate::OPEN`] if there is none, [`Gate::CLOSED`] if it is unreadable.
    fn gate(&self) -> Gate;

    /// Replaces the gate, atomically and durably.
    fn set_gate(&mut self, gate: Gate) -> io::Result<()>;

    /// Looks at the worker's lock, then at its status.
    fn sight(&self) -> io::Result<Sighting>;

    /// Starts the worker, which takes the lock and then reads the gate before it takes work.
    fn start(&mut self) -> io::Result<()>;

    /// Sends the worker its stop signal.
    fn signal(&mut self) -> io::Result<()>;

    /// What EC2 has said about this instance.
    fn notice(&self) -> Option<Notice>;
}

/// A reason to take no work, whatever the orders.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notice {
    /// EC2 takes the instance back within two minutes.
    Spot,
    /// The instance is in a warm pool.
    WarmPool,
}

/// What can be seen of a worker from outside.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sighting {
    /// Nobody holds its lock.
    Down,
    /// It was started moments ago, and has written no status.
    Starting,
    /// It runs, and writes no status.
    Running,
    /// It has had the stop signal, and still runs.
    Stopping(Option<Status>),
    /// It runs, and this is its status.
    Reporting(Status),
}

/// A step of a tick that failed. The next tick tries again.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    /// The table could not be reached.
    #[error(transparent)]
    Table(#[from] CallError),
    /// The instance refused.
    #[error("cannot {step}: {source}")]
    Host {
        /// What was being done.
        step: &'static str,
        /// Why it failed.
        source: io::Error,
    },
}

/// What one tick did.
#[derive(Debug, Default)]
pub struct Tick {
    /// The gate, if this tick changed it.
    pub new_gate: Option<Gate>,
    /// Whether this tick sealed the item.
    pub sealed: bool,
    /// The steps that failed.
    pub errors: Vec<AgentError>,
}

impl Tick {
    fn on_host<T>(&mut self, step: &'static str, result: io::Result<T>) -> Option<T> {
        result
            .map_err(|source| self.errors.push(AgentError::Host { step, source }))
            .ok()
    }

    fn on_table<T>(&mut self, result: Result<T, CallError>) -> Option<T> {
        result.map_err(|error| self.errors.push(error.into())).ok()
    }
}

/// One instance's agent. It keeps nothing that a restart would miss.
#[derive(Debug, Clone)]
pub struct Agent {
    group: String,
    instance: InstanceId,
    reported: Option<Report>,
    healthy_at: Option<Time>,
}

impl Agent {
    /// The longest that an agent goes without reporting.
    pub const HEARTBEAT: Duration = Duration::from_mins(1);

    /// An agent for this instance of this group.
    pub fn new(group: impl Into<String>, instance: InstanceId) -> Self {
        Self {
            group: group.into(),
            instance,
            reported: None,
            healthy_at: None,
        }
    }

    /// When the next tick is due if neither the order nor the worker changes.
    pub fn heartbeat_due(&self) -> Time {
        self.reported
            .map_or(Time::default(), |report| report.at + Self::HEARTBEAT)
    }

    /// Reads the order, sets the gate, tends the worker, seals if it can, and reports.
    pub async fn tick(&mut self, cloud: &(impl AgentTable + Clock), host: &mut impl Host) -> Tick {
        let mut tick = Tick::default();
        let notice = host.notice();
        // A notice cannot wait for the table, which may be slow or down.
        if notice.is_some() && host.gate().order != OrderKind::Leave {
            move_gate(host, Gate::CLOSED, &mut tick);
        }
        let item = tick.on_table(cloud.item(&self.group, &self.instance).await);
        if let Some(item) = &item {
            let order = item.as_ref().and_then(|item| item.order);
            move_gate(host, gate_for(order, notice), &mut tick);
        }

        // The gate is read back, and only then is the worker sighted: one that starts after
        // this sighting finds that gate.
        let gate = host.gate();
        let Some(sighting) = tick.on_host("see the worker", host.sight()) else {
            return tick;
        };
        let now = cloud.now();
        match chore(gate, sighting, now) {
            Some(Chore::Start) => _ = tick.on_host("start the worker", host.start()),
            Some(Chore::Signal) => _ = tick.on_host("signal the worker", host.signal()),
            Some(Chore::Seal(order)) if item.flatten().is_some_and(|item| item.seal.is_none()) => {
                let write = tick.on_table(cloud.seal(&self.group, &self.instance, order).await);
                tick.sealed = write == Some(Write::Made);
            }
            Some(Chore::Seal(_)) | None => {}
        }

        let report = self.report(gate, sighting, notice, now);
        // A warm pool is not listed, so an item would be taken for that of an instance that has
        // gone, and its stale report would count against the instance once it is launched.
        if notice != Some(Notice::WarmPool) && self.is_news(report) {
            let written = tick.on_table(cloud.report(&self.group, &self.instance, report).await);
            // A failed write may have landed, so the next report is sent whatever it says.
            self.reported = written.map(|()| report);
        }
        tick
    }

    fn report(
        &mut self,
        gate: Gate,
        sighting: Sighting,
        notice: Option<Notice>,
        now: Time,
    ) -> Report {
        let (state, status) = match sighting {
            Sighting::Down => (WorkerState::Down, None),
            Sighting::Starting => (WorkerState::Starting, None),
            Sighting::Running => (WorkerState::Running, None),
            Sighting::Stopping(status) => (WorkerState::Stopping, status),
            Sighting::Reporting(status) if status.is_sound(now) => {
                (WorkerState::Running, Some(status))
            }
            Sighting::Reporting(status) => (WorkerState::Stuck, Some(status)),
        };
        // A new agent cannot know when its worker was last healthy, and assumes the latest.
        if status.is_some_and(|status| status.is_sound(now)) || self.healthy_at.is_none() {
            self.healthy_at = Some(now);
        }
        Report {
            version: FORMAT_VERSION,
            at: now,
            gate: gate.id,
            state,
            tasks: status.map(|status| status.tasks()),
            healthy_at: self.healthy_at,
            spot_notice: notice == Some(Notice::Spot),
        }
    }

    fn is_news(&self, report: Report) -> bool {
        self.reported.is_none_or(|last| {
            let changed = last
                != Report {
                    at: last.at,
                    healthy_at: last.healthy_at,
                    ..report
                };
            changed || !(last.at..self.heartbeat_due()).contains(&report.at)
        })
    }
}

fn move_gate(host: &mut impl Host, gate: Gate, tick: &mut Tick) {
    if host.gate() != gate
        && tick
            .on_host("write the gate", host.set_gate(gate))
            .is_some()
    {
        tick.new_gate = Some(gate);
    }
}

fn gate_for(order: Option<Order>, notice: Option<Notice>) -> Gate {
    let ordered = order.map_or(Gate::OPEN, Gate::from);
    if notice.is_some() && ordered.order != OrderKind::Leave {
        Gate::CLOSED
    } else {
        ordered
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Chore {
    Start,
    Signal,
    Seal(Token),
}

fn chore(gate: Gate, sighting: Sighting, now: Time) -> Option<Chore> {
    if gate.is_open(now) {
        return match sighting {
            Sighting::Down => Some(Chore::Start),
            // If it missed its signal it would work on for ever, and never count as capacity.
            Sighting::Stopping(_) => Some(Chore::Signal),
            _ => None,
        };
    }
    let leave = gate.id.filter(|_| gate.order == OrderKind::Leave);
    match sighting {
        Sighting::Down => leave.map(Chore::Seal),
        Sighting::Reporting(status) if status.is_sound(now) => leave
            .filter(|order| status.is_drained_for(*order))
            .map(Chore::Seal),
        // A status that cannot be believed proves nothing, but an exit would.
        Sighting::Reporting(_) => leave.map(|_| Chore::Signal),
        Sighting::Starting | Sighting::Running | Sighting::Stopping(_) => Some(Chore::Signal),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::from_unix(1_000);

    fn gate(kind: OrderKind, id: &str) -> Gate {
        Order::new(kind, id.parse().unwrap(), NOW).into()
    }

    fn drained(id: &str) -> Status {
        Status {
            version: 1,
            written_at: 1_000.0,
            gate: id.parse().ok(),
            slots: 4,
            held: 0,
            receiving: 0,
            finished: 0,
            ..Status::default()
        }
    }

    #[test]
    fn only_a_drained_or_absent_worker_is_sealed() {
        let seal = || Some(Chore::Seal("a".parse().unwrap()));
        for (sighting, expected) in [
            (Sighting::Down, seal()),
            (Sighting::Reporting(drained("a")), seal()),
            (Sighting::Reporting(drained("b")), None),
            (
                Sighting::Reporting(Status {
                    held: 1,
                    ..drained("a")
                }),
                None,
            ),
            (
                Sighting::Reporting(Status {
                    receiving: 1,
                    ..drained("a")
                }),
                None,
            ),
            (
                Sighting::Reporting(Status {
                    healthy: false,
                    ..drained("a")
                }),
                Some(Chore::Signal),
            ),
            (
                Sighting::Reporting(Status {
                    written_at: 900.0,
                    ..drained("a")
                }),
                Some(Chore::Signal),
            ),
            (Sighting::Running, Some(Chore::Signal)),
        ] {
            assert_eq!(
                chore(gate(OrderKind::Leave, "a"), sighting, NOW),
                expected,
                "{sighting:?}"
            );
        }
    }

    #[test]
    fn a_pause_seals_nothing_and_lapses() {
        let pause = gate(OrderKind::Pause, "a");
        assert_eq!(chore(pause, Sighting::Down, NOW), None);
        assert_eq!(chore(pause, Sighting::Reporting(drained("a")), NOW), None);
        assert_eq!(
            chore(pause, Sighting::Down, NOW + Duration::from_hours(1)),
            Some(Chore::Start)
        );
    }

    #[test]
    fn a_notice_closes_any_gate_but_keeps_a_leave_order() {
        let order = |kind| Some(Order::new(kind, "a".parse().unwrap(), NOW));
        assert_eq!(gate_for(None, Some(Notice::WarmPool)), Gate::CLOSED);
        assert_eq!(
            gate_for(order(OrderKind::Pause), Some(Notice::Spot)),
            Gate::CLOSED
        );
        assert_eq!(
            gate_for(order(OrderKind::Leave), Some(Notice::Spot)),
            gate(OrderKind::Leave, "a")
        );
    }
}
