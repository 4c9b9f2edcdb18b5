//! Tells the header from a title above it and from data, and makes column names of it.
//!
//! A mistake here loses a row without a sound, so whatever is not clear is refused.

use std::collections::{HashMap, HashSet};

use super::sample::{Row, Sample};
use crate::parquet::error::{Fault, Problem};
use crate::parquet::value;

const MOST_TITLES: usize = 10;

/// The index of the header among the sample's rows, of which there is at least one.
///
/// With a schema, the names will be checked, so less proof is needed here.
pub(super) fn find(sample: &Sample<'_>, has_schema: bool) -> Result<usize, Fault> {
    let rows = &sample.rows[..];
    let width = sample.width();
    let unclear = |first: &Row<'_>, table: &Row<'_>| {
        Problem::UnclearHeader { table: table.line }.at(first.line)
    };
    // Spreadsheets pad a title with delimiters to the width of the table.
    let spans_table =
        |row: &Row<'_>| row.fields.len() >= width && (row.used_width() > 1 || width == 1);
    let index = match rows.iter().position(spans_table) {
        None | Some(0) => 0,
        // Only trailing delimiters make the data wider than the first row.
        Some(_)
            if rows[0].used_width() > 1
                && rows
                    .iter()
                    .all(|row| row.used_width() <= rows[0].fields.len()) =>
        {
            0
        }
        Some(start) if is_below_titles(rows, start, has_schema) => start,
        Some(start) if could_be_names(&rows[start]) || rows[0].fields.len() == 1 => {
            return Err(unclear(&rows[0], &rows[start]));
        }
        // Reading will report any rows that are too long.
        Some(_) => 0,
    };
    match fuller_header(&rows[index..]) {
        Some(fuller) => Err(unclear(&rows[index], fuller)),
        None => Ok(index),
    }
}

fn could_be_names(row: &Row<'_>) -> bool {
    !row.has_typed_cell() && row.filled() > 1
}

/// Whether the row at `start` is surely the header, and all rows above it are titles.
fn is_below_titles(rows: &[Row<'_>], start: usize, has_schema: bool) -> bool {
    let (above, header, data) = (&rows[..start], &rows[start], &rows[start + 1..]);
    // An empty row sets nothing apart in a file that has one after every line.
    let is_set_apart = above[start - 1].next_line < header.line
        && data.first().is_none_or(|row| row.line == header.next_line);
    let is_title = |row: &Row<'_>| {
        let is_one_text = row.filled() == 1 || (start == 1 && is_set_apart);
        is_one_text && !row.has_typed_cell()
    };
    let heads_typed_column = || (0..header.fields.len()).any(|index| is_typed(data, index));
    start <= MOST_TITLES
        && above.iter().all(is_title)
        && could_be_names(header)
        && (is_set_apart || has_schema || heads_typed_column())
}

/// A later row that names a typed column which the first leaves unnamed, as below a row of
/// group names or the details of an export.
fn fuller_header<'r, 'a>(table: &'r [Row<'a>]) -> Option<&'r Row<'a>> {
    let unnamed: Vec<_> = table[0].cells().map(str::is_empty).collect();
    let width = table.iter().map(Row::used_width).max()?;
    let index = table
        .iter()
        .take(MOST_TITLES)
        .position(|row| row.filled() == width)?;
    let names_more = || {
        (0..width).any(|column| {
            unnamed.get(column) == Some(&true) && is_typed(&table[index + 1..], column)
        })
    };
    (could_be_names(&table[index]) && names_more()).then(|| &table[index])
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

/// A note on a header that is probably right, but would be a misreading if it were not.
pub(super) fn doubt(table: &[Row<'_>], delimiter: Option<u8>) -> Option<String> {
    let (header, data) = table.split_first()?;
    let line = header.line;
    if header.has_typed_cell() {
        return Some(format!(
            "line {line} has numbers or dates, but is taken as the column names; if it is data, set header to none"
        ));
    }
    let ([name], None, [_, ..]) = (&header.fields[..], delimiter, data) else {
        return None;
    };
    let splits_evenly = |mark: &char| {
        let count = name.text.matches(*mark).count();
        count > 0
            && data
                .iter()
                .all(|row| row.fields[0].text.matches(*mark).count() == count)
    };
    let mark = ",;|:^~ \u{1}".chars().find(splits_evenly)?;
    Some(format!(
        "the file is read as one column, though every row has {mark:?}; if that separates fields, set delimiter"
    ))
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
