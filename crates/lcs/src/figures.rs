//! What the engine has measured.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Totals since the current or latest run began.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Figures {
    /// How long the run has lasted.
    pub elapsed: Duration,
    /// Items saved.
    pub saved: u64,
    /// Items that needed no work.
    pub skipped: u64,
    /// Items that failed, and messages that could not be read.
    pub failed: u64,
    /// Items that the stage warned of, or skipped with a warning.
    pub warned: u64,
    /// The totals of what the stage [counted](crate::Context::count).
    pub counts: BTreeMap<&'static str, u64>,
    /// Messages handed back unfinished.
    pub released: u64,
    /// Messages received and not yet settled.
    pub held: usize,
    /// The load loop.
    pub load: LoopFigures,
    /// The queue of loaded items that wait for compute.
    pub wait: LoopFigures,
    /// The compute loop. Its CPU time includes child processes.
    pub compute: LoopFigures,
    /// The save loop.
    pub save: LoopFigures,
    /// The share of its cores that the whole process used, from 0 to 1.
    pub cpu_share: f64,
    /// The most of the memory budget that was in use at once.
    pub peak_bytes: u64,
    /// The peak memory of each living [`WatchedChild`](crate::WatchedChild), added up.
    pub peak_child_bytes: u64,
    pub(crate) time_limited_by: [Duration; Limit::ALL.len()],
}

impl Figures {
    /// What held throughput back for longest.
    pub fn limit(&self) -> Limit {
        let longest = Limit::ALL
            .into_iter()
            .max_by_key(|&limit| self.time_limited_by[limit as usize]);
        longest.unwrap_or_default()
    }

    /// Logs the main figures as one `tracing` event.
    pub fn log(&self, message: &str) {
        let milliseconds = |time: Duration| time.as_millis() as u64;
        tracing::info!(
            saved = self.saved,
            skipped = self.skipped,
            failed = self.failed,
            warned = self.warned,
            counts = (!self.counts.is_empty()).then(|| tracing::field::debug(&self.counts)),
            released = self.released,
            held = self.held,
            load_ms = milliseconds(self.load.mean_time()),
            wait_ms = milliseconds(self.wait.mean_time()),
            compute_ms = milliseconds(self.compute.mean_time()),
            save_ms = milliseconds(self.save.mean_time()),
            cpu_percent = (self.cpu_share * 100.0).round(),
            child_mib = (self.peak_child_bytes > 0).then_some(self.peak_child_bytes >> 20),
            limited_by = %self.limit(),
            "{message}"
        );
    }
}

/// One loop's totals.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LoopFigures {
    /// Items in it now.
    pub depth: usize,
    /// The most items that were in it at once.
    pub peak_depth: usize,
    /// Items that have left it.
    pub items: u64,
    /// The time that they spent in it.
    pub time: Duration,
    /// The CPU time of the stage's function. It is sampled when items take under a millisecond.
    pub cpu: Duration,
}

impl LoopFigures {
    /// The mean time that an item spent in it.
    pub fn mean_time(&self) -> Duration {
        self.time.div_f64(self.items.max(1) as f64)
    }
}

/// What keeps the engine from going faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// Compute waits for loads.
    Load,
    /// Every compute thread is busy.
    Compute,
    /// Unsaved results hold intake back.
    Save,
    /// The memory budget holds intake back.
    Memory,
    /// A service asked for fewer requests.
    Throttling,
    /// Compute is paced.
    CpuTarget,
    /// There is no more work to take.
    #[default]
    Source,
}

impl Limit {
    const ALL: [Self; 7] = [
        Self::Load,
        Self::Compute,
        Self::Save,
        Self::Memory,
        Self::Throttling,
        Self::CpuTarget,
        Self::Source,
    ];
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Load => "load",
            Self::Compute => "compute",
            Self::Save => "save",
            Self::Memory => "the memory budget",
            Self::Throttling => "throttling",
            Self::CpuTarget => "the CPU target",
            Self::Source => "the source",
        })
    }
}

/// A table with a row for each loop, and a line that names the limit.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "loop        items   time each  mean depth  peak depth         CPU"
        )?;
        let loops = [
            ("load", self.load),
            ("wait", self.wait),
            ("compute", self.compute),
            ("save", self.save),
        ];
        for (name, figures) in loops {
            let LoopFigures {
                items,
                peak_depth,
                time,
                cpu,
                ..
            } = figures;
            let each = figures.mean_time();
            let depth = time.div_duration_f64(self.elapsed.max(Duration::from_nanos(1)));
            writeln!(
                f,
                "{name:<7}{items:>10}{each:>12.1?}{depth:>12.1}{peak_depth:>12}{cpu:>12.1?}"
            )?;
        }
        write!(
            f,
            "CPU {:.0}%, limited by {}",
            self.cpu_share * 100.0,
            self.limit()
        )?;
        match self.peak_child_bytes >> 20 {
            0 => Ok(()),
            mib => write!(f, "; the stage's processes held up to {mib} MiB"),
        }
    }
}
