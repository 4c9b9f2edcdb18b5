//! How the table's items are laid out. See docs/formats.md.

use aws_sdk_dynamodb::types::AttributeValue;
use fleet::{InstanceId, WorkerItem};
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
