//! Why a file was not converted, with the line, the column and the fix.

use std::{fmt, io};

use bytesize::ByteSize;

use super::limits;
use super::value::Advice;

/// Why a file was not converted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file's name does not say what it holds.
    #[error(
        "the name does not end in .csv, .tsv, .jsonl, .ndjson or .json (with or without .gz or \
         .zst); rename the file, or set format"
    )]
    UnknownFormat,
    /// Something in the file cannot be converted faithfully. Trying again will not help.
    #[error(transparent)]
    Content(#[from] Fault),
    /// The file holds more text than the settings allow.
    #[error("the file expands to more than the limit of {0}; split it, or raise max-expanded-size")]
    TooLarge(ByteSize),
    /// The input could not be read or decompressed, or the output could not be made.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The Parquet file could not be written.
    #[error("cannot write Parquet")]
    Write(#[from] parquet::errors::ParquetError),
    /// The caller asked to stop.
    #[error("cancelled")]
    Cancelled,
}

/// A fault in a file's content, and where it is.
#[derive(Debug, thiserror::Error)]
pub struct Fault(Box<Located>);

#[derive(Debug)]
struct Located {
    line: u64,
    /// Innermost first, since it is gathered on the way out.
    path: Vec<String>,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{value} cannot be stored exactly as {expected}; {}", advice.map_or("correct the value, or change the column's type in the schema", Advice::text))]
    Misfit {
        value: String,
        expected: String,
        advice: Option<Advice>,
    },
    #[error("the schema has no such column; add it to the schema")]
    NotInSchema,
    #[error(
        "the schema makes this a list or an object, which CSV and TSV cannot hold; make it text"
    )]
    NestedInSchema,
    #[error(
        "the bytes here are not {0} text; set encoding to what the file was saved in, such as windows-1252"
    )]
    NotText(&'static str),
    #[error(
        "the file starts with NUL bytes, so it is not UTF-8 text; if it is UTF-16, set encoding to utf-16le or utf-16be"
    )]
    NulBytes,
    #[error(
        "a quote opens here and never closes; if quotes are plain text in this file, set quote to none"
    )]
    UnclosedQuote,
    #[error(
        "text follows a closing quote; double the quotes inside the field, or set quote to backslash or none"
    )]
    TextAfterQuote,
    #[error(
        "the row has {found} fields, not {expected}; quote values that hold the delimiter, or set delimiter or header"
    )]
    LongRow { found: usize, expected: usize },
    #[error(
        "the row ends before this column, with {found} of {expected} fields; if that is meant, set short-rows to pad"
    )]
    ShortRow { found: usize, expected: usize },
    #[error(
        "this row looks like data, not column names; set header to none, or to {0} if these are the names"
    )]
    HeaderLooksLikeData(u64),
    #[error(
        "the header may be this line or line {table}; set header to the line that names the columns (and delimiter, if there is only one column)"
    )]
    UnclearHeader { table: u64 },
    #[error("the rows can be split at {0:?} or at {1:?}; set delimiter")]
    UnclearDelimiter(char, char),
    #[error("the header setting names this line, but it is empty or past the end of the file")]
    NoHeader,
    #[error("not valid JSON: expected {expected}, found {found}")]
    Syntax {
        expected: &'static str,
        found: String,
    },
    #[error(
        "JSON Lines needs one whole object on each line; `jq -c .` rewrites indented objects that way, and `jq -c '.[]'` an array"
    )]
    NotJsonLines,
    #[error(
        "the key appears twice in one object; remove one, or give the enclosing field the type json in the schema"
    )]
    DuplicateKey,
    #[error("the record is longer than the limit of {}; look for a missing line end or an unclosed quote", ByteSize::b(limits::RECORD_BYTES as u64))]
    RecordTooLong,
    #[error(
        "the record holds more than the limit of {} values; give its lists the type json in the schema",
        limits::RECORD_VALUES
    )]
    TooManyValues,
    #[error(
        "there are more than the limit of {} columns; if an object's keys are data, give it the type json in the schema",
        limits::COLUMNS
    )]
    TooManyColumns,
    #[error(
        "objects and lists nest deeper than the limit of {} levels",
        limits::NESTING
    )]
    TooDeep,
}

impl Problem {
    pub(super) fn at(self, line: u64) -> Fault {
        Fault(Box::new(Located {
            line,
            path: Vec::new(),
            problem: self,
        }))
    }
}

impl Fault {
    /// Names the column, or the object that encloses what has been named so far.
    pub(super) fn within(mut self, name: &str) -> Self {
        self.0.path.push(name.to_owned());
        self
    }

    pub(super) fn problem(&self) -> &Problem {
        &self.0.problem
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Located {
            line,
            path,
            problem,
        } = &*self.0;
        write!(f, "line {line}")?;
        if !path.is_empty() {
            let names: Vec<_> = path.iter().rev().map(String::as_str).collect();
            write!(f, ", column {}", excerpt(&names.join(".")))?;
        }
        write!(f, ": {problem}")
    }
}

/// Quotes the start of a user's text for a message, with control characters escaped.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
