//! What a file's name says of its format.

use crate::parquet::settings::{Format, Settings};

pub(in crate::parquet) fn format_of(name: &str, settings: &Settings) -> Option<Format> {
    settings.format.or_else(|| {
        let name = name.to_ascii_lowercase();
        let (stem, extension) = name.rsplit_once('.')?;
        let extension = match extension {
            "gz" | "gzip" | "zst" | "zstd" => stem.rsplit_once('.')?.1,
            extension => extension,
        };
        match extension {
            "csv" => Some(Format::Csv),
            "tsv" => Some(Format::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Format::Json),
            _ => None,
        }
    })
}
