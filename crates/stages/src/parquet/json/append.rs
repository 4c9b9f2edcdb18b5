//! Reads JSON records into typed columns.

use std::io::Write;

use super::cursor::{Cursor, Token};
use crate::parquet::error::{Error, Fault, Problem, excerpt};
use crate::parquet::infer::Kind;
use crate::parquet::input::{Position, Window};
use crate::parquet::limits;
use crate::parquet::output::{Builder, Column, List, Object, Writer};
use crate::parquet::schema::Type;
use crate::parquet::value::Advice;

/// Writes every record in the window.
pub(in crate::parquet) fn append(
    window: Window<'_>,
    writer: &mut Writer<'_, impl Write + Send>,
) -> Result<Position, Error> {
    let mut reader = Reader {
        cursor: Cursor::new(window),
        listed: 0,
    };
    while reader.cursor.next_record()? {
        let start = reader.cursor.position().offset;
        reader.object(&mut writer.records, 1)?;
        let bytes = reader.cursor.position().offset - start;
        writer.count_record(bytes, std::mem::take(&mut reader.listed))?;
    }
    Ok(reader.cursor.position())
}

/// It recurses no deeper than the plan nests, which is within the limit.
struct Reader<'a> {
    cursor: Cursor<'a>,
    /// How many values the lists of this record have added.
    listed: usize,
}

impl Reader<'_> {
    fn object(&mut self, object: &mut Object, depth: usize) -> Result<(), Fault> {
        let mut next = 0;
        while self.cursor.next_item(b'}', next == 0)? {
            // Keys nearly always come in the same order, and comparing is cheaper than parsing.
            let position = match object.key(next) {
                Some(key) if self.cursor.eat(key) => next,
                _ => self.look_up_key(object)?,
            };
            match object.member(position) {
                Some(builder) => self.value(builder, depth),
                None => Err(self.cursor.fault(Problem::DuplicateKey)),
            }
            .map_err(|fault| fault.within(object.name(position)))?;
            next = position + 1;
        }
        object.close();
        Ok(())
    }

    fn look_up_key(&mut self, object: &Object) -> Result<usize, Fault> {
        let key = self.cursor.key()?;
        object
            .position(&key)
            .ok_or_else(|| self.cursor.fault(Problem::NotInSchema).within(&key))
    }

    fn list(&mut self, list: &mut List, depth: usize) -> Result<(), Fault> {
        let mut length = 0;
        while self.cursor.next_item(b']', length == 0)? {
            self.listed += list.columns;
            if self.listed > limits::RECORD_VALUES {
                return Err(self.cursor.fault(Problem::TooManyValues));
            }
            self.value(&mut list.elements, depth)?;
            length += 1;
        }
        list.close(length);
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, builder: &mut Builder, depth: usize) -> Result<(), Fault> {
        if let Builder::Column(column) = builder
            && column.reading.stored_as == Type::Json
        {
            return self.raw_value(column, depth);
        }
        let token = self.cursor.token()?;
        match (&token, &mut *builder) {
            (Token::Plain(kind, text), Builder::Column(column))
                if may_hold(column.reading.stored_as, *kind) =>
            {
                column
                    .push(text)
                    .ok_or_else(|| self.misfit(&token, builder))
            }
            (Token::Null, builder) => {
                builder.push_nulls(1);
                Ok(())
            }
            (Token::List, Builder::List(list)) => self.list(list, depth + 1),
            (Token::Object, Builder::Object(object)) => self.object(object, depth + 1),
            _ => Err(self.misfit(&token, builder)),
        }
    }

    fn raw_value(&mut self, column: &mut Column, depth: usize) -> Result<(), Fault> {
        match self.cursor.raw_value(depth)? {
            "null" => column.push_nulls(1),
            raw => column.push(raw).expect("a column of JSON holds any text"),
        }
        Ok(())
    }

    #[cold]
    fn misfit(&self, token: &Token<'_>, builder: &Builder) -> Fault {
        let value = match token {
            Token::Plain(Kind::JsonString, text) => format!("the string {}", excerpt(text)),
            Token::Plain(_, text) => excerpt(text).replace('"', ""),
            Token::Null => "null".to_owned(),
            Token::List => "a list".to_owned(),
            Token::Object => "an object".to_owned(),
        };
        let (expected, advice) = match (builder, token) {
            (Builder::Column(Column { reading, .. }), Token::Plain(_, text)) => (
                reading.stored_as.to_string(),
                Advice::for_date(text, reading.notation),
            ),
            (Builder::Column(column), _) => (column.reading.stored_as.to_string(), None),
            (Builder::List(_), _) => ("a list".to_owned(), None),
            (Builder::Object(_), _) => ("an object".to_owned(), None),
        };
        self.cursor.fault(Problem::Misfit {
            value,
            expected,
            advice,
        })
    }
}

/// A string is never a number or a boolean, whatever it spells.
#[inline]
fn may_hold(column: Type, kind: Kind) -> bool {
    kind != Kind::JsonString || matches!(column, Type::Text | Type::Date | Type::Timestamp(..))
}
