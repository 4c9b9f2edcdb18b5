//! Chooses how columns are encoded.

use arrow_array::RecordBatch;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::parquet::settings::Settings;

pub(super) fn suited_to(_first_rows: &RecordBatch, settings: &Settings) -> WriterProperties {
    WriterProperties::builder()
        .set_compression(settings.compression)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_dictionary_page_size_limit(64 << 10)
        .build()
}
