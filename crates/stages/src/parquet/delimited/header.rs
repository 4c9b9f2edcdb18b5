//! Tells the header from a title above it and from data, and makes column names of it.
//!
//! A mistake here loses a row without a sound, so whatever is not clear is refused.

use std::collections::{HashMap, HashSet};

use super::sample::{Row, Sample};
use crate::parquet::error::{Fault, Problem};
use crate::parquet::value;

const MOST_TITLES: usize = 10;

/// The index of the header among the sample's rows, of which there is at least one.
pub(super) fn find(sample: &Sample<'_>) -> Result<usize, Fault> {
    let rows = &sample.rows;
    let width = sample.width();
    // Spreadsheets pad a title with delimiters to the width of the table.
    let spans_table = |row: &Row<'_>| {
        let is_padded_title = row.used_width() == 1 && width > 1;
        row.fields.len() >= width && !is_padded_title
    };
    let Some(start @ 1..) = rows.iter().position(spans_table) else {
        return Ok(0);
    };
    let (above, table) = rows.split_at(start);
    let (header, data) = (&table[0], &table[1..]);
    if above[0].used_width() > 1
        && table
            .iter()
            .all(|row| row.used_width() <= above[0].fields.len())
    {
        // Only trailing delimiters make the data wider than the first row.
        return Ok(0);
    }

    let is_set_apart = above[start - 1].next_line < header.line
        && data.first().is_none_or(|row| row.line == header.next_line);
    let is_title = |row: &Row<'_>| {
        !row.has_typed_cell() && (row.filled() == 1 || (start == 1 && is_set_apart))
    };
    let is_header = !header.has_typed_cell() && header.filled() > 1;
    let heads_typed_column = || (0..header.fields.len()).any(|index| is_typed(data, index));
    if start <= MOST_TITLES
        && above.iter().all(is_title)
        && is_header
        && (is_set_apart || heads_typed_column())
    {
        Ok(start)
    } else if above[0].fields.len() >= width {
        Ok(0)
    } else if is_header || above[0].fields.len() == 1 {
        Err(Problem::UnclearHeader { table: header.line }.at(above[0].line))
    } else {
        // The first row is the header, and reading will report the rows that are too long.
        Ok(0)
    }
}

/// Whether the row could just as well be the first of `data`: it has a number or a date
/// wherever they do.
pub(super) fn looks_like_data(row: &Row<'_>, data: &[Row<'_>]) -> bool {
    let is_year = |cell: &str| matches!(cell.parse(), Ok(1900..=2100));
    let (mut typed, mut years) = (0, 0);
    for (index, cell) in row.cells().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        if value::looks_typed(cell) && (data.is_empty() || is_typed(data, index)) {
            typed += 1;
            years += usize::from(is_year(cell) && !column(data, index).any(is_year));
        } else if is_typed(data, index) {
            return false;
        }
    }
    // `country,2024,2025` is a header.
    typed > 0 && years < 2
}

fn column<'a>(rows: &'a [Row<'_>], index: usize) -> impl Iterator<Item = &'a str> {
    let cells = rows
        .iter()
        .filter_map(move |row| Some(row.fields.get(index)?.text.trim()));
    cells.filter(|cell| !cell.is_empty())
}

/// Whether most of the column's first values are numbers, dates or booleans.
fn is_typed(rows: &[Row<'_>], index: usize) -> bool {
    let votes = column(rows, index)
        .take(7)
        .map(|cell| if value::looks_typed(cell) { 1 } else { -1 });
    votes.sum::<i32>() > 0
}

/// Names `width` columns. A missing name becomes `column_3`, and a repeated one `name_2`.
pub(super) fn names(written: &[&str], width: usize) -> Vec<String> {
    // Names that were written keep their claim, wherever they stand.
    let mut unclaimed: HashSet<&str> = written.iter().copied().collect();
    let mut taken: HashSet<String> = written.iter().map(|name| (*name).to_owned()).collect();
    let mut counts = HashMap::new();
    let name = |index: usize| {
        let base = match written.get(index).copied().unwrap_or_default() {
            "" => format!("column_{}", index + 1),
            name if unclaimed.remove(name) => return name.to_owned(),
            name => name.to_owned(),
        };
        let mut name = base.clone();
        let count = counts.entry(base.clone()).or_insert(1);
        while !taken.insert(name.clone()) {
            *count += 1;
            name = format!("{base}_{count}");
        }
        name
    };
    (0..width).map(name).collect()
}
