//! Rows on their way to one page of each column. Batches share nothing, so threads can fill them.

use std::io;
use std::ops::ControlFlow;

use parquet::basic::Compression;

use super::column::{Column, Leaf, Levels};
use super::nested::{Object, Slot};
use super::page::{Encoder, Page};
use crate::infer::Plan;
use crate::settings::Settings;

/// A batch ends with its text, or once it has this many values, counting the nulls of keys that
/// records leave out.
const MOST_VALUES: usize = 2 << 20;
/// With more columns than this, a row group has too few rows for dictionaries to pay.
const MOST_DICTIONARIES: usize = 1024;

pub(crate) struct Batch {
    pub(crate) columns: Vec<Column>,
    pub(super) rows: usize,
    values: usize,
    /// For each column, its page if that needs no dictionary and has been made.
    pub(super) pages: Vec<Option<PlainPage>>,
    pub(super) encoder: Encoder,
}

pub(super) struct PlainPage {
    pub(super) page: Page,
    pub(super) extremes: Vec<u8>,
}

impl PlainPage {
    pub(super) fn of(leaf: &Leaf, encoder: &mut Encoder) -> io::Result<Self> {
        Ok(Self {
            page: encoder.plain(leaf)?,
            extremes: leaf.physical.extremes(&leaf.values),
        })
    }
}

impl Batch {
    /// An empty batch, and where the fields of a record go in it.
    pub(crate) fn new(plan: &Plan, settings: &Settings) -> io::Result<(Self, Object)> {
        let mut columns = Vec::new();
        let record = Object::new(&plan.columns, Levels::default(), &mut columns);
        for column in &mut columns {
            column.date_formats.clone_from(&settings.date_formats);
        }
        Ok((Self::of(columns, settings.compression)?, record))
    }

    /// Another like this one, which must be empty.
    pub(crate) fn another(&self, compression: Compression) -> io::Result<Self> {
        Self::of(self.columns.clone(), compression)
    }

    fn of(columns: Vec<Column>, compression: Compression) -> io::Result<Self> {
        Ok(Self {
            columns,
            rows: 0,
            values: 0,
            pages: Vec::new(),
            encoder: Encoder::new(compression)?,
        })
    }

    /// Gives every column below the slot a null with these levels.
    #[inline]
    pub(crate) fn push_nulls(&mut self, slot: &Slot, repetition: u8, definition: u8) {
        for column in &mut self.columns[slot.columns.clone()] {
            column.push_null(Levels {
                repetition,
                definition,
            });
        }
    }

    /// Ends records, which have added to every column and have `listed` values in lists. Breaks if
    /// the batch is full.
    #[inline]
    pub(crate) fn finish_records(&mut self, records: usize, listed: usize) -> ControlFlow<()> {
        self.columns.iter_mut().for_each(Column::finish_records);
        self.rows += records;
        self.values += records * self.columns.len() + listed;
        if self.values < MOST_VALUES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    /// Takes back the records that were not finished.
    pub(crate) fn abandon_records(&mut self) {
        self.columns.iter_mut().for_each(Column::abandon_records);
    }

    /// Compresses the columns that would gain nothing by a dictionary. That is most of the work
    /// of writing, and needs nothing from earlier batches.
    pub(crate) fn encode(&mut self) -> io::Result<()> {
        let may_index = self.columns.len() <= MOST_DICTIONARIES;
        let pages = self.columns.iter().map(|column @ Column { leaf, .. }| {
            let is_plain =
                !column.is_skipped && (!may_index || !self.encoder.suits_dictionary(leaf));
            is_plain
                .then(|| PlainPage::of(leaf, &mut self.encoder))
                .transpose()
        });
        self.pages = pages.collect::<io::Result<_>>()?;
        Ok(())
    }

    pub(crate) fn clear(&mut self) {
        self.columns.iter_mut().for_each(Column::clear);
        self.pages.clear();
        (self.rows, self.values) = (0, 0);
    }
}
