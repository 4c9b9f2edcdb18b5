//! The Lambda function that runs a stage on SQS batches.

mod settings;

use penstock_lcs::{Config, Engine, Lambda, Stage, Storage};
use stages::table::ToTable;
use stages::{Drill, FileStage, Transform};
use tracing_subscriber::EnvFilter;

use crate::settings::{Choice, Settings};

#[cfg(panic = "abort")]
compile_error!(r#"one panic would fail a whole batch: set panic = "unwind" in [profile.release]"#);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| "warn,penstock_lcs=info,stages=info".into());
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_env_filter(filter)
        .init();

    let settings = Settings::read(|name| std::env::var(name).ok())?;
    match &settings.stage {
        Choice::Parquet(parquet) => serve_files(parquet.as_ref().clone(), &settings).await,
        Choice::Tables(parquet, depth) => match settings.output.clone() {
            Some(to) => {
                let stage = ToTable::new(
                    *parquet.clone(),
                    to,
                    settings.files.clone(),
                    Storage::default(),
                );
                serve(stage.depth(*depth), &settings).await
            }
            None => serve(settings::NoOutput, &settings).await,
        },
        Choice::Exec(exec) => serve_files(exec.clone(), &settings).await,
        Choice::Drill => serve(Drill, &settings).await,
    }
}

async fn serve_files(transform: impl Transform, settings: &Settings) -> anyhow::Result<()> {
    match settings.output.clone() {
        Some(to) => {
            serve(
                FileStage::with_settings(transform, to, settings.files.clone()),
                settings,
            )
            .await
        }
        None => serve(settings::NoOutput, settings).await,
    }
}

async fn serve(stage: impl Stage, settings: &Settings) -> anyhow::Result<()> {
    let lambda = Lambda::new(Engine::new(stage, Config::default())?);
    Ok(lambda
        .with_metrics("penstock", "Stack", &settings.stack)
        .with_queue(settings.queue_url.clone())
        .serve()
        .await?)
}
