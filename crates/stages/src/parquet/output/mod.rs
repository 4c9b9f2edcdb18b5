//! Writes rows to Parquet a batch at a time, so that memory does not grow with the file.

mod column;
mod nested;
mod properties;

use std::io::Write;

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::KeyValue;

pub(super) use column::Column;
pub(super) use nested::{Builder, List, Object};

use super::error::Error;
use super::infer::Plan;
use super::schema;
use super::settings::Settings;

/// A batch ends at this many values or this much text, whichever comes first.
const BATCH_VALUES: usize = 128 << 10;
const BATCH_BYTES: usize = 4 << 20;
/// Each batch has a cost for each column, which fewer rows than this would not repay.
const BATCH_ROWS: usize = 256;
/// The memory that encoded pages may take before their row group is written out.
const ROW_GROUP_BYTES: usize = 32 << 20;

pub(super) struct Writer<'a, W: Write + Send> {
    /// The rows of the current batch.
    pub(super) records: Object,
    /// The output waits here until the first batch shows how best to encode each column.
    unstarted: Option<W>,
    file: Option<ArrowWriter<W>>,
    footer: Vec<(String, String)>,
    columns: usize,
    rows: u64,
    batch_values: usize,
    batch_bytes: usize,
    settings: &'a Settings,
    cancelled: &'a dyn Fn() -> bool,
}

impl<'a, W: Write + Send> Writer<'a, W> {
    pub(super) fn new(
        plan: &Plan,
        output: W,
        settings: &'a Settings,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            records: Object::new(&plan.columns, &plan.stored.0),
            footer: plan.footer.clone(),
            unstarted: Some(output),
            file: None,
            columns: schema::leaves(&plan.columns),
            rows: 0,
            batch_values: 0,
            batch_bytes: 0,
            settings,
            cancelled,
        }
    }

    /// Counts a record just closed, which took `bytes` of text and has `listed` values in lists.
    #[inline]
    pub(super) fn count_record(&mut self, bytes: usize, listed: usize) -> Result<(), Error> {
        self.rows += 1;
        self.batch_values += self.columns + listed;
        self.batch_bytes += bytes;
        if self.batch_values >= BATCH_VALUES.max(BATCH_ROWS * self.columns)
            || self.batch_bytes >= BATCH_BYTES
        {
            self.write_batch()?;
        }
        Ok(())
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        if (self.cancelled)() {
            return Err(Error::Cancelled);
        }
        (self.batch_values, self.batch_bytes) = (0, 0);
        let batch = RecordBatch::from(self.records.take());
        if let Some(output) = self.unstarted.take() {
            let options = ArrowWriterOptions::new()
                .with_properties(properties::suited_to(&batch, self.columns, self.settings))
                // Parquet's own types say everything, so readers need no Arrow schema.
                .with_skip_arrow_metadata(true);
            self.file = Some(ArrowWriter::try_new_with_options(
                output,
                batch.schema(),
                options,
            )?);
        }
        let file = self.file.as_mut().expect("the file has started");
        file.write(&batch)?;
        if file.in_progress_size() >= ROW_GROUP_BYTES {
            file.flush()?;
        }
        Ok(())
    }

    /// Returns the output, and how many rows it holds.
    pub(super) fn finish(mut self) -> Result<(W, u64), Error> {
        self.write_batch()?;
        let mut file = self.file.expect("a batch starts the file");
        for (key, value) in self.footer {
            file.append_key_value_metadata(KeyValue::new(key, value));
        }
        let mut output = file.into_inner()?;
        output.flush()?;
        Ok((output, self.rows))
    }
}
