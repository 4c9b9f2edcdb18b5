//! The settings of a replay.

use crate::trace::Second;

/// The fleet that a trace is replayed on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scenario {
    /// The tasks that one worker runs at once. At least 1.
    pub slots: u32,
    /// The fewest workers.
    pub min: u32,
    /// The most workers. At least 1, and at least `min`.
    pub max: u32,
    /// The time from a launch until the worker takes work.
    pub boot: Second,
    /// How many idle workers cost as much as one worker's worth of waiting tasks.
    pub wait_price: f64,
    /// Decides which worker gets each task.
    pub seed: u64,
    /// What penstock learns from the workers. The peers ignore it.
    pub worker_kind: WorkerKind,
    /// Whether to keep the reason for each change.
    pub explain: bool,
    /// A part of penstock's planner to leave out.
    pub without: Option<fleet::Mechanism>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            slots: 1,
            min: 0,
            max: 2000,
            boot: 120,
            wait_price: 4.0,
            seed: 0,
            worker_kind: WorkerKind::Reporting,
            explain: false,
            without: None,
        }
    }
}

/// How much of penstock a worker runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkerKind {
    /// Nothing is installed.
    Plain,
    /// The agent runs a worker that finishes its tasks on a signal.
    StopSignal,
    /// The agent runs a worker that obeys the gate and writes the status file.
    Reporting,
}

impl WorkerKind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Plain, Self::StopSignal, Self::Reporting];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::StopSignal => "stop-signal",
            Self::Reporting => "reporting",
        }
    }
}

/// A way to size the fleet. Each peer is a product's published rule, not the product.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// The real look, hook and agent, over the in-memory cloud.
    Penstock,
    /// One worker more or fewer, by thresholds on load.
    Turbine,
    /// KEDA's SQS scaler under the Horizontal Pod Autoscaler.
    Keda {
        /// For how long past demand holds the fleet up.
        hold: Second,
    },
    /// Buildkite's Elastic CI Stack.
    Buildkite {
        /// For how long a worker idles before it ends itself.
        hold: Second,
    },
    /// Amazon's managed Airflow.
    Mwaa {
        /// For how long past demand holds the fleet up.
        hold: Second,
    },
}

impl Policy {
    /// KEDA with its default timing.
    pub const KEDA: Self = Self::Keda { hold: 300 };
    /// Buildkite with its default timing.
    pub const BUILDKITE: Self = Self::Buildkite { hold: 600 };
    /// MWAA, which does not publish its timing, with KEDA's.
    pub const MWAA: Self = Self::Mwaa { hold: 300 };
    /// The peers, with their default timing.
    pub const PEERS: [Self; 4] = [Self::Turbine, Self::KEDA, Self::BUILDKITE, Self::MWAA];

    /// penstock, then the peers.
    pub const ALL: [Self; 5] = [
        Self::Penstock,
        Self::Turbine,
        Self::KEDA,
        Self::BUILDKITE,
        Self::MWAA,
    ];

    /// Every timing of every peer that has one. The lowest score among them is the best in
    /// hindsight.
    pub fn tunings() -> impl Iterator<Item = Self> {
        [0, 60, 150, 300, 600, 1200, 2400]
            .into_iter()
            .flat_map(|hold| {
                [
                    Self::Keda { hold },
                    Self::Buildkite { hold },
                    Self::Mwaa { hold },
                ]
            })
    }

    /// For how long it holds spare workers, if that is a setting.
    pub fn hold(self) -> Option<Second> {
        match self {
            Self::Penstock | Self::Turbine => None,
            Self::Keda { hold } | Self::Buildkite { hold } | Self::Mwaa { hold } => Some(hold),
        }
    }

    /// Its name on the command line and in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Penstock => "penstock",
            Self::Turbine => "turbine",
            Self::Keda { .. } => "keda",
            Self::Buildkite { .. } => "buildkite",
            Self::Mwaa { .. } => "mwaa",
        }
    }
}
