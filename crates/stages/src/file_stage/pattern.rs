//! The patterns that include and exclude names.

use std::fmt;
use std::str::FromStr;

/// A shell pattern whose `*` matches slashes too. It is tried on the whole name, and on what follows
/// each slash. A leading `/` ties it to the start, and a trailing `/` means all below that folder,
/// as does a folder's plain name.
#[derive(Clone, Debug)]
pub struct Pattern {
    written: String,
    glob: glob::Pattern,
    is_anchored: bool,
}

impl Pattern {
    pub(super) fn matches(&self, name: &str) -> bool {
        // With a wildcard, `*.csv` would take `_SUCCESS` from a folder that Spark called `a.csv`.
        let may_be_folder = !self.written.contains(['*', '?', '[']);
        let is_below = |end: &str| {
            end.strip_prefix(self.glob.as_str())
                .is_some_and(|rest| rest.starts_with('/'))
        };
        let matches = |end: &str| self.glob.matches(end) || may_be_folder && is_below(end);
        let after_slashes = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
        let mut ends = after_slashes.take_while(|_| !self.is_anchored);
        matches(name) || ends.any(matches)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let written = text.trim();
        if written.is_empty() {
            return Err("expected a pattern, such as *.csv".to_owned());
        }
        // These would match nothing, and every file would be skipped.
        if written.contains(['{', '}']) {
            return Err("braces are not expanded: write *.csv,*.tsv".to_owned());
        }
        if written.contains("://") {
            return Err("a pattern matches an object's name, which has no s3://BUCKET".to_owned());
        }
        let anchored = written.strip_prefix('/').or(written.strip_prefix("./"));
        let below = if written.ends_with('/') { "*" } else { "" };
        let glob = glob::Pattern::new(&format!("{}{below}", anchored.unwrap_or(written)));
        Ok(Self {
            written: written.to_owned(),
            glob: glob.map_err(|error| format!("{written:?} is not a pattern: {}", error.msg))?,
            is_anchored: anchored.is_some(),
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_at_any_depth_unless_it_is_anchored() {
        for (pattern, matching, other) in [
            ("*.csv", "a/b/c.csv", "a.csv.gz"),
            (" *.csv ", "c.csv", "c.CSV"),
            ("_SUCCESS", "day=1/_SUCCESS", "not_SUCCESS"),
            ("clicks-*", "2026/01/clicks-1-0a1b", "old-clicks-1"),
            ("_temporary/", "a/_temporary/0/b.csv", "a/_temporary"),
            ("_temporary", "a/_temporary/0/b.csv", "_temporary2/a"),
            ("*.csv", "a.csv/part-0.csv", "a.csv/_SUCCESS"),
            ("**/data/*.gz", "data/a.gz", "metadata/a.gz"),
            ("/2026/*", "2026/a/b", "old/2026/a"),
            ("./a?[0-9]", "ab1", "x/ab1"),
        ] {
            let parsed: Pattern = pattern.parse().unwrap();
            assert!(
                parsed.matches(matching) && !parsed.matches(other),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_pattern_that_could_never_match_as_meant_is_refused() {
        for pattern in ["", " ", "*.{csv", "s3://lake/*.csv", "[a"] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }
}
