//! The settings, read from text so that flags and environment variables share one parser.

use bytesize::ByteSize;
use encoding_rs::Encoding;
use parquet::basic::{Compression, ZstdLevel};

use super::schema::Schema;

const DEFAULT_ZSTD_LEVEL: i32 = 3;

/// How files are read and written. Start from the default, and change it with [`Settings::set`].
#[derive(Debug, Clone)]
pub struct Settings {
    pub(super) schema: Option<Schema>,
    pub(super) compression: Compression,
    pub(super) format: Option<Format>,
    pub(super) encoding: &'static Encoding,
    pub(super) delimiter: Option<u8>,
    pub(super) quote: Quote,
    pub(super) header: Header,
    pub(super) short_rows: ShortRows,
    pub(super) null_values: Vec<String>,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) thousands_mark: Option<char>,
    pub(super) date_order: Option<DateOrder>,
    pub(super) max_expanded_size: ByteSize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Csv,
    Tsv,
    JsonLines,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quote {
    Double,
    Single,
    /// Double quotes, inside which a backslash escapes a quote or a backslash.
    Backslash,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    Auto,
    None,
    Line(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ShortRows {
    Fail,
    Pad,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum DecimalMark {
    Point = b'.',
    Comma = b',',
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// One row of [`SETTINGS`].
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    /// The name that [`Settings::set`] takes, which is also the flag: `date-order`.
    pub name: &'static str,
    /// The environment variable: `PENSTOCK_PARQUET_DATE_ORDER`.
    pub variable: &'static str,
    /// A placeholder for the value in help: `ORDER`.
    pub value_name: &'static str,
    /// What it decides, its values and its default.
    pub help: &'static str,
}

/// Every setting. An empty value always means the default.
pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "schema",
        variable: "PENSTOCK_PARQUET_SCHEMA",
        value_name: "SCHEMA",
        help: "Columns and types for every file, as `penstock schema` prints them, such as \
               'id: int64, name: text'. Default: inferred from each whole file",
    },
    Setting {
        name: "compression",
        variable: "PENSTOCK_PARQUET_COMPRESSION",
        value_name: "CODEC",
        help: "Compression of the output: zstd, zstd:LEVEL (1 to 22), snappy or none. \
               Default: zstd, at level 3",
    },
    Setting {
        name: "format",
        variable: "PENSTOCK_PARQUET_FORMAT",
        value_name: "FORMAT",
        help: "Read every file as csv, tsv or jsonl, whatever its name. Default: by its extension",
    },
    Setting {
        name: "encoding",
        variable: "PENSTOCK_PARQUET_ENCODING",
        value_name: "ENCODING",
        help: "Encoding of files without a byte-order mark, such as windows-1252, shift_jis or \
               utf-16le. Default: utf-8",
    },
    Setting {
        name: "delimiter",
        variable: "PENSTOCK_PARQUET_DELIMITER",
        value_name: "CHARACTER",
        help: "What separates fields: comma, semicolon, tab, pipe, space or any one punctuation \
               character. Default: found from the first rows",
    },
    Setting {
        name: "quote",
        variable: "PENSTOCK_PARQUET_QUOTE",
        value_name: "STYLE",
        help: "How fields are quoted: double, single, backslash (double quotes with backslash \
               escapes) or none. Default: double",
    },
    Setting {
        name: "header",
        variable: "PENSTOCK_PARQUET_HEADER",
        value_name: "LINE",
        help: "The number of the line that names the columns (lines above it are skipped), or \
               none. Default: the first row below any title",
    },
    Setting {
        name: "short-rows",
        variable: "PENSTOCK_PARQUET_SHORT_ROWS",
        value_name: "ACTION",
        help: "What to do with a row that has fewer fields than the header: fail, or pad it with \
               nulls. Default: fail",
    },
    Setting {
        name: "null-values",
        variable: "PENSTOCK_PARQUET_NULL_VALUES",
        value_name: "LIST",
        help: "Fields of CSV and TSV that mean null, separated by commas, such as NA,NULL. \
               Default: only an empty field",
    },
    Setting {
        name: "decimal-mark",
        variable: "PENSTOCK_PARQUET_DECIMAL_MARK",
        value_name: "MARK",
        help: "The decimal mark in CSV and TSV: point or comma. Default: point, or comma where \
               a file with semicolons proves it",
    },
    Setting {
        name: "thousands-mark",
        variable: "PENSTOCK_PARQUET_THOUSANDS_MARK",
        value_name: "MARK",
        help: "What groups digits in CSV and TSV: comma, point, space or apostrophe. Default: \
               none, so grouped numbers stay text",
    },
    Setting {
        name: "date-order",
        variable: "PENSTOCK_PARQUET_DATE_ORDER",
        value_name: "ORDER",
        help: "How to read a date like 01/02/2026: dmy or mdy. Default: as the rest of its \
               column proves, or else it stays text",
    },
    Setting {
        name: "max-expanded-size",
        variable: "PENSTOCK_PARQUET_MAX_EXPANDED_SIZE",
        value_name: "SIZE",
        help: "Fail a file that holds more text than this, once decompressed. Default: 64GiB",
    },
];

/// A setting's value was refused.
#[derive(Debug, thiserror::Error)]
#[error("the {name} setting: {problem}")]
pub struct SettingError {
    name: String,
    problem: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            schema: None,
            compression: zstd(DEFAULT_ZSTD_LEVEL).expect("the default level is in range"),
            format: None,
            encoding: encoding_rs::UTF_8,
            delimiter: None,
            quote: Quote::Double,
            header: Header::Auto,
            short_rows: ShortRows::Fail,
            null_values: Vec::new(),
            decimal_mark: None,
            thousands_mark: None,
            date_order: None,
            max_expanded_size: ByteSize::gib(64),
        }
    }
}

impl Settings {
    /// Builds settings by asking for the value of each of [`SETTINGS`].
    ///
    /// ```
    /// # use stages::parquet::Settings;
    /// let settings = Settings::from_lookup(|setting| std::env::var(setting.variable).ok());
    /// ```
    pub fn from_lookup(
        mut value_of: impl FnMut(&Setting) -> Option<String>,
    ) -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for setting in SETTINGS {
            if let Some(value) = value_of(setting) {
                settings.set(setting.name, &value)?;
            }
        }
        Ok(settings)
    }

    /// Changes the setting of that name. An empty value changes nothing.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        if value.is_empty() {
            return Ok(());
        }
        let mut changed = self.clone();
        changed
            .apply(name, value)
            .and_then(|()| changed.check_marks())
            .map_err(|problem| SettingError {
                name: name.to_owned(),
                problem,
            })?;
        *self = changed;
        Ok(())
    }

    fn apply(&mut self, name: &str, value: &str) -> Result<(), String> {
        use {DateOrder::*, DecimalMark::*, Format::*};
        let word = value.trim().to_ascii_lowercase();
        let word = word.as_str();
        match name {
            "schema" => self.schema = Some(value.parse()?),
            "compression" => self.compression = compression(word)?,
            "format" => {
                self.format = Some(one_of(
                    word,
                    &[("csv", Csv), ("tsv", Tsv), ("jsonl", JsonLines)],
                )?)
            }
            "encoding" => {
                self.encoding = Encoding::for_label_no_replacement(word.as_bytes())
                    .ok_or_else(|| expected(word, "an encoding, such as utf-8 or windows-1252"))?;
            }
            "delimiter" => self.delimiter = Some(delimiter(value, word)?),
            "quote" => {
                let styles = [
                    ("double", Quote::Double),
                    ("single", Quote::Single),
                    ("backslash", Quote::Backslash),
                    ("none", Quote::None),
                ];
                self.quote = one_of(word, &styles)?;
            }
            "header" => {
                self.header = match (word, word.parse()) {
                    ("none", _) => Header::None,
                    (_, Ok(line @ 1..)) => Header::Line(line),
                    _ => return Err(expected(word, "a line number from 1, or none")),
                };
            }
            "short-rows" => {
                self.short_rows =
                    one_of(word, &[("fail", ShortRows::Fail), ("pad", ShortRows::Pad)])?
            }
            "null-values" => {
                self.null_values = value
                    .split(',')
                    .map(|null| null.trim().to_owned())
                    .collect()
            }
            "decimal-mark" => {
                self.decimal_mark = Some(one_of(word, &[("point", Point), ("comma", Comma)])?)
            }
            "thousands-mark" => {
                let marks = [
                    ("comma", ','),
                    ("point", '.'),
                    ("space", ' '),
                    ("apostrophe", '\''),
                ];
                self.thousands_mark = Some(one_of(word, &marks)?);
            }
            "date-order" => {
                self.date_order = Some(one_of(word, &[("dmy", DayFirst), ("mdy", MonthFirst)])?)
            }
            "max-expanded-size" => {
                let size = word.parse().ok().filter(|size| *size > ByteSize::b(0));
                self.max_expanded_size =
                    size.ok_or_else(|| expected(word, "a size, such as 500MB or 2GiB"))?;
            }
            _ => return Err("there is no such setting".to_owned()),
        }
        Ok(())
    }

    /// The decimal mark, if it is set or follows from the thousands mark.
    pub(super) fn known_decimal_mark(&self) -> Option<DecimalMark> {
        self.decimal_mark.or(match self.thousands_mark {
            Some(',') => Some(DecimalMark::Point),
            Some('.') => Some(DecimalMark::Comma),
            _ => None,
        })
    }

    fn check_marks(&self) -> Result<(), String> {
        match (self.decimal_mark, self.thousands_mark) {
            (Some(decimal), Some(thousands)) if char::from(decimal as u8) == thousands => {
                Err("decimal-mark and thousands-mark must differ".to_owned())
            }
            _ => Ok(()),
        }
    }
}

fn expected(value: &str, what: &str) -> String {
    format!("expected {what}, not {value:?}")
}

fn one_of<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| *name == word);
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        expected(word, &names.join(" or "))
    })
}

fn zstd(level: i32) -> Option<Compression> {
    let level = ZstdLevel::try_new(level).ok().filter(|_| level >= 1)?;
    Some(Compression::ZSTD(level))
}

fn compression(word: &str) -> Result<Compression, String> {
    match word {
        "zstd" => zstd(DEFAULT_ZSTD_LEVEL),
        "snappy" => Some(Compression::SNAPPY),
        "none" => Some(Compression::UNCOMPRESSED),
        _ => word
            .strip_prefix("zstd:")
            .and_then(|level| zstd(level.parse().ok()?)),
    }
    .ok_or_else(|| expected(word, "zstd, zstd:LEVEL (1 to 22), snappy or none"))
}

fn delimiter(value: &str, word: &str) -> Result<u8, String> {
    match (value.as_bytes(), word) {
        (&[byte], _) if !byte.is_ascii_alphanumeric() && !b"\"'\r\n".contains(&byte) => Ok(byte),
        (_, "comma") => Ok(b','),
        (_, "semicolon") => Ok(b';'),
        (_, "tab" | "\\t") => Ok(b'\t'),
        (_, "pipe") => Ok(b'|'),
        (_, "space") => Ok(b' '),
        _ => Err(expected(
            value,
            "comma, semicolon, tab, pipe, space or one punctuation character",
        )),
    }
}
