//! The rows that a file's types are inferred from.
//!
//! A plan from some rows is right for the whole file if every other row fits it. So the sample is
//! the first rows, and those from each one that did not fit.

use super::error::Error;
use super::infer::{Marks, Plan, Reading, Survey};
use super::input::{End, Position, Source, Window};
use super::json::{self, Place};
use super::reader::FormatReader;
use super::rejects::{Allowance, OnBadRow};
use super::schema::{Schema, Tree};

/// How many rows are added at a time, at most. Each costs as much as writing ten.
const FIRST_ROWS: usize = 100;
const LATER_ROWS: usize = 500;

pub(super) struct Sample<'a> {
    reader: &'a FormatReader<'a>,
    survey: Survey,
    json: json::Surveyor<'a>,
    /// Bad rows are only counted here. Writing keeps them.
    allowance: Allowance,
}

impl<'a> Sample<'a> {
    pub(super) fn new(reader: &'a FormatReader<'a>) -> Self {
        let settings = reader.settings;
        let survey = match (&reader.layout, &settings.schema) {
            (Some(layout), _) => Survey::of_columns(&layout.names),
            (None, Some(Schema(declared))) => Survey::expecting(declared),
            (None, None) => Survey::skipping_known_json(settings),
        };
        Self {
            reader,
            survey,
            json: json::Surveyor::new(settings),
            allowance: Allowance::new(settings.max_bad_rows),
        }
    }

    /// A plan from the first rows, if they are enough to go on. The source stays at those rows.
    pub(super) fn guess(&mut self, source: &mut Source<'_>) -> Result<Option<Plan>, Error> {
        self.reader.skip_to_data(source)?;
        let (mut window, mut place) = (source.peek()?, Place::default());
        for rows in [FIRST_ROWS, usize::MAX] {
            window.start = self.add(window, &mut place, rows)?;
            let is_whole_file =
                window.end == End::Nothing && window.start.offset == window.text.len();
            if self.reader.may_enclose_rows && self.survey.objects < 2 && !is_whole_file {
                break;
            }
            let plan = self.plan()?;
            if is_whole_file || !plan.is_provisional {
                return Ok(Some(plan));
            }
        }
        Ok(None)
    }

    /// A plan that also fits the row at the window's start, unless only every row could give one.
    pub(super) fn revise(&mut self, window: Window<'_>, mut place: Place) -> Option<Plan> {
        self.add(window, &mut place, LATER_ROWS).ok()?;
        self.plan().ok().filter(|plan| !plan.is_provisional)
    }

    /// A plan from every row.
    pub(super) fn survey(mut self, mut source: Source<'_>) -> Result<Plan, Error> {
        self.reader.skip_to_data(&mut source)?;
        let mut place = Place::default();
        while source.step(|window| self.add(window, &mut place, usize::MAX))? {}
        self.plan()
    }

    fn add(
        &mut self,
        window: Window<'_>,
        place: &mut Place,
        most: usize,
    ) -> Result<Position, Error> {
        let on_bad_row: OnBadRow<'_> = &mut |row| self.allowance.take(row).map(drop);
        match &self.reader.layout {
            Some(layout) => layout.survey(window, most, &mut self.survey, on_bad_row),
            None => (self.json).read(window, place, most, &mut self.survey, on_bad_row),
        }
    }

    fn plan(&self) -> Result<Plan, Error> {
        let (survey, settings) = (&self.survey, self.reader.settings);
        if self.reader.may_enclose_rows
            && survey.objects == 1
            && let Some(problem) = json::problem_of_lone_record(survey)
        {
            return Err(problem.at(1).into());
        }
        let layout = self.reader.layout.as_ref();
        let marks = layout.map_or(Marks::Json, |layout| layout.marks());
        let mut plan = Plan::new(survey, marks, settings);
        if let Some(layout) = layout {
            plan.notes.splice(..0, layout.notes.iter().cloned());
        }
        plan.apply_known_columns(survey, marks, settings);
        if plan.columns.is_empty() {
            // Most readers refuse a Parquet file without a column.
            plan.columns
                .push(("column_1".to_owned(), Tree::Leaf(Reading::vacant())));
            let note = "the file names no columns, so the output has an empty one, column_1; a schema would name them";
            plan.notes
                .extend(settings.target.is_none().then(|| note.to_owned()));
            plan.is_provisional = true;
        }
        plan.name_output(settings);
        Ok(plan)
    }
}
