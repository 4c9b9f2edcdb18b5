//! Reads CSV, TSV and the text dumps of databases.

mod append;
mod dump;
mod field;
mod first_row;
mod footer;
mod grid;
mod header;
mod layout;
mod records;
mod repeats;
mod rows;
mod sample;

use std::ops::ControlFlow;

use append::Appender;
use field::{Content, Field};
pub(super) use layout::Layout;
use rows::RowReader;

use super::error::{Error, Fault};
use super::infer::{Kind, Survey};
use super::input::{Position, Window};
use super::output::{Batch, Object};
use super::rejects::OnBadRow;
use super::row_notes::RowNotes;
use super::settings::Settings;

impl Layout<'_> {
    /// Adds up to `most` rows to a survey of this layout's columns.
    pub(super) fn survey(
        &self,
        window: Window<'_>,
        most: usize,
        survey: &mut Survey,
        on_bad_row: OnBadRow<'_>,
    ) -> Result<Position, Error> {
        let surveyor = Surveyor {
            survey,
            settings: self.settings,
            rows_left: most,
        };
        self.read_rows(window, surveyor, &mut RowNotes::default(), on_bad_row)
    }

    /// Adds the window's rows to the batch, until it is full.
    pub(super) fn append(
        &self,
        window: Window<'_>,
        record: &Object,
        batch: &mut Batch,
        row_notes: &mut RowNotes,
        on_bad_row: OnBadRow<'_>,
    ) -> Result<Position, Error> {
        let appender = Appender::new(self, record, batch);
        self.read_rows(window, appender, row_notes, on_bad_row)
    }
}

struct Surveyor<'a> {
    survey: &'a mut Survey,
    settings: &'a Settings,
    rows_left: usize,
}

impl RowReader for Surveyor<'_> {
    fn read(&mut self, fields: &[Field<'_>], line: u64) -> Result<ControlFlow<()>, Fault> {
        for (field, (_, node)) in fields.iter().zip(&mut self.survey.fields) {
            if let Content::Value = field.content(self.settings) {
                node.values
                    .observe(&field.text, Kind::Field, line, self.settings);
            }
        }
        self.rows_left -= 1;
        Ok(match self.rows_left {
            0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }
}
