//! Reads CSV, TSV and the text dumps of databases.

mod dump;
mod header;
mod layout;
mod records;
mod rows;
mod sample;

use std::ops::ControlFlow;

pub(super) use layout::Layout;
use records::Field;

use super::error::{Error, Problem, excerpt};
use super::infer::{Kind, Reading, Survey};
use super::input::{Position, Window};
use super::output::{Batch, Column, Levels, Object};
use super::rejects::OnBadRow;
use super::settings::{Dump, Format, Settings};
use super::tally::Tally;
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
        let is_blank = is_null(text) || (text.starts_with(' ') && is_null(value::unpadded(text)));
        match settings.format {
            _ if !is_blank => Content::Value,
            _ if is_null(text) && !self.is_quoted => Content::Null,
            // These spell null in a way of their own. Redshift does so only if it is asked to.
            Some(Format::Dump(dump)) if dump != Dump::Redshift => Content::Value,
            _ => Content::Blank,
        }
    }
}

impl Layout {
    /// Adds up to `most` rows to a survey of this layout's columns.
    pub(super) fn survey(
        &self,
        window: Window<'_>,
        mut most: usize,
        survey: &mut Survey,
        settings: &Settings,
        on_bad_row: OnBadRow<'_>,
    ) -> Result<Position, Error> {
        self.for_each_row(
            window,
            settings,
            &mut Tally::default(),
            on_bad_row,
            |fields, line| {
                for (field, (_, node)) in fields.iter().zip(&mut survey.fields) {
                    if let Content::Value = field.content(settings) {
                        node.values
                            .observe(&field.text, Kind::Field, line, settings);
                    }
                }
                most -= 1;
                Ok(if most == 0 {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            },
        )
    }

    /// Adds the window's rows to the batch, until it is full.
    pub(super) fn append(
        &self,
        window: Window<'_>,
        record: &Object,
        batch: &mut Batch,
        settings: &Settings,
        tally: &mut Tally,
        on_bad_row: OnBadRow<'_>,
    ) -> Result<Position, Error> {
        let targets: Vec<_> = self
            .names
            .iter()
            .map(|name| record.flat_column(name))
            .collect();
        let mut is_absent = vec![true; batch.columns.len()];
        for target in targets.iter().flatten() {
            is_absent[*target] = false;
        }
        let absent: Vec<_> = (0..is_absent.len())
            .filter(|column| is_absent[*column])
            .collect();

        self.for_each_row(window, settings, tally, on_bad_row, |fields, line| {
            for (index, (field, target)) in fields.iter().zip(&targets).enumerate() {
                let column = target.map(|column| &mut batch.columns[column]);
                if let Err(problem) = push(field, column, settings) {
                    batch.abandon_record();
                    return Err(self.name_column(problem.at(line), index));
                }
            }
            for column in targets[fields.len()..].iter().flatten().chain(&absent) {
                batch.columns[*column].push_null(Levels::default());
            }
            Ok(batch.finish_record(0))
        })
    }
}

/// A field has no column when it follows a trailing delimiter, and must then be empty.
#[inline(always)]
fn push(
    field: &Field<'_>,
    column: Option<&mut Column>,
    settings: &Settings,
) -> Result<(), Problem> {
    match (field.content(settings), column) {
        (Content::Value, Some(column)) => {
            if column.push(&field.text, 0).is_none() {
                return push_unpadded(&field.text, column);
            }
        }
        (Content::Value, None) => return Err(Problem::NotInSchema),
        (Content::Blank, Some(column)) => column.push_blank(&field.text),
        (Content::Null, Some(column)) => column.push_null(Levels::default()),
        (Content::Blank | Content::Null, None) => {}
    }
    Ok(())
}

#[cold]
fn push_unpadded(text: &str, column: &mut Column) -> Result<(), Problem> {
    column.push(value::unpadded(text), 0).ok_or_else(|| {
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
