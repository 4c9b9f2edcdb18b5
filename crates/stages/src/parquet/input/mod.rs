//! Turns a file into windows of whole lines of text, in bounded memory.

mod decode;
mod name;
mod search;

use std::io::{Read, Seek};

pub(super) use name::format_of;
pub(super) use search::{find_any, find_in_string};

use super::error::{Error, Problem};
use super::limits;
use super::settings::Settings;

/// Small enough to stay in a core's cache between checking and parsing.
const WINDOW_BYTES: usize = 128 << 10;
/// Room for the longest record, its line end, and a byte to tell CR from CR LF.
const LARGEST_WINDOW_BYTES: usize = limits::RECORD_BYTES + 3;

/// The next stretch of the text. Unless it is the last, it stops at a line end.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window<'a> {
    pub(super) text: &'a str,
    /// The number of its first line.
    pub(super) line: u64,
    pub(super) end: End,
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

pub(super) struct Source<'a> {
    reader: Box<dyn Read + 'a>,
    encoding: &'static str,
    buffer: Vec<u8>,
    window_bytes: usize,
    line: u64,
    bytes_read: u64,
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
        let (reader, encoding) = decode::to_utf8(decode::decompress(input)?, settings.encoding)?;
        let mut source = Self {
            reader,
            encoding: encoding.name(),
            buffer: Vec::new(),
            window_bytes: WINDOW_BYTES,
            line: 1,
            bytes_read: 0,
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
        self.read_while(
            |line| line < target,
            |Window {
                 text,
                 mut line,
                 end,
             }| {
                let mut offset = 0;
                while line < target {
                    match (
                        memchr::memchr2(b'\n', b'\r', &text.as_bytes()[offset..]),
                        end,
                    ) {
                        (Some(length), _) => offset = after_line_end(text, offset + length),
                        (None, End::NotText(encoding)) => {
                            return Err(Problem::NotText(encoding).at(line).into());
                        }
                        (None, _) => {
                            return Ok(Position {
                                offset: text.len(),
                                line,
                            });
                        }
                    }
                    line += 1;
                }
                Ok(Position { offset, line })
            },
        )
    }

    /// Gives `read` each window to the end of the file. What it leaves starts the next one.
    pub(super) fn read(
        &mut self,
        read: impl FnMut(Window<'_>) -> Result<Position, Error>,
    ) -> Result<(), Error> {
        self.read_while(|_| true, read)
    }

    fn read_while(
        &mut self,
        wants_line: impl Fn(u64) -> bool,
        mut read: impl FnMut(Window<'_>) -> Result<Position, Error>,
    ) -> Result<(), Error> {
        while wants_line(self.line) {
            self.fill()?;
            if self.buffer.is_empty() {
                break;
            }
            let Position { offset, line } = read(self.window())?;
            self.buffer.drain(..offset);
            self.line = line;
            if offset == 0 {
                if !self.can_widen() {
                    return Err(Problem::RecordTooLong.at(line).into());
                }
                self.widen();
            }
        }
        Ok(())
    }

    pub(super) fn can_widen(&self) -> bool {
        self.window_bytes < LARGEST_WINDOW_BYTES
    }

    /// Makes windows twice as long, up to the limit for a record.
    pub(super) fn widen(&mut self) {
        self.window_bytes = (self.window_bytes * 2).min(LARGEST_WINDOW_BYTES);
    }

    fn fill(&mut self) -> Result<(), Error> {
        if (self.cancelled)() {
            return Err(Error::Cancelled);
        }
        if !self.is_drained {
            let mut filled = self.buffer.len();
            self.buffer.resize(self.window_bytes, 0);
            while filled < self.window_bytes && !self.is_drained {
                let count = decode::read(&mut self.reader, &mut self.buffer[filled..])?;
                filled += count;
                self.bytes_read += count as u64;
                self.is_drained = count == 0;
            }
            self.buffer.truncate(filled);
        }
        let limit = self.settings.max_expanded_size;
        if self.bytes_read > limit.as_u64() {
            return Err(Error::TooLarge(limit));
        }
        Ok(())
    }

    fn window(&self) -> Window<'_> {
        let (bytes, end) = if self.is_drained {
            (&self.buffer[..], End::Nothing)
        } else {
            // A CR at the very end may be half of a CR LF.
            let bytes = self.buffer.strip_suffix(b"\r").unwrap_or(&self.buffer);
            let length = memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |last| last + 1);
            (&bytes[..length], End::More)
        };
        let (text, end) = match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => (text, end),
            Err(_) => {
                let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                (valid, End::NotText(self.encoding))
            }
        };
        Window {
            text,
            line: self.line,
            end,
        }
    }
}

/// The offset after the LF, CR LF or CR at `offset`.
#[inline]
pub(super) fn after_line_end(text: &str, offset: usize) -> usize {
    offset + 1 + usize::from(text.as_bytes()[offset..].starts_with(b"\r\n"))
}
