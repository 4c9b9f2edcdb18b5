//! How the table's items are laid out. See docs/formats.md.

use aws_sdk_dynamodb::types::AttributeValue;
use fleet::{FORMAT_VERSION, InstanceId, Time, Token, WorkerItem};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;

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

/// An attribute that cannot be decoded reads as absent, so that one worker cannot stop its fleet.
pub(crate) fn worker_item(item: &Attributes) -> Option<WorkerItem> {
    fn lenient<T: DeserializeOwned>(item: &Attributes, name: &str) -> Option<T> {
        decode(item, name).unwrap_or_else(|error| {
            let instance = item.get("sk").and_then(|key| key.as_s().ok());
            tracing::warn!(instance, "ignoring an unreadable {name}: {error}");
            None
        })
    }
    Some(WorkerItem {
        instance: lenient(item, "sk")?,
        order: lenient(item, "order"),
        report: lenient(item, "report"),
        seal: lenient(item, "seal"),
        claim: lenient(item, "claim"),
        drain_began: lenient(item, "drain_began"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use fleet::{OrderKind, WorkerState};

    const WORKER: &str = include_str!("../../../docs/formats/worker-item.json");
    const LEASE: &str = include_str!("../../../docs/formats/lease-item.json");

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
    fn a_garbled_report_costs_only_the_report() {
        let mut sample = stored(WORKER);
        sample.insert("report".into(), encode("garbage"));
        let item = worker_item(&sample).unwrap();
        assert!(item.report.is_none() && item.seal.is_some() && item.order.is_some());
    }
}
