//! Reads CSV and TSV.

mod header;
mod layout;
mod records;
mod sample;

use std::io::Write;

pub(super) use layout::Layout;
use records::{Field, Records};

use super::error::{Error, Fault, Problem, excerpt};
use super::infer::{Kind, Reading, Survey};
use super::input::{Position, Window};
use super::output::{Builder, Column, Writer};
use super::settings::{Settings, ShortRows};
use super::value::{self, Advice};

enum Content {
    Null,
    /// Null in a typed column, but text in a column of text: spaces, or a null in quotes.
    Blank,
    Value,
}

impl Field<'_> {
    #[inline]
    fn content(&self, settings: &Settings) -> Content {
        let text = &*self.text;
        let is_null =
            |text: &str| text.is_empty() || settings.null_values.iter().any(|null| null == text);
        if is_null(text) {
            if self.is_quoted {
                Content::Blank
            } else {
                Content::Null
            }
        } else if text.starts_with(' ') && is_null(value::unpadded(text)) {
            Content::Blank
        } else {
            Content::Value
        }
    }
}

impl Layout {
    /// Adds up to `most` rows to a survey of this layout's columns.
    pub(super) fn survey(
        &self,
        window: Window<'_>,
        most: usize,
        survey: &mut Survey,
        settings: &Settings,
    ) -> Result<Position, Fault> {
        let mut records = Records::new(window, self.dialect);
        for _ in 0..most {
            let Some(line) = self.next_row(&mut records, settings)? else {
                break;
            };
            for (field, (_, node)) in records.fields.iter().zip(&mut survey.fields) {
                if let Content::Value = field.content(settings) {
                    node.values
                        .observe(&field.text, Kind::Field, line, settings);
                }
            }
        }
        Ok(records.position())
    }

    /// Writes every whole row in the window.
    pub(super) fn append(
        &self,
        window: Window<'_>,
        writer: &mut Writer<'_, impl Write + Send>,
        settings: &Settings,
    ) -> Result<Position, Error> {
        let targets: Vec<_> = self
            .names
            .iter()
            .map(|name| writer.records.position(name))
            .collect();
        let mut records = Records::new(window, self.dialect);
        let mut start = 0;
        while let Some(line) = self.next_row(&mut records, settings)? {
            for (index, (field, target)) in records.fields.iter().zip(&targets).enumerate() {
                let column = match target.and_then(|position| writer.records.member(position)) {
                    Some(Builder::Column(column)) => Some(column),
                    _ => None,
                };
                push(field, column, settings)
                    .map_err(|problem| problem.at(line).within(&self.names[index]))?;
            }
            writer.records.close();
            let end = records.position().offset;
            writer.count_record(end - std::mem::replace(&mut start, end), 0)?;
        }
        Ok(records.position())
    }

    /// Reads a row, and checks its width.
    #[inline]
    fn next_row(
        &self,
        records: &mut Records<'_>,
        settings: &Settings,
    ) -> Result<Option<u64>, Fault> {
        let line = records
            .next_row()
            .map_err(|fault| self.name_column(fault, records.fields.len()))?;
        let Some(line) = line else { return Ok(None) };
        let found = records.fields.len();
        if found > self.names.len() {
            return Err(Problem::LongRow {
                found,
                expected: self.names.len(),
            }
            .at(line));
        }
        if found < self.required && settings.short_rows == ShortRows::Fail {
            return Err(self.name_column(
                Problem::ShortRow {
                    found,
                    expected: self.required,
                }
                .at(line),
                found,
            ));
        }
        Ok(Some(line))
    }

    fn name_column(&self, fault: Fault, index: usize) -> Fault {
        match self.names.get(index) {
            Some(name) => fault.within(name),
            None => fault,
        }
    }
}

/// A field has no column when it follows a trailing delimiter, and must then be empty.
#[inline]
fn push(
    field: &Field<'_>,
    column: Option<&mut Column>,
    settings: &Settings,
) -> Result<(), Problem> {
    match (field.content(settings), column) {
        (Content::Value, Some(column)) => {
            if column.push(&field.text).is_none() {
                return push_unpadded(&field.text, column);
            }
        }
        (Content::Value, None) => return Err(Problem::NotInSchema),
        (Content::Blank, Some(column)) => column.push_blank(&field.text),
        (Content::Null, Some(column)) => column.push_nulls(1),
        (Content::Blank | Content::Null, None) => {}
    }
    Ok(())
}

#[cold]
fn push_unpadded(text: &str, column: &mut Column) -> Result<(), Problem> {
    column.push(value::unpadded(text)).ok_or_else(|| {
        let Reading {
            stored_as,
            notation,
            ..
        } = column.reading;
        Problem::Misfit {
            value: excerpt(text),
            expected: stored_as.to_string(),
            advice: Advice::for_field(text, notation),
        }
    })
}
