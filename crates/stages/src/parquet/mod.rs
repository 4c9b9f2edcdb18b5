//! Converts CSV, TSV and JSON Lines to Parquet without changing a value.
//!
//! Types are those of the whole file, yet most files are read once. The first rows suggest a
//! plan, and every later value is checked against it as it is stored. If one does not fit, the
//! whole file is surveyed and then written again.
//!
//! ```
//! use std::io::Cursor;
//! use stages::parquet::{Settings, convert};
//!
//! let csv = Cursor::new("code,price\n456,0.5\n00123,1.25\n");
//! let converted = convert("a.csv", csv, || Ok(Vec::new()), &Settings::default(), &|| false)?;
//! assert_eq!(converted.schema.to_string(), "code: text, price: float64");
//! assert!(converted.output.starts_with(b"PAR1"));
//! # Ok::<(), stages::parquet::Error>(())
//! ```

mod columns;
mod delimited;
mod error;
mod infer;
mod input;
mod json;
mod limits;
mod output;
mod schema;
mod settings;
mod table;
mod value;

use std::io::{self, Read, Seek, Write};

pub use columns::{Columns, Target};
use error::Problem;
pub use error::{Error, Fault};
use infer::Plan;
use input::Source;
use output::Writer;
pub use schema::Schema;
pub use settings::{SETTINGS, Setting, SettingError, Settings};
use table::Table;

/// A finished conversion.
#[derive(Debug)]
pub struct Converted<W> {
    /// The output that holds the Parquet file, flushed.
    pub output: W,
    /// How many rows it holds.
    pub rows: u64,
    /// Its columns.
    pub schema: Schema,
    /// With [`Settings::for_table`], the table's columns as this file has widened them.
    pub columns: Columns,
    /// What the user should hear of, such as a column that stayed text and the setting that
    /// would decide it. Log each as a warning.
    pub notes: Vec<String>,
}

/// Whether [`convert`] knows how to read a file of this name.
pub fn accepts(name: &str, settings: &Settings) -> bool {
    input::format_of(name, settings).is_some()
}

/// Converts the file called `name` to Parquet.
///
/// `new_output` makes an empty output. If a late value changes a column's type, the output so
/// far is dropped and `new_output` is called once more. `cancelled` is asked every few
/// milliseconds.
pub fn convert<W: Write + Send>(
    name: &str,
    mut input: impl Read + Seek,
    mut new_output: impl FnMut() -> io::Result<W>,
    settings: &Settings,
    cancelled: &dyn Fn() -> bool,
) -> Result<Converted<W>, Error> {
    let format = input::format_of(name, settings).ok_or(Error::UnknownFormat)?;
    let mut source = Source::open(&mut input, settings, cancelled)?;
    let table = Table::detect(&mut source, format, settings)?;
    let mut write = |source: Source<'_>, plan: Plan| {
        let mut writer = Writer::new(&plan, new_output()?, settings, cancelled);
        table.write(source, &mut writer)?;
        let (output, rows) = writer.finish()?;
        Ok(Converted {
            output,
            rows,
            schema: plan.schema(),
            columns: plan.table.unwrap_or_default(),
            notes: plan.notes,
        })
    };

    if let Some(guess) = table.guess(&mut source)? {
        match write(source, guess) {
            Err(Error::Content(fault)) if survey_may_cure(&fault, settings) => {}
            result => return result,
        }
    } else {
        drop(source);
    }
    let plan = table.survey(Source::open(&mut input, settings, cancelled)?)?;
    write(Source::open(&mut input, settings, cancelled)?, plan)
}

/// Whether a plan from the whole file might not meet this fault.
fn survey_may_cure(fault: &Fault, settings: &Settings) -> bool {
    match (fault.problem(), &settings.schema) {
        (Problem::Misfit { .. } | Problem::NotInSchema | Problem::DuplicateKey, None) => true,
        (
            Problem::Misfit {
                advice: Some(advice),
                ..
            },
            Some(_),
        ) => advice.concerns_a_doubt(),
        _ => false,
    }
}
