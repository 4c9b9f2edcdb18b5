//! The two files through which an agent and its worker talk. See docs/worker-protocol.md.

use crate::{FORMAT_VERSION, Order, OrderKind, Tasks, Time, Token};
use serde::{Deserialize, Serialize};

/// `gate.json`, written by the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    /// The format version.
    pub version: u32,
    /// What the worker is to do.
    pub order: OrderKind,
    /// The order's id, if the gate comes from one.
    pub id: Option<Token>,
    /// When a `pause` lapses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl Gate {
    /// What no file, or no order, means.
    pub const OPEN: Self = Self {
        version: FORMAT_VERSION,
        order: OrderKind::Open,
        id: None,
        until: None,
    };

    /// Closed on no order's word: by a notice, or because the file cannot be read.
    pub const CLOSED: Self = Self {
        order: OrderKind::Leave,
        ..Self::OPEN
    };

    /// Whether the worker may take work at `now`.
    pub fn is_open(&self, now: Time) -> bool {
        match self.order {
            OrderKind::Open => true,
            OrderKind::Pause => self.until.is_some_and(|until| until <= now),
            OrderKind::Leave => false,
        }
    }
}

impl From<Order> for Gate {
    fn from(order: Order) -> Self {
        Self {
            version: FORMAT_VERSION,
            order: order.kind,
            id: Some(order.id),
            until: order.until,
        }
    }
}

/// `status.json`, written by the worker.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The format version.
    pub version: u32,
    /// When it was written, in Unix seconds.
    pub written_at: f64,
    /// The id of the gate that it obeys. A closed one is named only once no receive can start.
    pub gate: Option<Token>,
    /// How many tasks it can run at once.
    pub slots: u32,
    /// Tasks received, and not yet finished and acknowledged.
    pub held: u32,
    /// Receives that are open, and may yet bring a task.
    pub receiving: u32,
    /// Tasks finished since the worker started.
    pub finished: u64,
    /// The time that those took, added up.
    pub finished_seconds: f64,
    /// False when it is stuck, or should be polling and isn't.
    pub healthy: bool,
}

impl Status {
    const STALE_AFTER_S: f64 = 30.0;

    /// Whether it is healthy, and recent enough to believe.
    pub(crate) fn is_sound(&self, now: Time) -> bool {
        self.healthy && now.unix() as f64 - self.written_at <= Self::STALE_AFTER_S
    }

    /// Whether the worker has obeyed this order, and has nothing left to do.
    pub(crate) fn is_drained_for(&self, order: Token) -> bool {
        self.gate == Some(order) && self.receiving == 0 && self.held == 0
    }

    pub(crate) fn tasks(&self) -> Tasks {
        let Self {
            slots,
            held,
            finished,
            finished_seconds,
            ..
        } = *self;
        Tasks {
            slots,
            held,
            finished,
            finished_seconds,
        }
    }
}
