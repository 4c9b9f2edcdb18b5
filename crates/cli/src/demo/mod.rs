//! `penstock demo`: a fleet in one process, on a fast clock, converting real files.
//!
//! The cloud is in memory. The scaler, the hook, the agents and the workers are the real ones, and
//! each agent talks to its worker through a real folder.

mod arrivals;
mod director;
mod files;
mod instance;
mod queue;
mod view;
mod worker;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::HumanCount;
use serde::Serialize;

use director::Director;
use files::{Files, Unsaved};
use view::View;
use worker::Job;

/// The demo's clock runs this many times faster than the real one.
const SPEED: u32 = 20;

/// Watch a fleet grow from zero, convert files to Parquet, and shrink again. Needs no AWS account
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  penstock demo
  penstock demo ~/exports --to parquet
  penstock demo --json")]
pub(crate) struct Args {
    /// A folder of CSV, TSV or JSON Lines files. It is only read [default: generated files]
    folder: Option<PathBuf>,

    /// Where the Parquet files go [default: a new temporary folder]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,

    /// Print the results as JSON, and the story on standard error
    #[arg(long)]
    json: bool,
}

/// What the fleet did, counted from the queue and the group.
#[derive(Debug, Default, Serialize)]
struct Counts {
    tasks: usize,
    done: usize,
    killed: usize,
    peak_workers: usize,
    final_workers: usize,
    /// For how long the hook held the busy worker that the group picked, on the demo's clock.
    held_s: u64,
    failures: Vec<Unsaved>,
}

#[derive(Debug, Serialize)]
struct Results {
    version: u32,
    #[serde(flatten)]
    counts: Counts,
    rows: u64,
    skips: Vec<Unsaved>,
    output: String,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let began = Instant::now();
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let runtime = tokio::runtime::Runtime::new()?;
    let results = runtime.block_on(async {
        tokio::select! {
            results = perform(&args, scratch.path().into()) => results,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        }
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    let results = results?;

    let out = &mut io::stdout().lock();
    if args.json {
        serde_json::to_writer(&mut *out, &results)?;
        writeln!(out)?;
    } else {
        view::results(out, &results, began.elapsed())?;
    }
    let Counts {
        tasks,
        done,
        killed,
        ..
    } = results.counts;
    Ok(if done == tasks && killed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn perform(args: &Args, scratch: PathBuf) -> Result<Results> {
    let folder = match &args.folder {
        Some(folder) => folder.clone(),
        None => files::generate(&scratch.join("input")).context("cannot write the sample files")?,
    };
    let Files { tasks, skips } = Files::in_folder(&folder).await?;
    let output = match &args.to {
        Some(to) => fs::create_dir_all(to)
            .and_then(|()| to.canonicalize())
            .with_context(|| format!("cannot make the folder --to {}", to.display()))?,
        None => tempfile::Builder::new()
            .prefix("penstock-demo-")
            .tempdir()?
            .keep(),
    };

    let job = Job::new(&output, tasks.len());
    let view = View::new(args.json);
    view.introduce(&format!(
        "A fleet that starts at zero converts {} to Parquet.\n\
         The scaler, hook, agents and workers are the real ones. AWS is simulated,\n\
         the clock runs {SPEED} times fast, and each file is slowed down.",
        plural(
            tasks.len(),
            if args.folder.is_some() {
                "file"
            } else {
                "sample file"
            }
        ),
    ))?;
    let counts = Director::new(tasks, &job, scratch, view).run().await?;
    Ok(Results {
        version: fleet::FORMAT_VERSION,
        counts,
        rows: job.rows(),
        skips,
        output: output.display().to_string(),
    })
}

fn plural(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", HumanCount(count as u64))
}
