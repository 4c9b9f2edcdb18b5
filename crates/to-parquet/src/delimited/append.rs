//! Reads rows into typed columns.

use std::ops::{ControlFlow, Range};

use super::Layout;
use super::field::{Content, Field};
use super::grid::Grid;
use super::records::Records;
use super::rows::RowReader;
use crate::error::{Fault, Problem, excerpt};
use crate::infer::Takes;
use crate::input::{self, Position};
use crate::output::{Batch, Column, Levels, Object, Shortcut};
use crate::settings::{Dump, Settings};
use crate::value::{self, Advice};

/// A grid has about this many fields, so that its text stays in a core's cache, or else this many rows.
const GRID_FIELDS: usize = 4096;
const GRID_ROWS: usize = 32;

pub(super) struct Appender<'a> {
    layout: &'a Layout<'a>,
    settings: &'a Settings,
    batch: &'a mut Batch,
    /// The column of each field.
    targets: Vec<Option<usize>>,
    /// The columns that no field fills.
    absent: Vec<usize>,
    /// This file's ordinary rows can be read through the grid.
    is_plain: bool,
    grid: Grid,
}

impl<'a> Appender<'a> {
    pub(super) fn new(layout: &'a Layout<'a>, record: &Object, batch: &'a mut Batch) -> Self {
        let targets: Vec<_> = layout
            .names
            .iter()
            .map(|name| record.flat_column(name))
            .collect();
        let mut is_absent = vec![true; batch.columns.len()];
        for target in targets.iter().flatten() {
            is_absent[*target] = false;
        }
        let dialect = layout.dialect;
        let is_plain = layout.required == layout.width
            && layout.required > 1
            && targets.iter().flatten().count() == layout.width
            && !dialect.is_spaced
            && !dialect.dump.is_some_and(Dump::has_escapes);
        Self {
            layout,
            settings: layout.settings,
            batch,
            absent: (0..is_absent.len())
                .filter(|column| is_absent[*column])
                .collect(),
            is_plain,
            grid: Grid::default(),
            targets,
        }
    }

    /// Stores the rows of the grid, and leaves out of it the first that is not good and all after.
    fn store_grid(&mut self, records: &Records<'_>) {
        let rows = self.grid.rows();
        for (index, target) in self.targets.iter().flatten().enumerate() {
            let (column, fields) = (&mut self.batch.columns[*target], self.grid.column(index));
            let layout = self.layout;
            // Each arm is compiled to a loop that knows its type.
            let good = match column
                .shortcut()
                .filter(|_| self.settings.null_values.is_empty())
            {
                // With backslashes, only reading a field shows that the grid has it right.
                _ if column.is_skipped && !layout.dialect.has_backslashes => continue,
                text @ Some(Shortcut::Text) => store_fields(records, fields, column, text, layout),
                integer @ Some(Shortcut::Integer) => {
                    store_fields(records, fields, column, integer, layout)
                }
                other => store_fields(records, fields, column, other, layout),
            };
            self.grid.truncate(good);
        }
        if self.grid.rows() < rows {
            self.batch.abandon_records();
            self.store_grid(records);
        }
    }

    /// Ends rows that had this many fields.
    fn finish_rows(&mut self, rows: usize, fields: usize) -> ControlFlow<()> {
        let unfilled = self.targets.iter().skip(fields).flatten();
        for column in unfilled.chain(&self.absent) {
            (0..rows).for_each(|_| self.batch.columns[*column].push_null(Levels::default()));
        }
        self.batch.finish_records(rows, 0)
    }
}

impl RowReader for Appender<'_> {
    fn read(&mut self, fields: &[Field<'_>], line: u64) -> Result<ControlFlow<()>, Fault> {
        for (index, (field, target)) in fields.iter().zip(&self.targets).enumerate() {
            let column = target.map(|column| &mut self.batch.columns[column]);
            if let Err(problem) = push(field, column, self.settings) {
                self.batch.abandon_records();
                return Err(self.layout.name_column(problem.at(line), index));
            }
        }
        Ok(self.finish_rows(1, fields.len()))
    }

    fn read_plain_rows(&mut self, records: &mut Records<'_>, end: usize) -> ControlFlow<()> {
        let most = (GRID_FIELDS / self.targets.len().max(1)).max(GRID_ROWS);
        // Rows after a bad one are split and stored in vain, so grids grow only while rows are good.
        let mut wanted = 1;
        while self.is_plain {
            let Position { offset, line } = records.position;
            (self.grid).split(self.layout, records.text, offset..end, wanted);
            self.store_grid(records);
            let (rows, Some(line_end)) = (self.grid.rows(), self.grid.end()) else {
                break;
            };
            records.position = Position {
                offset: input::after_line_end(records.text, line_end),
                line: line + rows as u64,
            };
            self.finish_rows(rows, self.targets.len())?;
            if rows < wanted {
                break;
            }
            wanted = (wanted * 4).min(most);
        }
        ControlFlow::Continue(())
    }
}

/// Stores fields of one column up to the first that is not good, and returns how many that is.
#[inline(always)]
fn store_fields(
    records: &Records<'_>,
    fields: impl Iterator<Item = Range<usize>>,
    column: &mut Column,
    shortcut: Option<Shortcut>,
    layout: &Layout<'_>,
) -> usize {
    let (bytes, quote) = (records.text.as_bytes(), layout.dialect.quote);
    let mut stored = 0;
    for field in fields {
        if field.is_empty() {
            column.push_null(Levels::default());
        } else if store_quickly(bytes, field.clone(), quote, shortcut, column).is_none()
            && store(records, field, quote, column, layout.settings).is_none()
        {
            break;
        }
        stored += 1;
    }
    stored
}

/// A shortcut for [`store`], which takes only short values with no escapes and no padding.
#[inline(always)]
fn store_quickly(
    bytes: &[u8],
    Range { mut start, mut end }: Range<usize>,
    quote: Option<u8>,
    shortcut: Option<Shortcut>,
    column: &mut Column,
) -> Option<()> {
    let shortcut = shortcut?;
    if let Some(quote) = quote.filter(|quote| bytes[start] == *quote) {
        (start, end) = (start + 1, end - 1);
        let closing = input::find_any(bytes, start, [quote, b'\\']);
        if start == end || closing != end || bytes[end] != quote {
            return None;
        }
    }
    let value = bytes[start..]
        .first_chunk()
        .filter(|value| value[0] != b' ')?;
    column.push_quickly(shortcut, value, end - start, 0)
}

/// Stores a field that is not empty, unless its quotes end elsewhere than the grid has it.
#[inline(never)]
fn store(
    records: &Records<'_>,
    field: Range<usize>,
    quote: Option<u8>,
    column: &mut Column,
    settings: &Settings,
) -> Option<()> {
    let field = if Some(records.text.as_bytes()[field.start]) == quote {
        let mut at = Position {
            offset: field.start,
            line: 0,
        };
        let text = records.quoted(&mut at).filter(|_| at.offset == field.end)?;
        Field::new(text, true)
    } else {
        Field::new(&records.text[field], false)
    };
    push(&field, Some(column), settings).ok()
}

/// A field that has no column must be empty.
#[inline(always)]
fn push(
    field: &Field<'_>,
    column: Option<&mut Column>,
    settings: &Settings,
) -> Result<(), Problem> {
    match (field.content(settings), column) {
        (Content::Value, Some(column)) => return push_value(&field.text, column, settings),
        (Content::Value, None) => return Err(Problem::NotInSchema),
        (Content::Blank, Some(column)) => column.push_blank(&field.text),
        (Content::Null, Some(column)) => column.push_null(Levels::default()),
        (Content::Blank | Content::Null, None) => {}
    }
    Ok(())
}

#[inline(always)]
fn push_value(text: &str, column: &mut Column, settings: &Settings) -> Result<(), Problem> {
    column
        .push(text, 0)
        .map_or_else(|| push_unusual(text, column, settings), Ok)
}

/// Stores a value with spaces around it, or a word such as `NA` in a column that takes no other.
#[cold]
fn push_unusual(text: &str, column: &mut Column, settings: &Settings) -> Result<(), Problem> {
    let reading = column.reading;
    if reading.takes != Takes::Nothing && settings.is_null_word(text) {
        column.push_blank(text);
        return Ok(());
    }
    let misfit = || match Advice::for_field(text, reading.notation) {
        Some(Advice::DecimalMark)
            if reading.notation.decimal_mark.is_none() && reading.stored_as.is_number() =>
        {
            Problem::UnclearMark(excerpt(text))
        }
        advice => Problem::Misfit {
            value: excerpt(text),
            expected: reading.stored_as.to_string(),
            advice,
        },
    };
    column.push(value::unpadded(text), 0).ok_or_else(misfit)
}
