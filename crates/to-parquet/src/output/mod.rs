//! Writes rows to Parquet a batch at a time, so that memory does not grow with the file.
//!
//! Values go straight into the form that they have in a page. The `parquet` crate would take them
//! as Arrow arrays, copy them twice more, and keep a compressor for every column. Its writing alone
//! takes about as long as a whole conversion.

mod batch;
mod column;
mod dictionary;
mod file;
mod hybrid;
mod nested;
mod page;
mod physical;
pub(super) mod rewrite;
mod thrift;

use std::io::{self, Write};

use parquet::basic::Compression;

pub(super) use batch::Batch;
use batch::PlainPage;
use column::Leaf;
pub(super) use column::{Column, Levels, Shortcut};
use dictionary::Dictionary;
pub(super) use file::{ChunkInfo, FileWriter};
pub(super) use nested::{Object, Shape, Slot};
use page::{Encoder, Page};
use physical::Physical;

use super::error::{Error, excerpt};
use super::infer::Plan;
use super::schema;
use super::value::Fractions;

/// A row group ends with the batch that takes it past either of these.
const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: u64 = 1 << 20;
/// Once a dictionary is this long, the rest of its column in that row group is plain.
const DICTIONARY_BYTES: usize = 1 << 20;
/// How many columns are named in notes on trailing zeros.
const MOST_NOTES: usize = 5;

pub(super) struct Writer<W> {
    file: FileWriter<W>,
    /// How many of a batch's columns the file has.
    stored: usize,
    pub(super) compression: Compression,
    /// Each column's part of the open row group.
    chunks: Vec<Chunk>,
    fractions: Vec<Fractions>,
    group_rows: u64,
    pub(super) rows: u64,
    /// The plan has changed too much for any of this output to be kept.
    pub(super) has_given_up: bool,
    /// In a second pass, the hash of the text that the first read.
    earlier_digest: Option<u64>,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(plan: &Plan, output: W, compression: Compression) -> Result<Self, Error> {
        Ok(Self {
            file: FileWriter::new(output, &plan.stored.schema, &plan.footer)?,
            stored: schema::leaves(&plan.stored.schema.0),
            compression,
            chunks: Vec::new(),
            fractions: Vec::new(),
            group_rows: 0,
            rows: 0,
            has_given_up: false,
            earlier_digest: None,
        })
    }

    /// Goes on with a plan of the same shape, whose empty batch is `fresh`. A column that has had
    /// values of another type becomes stale.
    pub(super) fn retype(
        &mut self,
        plan: &Plan,
        batch: &mut Batch,
        fresh: Batch,
    ) -> Result<(), Error> {
        self.file.describe(&plan.stored.schema)?;
        self.chunks.resize_with(batch.columns.len(), Chunk::default);
        let columns = batch.columns.iter_mut().zip(fresh.columns);
        for (chunk, (column, fresh)) in self.chunks.iter_mut().zip(columns) {
            let has_values = chunk.values > chunk.nulls || !column.leaf.values.is_empty();
            if !column.retype(fresh.reading) && has_values {
                *chunk = Chunk::default();
                chunk.is_stale = true;
            }
        }
        if self.rows > self.group_rows || self.earlier_digest.is_some() {
            self.give_up();
        }
        Ok(())
    }

    pub(super) fn give_up(&mut self) {
        self.has_given_up = true;
        self.chunks.clear();
    }

    /// Whether all that it has taken is as the present plan would have it.
    pub(super) fn is_whole(&self) -> bool {
        !self.has_given_up && !self.chunks.iter().any(|chunk| chunk.is_stale)
    }

    /// Ends a pass over a text with this hash, and says whether the file can be finished.
    pub(super) fn end_pass(&mut self, digest: u64) -> bool {
        if (self.earlier_digest.replace(digest)).is_some_and(|earlier| earlier != digest) {
            self.give_up();
        }
        self.is_whole()
    }

    /// Begins again with the stale columns, and has `batch` skip the others.
    pub(super) fn rewinding(mut self, batch: &mut Batch) -> Self {
        let written = self.chunks.iter_mut().zip(&mut self.fractions);
        for ((chunk, fractions), column) in written.zip(&mut batch.columns) {
            column.is_skipped = !chunk.is_stale;
            if chunk.is_stale {
                (*chunk, *fractions) = Default::default();
            }
        }
        (self.rows, self.group_rows) = (0, 0);
        self
    }

    /// Takes the rows of an encoded batch, which is left empty.
    pub(super) fn write(&mut self, batch: &mut Batch) -> Result<(), Error> {
        if batch.rows > 0 && !self.has_given_up {
            self.chunks.resize_with(batch.columns.len(), Chunk::default);
            self.fractions
                .resize_with(batch.columns.len(), Fractions::default);
            let columns = batch.columns.iter().enumerate();
            for (index, column) in columns.filter(|(_, column)| !column.is_skipped) {
                let page = batch.pages[index].take();
                self.chunks[index].add(&column.leaf, page, &mut batch.encoder)?;
                if !column.reading.notation.declared {
                    self.fractions[index].merge(&column.fractions);
                }
            }
            self.rows += batch.rows as u64;
            self.group_rows += batch.rows as u64;
        }
        batch.clear();
        let memory: usize = self.chunks.iter().map(Chunk::memory).sum();
        // A second pass fills the one row group that the first left open.
        let is_full = memory >= ROW_GROUP_BYTES || self.group_rows >= ROW_GROUP_ROWS;
        if is_full && self.earlier_digest.is_none() {
            match self.is_whole() {
                true => self.end_row_group(batch)?,
                false => self.give_up(),
            }
        }
        Ok(())
    }

    fn end_row_group(&mut self, batch: &mut Batch) -> Result<(), Error> {
        for (chunk, column) in self.chunks.drain(..).zip(&batch.columns[..self.stored]) {
            let (info, pages) =
                chunk.finish(column.leaf.physical, self.compression, &mut batch.encoder)?;
            self.file.write_chunk(&info, &pages)?;
        }
        self.file
            .end_row_group(std::mem::take(&mut self.group_rows))
    }

    pub(super) fn may_have_twins(&self) -> bool {
        self.fractions.iter().any(Fractions::may_have_twins)
    }

    /// Names the columns of floats in which a trailing zero seems to have meant something.
    pub(super) fn notes(&self, record: &Object) -> impl Iterator<Item = String> {
        let clashes = self.fractions.iter().enumerate();
        let clashes = clashes.filter_map(|(index, fractions)| Some((index, fractions.clash()?)));
        clashes.take(MOST_NOTES).map(|(index, (padded, short))| {
            format!(
                "column {} has both {padded} and {short}, and a number keeps no trailing zero; if these are \
                 versions or codes, give it the type text in the schema",
                excerpt(&record.path_of(index))
            )
        })
    }

    /// Returns the output, flushed. The batch only lends its compressor.
    pub(super) fn finish(mut self, batch: &mut Batch) -> Result<W, Error> {
        if self.group_rows > 0 {
            self.end_row_group(batch)?;
        }
        self.file.finish()
    }
}

/// One column's pages in one row group.
#[derive(Default)]
struct Chunk {
    pages: Vec<Vec<u8>>,
    page_memory: usize,
    uncompressed_bytes: usize,
    values: u64,
    nulls: u64,
    dictionary: Dictionary,
    /// Readers expect no page of indices after a plain one.
    is_plain: bool,
    /// Its type has changed, so a second pass must write it again.
    is_stale: bool,
    /// The least and the greatest value of the plain pages.
    extremes: Vec<u8>,
}

impl Chunk {
    fn add(
        &mut self,
        leaf: &Leaf,
        plain: Option<PlainPage>,
        encoder: &mut Encoder,
    ) -> io::Result<()> {
        // Nor do all readers take an empty dictionary.
        let is_empty = leaf.values.is_empty() && self.dictionary.len() == 0;
        self.is_plain |=
            plain.is_some() || is_empty || self.dictionary.values.len() >= DICTIONARY_BYTES;
        let Page {
            bytes,
            uncompressed_bytes,
        } = if self.is_plain {
            let plain = plain.map_or_else(|| PlainPage::of(leaf, encoder), Ok)?;
            self.extremes.extend(plain.extremes);
            self.extremes = leaf.physical.extremes(&self.extremes);
            plain.page
        } else {
            encoder.indexed(leaf, &mut self.dictionary)?
        };
        self.page_memory += size_of_val(&bytes) + bytes.capacity();
        self.pages.push(bytes);
        self.uncompressed_bytes += uncompressed_bytes;
        self.values += leaf.definitions.len() as u64;
        self.nulls += (leaf.definitions.len() - leaf.count()) as u64;
        Ok(())
    }

    fn memory(&self) -> usize {
        self.page_memory + self.dictionary.memory()
    }

    fn finish(
        mut self,
        physical: Physical,
        codec: Compression,
        encoder: &mut Encoder,
    ) -> io::Result<(ChunkInfo, Vec<Vec<u8>>)> {
        let mut dictionary_bytes = 0;
        if self.dictionary.len() > 0 {
            let page = encoder.dictionary(physical, &self.dictionary)?;
            dictionary_bytes = page.bytes.len() as u64;
            self.uncompressed_bytes += page.uncompressed_bytes;
            self.pages.insert(0, page.bytes);
            self.extremes
                .extend(physical.extremes(&self.dictionary.values));
        }
        let info = ChunkInfo {
            codec,
            values: self.values,
            dictionary_bytes,
            uncompressed_bytes: self.uncompressed_bytes as u64,
            nulls: self.nulls,
            bounds: physical.bounds(&self.extremes),
        };
        Ok((info, self.pages))
    }
}
