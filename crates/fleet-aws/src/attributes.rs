//! How the table's items are laid out. See docs/formats.md.

use aws_sdk_dynamodb::types::AttributeValue;
use fleet::ports::LONGEST_TERM;
use fleet::{Control, FORMAT_VERSION, InstanceId, Order, Report, Time, Token, WorkerItem};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::fmt::Display;

pub(crate) type Attributes = HashMap<String, AttributeValue>;

/// The partition of a fleet's workers, which is all that an agent may touch.
pub(crate) fn workers(group: &str) -> String {
    format!("workers#{group}")
}

pub(crate) fn worker_key(group: &str, instance: &InstanceId) -> Attributes {
    key(workers(group), instance.as_str())
}

pub(crate) fn lease_key(group: &str) -> Attributes {
    key(format!("fleet#{group}"), "lease")
}

pub(crate) fn lease(group: &str, holder: Token, until: Time) -> Attributes {
    let mut lease = lease_key(group);
    lease.insert("version".into(), encode(FORMAT_VERSION));
    lease.insert("holder".into(), encode(holder));
    lease.insert("until".into(), encode(until));
    lease
}

pub(crate) fn memory_key(group: &str) -> Attributes {
    key(format!("fleet#{group}"), "memory")
}

/// The partition of a fleet's controls, which is all that an operator may change.
pub(crate) fn controls(group: &str) -> String {
    format!("controls#{group}")
}

pub(crate) fn control_key(group: &str, control: &Control) -> Attributes {
    key(controls(group), &control.key())
}

/// The partition of a fleet's records. No earlier release reads it.
pub(crate) fn history(group: &str) -> String {
    format!("history#{group}")
}

/// The start of the sort key of every record made at this time. Keys sort by time.
pub(crate) fn history_at(at: Time) -> String {
    format!("{:010}", at.unix())
}

pub(crate) fn record_key(group: &str, at: Time, id: Token) -> Attributes {
    key(history(group), &format!("{}#{id}", history_at(at)))
}

fn key(partition: String, sort: &str) -> Attributes {
    Attributes::from([
        ("pk".into(), AttributeValue::S(partition)),
        ("sk".into(), AttributeValue::S(sort.into())),
    ])
}

pub(crate) fn encode(value: impl Serialize) -> AttributeValue {
    serde_dynamo::to_attribute_value(value).expect("stored types have only string keys")
}

pub(crate) fn decode<T: DeserializeOwned>(
    item: &Attributes,
    name: &str,
) -> Result<Option<T>, serde_dynamo::Error> {
    let value = item.get(name).cloned();
    value.map(serde_dynamo::from_attribute_value).transpose()
}

/// Decodes a time. One that no clock could have written by `now` is as bad as any other garbage.
pub(crate) fn decode_time(
    item: &Attributes,
    name: &str,
    now: Time,
) -> Result<Option<Time>, String> {
    match decode::<Time>(item, name) {
        Ok(Some(time)) if time > now + LONGEST_TERM => {
            Err(format!("{} is too far in the future", time.unix()))
        }
        decoded => decoded.map_err(|error| error.to_string()),
    }
}

/// Logs an attribute that cannot be used, and returns `None` for it.
pub(crate) fn usable<T>(item: &Attributes, name: &str, read: Result<T, impl Display>) -> Option<T> {
    let log = |error: &_| {
        let [partition, item] = ["pk", "sk"].map(|key| item.get(key)?.as_s().ok());
        tracing::warn!(partition, item, "the stored {name} is damaged: {error}");
    };
    read.inspect_err(log).ok()
}

/// A damaged attribute reads as absent, so that one worker cannot stop its fleet. A damaged order
/// is the exception, because no order means open.
pub(crate) fn worker_item(item: &Attributes, now: Time) -> Option<WorkerItem> {
    fn value<T: DeserializeOwned>(item: &Attributes, name: &str) -> Option<Option<T>> {
        usable(item, name, decode(item, name))
    }
    let time = |name| usable(item, name, decode_time(item, name, now)).flatten();
    let mut report: Option<Report> = value(item, "report").flatten();
    if let Some(report) = &mut report {
        usable(item, "report", report.drop_impossible_tasks());
    }
    Some(WorkerItem {
        instance: value(item, "sk").flatten()?,
        order: value(item, "order").unwrap_or(Some(Order::UNREADABLE)),
        report,
        seal: value(item, "seal").flatten(),
        claim: time("claim"),
        drain_began: time("drain_began"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use fleet::{OrderKind, WorkerState};

    const WORKER: &str = include_str!("../../../docs/formats/worker-item.json");
    const LEASE: &str = include_str!("../../../docs/formats/lease-item.json");

    fn worker_item(item: &Attributes) -> Option<WorkerItem> {
        super::worker_item(item, Time::from_unix(1_767_225_610))
    }

    fn stored(json: &str) -> Attributes {
        serde_json::from_str::<serde_dynamo::Item>(json)
            .unwrap()
            .into()
    }

    #[test]
    fn the_sample_worker_item_is_read_and_written_unchanged() {
        let sample = stored(WORKER);
        let item = worker_item(&sample).unwrap();
        assert_eq!(item.order.unwrap().kind, OrderKind::Leave);
        let mut written = worker_key("etl", &item.instance);
        written.extend([
            ("order".into(), encode(item.order)),
            ("report".into(), encode(item.report)),
            ("seal".into(), encode(item.seal)),
            ("claim".into(), encode(item.claim)),
            ("drain_began".into(), encode(item.drain_began)),
        ]);
        assert_eq!(written, sample);
    }

    #[test]
    fn the_sample_lease_is_what_is_written() {
        let holder = "00c0ffee12345678".parse().unwrap();
        assert_eq!(
            lease("etl", holder, Time::from_unix(1_767_225_630)),
            stored(LEASE)
        );
    }

    #[test]
    fn what_a_later_version_adds_is_passed_over() {
        let later = WORKER
            .replace(
                r#""version": {"N": "1"}"#,
                r#""version": {"N": "1"}, "new": {"S": "x"}"#,
            )
            .replace("running", "hibernating");
        let (later, mut known) = (
            worker_item(&stored(&later)),
            worker_item(&stored(WORKER)).unwrap(),
        );
        known.report.as_mut().unwrap().state = WorkerState::Stuck;
        assert_eq!(later, Some(known));
    }

    #[test]
    fn counts_and_times_that_cannot_be_true_are_dropped() {
        for (sound, absurd) in [(r#""4""#, r#""4000000000""#), ("3456.7", "1e100")] {
            let damaged = WORKER
                .replace(sound, absurd)
                .replace("1767225750", "99999999999");
            let item = worker_item(&stored(&damaged)).unwrap();
            assert_eq!((item.report.unwrap().tasks, item.claim), (None, None));
        }
    }

    #[test]
    fn an_order_of_an_unknown_kind_does_not_pass_for_open() {
        let item = worker_item(&stored(&WORKER.replace("leave", "nap"))).unwrap();
        assert_eq!(item.order, Some(Order::UNREADABLE));
    }

    #[test]
    fn a_garbled_report_costs_only_the_report() {
        let mut sample = stored(WORKER);
        sample.insert("report".into(), encode("garbage"));
        let item = worker_item(&sample).unwrap();
        assert!(item.report.is_none() && item.seal.is_some() && item.order.is_some());
    }
}
