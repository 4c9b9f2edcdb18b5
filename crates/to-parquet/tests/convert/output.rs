//! The Parquet that is written: its encodings and statistics, whatever the size of the file.

use std::fmt::Write;

use parquet::basic::{ColumnOrder, Encoding};
use parquet::file::metadata::ParquetMetaData;

use crate::read_back::{csv, jsonl};

fn bounds(metadata: &ParquetMetaData, column: usize) -> Option<(&[u8], &[u8])> {
    let statistics = metadata.row_group(0).column(column).statistics().unwrap();
    statistics.min_bytes_opt().zip(statistics.max_bytes_opt())
}

#[test]
fn every_column_has_the_sort_order_that_older_readers_know() {
    let metadata = jsonl(r#"{"f":0.5,"l":[0.5],"n":1}"#).metadata();
    let orders = metadata.file_metadata().column_orders().unwrap();
    assert_eq!(orders.len(), 3);
    assert!(
        orders
            .iter()
            .all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_)))
    );
}

#[test]
fn statistics_enclose_every_value() {
    let (low, high) = ("a".repeat(70), "é".repeat(70));
    let text = format!("n,zero,nan,d,t\n-3,0.0,0.5,-1.5,{low}\n,1.5,NaN,2,m\n7,0.5,1.5,0,{high}\n");
    let metadata = csv(text)
        .with(
            "schema",
            "n: int64, zero: float64, nan: float64, d: decimal(20,1), t: text",
        )
        .metadata();
    let pair = |min: &[u8], max: &[u8]| Some((min.to_vec(), max.to_vec()));
    let found = |column| bounds(&metadata, column).and_then(|(min, max)| pair(min, max));
    assert_eq!(found(0), pair(&(-3i64).to_le_bytes(), &7i64.to_le_bytes()));
    assert_eq!(
        metadata
            .row_group(0)
            .column(0)
            .statistics()
            .unwrap()
            .null_count_opt(),
        Some(1)
    );
    assert_eq!(
        found(1),
        pair(&(-0f64).to_le_bytes(), &1.5f64.to_le_bytes())
    );
    assert_eq!(found(2), None);
    assert_eq!(
        found(3),
        pair(&(-15i128).to_be_bytes()[7..], &20i128.to_be_bytes()[7..])
    );
    assert_eq!(
        found(4),
        pair(&low.as_bytes()[..64], ("é".repeat(31) + "ê").as_bytes())
    );
}

#[test]
fn decimals_of_every_precision_hold_their_largest_values() {
    for precision in 1..=38 {
        let (nines, schema) = ("9".repeat(precision), format!("d: decimal({precision},0)"));
        csv(format!("d\n{nines}\n-{nines}\n"))
            .with("schema", &schema)
            .gives(&schema, &[&format!("{nines}e-0"), &format!("-{nines}e-0")]);
    }
}

/// Long enough for helper threads, with all that makes them give a block back.
#[test]
fn a_file_of_many_blocks_reads_back_whole_with_true_line_numbers() {
    const ROWS: usize = 24_000;
    let filler = "x".repeat(700);
    let mut text = "n,kind,note\n".to_owned();
    let (mut lines, mut bad_line, mut empty_line) = (1, 0, 0);
    for row in 0..ROWS {
        // It repeats at first, and then outgrows its dictionary.
        let kind = if row < 6000 { row % 3 } else { row };
        let quote = if row == 16_000 { "5\" disk" } else { "" };
        writeln!(text, "{row},k{kind}{quote},\"{filler}\n{row}\"").unwrap();
        lines += 2;
        if row == 13_000 || row == 20_000 {
            lines += 1;
            *(if row == 13_000 {
                &mut empty_line
            } else {
                &mut bad_line
            }) = lines;
            text += if row == 13_000 { ",,\n" } else { "short\n" };
        }
    }
    let file = csv(text)
        .with("max-bad-rows", "1")
        .with("compression", "none");
    let table = file.read();
    assert_eq!((table.cells.len(), table.skipped), (ROWS, 1));
    assert_eq!(table.rejected(), [(bad_line, "short")]);
    table.notes_that(&[&format!("line {empty_line} is skipped as an empty row")]);
    for (row, cells) in table.cells.iter().enumerate() {
        assert!(cells[0] == row.to_string() && cells[2].ends_with(&format!("x\\n{row}\"")));
    }
    assert_eq!(
        (&*table.cells[5999][1], &*table.cells[ROWS - 1][1]),
        ("\"k2\"", "\"k23999\"")
    );

    let metadata = file.metadata();
    assert_eq!(bounds(&metadata, 1), Some((&b"k0"[..], &b"k9999"[..])));
    let is_indexed = |column| {
        metadata
            .row_group(0)
            .column(column)
            .encodings()
            .any(|used| used == Encoding::RLE_DICTIONARY)
    };
    assert_eq!([0, 1].map(is_indexed), [false, true]);
}

#[test]
fn indices_of_every_width_read_back() {
    for bits in 1..=14 {
        let distinct = (1 << (bits - 1)) + 1;
        let values = Vec::from_iter((0..distinct * 3).map(|row| format!("{}", row / 3 * 3)));
        let table = csv(format!("n\n{}\n", values.join("\n"))).read();
        assert!(table.cells.concat() == values, "{bits} bits");
    }
}

#[test]
fn a_column_in_which_a_few_values_prevail_takes_little_more_than_its_entropy() {
    const ROWS: i64 = 50_000;
    let rng = &mut fastrand::Rng::with_seed(0);
    // Each value is three quarters as likely as the one before, which makes 3.25 bits.
    let value = |_| format!("{}\n", rng.f64().log(0.75) as u8);
    let metadata = csv(format!("n\n{}", String::from_iter((0..ROWS).map(value)))).metadata();
    let bytes = metadata.row_group(0).column(0).compressed_size();
    assert!(bytes * 8 < ROWS * 4, "{bytes}");
}

#[test]
fn a_long_file_has_several_row_groups() {
    let rows = 1_100_000;
    let metadata = csv(format!("a\n{}", "x\n".repeat(rows))).metadata();
    assert!(metadata.num_row_groups() > 1);
    let counts = metadata.row_groups().iter().map(|group| group.num_rows());
    assert_eq!(counts.sum::<i64>(), rows as i64);
}
