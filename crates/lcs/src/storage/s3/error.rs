//! S3's errors as failures.

use object_store::Error;

use crate::{Failure, FailureKind};

pub(super) fn explain(error: Error) -> Failure {
    let kind = match error {
        Error::NotFound { .. } => FailureKind::NotFound,
        Error::PermissionDenied { .. } => FailureKind::Denied,
        Error::AlreadyExists { .. } | Error::Precondition { .. } => FailureKind::Conflict,
        _ => FailureKind::Other,
    };
    refine(Failure::from(error).with_kind(kind))
}

/// Puts S3's own code and message in place of the request's whole story, when there are some.
/// `object_store` shows the body of a response only as part of an error's text.
pub(super) fn refine(failure: Failure) -> Failure {
    let text = failure.to_string();
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let Some((code, message)) = element("Code").zip(element("Message")) else {
        return failure;
    };
    // The status alone is not enough: a missing bucket is a 404 too, and an expired key a 403.
    let kind = match code {
        _ if failure.kind() == FailureKind::Conflict => FailureKind::Conflict,
        "NoSuchKey" | "NoSuchVersion" => FailureKind::NotFound,
        "AccessDenied" => FailureKind::Denied,
        "PreconditionFailed" | "ConditionalRequestConflict" => FailureKind::Conflict,
        _ => FailureKind::Other,
    };
    failure
        .with_kind(kind)
        .with_text(format!("{code}: {message}"))
}
