//! `penstock run`: a built-in stage on a queue, a folder or an S3 prefix.

mod args;
mod listed;
mod signals;
mod summary;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use penstock_lcs::{Engine, Gate, Location, Queue, Stage, Storage};
use stages::{Exec, FileStage, ToParquet, Transform};

pub(crate) use self::args::Args;
use self::args::{Common, Input, StageArgs};
pub(crate) use self::summary::on_one_line;

const LOG_FIGURES_EVERY: Duration = Duration::from_secs(60);

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match *args.stage {
        StageArgs::Parquet { common, settings } => run_stage(ToParquet::new(settings.0), common),
        StageArgs::Exec {
            common,
            timeout,
            command,
        } => run_stage(Exec::new(command, timeout)?, common),
    }
}

fn run_stage(transform: impl Transform, common: Common) -> anyhow::Result<ExitCode> {
    let from = match &common.from {
        Input::Listed(location) => Input::Listed(resolve_source(location)?),
        queue => queue.clone(),
    };
    let to = prepare_destination(&common.to)?;
    let config = common.config(&to);
    let spill_dir = &config.spill_dir;
    tempfile::tempfile_in(spill_dir)
        .with_context(|| format!("cannot write in {}", spill_dir.display()))?;
    let stage = FileStage::new(transform, to.clone()).skip_existing(common.skip_existing);
    let engine = Engine::new(stage, config)?;

    tokio::runtime::Runtime::new()?.block_on(async {
        Storage::default().check(&to).await?;
        match from {
            Input::Queue(url) => {
                ensure!(
                    !common.json,
                    "--json is for a folder or a prefix: a queue has no end to sum up"
                );
                work_queue(engine, &url).await
            }
            Input::Listed(location) => listed::run(engine, &location, common.json).await,
        }
    })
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

async fn work_queue(engine: Engine<impl Stage>, url: &str) -> anyhow::Result<ExitCode> {
    let mut engine = engine.with_gate(Gate::from_env()?);
    let queue = Queue::connect(url).await?;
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
