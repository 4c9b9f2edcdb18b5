//! One face for both families of formats.

use std::io::Write;

use super::delimited::Layout;
use super::error::{Error, Fault};
use super::infer::{Marks, Plan, Reading, Survey};
use super::input::{End, Position, Source, Window};
use super::json;
use super::output::Writer;
use super::schema::{Schema, Tree};
use super::settings::{Format, Settings};

/// How many rows the first guess at the types is made from, at most.
const SAMPLE_ROWS: usize = 500;

pub(super) struct Table<'a> {
    /// None for JSON Lines.
    layout: Option<Layout>,
    settings: &'a Settings,
}

impl<'a> Table<'a> {
    pub(super) fn detect(
        source: &mut Source<'_>,
        format: Format,
        settings: &'a Settings,
    ) -> Result<Self, Error> {
        let layout = match format {
            Format::Csv | Format::Tsv => Some(Layout::detect(source, format, settings)?),
            Format::JsonLines => None,
        };
        Ok(Self { layout, settings })
    }

    /// A plan from the first rows, if they are enough to go on. The source stays at those rows.
    pub(super) fn guess(&self, source: &mut Source<'_>) -> Result<Option<Plan>, Error> {
        self.skip_to_data(source)?;
        let window = source.peek()?;
        let mut survey = self.new_survey();
        let position = self.surveyor()(window, SAMPLE_ROWS, &mut survey)?;
        let is_whole_file = window.end == End::Nothing && position.offset == window.text.len();
        let plan = self.plan(&survey);
        Ok((is_whole_file || !plan.is_provisional).then_some(plan))
    }

    /// A plan from every row.
    pub(super) fn survey(&self, mut source: Source<'_>) -> Result<Plan, Error> {
        self.skip_to_data(&mut source)?;
        let mut survey = self.new_survey();
        let mut surveyor = self.surveyor();
        source.read(|window| Ok(surveyor(window, usize::MAX, &mut survey)?))?;
        Ok(self.plan(&survey))
    }

    pub(super) fn write(
        &self,
        mut source: Source<'_>,
        writer: &mut Writer<'_, impl Write + Send>,
    ) -> Result<(), Error> {
        self.skip_to_data(&mut source)?;
        source.read(|window| match &self.layout {
            Some(layout) => layout.append(window, writer, self.settings),
            None => json::append(window, writer),
        })
    }

    fn skip_to_data(&self, source: &mut Source<'_>) -> Result<(), Error> {
        source.skip_to(self.layout.as_ref().map_or(1, |layout| layout.data_line))
    }

    fn new_survey(&self) -> Survey {
        match (&self.layout, &self.settings.schema) {
            (Some(layout), _) => Survey::of_columns(&layout.names),
            (None, Some(Schema(declared))) => Survey::expecting(declared),
            (None, None) => Survey::skipping_known_json(self.settings),
        }
    }

    fn surveyor(&self) -> impl FnMut(Window<'_>, usize, &mut Survey) -> Result<Position, Fault> {
        let mut json = json::Surveyor::new(self.settings);
        move |window, most, survey| match &self.layout {
            Some(layout) => layout.survey(window, most, survey, self.settings),
            None => json.read(window, most, survey),
        }
    }

    fn plan(&self, survey: &Survey) -> Plan {
        let marks = self.layout.as_ref().map_or(Marks::Json, Layout::marks);
        let mut plan = Plan::new(survey, marks, self.settings);
        if let Some(layout) = &self.layout {
            layout.trim(&mut plan);
            plan.notes.splice(..0, layout.notes.iter().cloned());
        }
        plan.apply_known_columns(survey, marks, self.settings);
        if plan.columns.is_empty() {
            // Most readers refuse a Parquet file without a column.
            plan.columns
                .push(("column_1".to_owned(), Tree::Leaf(Reading::vacant())));
            plan.notes.push("the file names no columns, so the output has an empty one, column_1; a schema would name them".to_owned());
            plan.is_provisional = true;
        }
        plan.name_output(self.settings);
        plan
    }
}
