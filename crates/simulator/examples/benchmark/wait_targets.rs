//! How well wait targets are met, and what they cost beside a fixed fleet.

use std::io::Write;

use anyhow::{Context, Result};
use fleet::Waits;
use simulator::replay::{Policy, Scenario, replay, smallest_fixed_fleet};
use simulator::trace::{DAY, Second};

use crate::cases::Case;
use crate::table;

const TARGETS: [Second; 2] = [60, 300];

pub(crate) fn all(out: &mut impl Write, cases: &[Case]) -> Result<()> {
    let rows = cases
        .iter()
        .flat_map(|case| TARGETS.map(|target| row(case, target)));
    let header = [
        "workload",
        "slots",
        "target s",
        "in time, after two days",
        "paid h",
        "fixed workers",
        "bill over theirs",
        "true p95 s",
        "measured p95 s",
        "killed",
    ];
    let rows = rows.collect::<Result<Vec<_>>>()?;
    table(out, "Wait targets", &header, &rows)
}

fn row(Case { source, scenario }: &Case, target: Second) -> Result<Vec<String>> {
    let scenario = Scenario {
        wait_target: Some(target),
        ..*scenario
    };
    let outcome = replay(&source.trace, &scenario, Policy::Penstock)?;
    let workers = smallest_fixed_fleet(&source.trace, scenario.slots, target);
    let fixed = replay(&source.trace, &scenario, Policy::Fixed { workers })?.summary();

    let settled = || outcome.tasks.iter().filter(|task| task.arrival >= 2 * DAY);
    let in_time = settled().filter(|task| task.start - task.arrival <= target);
    let share = match settled().count() {
        0 => "too short".into(),
        all => format!("{:.1}%", 100.0 * in_time.count() as f64 / all as f64),
    };
    let waits: Waits = outcome.usage.records.iter().map(|one| &one.waits).sum();
    let measured = waits.percentile(0.95).context("no wait was measured")?;
    let own = outcome.summary();
    Ok(vec![
        source.name.clone(),
        scenario.slots.to_string(),
        target.to_string(),
        share,
        format!("{:.0}", own.paid_hours),
        workers.to_string(),
        format!("{:.2}", own.paid_hours / fixed.paid_hours),
        own.p95_wait_s.to_string(),
        measured.as_secs().to_string(),
        own.killed.to_string(),
    ])
}
