//! What an invocation did: its reply, its log and its metrics.

use fleet::ports::Access;
use fleet::{Drain, DrainStep, FORMAT_VERSION, Verdict};
use fleet_aws::function::{Metrics, READ_ONLY_NOTE};
use serde::Serialize;
use std::collections::BTreeSet;

/// What came of one message.
#[derive(Debug)]
pub(crate) enum Answer {
    Drained(Vec<Drain>),
    /// It needed no action, for this reason.
    Ignored(String),
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Reply {
    version: u32,
    applied: bool,
    drains: Vec<Drain>,
    /// Why messages failed. A drain has its own errors.
    errors: Vec<String>,
    notes: Vec<String>,
    /// The queue's messages that are to come again.
    #[serde(rename = "batchItemFailures")]
    batch_item_failures: Vec<BatchItemFailure>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct BatchItemFailure {
    item_identifier: String,
}

impl Reply {
    /// Each answer comes with its message's id, if that came from a queue.
    pub(crate) fn new(
        access: Option<Access>,
        answers: Vec<(Option<String>, anyhow::Result<Answer>)>,
    ) -> Self {
        let mut reply = Self {
            version: FORMAT_VERSION,
            applied: access == Some(Access::Apply),
            ..Self::default()
        };
        for (sqs_id, answer) in answers {
            match (answer, sqs_id) {
                (Ok(Answer::Drained(drains)), _) => reply.drains.extend(drains),
                (Ok(Answer::Ignored(why)), _) => reply.notes.push(why),
                (Err(error), None) => reply.errors.push(format!("{error:#}")),
                (Err(error), Some(id)) => {
                    reply.errors.push(format!("message {id}: {error:#}"));
                    reply.batch_item_failures.push(BatchItemFailure {
                        item_identifier: id,
                    });
                }
            }
        }
        if access == Some(Access::ReadOnly) {
            reply.notes.push(READ_ONLY_NOTE.into());
        }
        reply
    }

    /// Why the invocation must fail: a message failed that cannot be handed back alone.
    pub(crate) fn failure(&self) -> Option<String> {
        (self.errors.len() > self.batch_item_failures.len()).then(|| self.errors.join("; "))
    }

    pub(crate) fn log(&self) {
        for Drain {
            group,
            steps,
            errors,
        } in &self.drains
        {
            for DrainStep { instance, verdict } in steps {
                match verdict {
                    Verdict::CutShort => tracing::warn!(group, "{instance} is {verdict}"),
                    _ => tracing::info!(group, "{instance} is {verdict}"),
                }
            }
            errors
                .iter()
                .for_each(|error| tracing::error!(group, "{error}"));
        }
        self.errors
            .iter()
            .for_each(|error| tracing::error!("{error}"));
        self.notes.iter().for_each(|note| tracing::info!("{note}"));
    }

    pub(crate) fn metrics(&self, stack: &str) -> Metrics {
        let steps = self.drains.iter().flat_map(|drain| &drain.steps);
        // A batch can name an instance twice.
        let cut_short: BTreeSet<_> = steps
            .filter(|step| step.verdict == Verdict::CutShort)
            .map(|step| &step.instance)
            .collect();
        let errors: usize = self.drains.iter().map(|drain| drain.errors.len()).sum();
        Metrics::of_stack(stack)
            .with_trouble("FleetErrors", (errors + self.errors.len()) as u64)
            .with_trouble("DrainsCutShort", cut_short.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::anyhow;
    use fleet::Time;
    use serde_json::json;

    fn drained(instance: &str, verdict: Verdict) -> anyhow::Result<Answer> {
        let steps = vec![DrainStep {
            instance: instance.into(),
            verdict,
        }];
        Ok(Answer::Drained(vec![Drain {
            steps,
            group: "etl".into(),
            errors: Vec::new(),
        }]))
    }

    #[test]
    fn a_queue_gets_back_only_the_messages_that_failed() {
        let answers = vec![
            (Some("m0".into()), Err(anyhow!("not JSON"))),
            (Some("m1".into()), drained("i-1", Verdict::Sealed)),
        ];
        let reply = Reply::new(Some(Access::Apply), answers);
        assert_eq!(reply.failure(), None);
        assert_eq!(
            json!(reply)["batchItemFailures"],
            json!([{"itemIdentifier": "m0"}])
        );
    }

    #[test]
    fn any_other_failure_fails_the_invocation() {
        let reply = Reply::new(Some(Access::Apply), vec![(None, Err(anyhow!("throttled")))]);
        assert_eq!(reply.failure().as_deref(), Some("throttled"));
    }

    #[test]
    fn each_drain_cut_short_counts_once() {
        let answers = [
            ("i-1", Verdict::CutShort),
            ("i-1", Verdict::CutShort),
            ("i-2", Verdict::Sealed),
        ];
        let answers = answers.map(|(instance, verdict)| (None, drained(instance, verdict)));
        let reply = Reply::new(Some(Access::Apply), answers.into());
        assert_eq!(
            reply.metrics("prod").event(Time::default())["DrainsCutShort"],
            1
        );
    }

    #[test]
    fn the_reply_matches_its_sample() {
        let hold = Verdict::Hold {
            waiting_for: fleet::Wait::Tasks,
            until: Time::from_unix(1_767_268_200),
        };
        let answers = vec![
            (Some("m0".into()), drained("i-1", hold)),
            (Some("m1".into()), Err(anyhow!("the message is not JSON"))),
            (
                Some("m2".into()),
                Ok(Answer::Ignored(
                    "autoscaling:TEST_NOTIFICATION needs no action".into(),
                )),
            ),
        ];
        let sample = include_str!("../../../docs/formats/hook-reply.json");
        let sample: serde_json::Value = serde_json::from_str(sample).unwrap();
        assert_eq!(json!(Reply::new(Some(Access::Apply), answers)), sample);
    }
}
