//! The `parquet` stage's compute.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use penstock_lcs::{Blob, Context, Failure};

use crate::Transform;
use crate::parquet::{self, Settings};

const EXTENSION: &str = ".parquet";

/// Turns `a/b.csv` into `a/b.csv.parquet`. Clones share one count of rows.
#[derive(Clone, Debug, Default)]
pub struct ToParquet {
    settings: Settings,
    rows: Arc<AtomicU64>,
}

impl ToParquet {
    /// Converts with these settings.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            rows: Arc::default(),
        }
    }

    /// The rows of all the files converted so far.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }
}

impl Transform for ToParquet {
    fn output_name(&self, name: &str) -> Result<String, Failure> {
        // Even a forced format must not take the stage's own output.
        if name.ends_with(EXTENSION) {
            return Err(Failure::skip("it is Parquet already"));
        }
        if !parquet::accepts(name, &self.settings) {
            return Err(Failure::skip_with_warning(
                "not named as CSV, TSV or JSON Lines",
            ));
        }
        Ok(format!("{name}{EXTENSION}"))
    }

    fn apply(&self, name: &str, input: Blob, context: &Context) -> Result<Blob, Failure> {
        let (new_output, cancelled) = (|| Ok(context.spool()), || context.is_cancelled());
        let converted = parquet::convert(
            name,
            input.into_reader()?,
            new_output,
            &self.settings,
            &cancelled,
        )?;
        for note in &converted.notes {
            context.warn(note);
        }
        self.rows.fetch_add(converted.rows, Relaxed);
        Ok(converted.output.finish()?)
    }
}
