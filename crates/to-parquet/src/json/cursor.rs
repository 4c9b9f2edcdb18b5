//! Steps through JSON, handing over each number as the text that it was written as.
//!
//! `serde_json` cannot stop at the end of a window and take the record up again, or go on after
//! a bad one, and it refuses the `NaN` that Python writes.

use std::borrow::Cow;

use crate::error::{Fault, Problem, excerpt};
use crate::infer::Kind;
use crate::input::{self, End, Position, Window};
use crate::limits;
use crate::value::quick::Padded;

/// The start of a value. Of a list or an object, only the bracket has been read.
pub(super) enum Token<'a> {
    Null,
    Plain(Kind, Cow<'a, str>),
    List,
    Object,
}

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    end: End,
    offset: usize,
    line: u64,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(window: Window<'a>) -> Self {
        Self {
            text: window.text,
            end: window.end,
            offset: window.start.offset,
            line: window.start.line,
        }
    }

    pub(super) fn position(&self) -> Position {
        Position {
            offset: self.offset,
            line: self.line,
        }
    }

    pub(super) fn fault(&self, problem: Problem) -> Fault {
        problem.at(self.line)
    }

    pub(super) fn move_to(&mut self, Position { offset, line }: Position) {
        (self.offset, self.line) = (offset, line);
    }

    pub(super) fn end(&self) -> End {
        self.end
    }

    /// After a fault, whether it was only that the window ended.
    pub(super) fn needs_more(&self) -> bool {
        self.end == End::More && self.rest().is_empty()
    }

    /// A fault that stands even if the window ends here.
    pub(super) fn final_fault(&mut self, problem: Problem) -> Fault {
        self.end = End::Nothing;
        self.fault(problem)
    }

    pub(super) fn is_number(text: &'a str) -> bool {
        let mut cursor = Self::new(Window::new(text, 0, End::Nothing));
        cursor.number() && cursor.rest().is_empty()
    }

    /// Moves to the next item of a list or an object, or else past its `closing` bracket.
    #[inline(always)]
    pub(super) fn next_item(&mut self, closing: u8, is_first: bool) -> Result<bool, Fault> {
        match self.peek() {
            Some(b',') if !is_first => {
                self.offset += 1;
                Ok(true)
            }
            Some(byte) if byte == closing => {
                self.offset += 1;
                Ok(false)
            }
            _ if is_first => Ok(true),
            _ => Err(self.unexpected("a comma or a closing bracket")),
        }
    }

    /// Reads `expected` if it comes next.
    #[inline(always)]
    pub(super) fn eat(&mut self, expected: &str) -> bool {
        self.peek();
        let found = self.rest().starts_with(expected.as_bytes());
        if found {
            self.offset += expected.len();
        }
        found
    }

    /// Reads a key and its colon.
    pub(super) fn key(&mut self) -> Result<Cow<'a, str>, Fault> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected("a key in double quotes"));
        }
        let key = self.string()?;
        if self.eat(":") {
            Ok(key)
        } else {
            Err(self.unexpected("a colon"))
        }
    }

    #[inline(always)]
    pub(super) fn token(&mut self) -> Result<Token<'a>, Fault> {
        let first = self.peek();
        let start = self.offset;
        let kind = match first {
            Some(b'"') => return Ok(Token::Plain(Kind::JsonString, self.string()?)),
            Some(b'0'..=b'9' | b'-') if self.number() => Kind::JsonNumber,
            Some(b't') if self.eat("true") => Kind::JsonBoolean,
            Some(b'f') if self.eat("false") => Kind::JsonBoolean,
            Some(b'n') if self.eat("null") => return Ok(Token::Null),
            Some(b'[') if self.eat("[") => return Ok(Token::List),
            Some(b'{') if self.eat("{") => return Ok(Token::Object),
            // Not JSON, but Python writes them.
            _ if self.eat("NaN") || self.eat("Infinity") || self.eat("-Infinity") => {
                Kind::JsonNumber
            }
            _ => return Err(self.unexpected("a value")),
        };
        Ok(Token::Plain(
            kind,
            Cow::Borrowed(&self.text[start..self.offset]),
        ))
    }

    /// The bytes from the start of the value just read, if the window has enough of them.
    #[inline(always)]
    pub(super) fn padded(&self, kind: Kind, text: &str) -> Option<&'a Padded> {
        let start = self.offset - text.len() - usize::from(kind == Kind::JsonString);
        self.text.as_bytes()[start..].first_chunk()
    }

    /// Checks a whole value, and returns it as it was written. `depth` brackets are open.
    pub(super) fn raw_value(&mut self, depth: usize) -> Result<&'a str, Fault> {
        self.peek();
        let start = self.offset;
        let token = self.token()?;
        self.skip_contents(&token, depth)?;
        Ok(&self.text[start..self.offset])
    }

    /// Checks the rest of the value that `token` started.
    pub(super) fn skip_contents(&mut self, token: &Token<'_>, depth: usize) -> Result<(), Fault> {
        let closing = match token {
            Token::List => b']',
            Token::Object => b'}',
            Token::Null | Token::Plain(..) => return Ok(()),
        };
        let depth = self.deeper(depth)?;
        let mut is_first = true;
        while self.next_item(closing, std::mem::take(&mut is_first))? {
            if closing == b'}' {
                self.key()?;
            }
            self.raw_value(depth)?;
        }
        Ok(())
    }

    pub(super) fn deeper(&self, depth: usize) -> Result<usize, Fault> {
        if depth < limits::NESTING {
            Ok(depth + 1)
        } else {
            Err(self.fault(Problem::TooDeep))
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        let start = self.offset;
        self.offset = input::find_in_string(self.text.as_bytes(), start + 1);
        if self.rest().first() != Some(&b'"') {
            return self.escaped_string(start).map(Cow::Owned);
        }
        self.offset += 1;
        Ok(Cow::Borrowed(&self.text[start + 1..self.offset - 1]))
    }

    fn escaped_string(&mut self, start: usize) -> Result<String, Fault> {
        while let [b'\\', b' '..=u8::MAX, ..] = self.rest() {
            self.offset = input::find_in_string(self.text.as_bytes(), self.offset + 2);
        }
        if self.rest().first() != Some(&b'"') {
            return Err(self.unexpected("a closing quote"));
        }
        self.offset += 1;
        let quoted = &self.text[start..self.offset];
        serde_json::from_str(quoted).map_err(|_| {
            let expected = "a string whose escapes are valid and spell whole characters";
            self.offset = start;
            self.fault(Problem::Syntax {
                expected,
                found: excerpt(quoted),
            })
        })
    }

    /// Reads a number, or nothing if what comes next is not one.
    #[inline]
    fn number(&mut self) -> bool {
        fn after_digits(bytes: &[u8]) -> Option<&[u8]> {
            let count = bytes
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            (count > 0).then(|| &bytes[count..])
        }
        #[inline(always)]
        fn after_number(bytes: &[u8]) -> Option<&[u8]> {
            let rest = match bytes.strip_prefix(b"-").unwrap_or(bytes) {
                [b'0', b'0'..=b'9', ..] => return None,
                digits => after_digits(digits)?,
            };
            let rest = match rest {
                [b'.', digits @ ..] => after_digits(digits)?,
                rest => rest,
            };
            match rest {
                [b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..] => {
                    after_digits(digits)
                }
                rest => Some(rest),
            }
        }
        after_number(self.rest())
            .inspect(|rest| self.offset = self.text.len() - rest.len())
            .is_some()
    }

    /// Skips white space, and shows the next byte.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.offset)? {
                next @ b'!'.. => return Some(next),
                b' ' | b'\t' => self.offset += 1,
                b'\n' | b'\r' => {
                    self.offset = input::after_line_end(self.text, self.offset);
                    self.line += 1;
                }
                next => return Some(next),
            }
        }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    #[cold]
    pub(super) fn unexpected(&self, expected: &'static str) -> Fault {
        let rest = &self.text[self.offset..];
        let start = &rest[..rest.floor_char_boundary(400)];
        let found = match (start.split(['\n', '\r']).next(), self.end) {
            (_, End::NotText(encoding)) if rest.is_empty() => {
                return self.fault(Problem::NotText(encoding));
            }
            _ if rest.is_empty() => "the end of the file".to_owned(),
            (Some("") | None, _) => "the end of the line".to_owned(),
            (Some(found), _) => excerpt(found),
        };
        self.fault(Problem::Syntax { expected, found })
    }
}
