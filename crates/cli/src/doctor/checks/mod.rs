//! The checks. Each is a pure function of an [`Examination`].

mod agents;
mod backlog;
mod group;
mod hook;
mod queues;
mod scaler;
mod tags;
#[cfg(test)]
mod tests;

pub(super) use tags::tidied;

use fleet::ports::{CallError, ErrorKind};
use fleet::{InstanceId, Mode};

use super::examination::Examination;
use super::finding::{Finding, Severity};
use super::remedy::Remedy;

const INSTANCES_NAMED: usize = 5;

pub(super) fn all(exam: &Examination) -> Vec<Finding> {
    let checks = [
        tags::check,
        hook::check,
        queues::check,
        group::check,
        scaler::check,
        agents::check,
    ];
    let unread = exam.errors().map(|error| unread(exam, error));
    unread
        .chain(checks.into_iter().flat_map(|check| check(exam)))
        .collect()
}

fn unread(exam: &Examination, error: &CallError) -> Finding {
    let fault = |check, then: &str, advice: String| {
        Finding::new(Severity::Fault, check, format!("{error}. {then}"), advice)
    };
    match (error.kind, error.call.split(':').next()) {
        (ErrorKind::Missing, Some("sqs")) => {
            let advice = "Correct the tag, or create the queue. This lists the queues there are";
            fault(
                "queue-missing",
                "Until then the fleet cannot shrink",
                advice.into(),
            )
            .by(Remedy::ListQueues)
        }
        (ErrorKind::Missing, Some("dynamodb")) => {
            let advice =
                "Set the tag penstock:stack to a stack that is deployed here with its scaler";
            fault(
                "stack-missing",
                "Nothing sizes or drains this fleet",
                advice.into(),
            )
            .by(Remedy::DescribeStack(exam.stack.clone()))
        }
        (ErrorKind::Denied, _) => {
            let advice = format!("Allow {} to whoever runs `penstock doctor`", error.call);
            fault("unchecked", "What depends on it was not checked", advice)
        }
        _ => fault(
            "unchecked",
            "What depends on it was not checked",
            "Try again".into(),
        ),
    }
}

/// For what does harm only once penstock sizes the fleet.
fn fault_when_on(exam: &Examination) -> Severity {
    match exam.fleet.settings.mode {
        Mode::On => Severity::Fault,
        Mode::DryRun | Mode::Off => Severity::Warning,
    }
}

/// The start of a sentence about these instances, such as `i-1, i-2 have`.
fn subject(instances: &[InstanceId], singular: &str, plural: &str) -> String {
    let named = Vec::from_iter(
        instances
            .iter()
            .take(INSTANCES_NAMED)
            .map(InstanceId::as_str),
    )
    .join(", ");
    match instances.len() {
        1 => format!("{named} {singular}"),
        ..=INSTANCES_NAMED => format!("{named} {plural}"),
        all => format!("{named} and {} more {plural}", all - INSTANCES_NAMED),
    }
}
