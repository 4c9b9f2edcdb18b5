//! Finds the fields of JSON records, and what their values say of their types.

use super::cursor::{Cursor, Token};
use crate::parquet::error::{Fault, Problem};
use crate::parquet::infer::{Node, Survey};
use crate::parquet::input::{Position, Window};
use crate::parquet::limits;
use crate::parquet::settings::Settings;

pub(in crate::parquet) struct Surveyor<'a> {
    settings: &'a Settings,
    columns: usize,
}

impl<'a> Surveyor<'a> {
    pub(in crate::parquet) fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            columns: 1,
        }
    }

    /// Adds up to `most` records to the survey.
    pub(in crate::parquet) fn read(
        &mut self,
        window: Window<'_>,
        most: usize,
        survey: &mut Survey,
    ) -> Result<Position, Fault> {
        let mut cursor = Cursor::new(window);
        for _ in 0..most {
            if !cursor.next_record()? {
                break;
            }
            self.object(&mut cursor, survey, 1)?;
        }
        Ok(cursor.position())
    }

    fn object(
        &mut self,
        cursor: &mut Cursor<'_>,
        survey: &mut Survey,
        depth: usize,
    ) -> Result<(), Fault> {
        let mut next = 0;
        while cursor.next_item(b'}', next == 0)? {
            let key = cursor.key()?;
            let position = match survey.fields.get(next) {
                Some((name, _)) if *name == key => Ok(next),
                _ => self
                    .find_or_add(&key, survey)
                    .map_err(|problem| cursor.fault(problem)),
            };
            let position = position.map_err(|fault| fault.within(&key))?;
            let node = &mut survey.fields[position].1;
            self.value(cursor, node, depth)
                .map_err(|fault| fault.within(&key))?;
            next = position + 1;
        }
        Ok(())
    }

    fn find_or_add(&mut self, key: &str, survey: &mut Survey) -> Result<usize, Problem> {
        if let Some(position) = survey.position(key) {
            return Ok(position);
        }
        if self.settings.schema.is_some() {
            return Err(Problem::NotInSchema);
        }
        // An object's first field takes over the column that was counted for the object.
        self.columns += usize::from(!survey.fields.is_empty());
        if self.columns > limits::COLUMNS {
            return Err(Problem::TooManyColumns);
        }
        Ok(survey.add(key, Node::default()))
    }

    fn value(
        &mut self,
        cursor: &mut Cursor<'_>,
        node: &mut Node,
        depth: usize,
    ) -> Result<(), Fault> {
        let is_declared = self.settings.schema.is_some();
        match cursor.token()? {
            Token::Null => {}
            token if node.is_opaque => cursor.skip_contents(&token, depth)?,
            Token::Plain(kind, text) => {
                node.values
                    .observe(&text, kind, cursor.position().line, self.settings)
            }
            // Writing will report that the schema has another type here.
            Token::Object if is_declared && node.object.is_none() => {
                cursor.skip_contents(&Token::Object, depth)?
            }
            Token::List if is_declared && node.list.is_none() => {
                cursor.skip_contents(&Token::List, depth)?
            }
            Token::Object => {
                let depth = cursor.deeper(depth)?;
                self.object(cursor, node.object.get_or_insert_default(), depth)?;
            }
            Token::List => {
                let depth = cursor.deeper(depth)?;
                let element = node.list.get_or_insert_default();
                let mut is_first = true;
                while cursor.next_item(b']', std::mem::take(&mut is_first))? {
                    self.value(cursor, element, depth)?;
                }
            }
        }
        node.is_opaque |= node.is_mixed();
        Ok(())
    }
}
