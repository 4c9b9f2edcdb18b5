//! `penstock schema`: the columns and types that a file would get in Parquet.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use stages::parquet;

use crate::parquet_flags::ParquetFlags;

/// Print the schema inferred from a CSV, TSV or JSON Lines file, as --schema takes it
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  penstock schema exports/orders.csv
  penstock schema events.jsonl.gz > events.schema
  penstock run parquet --from events --to tables --schema \"$(cat events.schema)\"

With --schema, it checks that the file fits.")]
pub(crate) struct Args {
    /// The file, which is read to its end
    file: PathBuf,
    #[command(flatten)]
    settings: ParquetFlags,
}

pub(crate) fn run(Args { file, settings }: Args) -> anyhow::Result<ExitCode> {
    let name = file.to_string_lossy();
    let metadata = file
        .metadata()
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        metadata.is_file(),
        "{name} is not a regular file: name one file, which may need reading twice"
    );
    let input = File::open(&file).with_context(|| format!("cannot read {name}"))?;

    // A whole conversion, so that a schema is printed only if the stage would accept the file.
    let converted = parquet::convert(&name, input, || Ok(io::sink()), &settings.0, &|| false)
        .with_context(|| name.to_string())?;
    for note in &converted.notes {
        writeln!(io::stderr(), "note: {note}")?;
    }
    writeln!(io::stdout(), "{}", converted.schema)?;
    Ok(ExitCode::SUCCESS)
}
