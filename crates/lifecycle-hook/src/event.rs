//! Unwraps what EventBridge, SNS, SQS or a schedule delivers.

use anyhow::{Context, bail};
use fleet::{HOOK_NAME, InstanceId, Origin};
use fleet_aws::function::TERMINATING;
use serde_json::Value;

/// A topic into a queue, under an EventBridge envelope, is the deepest that AWS nests.
const MOST_WRAPPERS: usize = 8;

/// One message of an event.
#[derive(Debug)]
pub(crate) struct Message {
    /// Its id, if it came from a queue and can be handed back alone.
    pub(crate) sqs_id: Option<String>,
    pub(crate) request: anyhow::Result<Request>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Request {
    Sweep,
    Termination {
        group: String,
        instance: InstanceId,
        origin: Origin,
    },
    /// It needs no action, for this reason.
    Nothing(String),
}

pub(crate) fn messages(mut event: Value) -> Vec<Message> {
    let records = match event.get_mut("Records") {
        Some(Value::Array(records)) => std::mem::take(records),
        _ => vec![event],
    };
    let message = |record: Value| Message {
        sqs_id: record["messageId"].as_str().map(Into::into),
        request: unwrap(record).and_then(|payload| request(&payload)),
    };
    records.into_iter().map(message).collect()
}

fn unwrap(mut payload: Value) -> anyhow::Result<Value> {
    for _ in 0..MOST_WRAPPERS {
        // A queue's record, a topic's record, and a topic's message in a queue.
        let texts = [
            &payload["body"],
            &payload["Sns"]["Message"],
            &payload["Message"],
        ];
        let Some(text) = texts.into_iter().find_map(Value::as_str) else {
            return Ok(payload);
        };
        payload = serde_json::from_str(text).context("the message is not JSON")?;
    }
    bail!("the message is wrapped more than {MOST_WRAPPERS} times")
}

fn request(payload: &Value) -> anyhow::Result<Request> {
    let kind = payload["detail-type"].as_str();
    if payload["sweep"] == true || kind == Some("Scheduled Event") {
        return Ok(Request::Sweep);
    }
    let fields = payload.get("detail").unwrap_or(payload);
    if let Some(transition) = fields["LifecycleTransition"].as_str() {
        return lifecycle_action(transition, fields);
    }
    match kind.or(payload["Event"].as_str()) {
        Some(kind) if !kind.contains("terminate Lifecycle Action") => {
            Ok(Request::Nothing(format!("{kind} needs no action")))
        }
        _ => bail!(
            r#"this is neither a lifecycle notification (it has no LifecycleTransition) nor {{"sweep":true}}"#
        ),
    }
}

fn lifecycle_action(transition: &str, fields: &Value) -> anyhow::Result<Request> {
    let field = |name: &str| {
        let text = fields[name].as_str().filter(|text| !text.is_empty());
        text.with_context(|| format!("the lifecycle notification has no {name}"))
    };
    if transition != TERMINATING {
        return Ok(Request::Nothing(format!("{transition} needs no action")));
    }
    let hook = field("LifecycleHookName")?;
    if hook != HOOK_NAME {
        return Ok(Request::Nothing(format!(
            "the hook {hook} is not penstock's"
        )));
    }
    // The instance comes back under the same id, and a seal is never cleared.
    if fields["Action"] == "ReplaceRootVolume" {
        return Ok(Request::Nothing(
            "a root volume replacement is not drained: it goes ahead when the hook times out"
                .into(),
        ));
    }
    Ok(Request::Termination {
        group: field("AutoScalingGroupName")?.into(),
        instance: field("EC2InstanceId")?.into(),
        origin: match fields["Origin"].as_str() {
            Some("WarmPool") => Origin::WarmPool,
            _ => Origin::Group,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn notification() -> Value {
        json!({
            "AutoScalingGroupName": "etl",
            "EC2InstanceId": "i-1",
            "LifecycleHookName": "penstock",
            "LifecycleTransition": TERMINATING,
        })
    }

    fn changed(field: &str, value: Value) -> Value {
        let mut notification = notification();
        notification[field] = value;
        notification
    }

    fn by_sqs(bodies: &[String]) -> Value {
        let record = |(n, body)| json!({"messageId": format!("m{n}"), "body": body});
        json!({"Records": Vec::from_iter(bodies.iter().enumerate().map(record))})
    }

    fn every_wrapping(payload: &Value) -> [Value; 4] {
        let text = payload.to_string();
        [
            payload.clone(),
            json!({"Records": [{"Sns": {"Message": text}}]}),
            by_sqs(&[json!({"Type": "Notification", "Message": text}).to_string()]),
            by_sqs(&[text]),
        ]
    }

    fn only_request(event: Value) -> anyhow::Result<Request> {
        let [message] = messages(event).try_into().unwrap();
        let Message { request, .. } = message;
        request
    }

    fn termination(origin: Origin) -> Request {
        Request::Termination {
            group: "etl".into(),
            instance: "i-1".into(),
            origin,
        }
    }

    #[test]
    fn a_termination_reads_the_same_in_every_wrapper() {
        let kind = "EC2 Instance-terminate Lifecycle Action";
        let by_eventbridge = json!({"detail-type": kind, "detail": notification()});
        for event in [notification(), by_eventbridge]
            .iter()
            .flat_map(every_wrapping)
        {
            assert_eq!(only_request(event).unwrap(), termination(Origin::Group));
        }
        let from_pool = changed("Origin", json!("WarmPool"));
        assert_eq!(
            only_request(from_pool).unwrap(),
            termination(Origin::WarmPool)
        );
    }

    #[test]
    fn any_schedule_sweeps() {
        for event in [
            json!({"sweep": true}),
            json!({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}),
            json!({"source": "aws.scheduler", "detail-type": "Scheduled Event", "detail": "{}"}),
        ] {
            assert_eq!(only_request(event).unwrap(), Request::Sweep);
        }
    }

    #[test]
    fn other_notifications_need_no_action() {
        let others = [
            json!({"Event": "autoscaling:TEST_NOTIFICATION", "AutoScalingGroupName": "etl"}),
            json!({"detail-type": "EC2 Spot Instance Interruption Warning", "detail": {}}),
            changed(
                "LifecycleTransition",
                json!("autoscaling:EC2_INSTANCE_LAUNCHING"),
            ),
            changed("LifecycleHookName", json!("backup")),
            changed("Action", json!("ReplaceRootVolume")),
        ];
        for event in others.iter().flat_map(every_wrapping) {
            assert!(matches!(only_request(event), Ok(Request::Nothing(_))));
        }
    }

    #[test]
    fn a_malformed_event_says_what_it_lacks() {
        let nested = (0..9).fold(
            notification(),
            |inner, _| json!({"body": inner.to_string()}),
        );
        for (event, named) in [
            (json!({}), "no LifecycleTransition"),
            (json!(7), "no LifecycleTransition"),
            (json!({"Records": [null]}), "no LifecycleTransition"),
            (
                json!({"detail-type": "EC2 Instance-terminate Lifecycle Action"}),
                "no LifecycleTransition",
            ),
            (changed("EC2InstanceId", json!("")), "no EC2InstanceId"),
            (
                changed("AutoScalingGroupName", json!(3)),
                "no AutoScalingGroupName",
            ),
            (nested, "wrapped more than"),
        ] {
            let error = only_request(event).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }

    #[test]
    fn a_bad_message_leaves_its_neighbours_whole() {
        let batch = messages(by_sqs(&["{".into(), notification().to_string()]));
        let seen: Vec<_> = batch
            .iter()
            .map(|m| (m.sqs_id.as_deref(), m.request.is_ok()))
            .collect();
        assert_eq!(seen, [(Some("m0"), false), (Some("m1"), true)]);
    }
}
