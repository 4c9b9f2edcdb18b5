//! Metrics as CloudWatch's embedded metric format: a log line, so publishing costs no call.
//!
//! `penstock-lcs` writes its own line: it is published by itself, and cannot depend on this crate.

use fleet::Time;
use serde_json::{Map, Value, json};
use std::io::{self, Write};

/// Some metrics that share their dimensions, in the namespace `penstock`.
#[derive(Debug, Clone, PartialEq)]
pub struct Metrics {
    dimensions: Vec<(&'static str, String)>,
    values: Vec<(&'static str, Value)>,
}

impl Metrics {
    /// Metrics of a whole stack.
    pub fn of_stack(stack: &str) -> Self {
        Self {
            dimensions: vec![("Stack", stack.to_owned())],
            values: Vec::new(),
        }
    }

    /// Metrics of one fleet.
    pub fn of_fleet(stack: &str, group: &str) -> Self {
        let mut metrics = Self::of_stack(stack);
        metrics.dimensions.push(("Group", group.to_owned()));
        metrics
    }

    /// Adds a number. `None` adds nothing, since an unknown figure is a gap and not a zero.
    #[must_use]
    pub fn with(mut self, name: &'static str, number: impl Into<Value>) -> Self {
        let number = Some(number.into()).filter(Value::is_number);
        self.values.extend(number.map(|number| (name, number)));
        self
    }

    /// Adds a measure of trouble, unless it is zero. A metric is billed only for the hours in which
    /// it has data, and the alarms read a gap as healthy.
    #[must_use]
    pub fn with_trouble(self, name: &'static str, amount: u64) -> Self {
        self.with(name, (amount > 0).then_some(amount))
    }

    /// The log event that carries them.
    pub fn event(&self, at: Time) -> Value {
        let dimensions = self
            .dimensions
            .iter()
            .map(|(name, text)| (*name, json!(text)));
        let members = dimensions.chain(self.values.iter().cloned());
        let mut event: Map<_, _> = members
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        let directive = json!({
            "Namespace": "penstock",
            "Dimensions": [Vec::from_iter(self.dimensions.iter().map(|(name, _)| name))],
            "Metrics": Vec::from_iter(self.values.iter().map(|(name, _)| json!({"Name": name}))),
        });
        let metadata = json!({"Timestamp": at.unix() * 1000, "CloudWatchMetrics": [directive]});
        event.insert("_aws".into(), metadata);
        event.into()
    }

    /// Writes them to the function's log.
    pub fn publish(&self, at: Time) {
        if !self.values.is_empty() {
            // If the log is closed, there is nowhere to say so.
            _ = writeln!(io::stdout(), "{}", self.event(at));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_declares_exactly_the_figures_that_are_known() {
        let metrics = Metrics::of_fleet("prod", "etl")
            .with("Load", None::<f64>)
            .with("Waiting", 3)
            .with_trouble("FleetErrors", 0);
        assert_eq!(
            metrics.event(Time::from_unix(60)),
            json!({
                "_aws": {"Timestamp": 60_000, "CloudWatchMetrics": [{
                    "Namespace": "penstock",
                    "Dimensions": [["Stack", "Group"]],
                    "Metrics": [{"Name": "Waiting"}],
                }]},
                "Stack": "prod", "Group": "etl", "Waiting": 3,
            })
        );
    }
}
