//! Reads a user's task history from CSV.

use std::io::{self, Read};
use std::mem::discriminant;
use std::ops::Range;

use csv::StringRecord;
use encoding_rs_io::DecodeReaderBytes;

use super::cells::{Dialect, Fault, Moment};
use super::columns::{Column, Columns, Length, Rivals};
use super::{DAY, LONGEST_TRACE, Second, Task, Trace};

const LARGEST_FILE: u64 = 1 << 30;
const MOST_TASKS: usize = 20_000_000;
const LONGEST_TASK: Second = 30 * DAY;
/// The header is among this many rows, and within this many bytes of the start.
const HEADER_ROWS: usize = 20;
const HEADER_BYTES: usize = 1 << 16;
/// Counts from here up, which is 1973, are Unix time.
const UNIX_TIME: f64 = 1e8;
/// The years 2000 to 2099, in the days that spreadsheets count.
const SERIAL_DATES: Range<f64> = 36_526.0..73_051.0;

/// Why a file is not a trace.
#[derive(Debug, thiserror::Error)]
#[expect(
    missing_docs,
    reason = "each message says what the variant and its fields are"
)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error("it has over 1 GiB or 20 million tasks: export a shorter period")]
    TooLarge,
    #[error("it has no tasks")]
    NoTasks,
    #[error(
        "no row among its first {HEADER_ROWS} names the columns: it must be CSV, with an arrival \
         (arrival_s, queued_dttm, created_at, ...) and either a duration (duration_s, ...) or an \
         end (end_date, finished_at, ...)"
    )]
    NoHeader,
    #[error("the columns {0:?} and {1:?} mean the same: remove or rename one")]
    Rivals(String, String),
    #[error("line {line}: {column:?} has {value:?}, which {fault}")]
    Cell {
        line: usize,
        column: String,
        value: String,
        fault: Fault,
    },
    #[error(
        "line {line} has {cells} cells, but the header has {width}: put quotes around values \
         that contain the separator"
    )]
    Ragged {
        line: usize,
        cells: usize,
        width: usize,
    },
    #[error("line {line} opens a quote that is never closed")]
    OpenQuote { line: usize },
    #[error(
        "{0:?} looks like a spreadsheet's day numbers: format it as yyyy-mm-dd hh:mm:ss, or end \
         its name in _s if it is seconds"
    )]
    SerialDates(String),
    #[error(
        "line {line} arrives {days} days after the start, and a trace covers {} at most: check \
         that row and the earliest, or export a shorter period",
        LONGEST_TRACE / DAY
    )]
    TooLong { line: usize, days: u64 },
}

/// A trace, and how it was found in its file.
#[derive(Debug)]
pub struct History {
    /// The tasks. With timestamps, the first arrives at second 0.
    pub trace: Trace,
    /// Says which columns were read.
    pub columns: String,
}

impl History {
    /// Reads CSV with one row for each task. docs/simulate.md lists the forms that it takes.
    pub fn from_csv(input: impl Read) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        (DecodeReaderBytes::new(input).take(LARGEST_FILE + 1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(Error::TooLarge);
        }
        let text = String::from_utf8_lossy(&bytes);
        let table = Table::find(&text)?;
        Ok(Self {
            trace: table.trace()?,
            columns: table.columns.to_string(),
        })
    }
}

struct Table<'a> {
    text: &'a str,
    separator: u8,
    /// Where the header ends.
    body: usize,
    columns: Columns,
}

struct Row {
    /// Where it begins in the text.
    at: usize,
    arrival: f64,
    duration: Second,
}

impl<'a> Table<'a> {
    fn find(text: &'a str) -> Result<Self, Error> {
        let top = &text[..text.floor_char_boundary(HEADER_BYTES)];
        for separator in *b",;\t|" {
            let mut reader = reader(top, separator);
            let mut row = StringRecord::new();
            for _ in 0..HEADER_ROWS {
                reader.read_record(&mut row)?;
                let found = Columns::find(&row).map_err(|Rivals(a, b)| Error::Rivals(a, b))?;
                if let Some(columns) = found {
                    let body = reader.position().byte() as usize;
                    return Ok(Self {
                        text,
                        separator,
                        body,
                        columns,
                    });
                }
            }
        }
        Err(if text.trim().is_empty() {
            Error::NoTasks
        } else {
            Error::NoHeader
        })
    }

    fn trace(&self) -> Result<Trace, Error> {
        let (rows, dated) = self.rows()?;
        let by_arrival = |a: &&Row, b: &&Row| a.arrival.total_cmp(&b.arrival);
        let first = rows.iter().min_by(by_arrival).ok_or(Error::NoTasks)?;
        let last = rows.iter().max_by(by_arrival).ok_or(Error::NoTasks)?;
        if self.columns.arrival.unit.is_none()
            && SERIAL_DATES.contains(&first.arrival)
            && last.arrival - first.arrival < f64::from(LONGEST_TRACE / DAY)
        {
            return Err(Error::SerialDates(self.columns.arrival.name.clone()));
        }
        let origin = if dated || first.arrival >= UNIX_TIME {
            first.arrival
        } else {
            0.0
        };
        if last.arrival - origin > f64::from(LONGEST_TRACE) {
            let days = (last.arrival - origin) as u64 / u64::from(DAY);
            return Err(Error::TooLong {
                line: self.line(last.at),
                days,
            });
        }
        let tasks = rows.iter().map(|row| Task {
            arrival: (row.arrival - origin).round() as Second,
            duration: row.duration,
        });
        Trace::new(tasks.collect()).ok_or(Error::NoTasks)
    }

    /// The rows, and whether their times are timestamps.
    fn rows(&self) -> Result<(Vec<Row>, bool), Error> {
        let mut dialect = Dialect::separated_by(self.separator);
        let used = self.columns.used();
        self.each_row(|_, cells| {
            used.iter()
                .for_each(|column| dialect.learn(cell(cells, column)));
            Ok(())
        })?;

        let mut rows = Vec::new();
        let mut first = None;
        self.each_row(|at, cells| {
            let (arrival, duration) =
                self.task(cells, &dialect, &mut first)
                    .map_err(|(column, fault)| Error::Cell {
                        line: self.line(at),
                        column: column.name.clone(),
                        value: cell(cells, column).chars().take(60).collect(),
                        fault,
                    })?;
            rows.push(Row {
                at,
                arrival,
                duration,
            });
            if rows.len() > MOST_TASKS {
                Err(Error::TooLarge)
            } else {
                Ok(())
            }
        })?;
        Ok((rows, matches!(first, Some(Moment::Timestamp(_)))))
    }

    fn task(
        &self,
        cells: &StringRecord,
        dialect: &Dialect,
        first: &mut Option<Moment>,
    ) -> Result<(f64, Second), (&Column, Fault)> {
        let mut time = |column| match dialect.moment(cell(cells, column), column.unit) {
            Ok(moment) if discriminant(first.get_or_insert(moment)) != discriminant(&moment) => {
                Err((column, Fault::Mixed))
            }
            Ok(Moment::Count(seconds) | Moment::Timestamp(seconds)) => Ok(seconds),
            Err(fault) => Err((column, fault)),
        };
        let arrival = time(&self.columns.arrival)?;
        let (column, seconds) = match &self.columns.length {
            Length::Between(start, end) => (end, time(end)? - time(start)?),
            Length::Given(column) => {
                let seconds = dialect.seconds(cell(cells, column), column.unit);
                (column, seconds.map_err(|fault| (column, fault))?)
            }
        };
        if seconds < 0.0 {
            Err((column, Fault::Backwards))
        } else if seconds > f64::from(LONGEST_TASK) {
            Err((column, Fault::TooLong))
        } else {
            Ok((arrival, (seconds.round() as Second).max(1)))
        }
    }

    /// Visits each row that has anything in it, with its place in the text.
    fn each_row(
        &self,
        mut visit: impl FnMut(usize, &StringRecord) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut reader = reader(&self.text[self.body..], self.separator);
        let mut cells = StringRecord::new();
        let mut at = self.body;
        while reader.read_record(&mut cells)? {
            let end = self.body + reader.position().byte() as usize;
            let width = self.columns.width;
            // The parser takes the rest of the file for the quoted cell, and would lose its rows.
            if cells.iter().any(|cell| cell.contains(['\r', '\n']))
                && self.text[at..end].matches('"').count() % 2 == 1
            {
                return Err(Error::OpenQuote {
                    line: self.line(at),
                });
            } else if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
                let (line, cells) = (self.line(at), cells.len());
                return Err(Error::Ragged { line, cells, width });
            } else if cells.iter().any(|cell| !cell.is_empty()) {
                visit(at, &cells)?;
            }
            at = end;
        }
        Ok(())
    }

    /// The parser's own count is wrong after blank lines, and with line ends other than `\n`.
    fn line(&self, at: usize) -> usize {
        let from_row = self.text[at..].trim_start_matches(['\r', '\n']);
        let above = &self.text[..self.text.len() - from_row.len()];
        1 + above.matches(['\r', '\n']).count() - above.matches("\r\n").count()
    }
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
}

fn cell<'c>(cells: &'c StringRecord, column: &Column) -> &'c str {
    cells.get(column.place).unwrap_or("")
}
