//! Works out a file's delimiter, its column names, and where its data starts.

use std::collections::{HashMap, HashSet};

use super::header;
use super::records::Dialect;
use super::sample::{self, Row, Sample};
use crate::parquet::error::{Error, Fault, Problem, excerpt};
use crate::parquet::infer::{Marks, Plan, Reading};
use crate::parquet::input::{End, Source, Window};
use crate::parquet::schema::{Schema, Tree};
use crate::parquet::settings::{Format, Header, Settings};

#[derive(Debug)]
pub(in crate::parquet) struct Layout {
    pub(super) dialect: Dialect,
    /// A distinct name for each field that a row may have.
    pub(in crate::parquet) names: Vec<String>,
    /// How many fields a row must have. Any more come from trailing delimiters.
    pub(super) required: usize,
    pub(in crate::parquet) data_line: u64,
    pub(in crate::parquet) notes: Vec<String>,
}

impl Layout {
    pub(in crate::parquet) fn detect(
        source: &mut Source<'_>,
        format: Format,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let announced = announced_delimiter(source.peek()?.text);
        source.skip_to(match settings.header {
            Header::Line(line) => line,
            Header::Auto | Header::None => 1 + u64::from(announced.is_some()),
        })?;

        let known = settings
            .delimiter
            .or(announced)
            .or((format == Format::Tsv).then_some(b'\t'));
        let delimiters = known
            .as_ref()
            .map_or(sample::USUAL_DELIMITERS, std::slice::from_ref);
        loop {
            let can_widen = source.can_widen();
            let window = source.peek()?;
            let sample = Sample::best(window, delimiters, settings.quote)?;
            let is_enough = sample.rows.len() >= sample::FEWEST_ROWS || sample.fault.is_some();
            if is_enough || window.end != End::More || !can_widen {
                return Ok(Self::from_sample(sample, window, settings)?);
            }
            source.widen();
        }
    }

    fn from_sample(
        mut sample: Sample<'_>,
        window: Window<'_>,
        settings: &Settings,
    ) -> Result<Self, Fault> {
        let mut layout = Self {
            dialect: sample.dialect,
            names: Vec::new(),
            required: 0,
            data_line: window.line,
            notes: Vec::new(),
        };
        let first_line = sample.rows.first().map(|row| row.line);
        match (first_line, sample.fault.take(), settings.header) {
            (None, Some(fault), _) => return Err(fault),
            (None, None, _) if window.end == End::More => {
                return Err(Problem::RecordTooLong.at(window.line));
            }
            (first, _, Header::Line(line)) if first != Some(line) => {
                return Err(Problem::NoHeader.at(line));
            }
            (None, None, _) => {}
            (Some(_), _, Header::None) => layout.number_columns(&sample.rows[0], settings),
            (Some(_), _, Header::Line(_)) => layout.name_columns(&sample.rows, settings)?,
            (Some(_), _, Header::Auto) => {
                let (titles, table) = sample
                    .rows
                    .split_at(header::find(&sample, settings.schema.is_some())?);
                if settings.schema.is_none() && header::looks_like_data(&table[0], &table[1..]) {
                    return Err(Problem::HeaderLooksLikeData(table[0].line).at(table[0].line));
                }
                layout.notes.extend(titles.iter().map(|title| {
                    let text = title
                        .cells()
                        .find(|cell| !cell.is_empty())
                        .unwrap_or_default();
                    format!(
                        "line {} is skipped as a title: {}",
                        title.line,
                        excerpt(text)
                    )
                }));
                layout.name_columns(table, settings)?;
                if settings.schema.is_none() {
                    layout
                        .notes
                        .extend(header::doubt(table, settings.delimiter));
                }
            }
        }
        Ok(layout)
    }

    /// With no header, fields take the schema's names in order, or else numbers.
    fn number_columns(&mut self, first: &Row<'_>, settings: &Settings) {
        let declared = settings.schema.iter().flat_map(|Schema(fields)| fields);
        let declared: Vec<_> = declared.map(|(name, _)| name.as_str()).collect();
        self.required = if declared.is_empty() {
            first.fields.len()
        } else {
            declared.len()
        };
        self.names = header::names(&declared, self.required.max(first.fields.len()));
    }

    fn name_columns(&mut self, table: &[Row<'_>], settings: &Settings) -> Result<(), Fault> {
        let (header, data) = (&table[0], &table[1..]);
        self.data_line = header.next_line;
        self.required = header.used_width();
        // Data may end in delimiters that the header lacks, but only if every row does: in one
        // row alone, that is a value with a delimiter in it, which has shifted the rest.
        let data_width = data.iter().map(|row| row.fields.len()).min().unwrap_or(0);
        let is_padded = data
            .iter()
            .all(|row| row.used_width() <= header.fields.len());
        let width = header
            .fields
            .len()
            .max(if is_padded { data_width } else { 0 });
        self.names = header::names(&header.cells().collect::<Vec<_>>(), width);
        match &settings.schema {
            Some(schema) => self.match_schema(schema, header.line),
            None => Ok(()),
        }
    }

    /// Respells names as the schema does, where only their letter case differs.
    fn match_schema(&mut self, Schema(declared): &Schema, line: u64) -> Result<(), Fault> {
        let written: HashSet<_> = self.names.iter().cloned().collect();
        let (present, absent): (Vec<_>, Vec<_>) = declared
            .iter()
            .map(|(name, _)| name)
            .partition(|name| written.contains(*name));
        let present: HashSet<_> = present.into_iter().collect();
        let mut unmatched: HashMap<_, _> = absent
            .iter()
            .map(|name| (name.to_lowercase(), *name))
            .collect();
        for name in self.names.iter_mut().take(self.required) {
            if !present.contains(name) {
                let respelt = unmatched.remove(&name.to_lowercase());
                name.clone_from(respelt.ok_or_else(|| Problem::NotInSchema.at(line).within(name))?);
            }
        }
        let names: HashSet<_> = self.names.iter().collect();
        if let Some((name, _)) = declared
            .iter()
            .find(|(name, field)| names.contains(name) && !matches!(field, Tree::Leaf(_)))
        {
            return Err(Problem::NestedInSchema.at(line).within(name));
        }
        let missing: Vec<_> = absent
            .iter()
            .filter(|name| !names.contains(*name))
            .map(|name| name.as_str())
            .collect();
        if !missing.is_empty() {
            self.notes.push(format!(
                "these columns of the schema are not in the file, and are null: {}",
                excerpt(&missing.join(", "))
            ));
        }
        Ok(())
    }

    pub(in crate::parquet) fn marks(&self) -> Marks {
        if self.dialect.delimiter == b';' {
            Marks::Either
        } else {
            Marks::UsuallyPoint
        }
    }

    /// Leaves out the columns with neither name nor value that trailing delimiters make.
    pub(in crate::parquet) fn trim(&self, plan: &mut Plan) {
        let is_vacant = |column: &Tree<_>| {
            matches!(
                column,
                Tree::Leaf(Reading {
                    is_vacant: true,
                    ..
                })
            )
        };
        while plan.columns.len() > self.required
            && plan
                .columns
                .pop_if(|(_, column)| is_vacant(column))
                .is_some()
        {}
    }
}

/// Excel's `sep=;` on the first line.
fn announced_delimiter(text: &str) -> Option<u8> {
    match text.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\n' | b'\r', ..]
            if delimiter.is_ascii_punctuation() || *delimiter == b'\t' =>
        {
            Some(*delimiter)
        }
        _ => None,
    }
}
