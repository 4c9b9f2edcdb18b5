//! Where each file of a table lies.
//!
//! Engines agree on a folder only if it is laid out with care:
//!
//! - Spark reads no subfolder that is not `key=value`, so other folders become part of a name.
//! - Spark, Athena and pandas ignore names that start with `_` or `.`, but DuckDB and Polars read
//!   them, and Polars refuses any file that is not Parquet. So the table's own records are Parquet
//!   files with its columns and no rows.
//! - DuckDB and Polars drop the partition columns unless every file has them, so those records lie
//!   in folders that give each partition a null.

use std::collections::HashSet;

use twox_hash::XxHash64;

pub(super) const STATE_FOLDER: &str = "_penstock/table";
pub(super) const HELD_FOLDER: &str = "_penstock/held";
pub(super) const EXTENSION: &str = ".parquet";
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// With a hash and the extension, this stays within the 255 bytes of a file's name.
const LONGEST_STEM: usize = 200;

/// The place of one input's output.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Placement {
    /// The folder of its table below the destination, which is empty if that is the table.
    pub(super) table: String,
    /// Its name in the table.
    pub(super) output: String,
    pub(super) partitions: Vec<String>,
}

/// Places the output that would otherwise be called `name`. The first `depth` folders name its table.
pub(super) fn place(name: &str, depth: usize) -> Result<Placement, String> {
    let mut folders: Vec<_> = name.split('/').collect();
    let file = folders.pop().unwrap_or_default();
    let (table, below) = folders.split_at_checked(depth).ok_or_else(|| {
        format!("it lies in no table, since the table depth is {depth}; move it into its table's folder, or exclude it")
    })?;
    let (hive, plain): (Vec<_>, Vec<_>) = below
        .iter()
        .copied()
        .partition(|folder| partition_key(folder).is_some());
    let partitions: Vec<_> = hive
        .iter()
        .filter_map(|folder| partition_key(folder))
        .map(str::to_owned)
        .collect();
    let mut distinct = HashSet::new();
    if let Some(twice) = partitions
        .iter()
        .find(|key| !distinct.insert(key.to_lowercase()))
    {
        return Err(format!(
            "two of its folders give the partition {twice:?}; rename one"
        ));
    }

    let is_readable = plain.is_empty() && !file.starts_with(['_', '.']) && !file.contains('=');
    let file = if is_readable {
        file.to_owned()
    } else {
        let stem = [&plain[..], &[file.strip_suffix(EXTENSION).unwrap_or(file)]]
            .concat()
            .join("_")
            .replace('=', "_");
        let stem = &stem[stem.ceil_char_boundary(stem.len().saturating_sub(LONGEST_STEM))..];
        // The hash keeps `a/b_c` apart from `a_b/c`.
        let hash = hash(&[below, &[file]].concat().join("/"));
        let stem = stem.trim_start_matches(['_', '.']);
        format!("{stem}-{hash}{EXTENSION}")
    };
    Ok(Placement {
        table: table.join("/"),
        output: [&hive[..], &[&file]].concat().join("/"),
        partitions,
    })
}

fn partition_key(folder: &str) -> Option<&str> {
    let (key, value) = folder.split_once('=')?;
    let is_plain =
        key.is_empty() || key.starts_with(['_', '.']) || value.is_empty() || value.contains('=');
    (!is_plain).then_some(key)
}

/// The name of the file that holds the table's state.
pub(super) fn state_name(partitions: &[String]) -> String {
    format!(
        "{STATE_FOLDER}/{}schema{EXTENSION}",
        null_folders(partitions)
    )
}

/// The name of the record that one version of a source is held. Each version has its own, so that
/// taking one in cannot delete the record of another.
pub(super) fn held_name(partitions: &[String], output: &str, version: &str) -> String {
    format!(
        "{HELD_FOLDER}/{}{}-{}{EXTENSION}",
        null_folders(partitions),
        hash(output),
        hash(version)
    )
}

fn null_folders(partitions: &[String]) -> String {
    partitions
        .iter()
        .map(|key| format!("{key}={NULL_PARTITION}/"))
        .collect()
}

fn hash(text: &str) -> String {
    format!("{:016x}", XxHash64::oneshot(0, text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(name: &str) -> String {
        place(name, 0).unwrap().output
    }

    /// A name that changed would put a source in its table twice.
    #[test]
    fn names_are_fixed() {
        for (name, expected) in [
            ("a.csv.parquet", "a.csv.parquet"),
            ("day=1/h=2/a.csv.parquet", "day=1/h=2/a.csv.parquet"),
            (
                "2026/01/a.csv.parquet",
                "2026_01_a.csv-699abc993f195017.parquet",
            ),
            (
                "raw/day=1/x/_a.csv.parquet",
                "day=1/raw_x__a.csv-62c44f7d7d612684.parquet",
            ),
            ("_a=1.csv.parquet", "a_1.csv-1c1be7ea9aa9fd75.parquet"),
        ] {
            assert_eq!(output(name), expected);
        }
    }

    #[test]
    fn different_inputs_have_different_outputs_of_a_legal_length() {
        let long = format!("{0}/{0}/a.csv.parquet", "é".repeat(120));
        let names = [
            "a/b_c",
            "a_b/c",
            "a_b_c",
            "_a_b_c",
            "k=1/a/b",
            "a/k=1/b",
            &long,
            &format!("x{long}"),
        ];
        let outputs: HashSet<_> = names.iter().map(|name| output(name)).collect();
        assert_eq!(outputs.len(), names.len());
        assert!(outputs.iter().all(|output| output.len() <= 255));
    }

    #[test]
    fn the_first_folders_name_the_table() {
        let placement = place("eu/orders/day=1/a.csv.parquet", 2).unwrap();
        assert_eq!(placement.table, "eu/orders");
        assert_eq!(placement.output, "day=1/a.csv.parquet");
        assert_eq!(placement.partitions, ["day"]);
        assert!(
            place("eu/a.csv.parquet", 2)
                .unwrap_err()
                .contains("no table")
        );
        assert!(
            place("k=1/K=2/a.csv.parquet", 0)
                .unwrap_err()
                .contains("two of its folders")
        );
    }
}
