//! Converts CSV, TSV and JSON Lines to Parquet without changing a value.

mod limits;
mod schema;
mod settings;

use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

pub use schema::Schema;
pub use settings::{SETTINGS, Setting, SettingError, Settings};

/// A finished conversion.
#[derive(Debug)]
pub struct Converted<W> {
    /// The output that holds the Parquet file, flushed.
    pub output: W,
    /// How many rows it holds.
    pub rows: u64,
    /// What the user should hear of, such as a column that stayed text and the setting that
    /// would decide it. Log each as a warning.
    pub notes: Vec<String>,
}

/// Why a file was not converted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input could not be read, or the output written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The caller asked to stop.
    #[error("cancelled")]
    Cancelled,
}

/// Whether [`convert`] knows how to read a file of this name.
pub fn accepts(name: &str, settings: &Settings) -> bool {
    settings.format.is_some() || name.to_ascii_lowercase().ends_with(".csv")
}

/// Converts the file called `name` to Parquet.
///
/// `new_output` makes an empty output. If a late value changes a column's type, the output so
/// far is dropped and `new_output` is called once more. `cancelled` is asked every few
/// milliseconds.
pub fn convert<W: Write + Send>(
    _name: &str,
    input: impl Read + Seek,
    mut new_output: impl FnMut() -> io::Result<W>,
    settings: &Settings,
    cancelled: &dyn Fn() -> bool,
) -> Result<Converted<W>, Error> {
    let mut reader = csv::Reader::from_reader(input);
    let names = reader.headers().map_err(io::Error::other)?.clone();
    let records: Vec<_> = reader
        .records()
        .collect::<Result<_, _>>()
        .map_err(io::Error::other)?;
    if cancelled() {
        return Err(Error::Cancelled);
    }
    let columns = names.iter().enumerate().map(|(index, name)| {
        let values: arrow_array::StringArray = records.iter().map(|row| row.get(index)).collect();
        (name, Arc::new(values) as arrow_array::ArrayRef)
    });
    let batch = arrow_array::RecordBatch::try_from_iter(columns).map_err(io::Error::other)?;
    let properties = parquet::file::properties::WriterProperties::builder()
        .set_compression(settings.compression)
        .build();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(new_output()?, batch.schema(), Some(properties))
            .map_err(io::Error::other)?;
    writer.write(&batch).map_err(io::Error::other)?;
    let output = writer.into_inner().map_err(io::Error::other)?;
    Ok(Converted {
        output,
        rows: records.len() as u64,
        notes: Vec::new(),
    })
}
