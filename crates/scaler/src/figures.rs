//! Plans a plain fleet from figures in the event, with no call to AWS.

use anyhow::{Context, ensure};
use fleet::{
    FORMAT_VERSION, Group, Instance, Lifecycle, Memory, Plan, QueueCounts, Settings, Snapshot, Time,
};
use load_metric::{Interval, PollRate};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MOST_WORKERS: u32 = 100_000;

/// A misspelt figure is refused, since its default would give a plausible and wrong plan.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(crate) struct InlineFigures {
    /// The mean number in service.
    workers: f64,
    empty_receives: Option<f64>,
    interval_s: Option<u32>,
    poll_rate: Option<f64>,
    #[serde(default)]
    waiting: u32,
    #[serde(default)]
    in_flight: u32,
    slots: Option<u32>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Reply {
    version: u32,
    load: Option<f64>,
    plan: Plan,
}

impl InlineFigures {
    pub(crate) fn plan(&self, now: Time) -> anyhow::Result<Reply> {
        ensure!(
            (0.0..=f64::from(MOST_WORKERS)).contains(&self.workers),
            r#""workers" must be from 0 to {MOST_WORKERS}"#
        );
        ensure!(
            self.slots.is_none_or(|slots| (1..=10_000).contains(&slots)),
            r#""slots" must be from 1 to 10000"#
        );
        let poll_rate = self
            .poll_rate
            .map_or(Some(PollRate::DEFAULT), PollRate::new);
        let poll_rate = poll_rate.context(r#""poll_rate" must be above 0"#)?;
        let load = load_metric::load(&self.interval()?, poll_rate);

        let group = self.group();
        let settings = Settings {
            slots: self.slots,
            poll_rate: Some(poll_rate),
            ..Settings::of(&group)?
        };
        let counts = QueueCounts {
            waiting: self.waiting.into(),
            in_flight: self.in_flight.into(),
        };
        let memory = Memory::with_load(load, self.workers, now);
        let (plan, _) = fleet::plan(&settings, memory, &Snapshot::new(now, group, counts));
        Ok(Reply {
            version: FORMAT_VERSION,
            load,
            plan,
        })
    }

    fn interval(&self) -> anyhow::Result<Interval> {
        let length = Duration::from_secs(self.interval_s.unwrap_or(300).into());
        ensure!(!length.is_zero(), r#""interval_s" must be above 0"#);
        ensure!(
            self.empty_receives.is_none_or(|sum| sum >= 0.0),
            r#""empty_receives" must be 0 or more: leave it out if it is unknown"#
        );
        Ok(Interval::new(length)
            .workers(self.workers)
            .empty_receives(self.empty_receives)
            .waiting(f64::from(self.waiting)))
    }

    fn group(&self) -> Group {
        let desired = self.workers.ceil() as u32;
        let instance = |n| Instance {
            id: format!("worker-{n}").as_str().into(),
            state: Lifecycle::InService,
            weight: 1,
            zone: 0,
            protected: false,
        };
        let tags = [("penstock:queues", "inline"), ("penstock:workers", "plain")];
        Group {
            max: MOST_WORKERS,
            desired,
            instances: (1..=desired).map(instance).collect(),
            tags: tags.map(|(key, value)| (key.into(), value.into())).into(),
            ..Group::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fleet::Change;
    use serde_json::{Value, json};

    fn plan(figures: Value) -> anyhow::Result<Reply> {
        serde_json::from_value::<InlineFigures>(figures)?.plan(Time::from_unix(1_767_225_600))
    }

    #[test]
    fn half_the_polls_missing_is_half_load() {
        let reply = plan(json!({"workers": 10, "empty_receives": 147.5, "in_flight": 5})).unwrap();
        assert_eq!(
            (reply.load, reply.plan.figures.load),
            (Some(0.5), Some(0.5))
        );
        assert_eq!(reply.plan.figures.running, 5);
    }

    #[test]
    fn one_message_at_zero_launches_one_worker() {
        let reply = plan(json!({"workers": 0, "waiting": 1, "slots": 16})).unwrap();
        assert_eq!(reply.load, Some(1.0));
        assert_eq!(
            reply.plan.actions[0].change,
            Change::Resize { from: 0, to: 1 }
        );
    }

    #[test]
    fn missing_polls_are_unknown_load_and_shrink_nothing() {
        let reply = plan(json!({"workers": 3})).unwrap();
        assert_eq!((reply.load, reply.plan.actions), (None, vec![]));
    }

    #[test]
    fn an_impossible_figure_is_named() {
        for (name, value) in [
            ("workers", json!(-1)),
            ("workers", json!(1e18)),
            ("empty_receives", json!(-1)),
            ("interval_s", json!(0)),
            ("poll_rate", json!(0)),
            ("slots", json!(0)),
        ] {
            let mut figures = json!({"workers": 1});
            figures[name] = value;
            let error = plan(figures).unwrap_err().to_string();
            assert!(error.starts_with(&format!("{name:?} must be")), "{error}");
        }
    }
}
