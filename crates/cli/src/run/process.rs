//! `penstock run python` and `penstock run pipe`: stages in long-lived processes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use penstock_lcs::Stage;
use stages::FileSettings;
use stages::process::{Destination, Limits, OwnLoad, OwnSave, Processes, Program};

use super::args::{Common, Input, positive_time};
use super::{Run, lies_in};

const PYTHON_EXAMPLES: &str = "\
Examples:
  penstock run python stage.py --from texts --to vectors --suffix .json
  penstock run python stage.py --from https://sqs.eu-west-1.amazonaws.com/123456789012/jobs

The smallest stage is one function:

  def compute(data: bytes) -> bytes | str | None:    # None: nothing to save
      return data.upper()

It may take `path` in place of `data`, and `name` as well. The file may also define
`async def load(message)` and `async def save(message, result)`. With its own save it takes no --to.";

/// Call a Python file's compute(data) on each object, in one long-lived process a core
#[derive(Debug, clap::Args)]
#[command(after_help = PYTHON_EXAMPLES, mut_arg("to", |to| to.required(false)))]
pub(super) struct PythonArgs {
    /// The stage's file
    file: PathBuf,
    #[command(flatten)]
    flags: Flags,
    /// The interpreter [default: the active environment's, or python3 on PATH]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
}

/// As `python`, for a program in any language that speaks the protocol of docs/pipe.md
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  penstock run pipe --from pages --to text -- node stage.js",
    mut_arg("to", |to| to.required(false))
)]
pub(super) struct PipeArgs {
    #[command(flatten)]
    flags: Flags,
    /// The program and its arguments. No shell is involved
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Debug, clap::Args)]
struct Flags {
    #[command(flatten)]
    common: Common,
    /// Fail an item whose load, compute or save takes longer than this
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = positive_time)]
    timeout: Duration,
    /// Fail an item whose compute process grows past this, such as 2GiB [default: no limit]
    #[arg(long, value_name = "SIZE")]
    process_memory: Option<ByteSize>,
}

pub(super) fn python(args: PythonArgs) -> anyhow::Result<ExitCode> {
    let file = &args.file;
    ensure!(file.is_file(), "there is no file {}", file.display());
    start(Program::python(file, args.python), args.flags)
}

pub(super) fn pipe(args: PipeArgs) -> anyhow::Result<ExitCode> {
    start(Program::command(args.command), args.flags)
}

fn start(program: Program, flags: Flags) -> anyhow::Result<ExitCode> {
    let mut run = Run::prepare(flags.common)?;
    ensure!(
        (1..=4096).contains(&run.config.compute_workers),
        "--compute-workers must be from 1 to 4096"
    );
    let limits = Limits {
        workers: run.config.compute_workers,
        timeout: flags.timeout,
        memory: flags.process_memory.map(|size| size.as_u64()),
        spill_dir: run.config.spill_dir.clone(),
    };
    let processes = Processes::start(program, limits)?;
    if run.common.memory_budget.is_none() {
        run.config.memory_budget = processes.default_budget(run.config.memory_budget);
    }
    let (stage, settings) = (processes.clone(), run.common.file_settings());
    check_settings(&processes, &settings)?;
    match (processes.loads(), processes.saves()) {
        (false, false) => work(&run, &processes, run.files(stage)?),
        (true, false) => {
            let destination = Some(destination(&run)?);
            work(&run, &processes, OwnLoad::new(stage, destination))
        }
        (loads, true) => {
            ensure!(
                run.common.to.is_none() && !run.common.skip_existing,
                "the stage has its own save: leave out --to and --skip-existing"
            );
            if loads {
                work(&run, &processes, OwnLoad::new(stage, None))
            } else {
                work(&run, &processes, OwnSave::new(stage, settings))
            }
        }
    }
}

/// Refuses what would be ignored, because the stage does that part itself.
pub(super) fn check_settings(stage: &Processes, settings: &FileSettings) -> anyhow::Result<()> {
    let has_patterns = !settings.include.is_empty() || !settings.exclude.is_empty();
    ensure!(
        !stage.loads()
            || !(has_patterns || settings.relative_to.is_some() || settings.skips_missing),
        "the stage has its own load: leave out include, exclude, relative-to and skip-missing"
    );
    ensure!(
        !stage.saves() || settings.suffix.is_none(),
        "the stage has its own save: leave out the suffix"
    );
    Ok(())
}

fn destination(run: &Run) -> anyhow::Result<Destination> {
    let to = run.destination()?;
    // The stage chooses the names, so only separate places keep an output off an input.
    if let Input::Listed(from) = &run.common.from {
        ensure!(
            !lies_in(from, &to) && !lies_in(&to, from),
            "the stage has its own load, so neither of --from and --to may lie in the other"
        );
    }
    Ok(Destination {
        to,
        suffix: run.common.file_settings().suffix.unwrap_or_default(),
        skips_existing: run.common.skip_existing,
        is_dry_run: false,
    })
}

fn work(run: &Run, processes: &Processes, stage: impl Stage) -> anyhow::Result<ExitCode> {
    let engine = run.engine(stage)?;
    processes.stop_when_broken(engine.handle());
    let code = run.work(engine)?;
    processes.check()?;
    Ok(code)
}
