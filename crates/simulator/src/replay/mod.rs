//! Replays a trace under a scaling policy, and scores it on money and waiting together.
//!
//! docs/benchmarks/fleet.md defines the world, the score and the peers.
//!
//! ```
//! use simulator::replay::{Policy, Scenario, replay};
//! use simulator::trace::History;
//!
//! let trace = History::from_csv("arrival_s,duration_s\n0,600\n".as_bytes())?.trace;
//! let outcome = replay(&trace, &Scenario::default(), Policy::MWAA)?;
//! assert_eq!(outcome.tasks[0].start, 120);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod outcome;
mod peers;
mod penstock;
mod scenario;
mod world;

pub use outcome::{Breakdown, Decision, Outcome, Summary, TaskRecord, WorkerRecord};
pub use penstock::Usage;
pub use scenario::{Policy, Scenario, WorkerKind};

use std::sync::Mutex;
use std::thread;

use crate::trace::{DAY, LONGEST_TRACE, Second, Trace};
use world::World;

/// A policy acts this often.
const PERIOD: Second = 10;

/// Why a replay has no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The fleet's limits leave too little room for the work.
    #[error(
        "the largest fleet allowed would need {days} days for this work, and a replay covers \
         {} at most: allow more workers or slots",
        LONGEST_TRACE / DAY
    )]
    TooMuchWork {
        /// The days of work for each slot.
        days: u64,
    },
    /// The policy left tasks waiting with nothing running.
    #[error("{policy} left {waiting} tasks waiting for a day with none running, at second {at}")]
    Stalled {
        /// The policy's name.
        policy: &'static str,
        /// The tasks left.
        waiting: u32,
        /// When the replay gave up.
        at: Second,
    },
}

/// Whatever sizes the fleet.
trait Controller {
    /// Has the world deal its tasks, and acts. Called at each second in which something happened,
    /// and at the latest at the second that it returned last.
    fn step(&mut self, world: &mut World) -> Second;
}

/// Runs `trace` to its last task, with `policy` sizing the fleet.
pub fn replay(trace: &Trace, scenario: &Scenario, policy: Policy) -> Result<Outcome, Error> {
    let per_slot = trace.work() / (u64::from(scenario.max) * u64::from(scenario.slots)).max(1);
    if per_slot > u64::from(LONGEST_TRACE) {
        let days = per_slot / u64::from(DAY);
        return Err(Error::TooMuchWork { days });
    }
    let mut world = World::new(trace.tasks(), scenario);
    let mut peer = |rule: Box<dyn peers::Rule>| {
        let mut peer = peers::Peer::new(rule, scenario);
        run(&mut world, &mut peer, policy).map(|()| peer.into_decisions())
    };
    let mut usage = Usage::default();
    let decisions = match policy {
        Policy::Penstock => {
            let cloud = penstock::cloud_for(scenario);
            let mut penstock = penstock::Penstock::new(&cloud, scenario);
            run(&mut world, &mut penstock, policy)?;
            usage = penstock.usage();
            penstock.into_decisions()
        }
        Policy::Turbine => peer(Box::<peers::Turbine>::default())?,
        Policy::Keda { hold } => peer(Box::new(peers::Keda::new(hold)))?,
        Policy::Buildkite { hold } => peer(Box::new(peers::Buildkite::new(hold)))?,
        Policy::Mwaa { hold } => peer(Box::new(peers::Mwaa::new(hold)))?,
    };
    let (tasks, workers, killed) = world.into_records();
    Ok(Outcome {
        policy,
        scenario: *scenario,
        tasks,
        workers,
        killed,
        decisions,
        usage,
    })
}

/// Runs several replays on every core, and returns what `keep` makes of each, in order.
pub fn replay_each<T: Send>(
    runs: &[(&Trace, Scenario, Policy)],
    keep: impl Fn(Outcome) -> T + Sync,
) -> Result<Vec<T>, Error> {
    let mut results: Vec<_> = runs.iter().map(|_| None).collect();
    let jobs = Mutex::new(runs.iter().zip(&mut results));
    let next = || jobs.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism()
            .map_or(1, usize::from)
            .min(runs.len())
        {
            scope.spawn(|| {
                while let Some(((trace, scenario, policy), result)) = next() {
                    *result = Some(replay(trace, scenario, *policy).map(&keep));
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}

fn run(world: &mut World, controller: &mut impl Controller, policy: Policy) -> Result<(), Error> {
    let mut wake = 0;
    let mut last_served = 0;
    loop {
        world.advance(wake);
        if world.is_finished() {
            return Ok(());
        }
        wake = controller.step(world);
        if world.waiting() == 0 || world.running() > 0 {
            last_served = world.now();
        } else if world.now() - last_served > DAY {
            return Err(Error::Stalled {
                policy: policy.name(),
                waiting: world.waiting(),
                at: world.now(),
            });
        }
    }
}

/// The first multiple of `period` after `now`.
fn next_multiple(now: Second, period: Second) -> Second {
    (now / period + 1) * period
}
