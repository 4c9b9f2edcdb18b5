//! How the scaler and a fleet's overflow function talk. See docs/formats.md.
//!
//! The scaler sends an [`Event`]. The function then polls the queues for as long as the [`Gate`]
//! is open, and says what it has done in a [`Report`]. Both are items in the stack's table.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// For how long after its start a function may receive. Each task has the rest of the timeout.
pub const RECEIVES_FOR: Duration = Duration::from_secs(60);

/// For how long after its function's deadline the table keeps a report.
pub const REPORT_KEPT_FOR: Duration = Duration::from_secs(3600);

/// The `sk` of the gate's item. That of a report is the event's id, which sorts before it.
pub const GATE_KEY: &str = "gate";

/// The `pk` of a fleet's gate and reports.
pub fn partition_key(fleet: &str) -> String {
    format!("overflow#{fleet}")
}

/// What the scaler invokes a function with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The format version. Its name tells this event from any other.
    #[serde(rename = "penstock")]
    pub version: u32,
    /// The name of the stack's table.
    pub table: String,
    /// The name of the fleet's group.
    pub fleet: String,
    /// The Unix time of the call, a hyphen and a token.
    pub id: String,
    /// The URLs of the queues that the function may poll.
    pub queues: Vec<String>,
}

/// Whether a fleet's functions may receive. Each field is an attribute, and times are Unix seconds.
///
/// The default is what no item means, and is closed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// When the scaler's permission lapses.
    pub open_until: u64,
    /// The latest `stopped_at` that the scaler has dealt with.
    pub acknowledged: u64,
    /// When a function last stopped the overflow.
    pub stopped_at: u64,
    /// Why it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_for: Option<StopReason>,
    /// The same, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_message: Option<String>,
}

impl Gate {
    /// Whether a function may receive at `now`, given a strongly consistent read made just now.
    pub fn is_open(&self, now: impl Into<u64>) -> bool {
        now.into() < self.open_until && !self.is_stopped()
    }

    /// Whether a function has stopped the overflow, and the scaler has yet to deal with that.
    pub fn is_stopped(&self) -> bool {
        self.stopped_at > self.acknowledged
    }
}

/// Why a function stopped its fleet's overflow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// A task did not end within the function's timeout.
    CutOff,
    /// It met a task that only an instance can run, such as one with a rate limit.
    NeedsInstances,
    /// It is set up so that it could lose a task, and takes none.
    Refused,
    /// Its tasks keep failing, or it cannot use a queue.
    Failing,
    /// A reason that this release does not know.
    #[serde(other)]
    Other,
}

impl fmt::Display for StopReason {
    /// The reason as it is stored.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What one invocation holds and has done. Times are Unix seconds.
///
/// A reader may choose its own type for `waits`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Report<Waits = BTreeMap<u64, u64>> {
    /// The format version.
    pub version: u32,
    /// When the invocation began.
    pub started_at: f64,
    /// When this was written.
    pub written_at: f64,
    /// When Lambda will end the invocation. One that has not ended by then has died.
    pub deadline: f64,
    /// When it ended, once it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<f64>,
    /// 1 if it held a task when this was written, or else 0.
    pub held: u32,
    /// Tasks that ran to their end, whether or not they failed.
    pub finished: u64,
    /// Of those, the ones that failed.
    pub failed: u64,
    /// The time that the finished tasks took, added up.
    pub finished_seconds: f64,
    /// The longest that a task has run, be it finished, still running or cut off.
    pub longest_seconds: f64,
    /// The tasks that it has started, counted by the seconds that they had waited.
    pub waits: Waits,
}

impl<Waits> Report<Waits> {
    /// The first report of an invocation, which has taken no task yet.
    pub fn new(started_at: f64, deadline: f64) -> Self
    where
        Waits: Default,
    {
        Self {
            version: crate::FORMAT_VERSION,
            started_at,
            written_at: started_at,
            deadline,
            ended_at: None,
            held: 0,
            finished: 0,
            failed: 0,
            finished_seconds: 0.0,
            longest_seconds: 0.0,
            waits: Waits::default(),
        }
    }

    /// Whether the invocation may still receive or hold a task at `now`, whatever `held` says.
    pub fn is_running(&self, now: impl Into<u64>) -> bool {
        self.ended_at.is_none() && (now.into() as f64) < self.deadline
    }
}
