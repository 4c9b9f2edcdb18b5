//! Controls: what an operator has asked of a fleet, for a limited time.

use crate::{FORMAT_VERSION, InstanceId, Mode, Time, Workers};
use serde::{Deserialize, Serialize};

/// One request by an operator. It lapses by itself at `until`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    /// The format version.
    pub version: u32,
    /// What is asked.
    #[serde(flatten)]
    pub kind: ControlKind,
    /// When it begins.
    pub from: Time,
    /// When it ends.
    pub until: Time,
    /// Who asked.
    pub by: String,
}

/// What an operator can ask.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ControlKind {
    /// Keep at least this many workers.
    Hold {
        /// How many, in the group's units of capacity.
        workers: u32,
    },
    /// Let running tasks finish, start no more, and launch nothing.
    Pause,
    /// Let one instance's tasks finish, give it no more, and keep it.
    Drain {
        /// The instance.
        instance: InstanceId,
    },
}

impl Control {
    /// A control that is in force during `from..until`.
    pub fn new(kind: ControlKind, from: Time, until: Time, by: impl Into<String>) -> Self {
        Self {
            version: FORMAT_VERSION,
            kind,
            from,
            until,
            by: by.into(),
        }
    }

    /// Whether it has begun, and has not ended.
    pub fn is_in_force(&self, now: Time) -> bool {
        (self.from..self.until).contains(&now)
    }

    /// Whether it has any effect on such a fleet. In a dry run, a hold shows what it would do.
    pub fn applies_to(&self, workers: Workers, mode: Mode) -> bool {
        match self.kind {
            ControlKind::Hold { .. } => mode != Mode::Off,
            ControlKind::Pause | ControlKind::Drain { .. } => {
                workers == Workers::Agent && mode == Mode::On
            }
        }
    }

    /// Whether it keeps this instance from taking tasks, while it is in force.
    pub fn pauses(&self, id: &InstanceId) -> bool {
        match &self.kind {
            ControlKind::Hold { .. } => false,
            ControlKind::Pause => true,
            ControlKind::Drain { instance } => instance == id,
        }
    }

    /// Its name within its fleet. A control replaces any other of the same name.
    pub fn key(&self) -> String {
        match &self.kind {
            ControlKind::Hold { .. } => format!("hold#{}", self.from.unix()),
            ControlKind::Pause => "pause".into(),
            ControlKind::Drain { instance } => format!("drain#{instance}"),
        }
    }
}
