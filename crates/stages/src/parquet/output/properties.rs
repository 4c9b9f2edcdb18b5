//! Chooses how columns are encoded.
//!
//! Only plain and dictionary encoding are used, since every reader knows them.

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use parquet::file::properties::{
    DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, EnabledStatistics, WriterProperties,
};
use parquet::schema::types::ColumnPath;

use crate::parquet::settings::Settings;

/// How many values show whether a column repeats itself.
const SAMPLE_VALUES: usize = 1024;
/// Every column has a page open. Together, those pages hold about this many values.
const OPEN_PAGE_VALUES: usize = 1 << 20;
/// A dictionary takes tens of kilobytes even when it is empty.
const MOST_DICTIONARIES: usize = 1024;

pub(super) fn suited_to(
    first_rows: &RecordBatch,
    columns: usize,
    settings: &Settings,
) -> WriterProperties {
    let page_rows = (OPEN_PAGE_VALUES / columns).clamp(256, DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT);
    let mut properties = WriterProperties::builder()
        .set_compression(settings.compression)
        .set_data_page_row_count_limit(page_rows)
        // An index of pages would stay in memory until the end of the file.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    if columns > MOST_DICTIONARIES {
        return properties.set_dictionary_enabled(false).build();
    }
    let mut varied = Vec::new();
    for (field, column) in first_rows
        .schema_ref()
        .fields()
        .iter()
        .zip(first_rows.columns())
    {
        find_varied(column, vec![field.name().clone()], &mut varied);
    }
    // The writer gives up on a dictionary only after it has paid for a megabyte of it.
    for path in varied {
        properties = properties.set_column_dictionary_enabled(path, false);
    }
    properties.build()
}

/// Adds the path of each leaf whose values mostly differ.
fn find_varied(array: &dyn Array, path: Vec<String>, varied: &mut Vec<ColumnPath>) {
    let below = |names: &[&str]| {
        path.iter()
            .cloned()
            .chain(names.iter().map(|name| (*name).to_owned()))
            .collect()
    };
    match array.data_type() {
        DataType::Struct(fields) => {
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                find_varied(column, below(&[field.name()]), varied);
            }
        }
        DataType::List(element) => find_varied(
            array.as_list::<i32>().values(),
            below(&["list", element.name()]),
            varied,
        ),
        _ if is_varied(array) => varied.push(ColumnPath::new(path)),
        _ => {}
    }
}

fn is_varied(array: &dyn Array) -> bool {
    let data = array.to_data();
    let rows = (0..array.len())
        .filter(|row| array.is_valid(*row))
        .take(SAMPLE_VALUES);
    let sample: Vec<&[u8]> = match (
        array.as_string_opt::<i32>(),
        array.data_type().primitive_width(),
    ) {
        (Some(texts), _) => rows.map(|row| texts.value(row).as_bytes()).collect(),
        (_, Some(width)) => rows
            .map(|row| &data.buffers()[0][row * width..][..width])
            .collect(),
        _ => return false,
    };
    let distinct: HashSet<_> = sample.iter().collect();
    distinct.len() * 8 > sample.len() * 7
}
