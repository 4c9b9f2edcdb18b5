//! Splits CSV and TSV into records and fields.
//!
//! The `csv` crate would not do: it cannot tell `""` from an empty field, and it takes the rest
//! of the file as one value when a quote never closes.

use std::borrow::Cow;

use crate::parquet::error::{Fault, Problem};
use crate::parquet::input::{self, End, Position, Window};
use crate::parquet::limits;
use crate::parquet::settings::Quote;

#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Quote,
    /// A space after the delimiter is part of it: `id, name`.
    pub(super) is_spaced: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Field<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) is_quoted: bool,
}

pub(super) struct Records<'a> {
    text: &'a str,
    end: End,
    dialect: Dialect,
    quote: Option<u8>,
    /// The start of the next record.
    position: Position,
    /// The fields of the last record. After a fault, the fields before it.
    pub(super) fields: Vec<Field<'a>>,
}

impl<'a> Records<'a> {
    pub(super) fn new(Window { text, line, end }: Window<'a>, dialect: Dialect) -> Self {
        let quote = match dialect.quote {
            Quote::Double | Quote::Backslash => Some(b'"'),
            Quote::Single => Some(b'\''),
            Quote::None => None,
        };
        Self {
            text,
            end,
            dialect,
            quote,
            position: Position { offset: 0, line },
            fields: Vec::new(),
        }
    }

    pub(super) fn position(&self) -> Position {
        self.position
    }

    /// Reads the next row that is not empty, if the window holds all of it, and returns the
    /// number of its first line.
    #[inline]
    pub(super) fn next_row(&mut self) -> Result<Option<u64>, Fault> {
        while self.position.offset < self.text.len() || matches!(self.end, End::NotText(_)) {
            let line = self.position.line;
            let Some(next) = self.split_record()? else {
                break;
            };
            self.position = next;
            let is_empty = match &self.fields[..] {
                [only] => !only.is_quoted && only.text.trim_ascii().is_empty(),
                fields => fields
                    .iter()
                    .all(|field| field.text.is_empty() && !field.is_quoted),
            };
            if !is_empty {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    #[inline]
    fn split_record(&mut self) -> Result<Option<Position>, Fault> {
        let bytes = self.text.as_bytes();
        let Dialect {
            delimiter,
            is_spaced,
            ..
        } = self.dialect;
        let Position {
            mut offset,
            mut line,
        } = self.position;
        self.fields.clear();
        loop {
            let is_quoted = self.quote.is_some() && bytes.get(offset).copied() == self.quote;
            let text = if is_quoted {
                let Some(text) = self.quoted(&mut offset, &mut line)? else {
                    return Ok(None);
                };
                text
            } else {
                let start = offset;
                offset = input::find_any(bytes, start, [delimiter, b'\n', b'\r']);
                Cow::Borrowed(&self.text[start..offset])
            };
            let next = match bytes.get(offset) {
                Some(byte) if *byte == delimiter => None,
                Some(b'\n' | b'\r') => Some(input::after_line_end(self.text, offset)),
                Some(_) => return Err(Problem::TextAfterQuote.at(line)),
                None => match self.end {
                    End::NotText(encoding) => return Err(Problem::NotText(encoding).at(line)),
                    End::More | End::Nothing => Some(offset),
                },
            };
            self.fields.push(Field { text, is_quoted });
            if let Some(offset) = next {
                return Ok(Some(Position {
                    offset,
                    line: line + 1,
                }));
            }
            if self.fields.len() == limits::COLUMNS {
                return Err(Problem::TooManyColumns.at(line));
            }
            offset += 1;
            if is_spaced && bytes.get(offset) == Some(&b' ') {
                offset += 1;
            }
        }
    }

    /// Reads the field whose opening quote is at `offset`, unless the window ends inside it.
    fn quoted(&self, offset: &mut usize, line: &mut u64) -> Result<Option<Cow<'a, str>>, Fault> {
        let bytes = self.text.as_bytes();
        let quote = bytes[*offset];
        let escape = if self.dialect.quote == Quote::Backslash {
            b'\\'
        } else {
            quote
        };
        let first_line = *line;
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
                [] => {
                    return match self.end {
                        End::More => Ok(None),
                        End::Nothing => Err(Problem::UnclosedQuote.at(first_line)),
                        End::NotText(encoding) => Err(Problem::NotText(encoding).at(*line)),
                    };
                }
            }
        }
        let is_escaped = start != *offset + 1;
        *offset = at + 1;
        while self.dialect.delimiter != b' ' && bytes.get(*offset) == Some(&b' ') {
            *offset += 1;
        }
        let tail = &self.text[start..at];
        Ok(Some(if is_escaped {
            Cow::Owned(unescaped + tail)
        } else {
            Cow::Borrowed(tail)
        }))
    }
}
