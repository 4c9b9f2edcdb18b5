//! Splits a stretch of ordinary rows at once, so that their fields can be stored a column at a time.
//!
//! A loop over one column meets one type, and no field in it waits for the end of the one before.

use std::ops::Range;

use super::Layout;
use crate::input::{self, Matches};

/// Where the fields of some consecutive rows are.
#[derive(Default)]
pub(super) struct Grid {
    width: usize,
    /// For each row, where each field starts, and then where one more would.
    starts: Vec<u32>,
}

impl Grid {
    /// Takes up to `most` of the rows that start in `range`. It stops at one that is empty, has
    /// another width or several lines, may be a comment or the header, or is close to the text's end.
    pub(super) fn split(
        &mut self,
        layout: &Layout<'_>,
        text: &str,
        range: Range<usize>,
        most: usize,
    ) {
        let (bytes, dialect) = (text.as_bytes(), layout.dialect);
        let mut ends = Matches::new(bytes, range.start, [dialect.delimiter, b'\n', b'\r']);
        let mut split_row = |start: usize, starts: &mut [u32]| {
            if bytes.get(start).copied() == dialect.comment
                || layout.header.may_start(&bytes[start..])
            {
                return None;
            }
            starts[0] = start as u32;
            let (mut at, mut after) = (start, dialect.delimiter);
            for next in &mut starts[1..] {
                if after != dialect.delimiter {
                    return None;
                }
                if let Some(quote) = dialect.quote.filter(|quote| bytes.get(at) == Some(quote)) {
                    ends.skip_to(closing_quote(bytes, at, quote)?);
                }
                let end = ends.next()?;
                (at, after) = (end + 1, bytes[end]);
                *next = at as u32;
            }
            let has_value = at - start > layout.width;
            let next_row = input::after_line_end(text, at - 1);
            ends.skip_to(next_row);
            (after != dialect.delimiter && has_value).then_some(next_row)
        };

        self.width = layout.width;
        self.starts.resize(most * (self.width + 1), 0);
        let (mut start, mut rows) = (range.start, 0);
        for starts in self.starts.chunks_exact_mut(self.width + 1) {
            match (start < range.end)
                .then(|| split_row(start, starts))
                .flatten()
            {
                Some(next_row) => (start, rows) = (next_row, rows + 1),
                None => break,
            }
        }
        self.truncate(rows);
    }

    pub(super) fn rows(&self) -> usize {
        self.starts.len() / (self.width + 1)
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        self.starts.truncate(rows * (self.width + 1));
    }

    /// Where the last row's line ends.
    pub(super) fn end(&self) -> Option<usize> {
        self.starts.last().map(|next| *next as usize - 1)
    }

    /// Each field of a column, with its quotes. A quoted one may yet prove to end elsewhere.
    #[inline]
    pub(super) fn column(&self, index: usize) -> impl Iterator<Item = Range<usize>> {
        let rows = self.starts.chunks_exact(self.width + 1);
        rows.map(move |starts| starts[index] as usize..starts[index + 1] as usize - 1)
    }
}

/// The first quote after `opening` that is not doubled, if it is on the same line.
#[inline(always)]
fn closing_quote(bytes: &[u8], opening: usize, quote: u8) -> Option<usize> {
    let mut at = opening;
    loop {
        at = input::find_any(bytes, at + 1, [quote, b'\n', b'\r']);
        match bytes[at..].first_chunk()?.map(|byte| byte == quote) {
            [true, true] => at += 1,
            [true, false] => return Some(at),
            [false, _] => return None,
        }
    }
}
