//! Reads JSON records into typed columns.

use std::borrow::Cow;

use super::cursor::{Cursor, Token};
use super::records::{self, Place};
use crate::error::{Error, Fault, Problem, excerpt};
use crate::infer::Kind;
use crate::input::{Position, Window};
use crate::limits;
use crate::output::{Batch, Object, Shape, Slot};
use crate::rejects::OnBadRow;
use crate::schema::Type;
use crate::settings::Settings;
use crate::value::Advice;

/// Adds the window's records to the batch, until it is full.
pub(crate) fn append(
    window: Window<'_>,
    place: &mut Place,
    record: &Object,
    batch: &mut Batch,
    settings: &Settings,
    on_bad_row: OnBadRow<'_>,
) -> Result<Position, Error> {
    let mut reader = Reader {
        batch,
        settings,
        listed: 0,
        seen: Vec::new(),
    };
    records::for_each(window, place, settings, false, on_bad_row, |cursor| {
        reader.listed = 0;
        reader.seen.clear();
        if let Err(fault) = reader.object(cursor, record, 0, 1) {
            reader.batch.abandon_records();
            return Err(fault);
        }
        Ok(reader.batch.finish_records(1, reader.listed))
    })
}

/// It recurses no deeper than the plan nests, which is within the limit. `repetition` is the level
/// for the first value that each column gets.
struct Reader<'a> {
    batch: &'a mut Batch,
    settings: &'a Settings,
    /// How many values the lists of this record have added.
    listed: usize,
    /// For each open object whose keys came out of order, which members it has had.
    seen: Vec<bool>,
}

impl Reader<'_> {
    fn object(
        &mut self,
        cursor: &mut Cursor<'_>,
        object: &Object,
        repetition: u8,
        depth: usize,
    ) -> Result<(), Fault> {
        let mut next = 0;
        while cursor.next_item(b'}', next == 0)? {
            // Keys nearly always come in the same order, and comparing is cheaper than parsing.
            let Some(member) = object
                .members
                .get(next)
                .filter(|member| cursor.eat(&member.key))
            else {
                return self.unordered(cursor, object, next, repetition, depth);
            };
            self.value(cursor, &member.slot, repetition, depth)
                .map_err(|fault| fault.within(&member.name))?;
            next += 1;
        }
        for member in &object.members[next..] {
            self.batch
                .push_nulls(&member.slot, repetition, member.slot.null);
        }
        Ok(())
    }

    /// Reads the rest of an object, from a key that is not that of the member `next`.
    fn unordered(
        &mut self,
        cursor: &mut Cursor<'_>,
        object: &Object,
        mut next: usize,
        repetition: u8,
        depth: usize,
    ) -> Result<(), Fault> {
        let base = self.seen.len();
        self.seen.resize(base + next, true);
        self.seen.resize(base + object.members.len(), false);
        loop {
            let position = match object.members.get(next) {
                Some(member) if cursor.eat(&member.key) => next,
                _ => {
                    let key = cursor.key()?;
                    let renamed = (depth == 1).then(|| self.settings.renames.get(&key));
                    let position = object.position(renamed.flatten().unwrap_or(&key));
                    position.ok_or_else(|| cursor.fault(Problem::NotInSchema).within(&key))?
                }
            };
            let member = &object.members[position];
            match std::mem::replace(&mut self.seen[base + position], true) {
                false => self.value(cursor, &member.slot, repetition, depth),
                true => Err(cursor.fault(Problem::DuplicateKey)),
            }
            .map_err(|fault| fault.within(&member.name))?;
            next = position + 1;
            if !cursor.next_item(b'}', false)? {
                break;
            }
        }
        for (member, is_seen) in object.members.iter().zip(self.seen.drain(base..)) {
            if !is_seen {
                self.batch
                    .push_nulls(&member.slot, repetition, member.slot.null);
            }
        }
        Ok(())
    }

    /// The first element takes the first of `repetitions`, and the rest the second.
    fn list(
        &mut self,
        cursor: &mut Cursor<'_>,
        element: &Slot,
        repetitions: [u8; 2],
        depth: usize,
    ) -> Result<(), Fault> {
        let mut is_first = true;
        while cursor.next_item(b']', is_first)? {
            self.listed += element.columns.len();
            if self.listed > limits::RECORD_VALUES {
                return Err(cursor.fault(Problem::TooManyValues));
            }
            self.value(cursor, element, repetitions[usize::from(!is_first)], depth)?;
            is_first = false;
        }
        if is_first {
            self.batch
                .push_nulls(element, repetitions[0], element.null - 1);
        }
        Ok(())
    }

    #[inline(always)]
    fn value(
        &mut self,
        cursor: &mut Cursor<'_>,
        slot: &Slot,
        repetition: u8,
        depth: usize,
    ) -> Result<(), Fault> {
        let column = &mut self.batch.columns[slot.columns.start];
        let stored_as = column.reading.stored_as;
        let token = match slot.shape {
            Shape::Column if stored_as == Type::Json => match cursor.raw_value(depth)? {
                "null" => Token::Null,
                raw => Token::Plain(Kind::Field, raw.into()),
            },
            _ => cursor.token()?,
        };
        match (&token, &slot.shape) {
            (Token::Plain(kind, text), Shape::Column) if may_hold(stored_as, *kind) => {
                let padded = match text {
                    Cow::Borrowed(text) => cursor.padded(*kind, text),
                    Cow::Owned(_) => None,
                };
                if let (Some(shortcut), Some(padded)) = (column.shortcut(), padded)
                    && let Some(()) = column.push_quickly(shortcut, padded, text.len(), repetition)
                {
                    return Ok(());
                }
                (column.push(text, repetition))
                    .ok_or_else(|| cursor.fault(self.misfit(&token, slot)))
            }
            (Token::Null, _) => {
                self.batch.push_nulls(slot, repetition, slot.null);
                Ok(())
            }
            (Token::List, Shape::List(element, later)) => {
                self.list(cursor, element, [repetition, *later], depth + 1)
            }
            (Token::Object, Shape::Object(object)) => {
                self.object(cursor, object, repetition, depth + 1)
            }
            _ => Err(cursor.fault(self.misfit(&token, slot))),
        }
    }

    #[cold]
    fn misfit(&self, token: &Token<'_>, slot: &Slot) -> Problem {
        let value = match token {
            Token::Plain(Kind::JsonString, text) => format!("the string {}", excerpt(text)),
            Token::Plain(_, text) => excerpt(text).replace('"', ""),
            Token::Null => "null".to_owned(),
            Token::List => "a list".to_owned(),
            Token::Object => "an object".to_owned(),
        };
        let reading = self.batch.columns[slot.columns.start].reading;
        let (expected, advice) = match (&slot.shape, token) {
            (Shape::Column, Token::Plain(_, text)) => (
                reading.stored_as.to_string(),
                Advice::for_date(text, reading.notation),
            ),
            (Shape::Column, _) => (reading.stored_as.to_string(), None),
            (Shape::List(..), _) => ("a list".to_owned(), None),
            (Shape::Object(_), _) => ("an object".to_owned(), None),
        };
        Problem::Misfit {
            value,
            expected,
            advice,
        }
    }
}

/// A string is never a number or a boolean, whatever it spells.
#[inline]
fn may_hold(column: Type, kind: Kind) -> bool {
    kind != Kind::JsonString || matches!(column, Type::Text | Type::Date | Type::Timestamp(..))
}
