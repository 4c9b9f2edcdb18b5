//! What a save requires of the object that it replaces.

use crate::{Failure, FailureKind, Version};

#[derive(Clone, Debug)]
pub(super) enum Condition {
    Always,
    IfAbsent,
    IfUnchanged(Version),
}

impl Condition {
    pub(super) fn check(&self, current: Option<&Version>) -> Result<(), Failure> {
        let why = match self {
            Self::IfAbsent if current.is_some() => "it exists already",
            Self::IfUnchanged(version) if current != Some(version) => "it has changed",
            _ => return Ok(()),
        };
        Err(Failure::new(FailureKind::Conflict, why))
    }
}
