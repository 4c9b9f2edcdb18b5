//! `penstock simulate`: what a workload would cost, and wait, under penstock and its peers.

mod print;

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use simulator::replay::{Outcome, Policy, Scenario, WorkerKind, replay_each};
use simulator::report::Report;
use simulator::trace::{HOUR, History, Second, Trace, Workload};

const LARGEST_FLEET: i64 = 100_000;

/// Replay a history of tasks, and compare penstock's cost and waiting with its peers'
#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  penstock simulate
  penstock simulate history.csv --slots 16 --boot 3m --hourly-cost 0.38
  penstock simulate history.csv --slots 4 --report report.html
  penstock simulate history.csv --policy penstock --wait-price 16 --ledger ledger --json"
)]
pub(crate) struct Args {
    /// CSV with a row for each task: its arrival, and its duration or end. Use - for standard
    /// input [default: a generated week]
    #[arg(value_name = "TRACE.csv")]
    trace: Option<PathBuf>,

    /// The tasks that one worker runs at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    slots: u32,

    /// The fewest workers
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(0..=LARGEST_FLEET))]
    min: u32,

    /// The most workers
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = value_parser!(u32).range(1..=LARGEST_FLEET))]
    max: u32,

    /// The time from a launch until the worker takes work: seconds, or the likes of 3m
    #[arg(long, value_name = "TIME", default_value = "120", value_parser = boot)]
    boot: Second,

    /// How many idle workers cost as much as one worker's worth of waiting tasks
    #[arg(long, value_name = "PRICE", default_value = "4", value_parser = amount)]
    wait_price: f64,

    /// Decides which worker gets each task
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How much of penstock the workers run
    #[arg(long, value_name = "KIND", default_value = "reporting", ignore_case = true, value_parser = one_of(&WorkerKind::ALL, WorkerKind::name))]
    worker_kind: WorkerKind,

    /// A policy to replay. Repeat it for several [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true, value_parser = one_of(&Policy::ALL, Policy::name))]
    policy: Vec<Policy>,

    /// What one worker costs for an hour, to show costs in dollars
    #[arg(long, value_name = "DOLLARS", value_parser = amount)]
    hourly_cost: Option<f64>,

    /// Print an array with one object for each policy
    #[arg(long)]
    json: bool,

    /// Write tasks.csv and workers.csv here, for one policy: penstock, unless --policy names another
    #[arg(long, value_name = "DIR")]
    ledger: Option<PathBuf>,

    /// Write a page of charts and reasons here
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

struct Input {
    name: String,
    /// Where the tasks came from.
    about: String,
    trace: Trace,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let (scenario, policies) = (args.scenario()?, args.policies()?);
    args.check_outputs()?;
    let input = read(args.trace.as_deref())?;
    let runs: Vec<_> = policies
        .iter()
        .map(|&policy| (&input.trace, scenario, policy))
        .collect();
    let outcomes = replay_each(&runs, |outcome| outcome)?;

    let mut written = Vec::new();
    if let Some(folder) = &args.ledger {
        write_ledger(folder, &outcomes[0]).with_context(|| cannot_write(folder))?;
        written.push(format!(
            "{}'s ledger is in {}",
            policies[0].name(),
            folder.display()
        ));
    }
    if let Some(path) = &args.report {
        let report = Report {
            title: &input.name,
            trace: &input.trace,
            scenario,
            outcomes: &outcomes,
            hourly_cost: args.hourly_cost,
        };
        fs::write(path, report.to_html()?).with_context(|| cannot_write(path))?;
        written.push(format!("The report is {}", path.display()));
    }

    let summaries: Vec<_> = outcomes.iter().map(Outcome::summary).collect();
    let out = &mut io::stdout().lock();
    if args.json {
        print::json(out, &summaries, args.hourly_cost)?;
    } else {
        print::heading(out, &input, &scenario)?;
        print::table(out, &summaries, args.hourly_cost)?;
        print::notes(out, &summaries, args.hourly_cost, &written)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn scenario(&self) -> Result<Scenario> {
        let Self {
            slots,
            min,
            max,
            boot,
            wait_price,
            seed,
            worker_kind,
            ..
        } = *self;
        ensure!(
            min <= max,
            "--min {min} is above --max {max}: lower one or raise the other"
        );
        let explain = self.report.is_some();
        Ok(Scenario {
            slots,
            min,
            max,
            boot,
            wait_price,
            seed,
            worker_kind,
            explain,
            ..Scenario::default()
        })
    }

    fn policies(&self) -> Result<Vec<Policy>> {
        let mut policies = Vec::new();
        for policy in &self.policy {
            if !policies.contains(policy) {
                policies.push(*policy);
            }
        }
        ensure!(
            self.ledger.is_none() || policies.len() <= 1,
            "a ledger is for one policy: give --policy once"
        );
        Ok(if policies.is_empty() {
            Policy::ALL.into()
        } else {
            policies
        })
    }

    /// Fails before the replays rather than after them, and never lets the history be lost.
    fn check_outputs(&self) -> Result<()> {
        let mut files = Vec::from_iter(self.report.clone());
        if let Some(folder) = &self.ledger {
            files.extend(["tasks.csv", "workers.csv"].map(|name| folder.join(name)));
        }
        let trace = self
            .trace
            .as_ref()
            .and_then(|path| path.canonicalize().ok());
        for file in files {
            ensure!(
                trace.is_none() || file.canonicalize().ok() != trace,
                "{} is the trace itself: write the results somewhere else",
                file.display()
            );
            if let Some(folder) = file.parent() {
                fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
            }
        }
        Ok(())
    }
}

fn read(path: Option<&Path>) -> Result<Input> {
    let Some(path) = path else {
        let Workload { name, about, .. } = Workload::BUILT_IN;
        return Ok(Input {
            name: format!("{name} (built in)"),
            about: format!("It is generated: {about}"),
            trace: Workload::BUILT_IN.generate(0),
        });
    };
    let (name, history) = if path == Path::new("-") {
        ("standard input".to_owned(), History::from_csv(io::stdin()))
    } else {
        let history = File::open(path)
            .map_err(Into::into)
            .and_then(History::from_csv);
        (path.display().to_string(), history)
    };
    let History { trace, columns } = history.with_context(|| format!("cannot read {name}"))?;
    Ok(Input {
        name: path
            .file_name()
            .filter(|_| path != Path::new("-"))
            .map_or(name, |file| file.to_string_lossy().into()),
        about: format!("Columns: {columns}"),
        trace,
    })
}

fn write_ledger(folder: &Path, outcome: &Outcome) -> io::Result<()> {
    let create = |name| File::create(folder.join(name)).map(BufWriter::new);
    outcome.write_tasks(create("tasks.csv")?)?;
    outcome.write_workers(create("workers.csv")?)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", path.display())
}

fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(name)).map(move |chosen| {
        let found = all
            .iter()
            .find(|&&one| name(one).eq_ignore_ascii_case(&chosen));
        *found.expect("clap lets only these names through")
    })
}

fn boot(text: &str) -> Result<Second, &'static str> {
    let seconds = text
        .parse()
        .or_else(|_| humantime::parse_duration(text).map(|time| time.as_secs()));
    (seconds.ok().and_then(|seconds| seconds.try_into().ok()))
        .filter(|seconds| (1..=HOUR).contains(seconds))
        .ok_or("give whole seconds, or a time such as 3m, from 1s to 1h")
}

pub(crate) fn amount(text: &str) -> Result<f64, &'static str> {
    (text.parse().ok())
        .filter(|amount| (0.0..=1e6).contains(amount))
        .ok_or("give a number from 0 to 1000000, such as 0.5")
}
