//! Splits CSV, TSV and database dumps into records and fields.
//!
//! The `csv` crate would not do: it cannot tell `""` from an empty field, and it takes the rest
//! of the file as one value when a quote never closes.

use std::borrow::Cow;

use super::dump;
use super::field::Field;
use crate::error::{Fault, Problem};
use crate::input::{self, End, Position, Window};
use crate::limits;
use crate::settings::{Dump, Format, Quote, Settings};

#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    /// Inside quotes, a backslash escapes a quote or a backslash.
    pub(super) has_backslashes: bool,
    /// A space after the delimiter is part of it: `id, name`.
    pub(super) is_spaced: bool,
    /// A line that starts with it is skipped.
    pub(super) comment: Option<u8>,
    pub(super) dump: Option<Dump>,
}

impl Dialect {
    pub(super) fn new(delimiter: u8, settings: &Settings) -> Self {
        let dump = match settings.format {
            Some(Format::Dump(dump)) => Some(dump),
            _ => None,
        };
        let quote = match settings.quote {
            None if dump.is_some_and(Dump::has_escapes) => None,
            None | Some(Quote::Double | Quote::Backslash) => Some(b'"'),
            Some(Quote::Single) => Some(b'\''),
            Some(Quote::None) => None,
        };
        Self {
            delimiter,
            quote,
            has_backslashes: settings.quote == Some(Quote::Backslash),
            is_spaced: false,
            comment: settings.comment,
            dump,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Record {
    Row,
    /// Nothing but delimiters, or spaces. In a dump, nothing at all.
    Empty,
    Comment,
}

pub(super) struct Records<'a> {
    pub(super) text: &'a str,
    end: End,
    dialect: Dialect,
    /// The start of the next record.
    pub(super) position: Position,
    /// The fields of the last record. After a fault, the fields before it.
    pub(super) fields: Vec<Field<'a>>,
}

impl<'a> Records<'a> {
    pub(super) fn new(window: Window<'a>, dialect: Dialect) -> Self {
        Self {
            text: window.text,
            end: window.end,
            dialect,
            position: window.start,
            fields: Vec::new(),
        }
    }

    /// Reads the next record, if the window holds all of it.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<Record>, Fault> {
        self.fields.clear();
        let rest = &self.text.as_bytes()[self.position.offset..];
        match (rest.first(), self.end) {
            (None, End::More | End::Nothing) => return Ok(None),
            (Some(first), _) if Some(*first) == self.dialect.comment => {
                self.skip_line();
                return Ok(Some(Record::Comment));
            }
            (Some(b'\\'), _)
                if self.dialect.dump == Some(Dump::Postgres) && dump::is_end_mark(rest) =>
            {
                self.position.offset = self.text.len();
                return Ok(Some(Record::Comment));
            }
            _ => {}
        }
        let Some(next) = self.split_record()? else {
            return Ok(None);
        };
        self.position = next;
        let is_empty = match &self.fields[..] {
            _ if self.dialect.dump.is_some() => matches!(rest, [b'\n', ..] | [b'\r', b'\n', ..]),
            [only] => !only.is_quoted && only.text.trim_ascii().is_empty(),
            fields => fields
                .iter()
                .all(|field| field.text.is_empty() && !field.is_quoted),
        };
        Ok(Some(if is_empty { Record::Empty } else { Record::Row }))
    }

    pub(super) fn skip_line(&mut self) {
        let offset = input::next_line(self.text, self.position.offset);
        let is_ended = self.text[..offset].ends_with(['\n', '\r']);
        self.position = Position {
            offset,
            line: self.position.line + u64::from(is_ended),
        };
    }

    #[inline]
    fn split_record(&mut self) -> Result<Option<Position>, Fault> {
        let bytes = self.text.as_bytes();
        let (delimiter, quote) = (self.dialect.delimiter, self.dialect.quote);
        let escapes = self.dialect.dump.filter(|dump| dump.has_escapes());
        let mut at = self.position;
        loop {
            let opening = quote.filter(|quote| bytes.get(at.offset) == Some(quote));
            let is_quoted = opening.is_some();
            let field = if is_quoted || escapes.is_some() {
                let start = at.line;
                let field = match escapes {
                    Some(dump) => dump::field(self.text, &mut at, delimiter, opening, dump)?,
                    None => self.quoted(&mut at).map(|text| Field { text, is_quoted }),
                };
                match (field, self.end) {
                    (Some(field), _) => field,
                    (None, End::More) => return Ok(None),
                    (None, End::Nothing) if is_quoted => {
                        return Err(Problem::UnclosedQuote.at(start));
                    }
                    (None, End::Nothing) => return Err(Problem::BadEscape.at(at.line)),
                    (None, End::NotText(encoding)) => {
                        return Err(Problem::NotText(encoding).at(at.line));
                    }
                }
            } else {
                let start = at.offset;
                at.offset = input::find_any(bytes, start, [delimiter, b'\n', b'\r']);
                Field::new(&self.text[start..at.offset], false)
            };
            let next = match (bytes.get(at.offset), self.end) {
                (Some(byte), _) if *byte == delimiter => None,
                (Some(b'\n' | b'\r'), _) => Some(input::after_line_end(self.text, at.offset)),
                (Some(_), _) => return Err(Problem::TextAfterQuote.at(at.line)),
                (None, End::NotText(encoding)) => {
                    return Err(Problem::NotText(encoding).at(at.line));
                }
                (None, End::More) => return Ok(None),
                (None, End::Nothing) => Some(at.offset),
            };
            self.fields.push(field);
            if let Some(offset) = next {
                return Ok(Some(Position {
                    offset,
                    line: at.line + 1,
                }));
            }
            if self.fields.len() == limits::COLUMNS {
                return Err(Problem::TooManyColumns.at(at.line));
            }
            at.offset += 1;
            if self.dialect.is_spaced && bytes.get(at.offset) == Some(&b' ') {
                at.offset += 1;
            }
        }
    }

    /// Reads the field whose opening quote is at `position`, unless the window ends inside it.
    pub(super) fn quoted(&self, position: &mut Position) -> Option<Cow<'a, str>> {
        let Position { offset, line } = position;
        let bytes = self.text.as_bytes();
        let quote = bytes[*offset];
        let escape = if self.dialect.has_backslashes {
            b'\\'
        } else {
            quote
        };
        let mut unescaped = String::new();
        let mut start = *offset + 1;
        let mut at = start;
        loop {
            at = input::find_any(bytes, at, [quote, escape, b'\n', b'\r']);
            match bytes[at..] {
                [first, second, ..] if first == escape && (second == quote || second == escape) => {
                    unescaped.push_str(&self.text[start..at]);
                    start = at + 1;
                    at += 2;
                }
                [first, ..] if first == quote => break,
                [b'\n' | b'\r', ..] => {
                    at = input::after_line_end(self.text, at);
                    *line += 1;
                }
                [_, ..] => at += 1,
                [] => return None,
            }
        }
        let is_escaped = start != *offset + 1;
        *offset = at + 1;
        while self.dialect.delimiter != b' ' && bytes.get(*offset) == Some(&b' ') {
            *offset += 1;
        }
        let tail = &self.text[start..at];
        Some(if is_escaped {
            Cow::Owned(unescaped + tail)
        } else {
            Cow::Borrowed(tail)
        })
    }
}
