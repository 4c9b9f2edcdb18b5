//! Prints the table in docs/cost.md: penstock's own monthly bill, from a replay's calls and sizes.

use std::io::{self, Write};

use anyhow::{Context, Result};
use fleet::Record;
use simulator::cloud::Call;
use simulator::replay::{Outcome, Policy, Scenario, replay_each};
use simulator::trace::{DAY, HOUR, MINUTE, Second, Task, Trace};

const MONTH: f64 = 730.0 * HOUR as f64;
const MINUTES: f64 = MONTH / MINUTE as f64;
const SLOTS: u32 = 4;
const BUSY_SHARE: f64 = 0.75;

// List prices in us-east-1, in dollars.
const GB_SECOND: f64 = 0.000_016_666_7;
const INVOCATION: f64 = 0.20e-6;
const READ_UNIT: f64 = 0.125e-6;
const WRITE_UNIT: f64 = 0.625e-6;
const STORED_BYTE: f64 = 0.25e-9;
const SQS_REQUEST: f64 = 0.40e-6;
const METRIC_READ: f64 = 0.01e-3;
const METRIC: f64 = 0.30;
const ALARM: f64 = 0.10;
const DASHBOARD: f64 = 3.00;
/// Taken in, and kept for a month.
const LOG_BYTE: f64 = 0.53e-9;

// What the template and the functions are set to.
const METRICS_PER_READ: f64 = 2.0;
/// The metrics of trouble are published, and billed, only while there is some.
const METRICS: f64 = 7.0;
const ALARMS: f64 = 7.0;
/// A record's keys and expiry, and what DynamoDB adds to each item that it stores.
const RECORD_OVERHEAD: usize = 170;
const AGENT_TICK: f64 = 5.0;
/// From the first of an invocation's looks to the last.
const LOOKING: f64 = 50.0;

// What a simulation cannot measure.
/// The seconds that one look or one sweep waits on AWS.
const LATENCY: f64 = 0.3;
/// A minute's metrics, standing plan and Lambda's own lines, for both functions.
const LOG_BYTES_A_MINUTE: f64 = 2500.0;
/// Lambda's own five long polls of the stage's queue, of 20 s each.
const STAGE_POLLS_A_MINUTE: f64 = 15.0;

struct Fleet {
    title: &'static str,
    workers: u32,
    task_length: Second,
    /// For how long it is replayed.
    span: Second,
    function_gb: f64,
}

const FLEETS: [Fleet; 4] = [
    Fleet {
        title: "0 workers",
        workers: 0,
        task_length: 300,
        span: 8 * DAY,
        function_gb: 0.125,
    },
    Fleet {
        title: "20 workers",
        workers: 20,
        task_length: 300,
        span: 8 * DAY,
        function_gb: 0.125,
    },
    Fleet {
        title: "20, tasks of 10 s",
        workers: 20,
        task_length: 10,
        span: DAY,
        function_gb: 0.125,
    },
    Fleet {
        title: "2,000 workers",
        workers: 2000,
        task_length: 300,
        span: 6 * HOUR,
        function_gb: 0.5,
    },
];

fn main() -> Result<()> {
    let traces: Vec<_> = FLEETS.iter().map(steady_work).collect::<Result<_>>()?;
    let scenario = |fleet: &Fleet| Scenario {
        slots: SLOTS,
        min: fleet.workers,
        max: fleet.workers.max(1),
        explain: true,
        ..Scenario::default()
    };
    let runs = FLEETS
        .iter()
        .zip(&traces)
        .map(|(fleet, trace)| (trace, scenario(fleet), Policy::Penstock));
    let outcomes = replay_each(&runs.collect::<Vec<_>>(), |outcome| outcome)?;
    let columns: Vec<_> = FLEETS
        .iter()
        .zip(&outcomes)
        .map(|(fleet, outcome)| column(fleet, outcome))
        .collect();

    let out = &mut io::stdout().lock();
    writeln!(
        out,
        "| a month | {} |",
        FLEETS.map(|fleet| fleet.title).join(" | ")
    )?;
    writeln!(out, "|---|{}", "--:|".repeat(FLEETS.len()))?;
    for (row, (title, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns
            .iter()
            .map(|column| column[row].1.as_str())
            .collect();
        writeln!(out, "| {title} | {} |", cells.join(" | "))?;
    }
    Ok(())
}

/// Random arrivals that fill a share of the slots, and one last task that sets the span.
fn steady_work(fleet: &Fleet) -> Result<Trace> {
    let rng = &mut fastrand::Rng::with_seed(0);
    let running = BUSY_SHARE * f64::from(fleet.workers * SLOTS);
    let count = running * f64::from(fleet.span) / f64::from(fleet.task_length);
    let task = |_| Task {
        arrival: rng.u32(..fleet.span),
        duration: rng.u32(fleet.task_length / 2..=fleet.task_length * 3 / 2),
    };
    let last = Task {
        arrival: fleet.span,
        duration: 1,
    };
    Trace::new((0..count as u32).map(task).chain([last]).collect()).context("it has the last task")
}

fn column(fleet: &Fleet, outcome: &Outcome) -> Vec<(&'static str, String)> {
    let usage = &outcome.usage;
    let scale = MONTH / f64::from(outcome.end());
    let monthly = |priced: &dyn Fn(Call) -> f64| {
        scale
            * usage
                .calls
                .iter()
                .map(|&(call, count)| priced(call) * count as f64)
                .sum::<f64>()
    };
    let count = |wanted| monthly(&|call| f64::from(call == wanted));
    let units = |bytes: usize, unit: usize| bytes.div_ceil(unit).max(1) as f64;

    let functions_table = monthly(&|call| match call {
        Call::Items => READ_UNIT * units(fleet.workers as usize * usage.item_bytes, 4096),
        Call::WorkerItem | Call::Controls => READ_UNIT,
        Call::Memory => READ_UNIT * units(usage.memory_bytes, 4096),
        Call::SaveMemory => WRITE_UNIT * units(usage.memory_bytes, 1024),
        Call::SaveRecord | Call::Item | Call::Report | Call::Seal => 0.0,
        _ if call.action().starts_with("dynamodb:") => WRITE_UNIT,
        _ => 0.0,
    });
    let kept_months = Record::KEPT_FOR.as_secs_f64() / MONTH;
    let records = usage.records.iter().map(|record| {
        let bytes = RECORD_OVERHEAD + serde_json::to_vec(record).map_or(0, |json| json.len());
        WRITE_UNIT * units(bytes, 1024) + STORED_BYTE * bytes as f64 * kept_months
    });
    let history = scale * records.sum::<f64>();
    // A real agent reads its order at every tick, and reports at most once in each.
    let ticks = f64::from(fleet.workers) * MONTH / AGENT_TICK;
    let reports = count(Call::Report).min(ticks);
    let agent_writes = (reports + count(Call::Seal)) * units(usage.item_bytes, 1024);
    let gb_seconds = MINUTES * (LOOKING + 2.0 * LATENCY) * fleet.function_gb;
    let decided: usize = outcome
        .decisions
        .iter()
        .map(|decision| decision.reason.len())
        .sum();
    let log_bytes = MINUTES * LOG_BYTES_A_MINUTE + scale * decided as f64;

    let lines = [
        (
            "Lambda",
            gb_seconds * GB_SECOND + 2.0 * MINUTES * INVOCATION,
        ),
        ("DynamoDB: the functions", functions_table),
        (
            "DynamoDB: the agents",
            ticks * READ_UNIT + agent_writes * WRITE_UNIT,
        ),
        ("DynamoDB: history", history),
        ("SQS", count(Call::Counts) * SQS_REQUEST),
        (
            "CloudWatch: reading metrics",
            count(Call::Minutes) * METRICS_PER_READ * METRIC_READ,
        ),
        (
            "CloudWatch: metrics and alarms",
            METRICS * METRIC + ALARMS * ALARM,
        ),
        ("CloudWatch: the dashboard", DASHBOARD),
        ("CloudWatch: logs", log_bytes * LOG_BYTE),
    ];
    let idle_stage = ALARM + MINUTES * STAGE_POLLS_A_MINUTE * SQS_REQUEST;
    let total: f64 = lines.iter().map(|(_, dollars)| dollars).sum();
    let mut column = Vec::from(lines.map(|(title, dollars)| (title, format!("${dollars:.2}"))));
    column.extend([
        ("**total**", format!("**${total:.2}**")),
        (
            "with the stage too, idle",
            format!("${:.2}", total + idle_stage),
        ),
        (
            "reports a minute, from each worker",
            format!("{:.1}", reports / MINUTES / f64::from(fleet.workers.max(1))),
        ),
        ("a worker's item, in bytes", usage.item_bytes.to_string()),
        (
            "the fleet's memory, in bytes",
            usage.memory_bytes.to_string(),
        ),
    ]);
    column
}
