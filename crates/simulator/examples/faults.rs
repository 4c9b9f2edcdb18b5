//! Runs the seeded fault simulation.
//!
//! ```text
//! cargo run --release -p simulator --example faults                 # 10,000 seeds
//! cargo run --release -p simulator --example faults -- --seed 42    # one, told step by step
//! ```

use clap::Parser;
use simulator::faults::FaultRun;
use simulator::world::{FaultKind, Losses, Record, Tally};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

/// Runs the real look, sweep and agent through seeded faults.
#[derive(Parser)]
struct Args {
    /// How many seeds to run, from 0
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// Replay this seed alone, and tell what happens
    #[arg(long, conflicts_with = "seeds")]
    seed: Option<u64>,
}

fn main() -> anyhow::Result<ExitCode> {
    let (args, mut out) = (Args::parse(), io::stdout().lock());
    let passed = match args.seed {
        Some(seed) => replay(seed, &mut out)?,
        None => survey(args.seeds, &mut out)?,
    };
    Ok(u8::from(!passed).into())
}

fn replay(seed: u64, out: &mut impl Write) -> io::Result<bool> {
    let run = FaultRun::of(seed, Record::Everything);
    for line in &run.story {
        writeln!(out, "{line}")?;
    }
    for violation in &run.violations {
        writeln!(out, "FAILED {violation}")?;
    }
    Ok(run.violations.is_empty())
}

fn survey(seeds: u64, out: &mut impl Write) -> io::Result<bool> {
    let (mut tally, mut losses) = (Tally::default(), Losses::default());
    let (mut failed, mut finished, mut lasted) = (0, 0, Duration::ZERO);
    for seed in 0..seeds {
        let run = FaultRun::of(seed, Record::Nothing);
        if let Some(violation) = run.violations.first() {
            writeln!(out, "FAILED --seed {seed}: {violation}")?;
            failed += 1;
        }
        tally += &run.tally;
        losses += run.losses;
        finished += run.finished;
        lasted += run.lasted;
    }
    writeln!(out, "| fault | times |\n|---|--:|")?;
    for kind in FaultKind::ALL {
        writeln!(out, "| {} | {} |", kind.text(), tally.of(kind))?;
    }
    let hours = lasted.as_secs() / 3600;
    writeln!(out, "\n{failed} of {seeds} seeds failed")?;
    writeln!(out, "{finished} tasks finished in {hours} simulated hours")?;
    writeln!(out, "tasks that died outside the guarantee: {losses:?}")?;
    Ok(failed == 0)
}
