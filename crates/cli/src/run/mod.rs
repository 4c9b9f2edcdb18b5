//! `penstock run`: a stage on a queue, a folder or an S3 prefix.

mod args;
pub(crate) mod lambda;
mod listed;
mod parquet;
mod process;
mod signals;
mod summary;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use penstock_lcs::{Config, Engine, Gate, Location, Queue, Stage, Storage};
use stages::{Exec, FileStage, Transform};

pub(crate) use self::args::Args;
use self::args::{Common, Input, StageArgs};
pub(crate) use self::summary::on_one_line;

const LOG_FIGURES_EVERY: Duration = Duration::from_secs(60);

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match *args.stage {
        StageArgs::Parquet {
            common,
            table,
            settings,
        } => parquet::run(&Run::prepare(common)?, &table, settings.0),
        StageArgs::Exec {
            common,
            timeout,
            command,
        } => {
            let (exec, run) = (Exec::new(command, timeout)?, Run::prepare(common)?);
            run.work(run.engine(run.files(exec)?)?)
        }
        StageArgs::Python(args) => process::python(args),
        StageArgs::Pipe(args) => process::pipe(args),
    }
}

/// A command line that has been checked, with its folders made canonical.
struct Run {
    common: Common,
    config: Config,
    /// Joined before a stage starts any process, so that the worker's lock covers their lives.
    gate: Option<Gate>,
}

impl Run {
    fn prepare(mut common: Common) -> anyhow::Result<Self> {
        let mut gate = None;
        match &mut common.from {
            Input::Listed(location) => *location = resolve_source(location)?,
            Input::Queue(_) => {
                ensure!(
                    !common.json,
                    "--json is for a folder or a prefix: a queue has no end to sum up"
                );
                gate = Gate::from_env()?;
            }
        }
        if let Some(base) = &common.relative_to {
            common.relative_to = Some(resolve_base(base, &common.from)?);
        }
        common.to = common.to.as_ref().map(prepare_destination).transpose()?;
        let config = common.config(common.to.as_ref());
        let spill_dir = &config.spill_dir;
        tempfile::tempfile_in(spill_dir)
            .with_context(|| format!("cannot write in {}", spill_dir.display()))?;
        Ok(Self {
            common,
            config,
            gate,
        })
    }

    fn destination(&self) -> anyhow::Result<Location> {
        let to = self.common.to.clone();
        to.context("--to is required, unless the stage has its own save")
    }

    fn files<T: Transform>(&self, transform: T) -> anyhow::Result<FileStage<T>> {
        Ok(FileStage::with_settings(
            transform,
            self.destination()?,
            self.common.file_settings(),
        ))
    }

    fn engine<S: Stage>(&self, stage: S) -> anyhow::Result<Engine<S>> {
        Ok(Engine::new(stage, self.config.clone())?.with_gate(self.gate.clone()))
    }

    fn work(&self, engine: Engine<impl Stage>) -> anyhow::Result<ExitCode> {
        tokio::runtime::Runtime::new()?.block_on(async {
            if let Some(to) = &self.common.to {
                Storage::default().check(to).await?;
            }
            match &self.common.from {
                Input::Queue(url) => work_queue(engine, url).await,
                Input::Listed(location) => {
                    listed::print(&listed::work(engine, location).await?, self.common.json)
                }
            }
        })
    }
}

/// Folders are made canonical, so that one inside the other is recognised however they are spelled.
fn resolve_source(location: &Location) -> anyhow::Result<Location> {
    let Some(path) = location.as_folder() else {
        return Ok(location.clone());
    };
    if path.is_file() {
        bail!(
            "--from {} is a file: name the folder that holds it",
            path.display()
        );
    }
    canonical(path).with_context(|| format!("cannot read --from {}", path.display()))
}

fn resolve_base(base: &Location, from: &Input) -> anyhow::Result<Location> {
    let Input::Listed(from) = from else {
        ensure!(
            base.as_folder().is_none(),
            "on a queue, --relative-to must be s3://BUCKET/PREFIX"
        );
        return Ok(base.clone());
    };
    let resolved = base.as_folder().and_then(|path| canonical(path).ok());
    let base = resolved.unwrap_or_else(|| base.clone());
    ensure!(
        lies_in(from, &base),
        "--relative-to {base} must be --from {from}, or lie above it"
    );
    Ok(base)
}

fn lies_in(inner: &Location, outer: &Location) -> bool {
    inner
        .join("any")
        .is_ok_and(|object| outer.name_of(&object).is_some())
}

fn prepare_destination(location: &Location) -> anyhow::Result<Location> {
    let Some(path) = location.as_folder() else {
        return Ok(location.clone());
    };
    let prepared = std::fs::create_dir_all(path).and_then(|()| canonical(path));
    prepared.with_context(|| format!("cannot make the folder --to {}", path.display()))
}

fn canonical(path: &Path) -> std::io::Result<Location> {
    path.canonicalize().map(Location::folder)
}

async fn work_queue(mut engine: Engine<impl Stage>, url: &str) -> anyhow::Result<ExitCode> {
    let queue = Queue::connect(url).await?;
    if !queue.has_dead_letter_queue() {
        tracing::warn!(
            "the queue has no dead-letter queue, so a bad message returns until it expires"
        );
    }
    let handle = engine.handle();
    signals::stop_on_signals(&handle)?;
    tracing::info!(queue = url, "polling");
    let log_figures = async {
        loop {
            tokio::time::sleep(LOG_FIGURES_EVERY).await;
            handle.figures().log("so far");
        }
    };
    tokio::select! {
        figures = engine.run(queue) => figures.log("stopped"),
        () = log_figures => {}
    }
    Ok(ExitCode::SUCCESS)
}
