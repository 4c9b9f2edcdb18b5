//! Turns a file into windows of text, in bounded memory.

mod decode;
mod name;
mod search;

use std::hash::Hasher;
use std::io::{Read, Seek};

use twox_hash::XxHash64;

pub(super) use decode::NOT_TEXT;
pub(super) use name::{Named, format_of};
pub(super) use search::{Matches, find_any, find_in_string};

use super::error::{Error, Problem};
use super::limits;
use super::settings::Settings;

/// Tiny windows let a fuzzer's short inputs straddle them.
#[allow(unexpected_cfgs, reason = "fuzzers set it")]
const SHRINK: usize = if cfg!(fuzzing) { 12 } else { 0 };
/// Enough for the first rows, and small enough to stay in a core's cache.
const WINDOW_BYTES: usize = (128 << 10) >> SHRINK;
/// The text that fills one page of each column.
const BLOCK_BYTES: usize = (2 << 20) >> SHRINK >> (SHRINK / 4);
/// The last window holds at least this much of the file, so that it has any footer whole.
pub(super) const TAIL_BYTES: usize = (64 << 10) >> SHRINK;
/// Room for the longest record, its line end, and a byte to tell CR from CR LF.
const LARGEST_WINDOW_BYTES: usize = limits::RECORD_BYTES + 3;
/// How many lines from a block's end are tried for one that ends outside quotes.
const LINES_TRIED: usize = 200;

/// The next stretch of the text. Unless it is the last, it stops at a [`Cut`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Window<'a> {
    pub(super) text: &'a str,
    /// The number of its first line.
    pub(super) line: u64,
    /// Where reading begins.
    pub(super) start: Position,
    pub(super) end: End,
    /// A record that does not fit in it is past the limit.
    pub(super) is_longest: bool,
}

impl<'a> Window<'a> {
    pub(super) fn new(text: &'a str, line: u64, end: End) -> Self {
        Self {
            text,
            line,
            start: Position { offset: 0, line },
            end,
            is_longest: false,
        }
    }
}

/// What follows a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    More,
    Nothing,
    /// Bytes that are not text in the named encoding. The reader reports them, since it knows
    /// the column.
    NotText(&'static str),
}

/// How far into a window a reader came.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    pub(super) offset: usize,
    pub(super) line: u64,
}

/// Where a window may end. It is a guess at the end of a record: a reader leaves what is
/// incomplete for the next window.
#[derive(Debug, Clone, Copy)]
pub(super) enum Cut {
    /// After a line; if possible, one that leaves none of these quotes open.
    Line { quote: Option<u8> },
    /// After a line, or else after a closing brace or a comma, so never inside a number.
    Json,
}

pub(super) struct Source<'a> {
    reader: Box<dyn Read + 'a>,
    encoding: &'static str,
    buffer: Vec<u8>,
    pub(super) cut: Cut,
    usual_bytes: usize,
    window_bytes: usize,
    /// The number of the line at the start of the buffer.
    pub(super) line: u64,
    bytes_read: u64,
    /// Of all that has been read.
    pub(super) digest: XxHash64,
    is_drained: bool,
    settings: &'a Settings,
    cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Source<'a> {
    /// Starts at the beginning of `input`.
    pub(super) fn open(
        input: &'a mut (impl Read + Seek),
        settings: &'a Settings,
        cancelled: &'a dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        input.rewind()?;
        let (reader, encoding) = decode::to_utf8(decode::decompress(input)?, settings)?;
        let mut source = Self {
            reader,
            encoding: encoding.name(),
            buffer: Vec::new(),
            cut: Cut::Line { quote: None },
            usual_bytes: WINDOW_BYTES,
            window_bytes: WINDOW_BYTES,
            line: 1,
            bytes_read: 0,
            digest: XxHash64::default(),
            is_drained: false,
            settings,
            cancelled,
        };
        source.fill()?;
        // UTF-16 without a byte-order mark is often valid UTF-8, with a NUL beside each letter.
        if source.buffer.iter().take(2).any(|byte| *byte == 0) {
            return Err(Problem::NulBytes.at(1).into());
        }
        Ok(source)
    }

    /// Shows what comes next, without moving on.
    pub(super) fn peek(&mut self) -> Result<Window<'_>, Error> {
        self.fill()?;
        Ok(self.window())
    }

    /// Moves on to the start of that line, or to the end of the file.
    pub(super) fn skip_to(&mut self, target: u64) -> Result<(), Error> {
        let skip = |window: Window<'_>| {
            let (text, mut line, mut offset) = (window.text, window.line, 0);
            while line < target && offset < text.len() {
                offset = next_line(text, offset);
                line += u64::from(text[..offset].ends_with(['\n', '\r']));
            }
            match window.end {
                End::NotText(encoding) if line < target => {
                    Err(Error::from(Problem::NotText(encoding).at(line)))
                }
                _ => Ok(Position { offset, line }),
            }
        };
        while self.line < target && self.step(skip)? {}
        Ok(())
    }

    /// Gives `read` the next window, and moves on as far as it came. False once the file is read.
    pub(super) fn step<E: From<Error>>(
        &mut self,
        read: impl FnOnce(Window<'_>) -> Result<Position, E>,
    ) -> Result<bool, E> {
        let window = self.peek()?;
        let Position { offset, line } = read(window)?;
        let is_read = window.end == End::Nothing && offset == window.text.len();
        self.buffer.drain(..offset);
        self.line = line;
        if offset > 0 || is_read {
            self.window_bytes = self.usual_bytes;
        } else if self.can_widen() {
            self.window_bytes = self.wider();
        } else {
            return Err(Error::from(Problem::RecordTooLong.at(line)).into());
        }
        Ok(!is_read)
    }

    pub(super) fn can_widen(&self) -> bool {
        self.window_bytes < LARGEST_WINDOW_BYTES
    }

    /// Makes windows twice as long, up to the limit for a record.
    pub(super) fn widen(&mut self) {
        (self.usual_bytes, self.window_bytes) = (self.wider(), self.wider());
    }

    fn wider(&self) -> usize {
        (self.window_bytes * 2).min(LARGEST_WINDOW_BYTES)
    }

    /// Makes each window from here on a block, which is long enough to fill pages.
    pub(super) fn read_in_blocks(&mut self) {
        (self.usual_bytes, self.window_bytes) = (BLOCK_BYTES, BLOCK_BYTES);
    }

    /// Takes out the bytes of the next window, unless it is the last or its record is long. The
    /// caller counts its lines, or puts it back. `spare` is any buffer that can be reused.
    pub(super) fn take_block(&mut self, mut spare: Vec<u8>) -> Result<Option<Vec<u8>>, Error> {
        self.fill()?;
        let (length, end) = self.extent();
        if length == 0 || end == End::Nothing || self.window_bytes > self.usual_bytes {
            return Ok(None);
        }
        spare.clear();
        spare.extend_from_slice(&self.buffer[length..]);
        self.buffer.truncate(length);
        Ok(Some(std::mem::replace(&mut self.buffer, spare)))
    }

    pub(super) fn put_back(&mut self, mut block: Vec<u8>) {
        block.extend_from_slice(&self.buffer);
        self.buffer = block;
    }

    fn fill(&mut self) -> Result<(), Error> {
        if (self.cancelled)() {
            return Err(Error::Cancelled);
        }
        let (filled, wanted) = (self.buffer.len(), self.window_bytes + TAIL_BYTES);
        if !self.is_drained && filled < wanted {
            self.buffer.reserve(wanted - filled);
            let mut missing = (&mut self.reader).take((wanted - filled) as u64);
            self.bytes_read += missing.read_to_end(&mut self.buffer)? as u64;
            self.digest.write(&self.buffer[filled..]);
            self.is_drained = self.buffer.len() < wanted;
        }
        let limit = self.settings.max_expanded_size;
        if self.bytes_read > limit.as_u64() {
            return Err(Error::TooLarge(limit));
        }
        Ok(())
    }

    fn window(&self) -> Window<'_> {
        let (length, end) = self.extent();
        let bytes = &self.buffer[..length];
        let (text, end) = match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => (text, end),
            Err(_) => {
                let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                (valid, End::NotText(self.encoding))
            }
        };
        Window {
            is_longest: !self.can_widen(),
            ..Window::new(text, self.line, end)
        }
    }

    /// The length of the next window, and what follows it.
    fn extent(&self) -> (usize, End) {
        if self.buffer.len() < self.window_bytes + TAIL_BYTES {
            return (self.buffer.len(), End::Nothing);
        }
        let bytes = &self.buffer[..self.window_bytes];
        // A CR at the very end may be half of a CR LF.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let line_end = memchr::memrchr2(b'\n', b'\r', bytes);
        let last = match self.cut {
            Cut::Line { quote: Some(quote) } if self.can_widen() => {
                line_end.map(|end| line_end_outside(quote, bytes, end).unwrap_or(end))
            }
            Cut::Line { .. } => line_end,
            Cut::Json => line_end
                .or_else(|| memchr::memrchr(b'}', bytes))
                .or_else(|| memchr::memrchr(b',', bytes)),
        };
        (last.map_or(0, |last| last + 1), End::More)
    }
}

/// The line end at `end` or shortly before it that has an even number of quotes before it.
fn line_end_outside(quote: u8, bytes: &[u8], mut end: usize) -> Option<usize> {
    let count = |bytes| memchr::memchr_iter(quote, bytes).count();
    let mut quotes = count(&bytes[..end]);
    for _ in 0..LINES_TRIED {
        if quotes.is_multiple_of(2) {
            return Some(end);
        }
        let earlier = memchr::memrchr(b'\n', &bytes[..end])?;
        quotes -= count(&bytes[earlier..end]);
        end = earlier;
    }
    None
}

/// The offset after the LF, CR LF or CR at `offset`.
#[inline]
pub(super) fn after_line_end(text: &str, offset: usize) -> usize {
    offset + 1 + usize::from(text.as_bytes()[offset..].starts_with(b"\r\n"))
}

/// The start of the line after the one that holds `offset`, or else the end of the text.
pub(super) fn next_line(text: &str, offset: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text.as_bytes()[offset..])
        .map_or(text.len(), |length| after_line_end(text, offset + length))
}
