//! Collects the values of one column, refusing any that its type would change.

use super::physical::Physical;
use crate::infer::{Reading, Takes};
use crate::schema::{Type, Unit};
use crate::value::quick::{self, Padded};
use crate::value::{self, DateFormats, Fractions, Notation, Number};

/// Where a value stands among lists and nulls, as Parquet records it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Levels {
    /// How many lists deep is the one that this value continues. Zero starts a record.
    pub(crate) repetition: u8,
    /// How many of the fields and lists around it, itself included, are there.
    pub(crate) definition: u8,
}

/// One column's part of a batch, which becomes a page.
#[derive(Clone)]
pub(super) struct Leaf {
    pub(super) physical: Physical,
    pub(super) deepest: Levels,
    /// In plain encoding, without the nulls.
    pub(super) values: Vec<u8>,
    pub(super) definitions: Vec<u8>,
    /// Empty outside lists.
    pub(super) repetitions: Vec<u8>,
}

impl Leaf {
    /// How many values it has, without the nulls.
    pub(super) fn count(&self) -> usize {
        memchr::memchr_iter(self.deepest.definition, &self.definitions).count()
    }
}

/// Quicker ways to add the commonest values: short texts and plain numbers.
#[derive(Clone, Copy)]
pub(crate) enum Shortcut {
    Text,
    Integer,
    Float,
}

#[derive(Clone)]
pub(crate) struct Column {
    pub(crate) reading: Reading,
    pub(super) leaf: Leaf,
    pub(super) fractions: Fractions,
    pub(super) date_formats: DateFormats,
    /// An earlier pass has written it, so it takes any value and keeps none.
    pub(crate) is_skipped: bool,
    /// How long the leaf's values and levels were after the last finished record.
    finished: (usize, usize),
}

impl Column {
    pub(super) fn new(reading: Reading, deepest: Levels) -> Self {
        let leaf = Leaf {
            physical: Physical::of(reading.stored_as),
            deepest,
            values: Vec::new(),
            definitions: Vec::new(),
            repetitions: Vec::new(),
        };
        Self {
            reading,
            leaf,
            fractions: Fractions::default(),
            date_formats: DateFormats::default(),
            is_skipped: false,
            finished: (0, 0),
        }
    }

    /// Reads later values in another way. Unless it returns true, its earlier ones would have been
    /// stored differently, and are now nulls.
    pub(super) fn retype(&mut self, reading: Reading) -> bool {
        let old = std::mem::replace(&mut self.reading, reading);
        let is_same = old == reading || [old.stored_as, reading.stored_as] == [Type::Text; 2];
        if !is_same {
            self.leaf.physical = Physical::of(reading.stored_as);
            self.finished.0 = 0;
            if !std::mem::take(&mut self.leaf.values).is_empty() {
                self.leaf.definitions.fill(0);
            }
        }
        is_same
    }

    /// Adds the value that `text` spells, or nothing if it does not fit exactly.
    #[inline(always)]
    pub(crate) fn push(&mut self, text: &str, repetition: u8) -> Option<()> {
        let notation = &self.reading.notation;
        let values = &mut self.leaf.values;
        match self.reading.stored_as {
            _ if self.is_skipped => return Some(()),
            Type::Text if self.reading.takes != Takes::Values => return None,
            Type::Text | Type::Json => push_text(text, values),
            Type::Boolean => values.push(
                value::boolean(text, notation.declared || notation.has_letter_booleans)?.into(),
            ),
            Type::Int64 => {
                let integer = value::short_integer(text).or_else(|| integer(text, *notation))?;
                values.extend(integer.to_le_bytes());
            }
            Type::Float64 => {
                let float = float(text, *notation, &mut self.fractions)?;
                values.extend(float.to_le_bytes());
            }
            Type::Decimal { precision, scale } => {
                let digits = Number::parse(text, *notation)?.to_decimal(precision, scale)?;
                match self.leaf.physical {
                    Physical::Fixed(width) => {
                        values.extend(&digits.to_be_bytes()[16 - usize::from(width)..])
                    }
                    Physical::Int32 => values.extend((digits as i32).to_le_bytes()),
                    _ => values.extend((digits as i64).to_le_bytes()),
                }
            }
            Type::Date => {
                let days = self
                    .date_formats
                    .parse(text, notation.date_order)?
                    .to_days()?;
                values.extend(days.to_le_bytes());
            }
            Type::Timestamp(unit, zone) => {
                let mut moment = self.date_formats.parse(text, notation.date_order)?;
                if notation.declared {
                    moment = moment.or_midnight();
                }
                if notation.rounds_nanos && unit == Unit::Micros {
                    moment = moment.rounded_to_micros();
                }
                values.extend(moment.to_timestamp(unit, zone)?.to_le_bytes());
            }
        }
        self.push_present(repetition);
        Some(())
    }

    /// The shortcut for [`Column::push`] that suits it, if one does.
    #[inline]
    pub(crate) fn shortcut(&self) -> Option<Shortcut> {
        match self.reading.stored_as {
            _ if self.is_skipped => None,
            Type::Text if self.reading.takes == Takes::Values => Some(Shortcut::Text),
            Type::Int64 => Some(Shortcut::Integer),
            Type::Float64 => Some(Shortcut::Float),
            _ => None,
        }
    }

    /// Adds a value through its own shortcut, or nothing.
    #[inline(always)]
    pub(crate) fn push_quickly(
        &mut self,
        shortcut: Shortcut,
        field: &Padded,
        length: usize,
        repetition: u8,
    ) -> Option<()> {
        let values = &mut self.leaf.values;
        match shortcut {
            Shortcut::Text => {
                // Copying too much and cutting it off spares a call, and its branches.
                let excess = field.len().checked_sub(length)?;
                values.extend((length as u32).to_le_bytes());
                values.extend(*field);
                values.truncate(values.len() - excess);
            }
            Shortcut::Integer => values.extend(quick::integer(field, length)?.to_le_bytes()),
            Shortcut::Float => {
                let (float, decimals) =
                    quick::float(field, length, self.reading.notation.decimal_mark)?;
                if self.reading.notation.refuses_whole && decimals == 0 {
                    return None;
                }
                self.fractions.observe(decimals, field.get(..length)?);
                values.extend(float.to_le_bytes());
            }
        }
        self.push_present(repetition);
        Some(())
    }

    /// Adds a field that is text in a column of text, and null in any other: `""`, for one.
    pub(crate) fn push_blank(&mut self, text: &str) {
        if self.leaf.physical == Physical::Bytes {
            push_text(text, &mut self.leaf.values);
            self.push_present(0);
        } else {
            self.push_null(Levels::default());
        }
    }

    /// Adds a null, or stands for an enclosing null or empty list, as `levels` say.
    #[inline(always)]
    pub(crate) fn push_null(&mut self, levels: Levels) {
        self.leaf.definitions.push(levels.definition);
        if self.leaf.deepest.repetition > 0 {
            self.leaf.repetitions.push(levels.repetition);
        }
    }

    #[inline(always)]
    fn push_present(&mut self, repetition: u8) {
        let mut levels = self.leaf.deepest;
        levels.repetition = repetition;
        self.push_null(levels);
    }

    #[inline]
    pub(super) fn finish_records(&mut self) {
        self.finished = (self.leaf.values.len(), self.leaf.definitions.len());
    }

    /// Takes back all that it was given since then.
    pub(super) fn abandon_records(&mut self) {
        let (values, levels) = self.finished;
        self.leaf.values.truncate(values);
        self.leaf.definitions.truncate(levels);
        self.leaf.repetitions.truncate(levels);
    }

    /// Keeps about as much room as this batch needed. Otherwise every column would come to hold
    /// as much as the longest record.
    pub(super) fn clear(&mut self) {
        let leaf = &mut self.leaf;
        for buffer in [
            &mut leaf.values,
            &mut leaf.definitions,
            &mut leaf.repetitions,
        ] {
            buffer.shrink_to(buffer.len() * 4);
            buffer.clear();
        }
        (self.finished, self.fractions) = Default::default();
    }
}

#[inline(always)]
fn push_text(text: &str, values: &mut Vec<u8>) {
    values.extend((text.len() as u32).to_le_bytes());
    values.extend_from_slice(text.as_bytes());
}

fn integer(text: &str, notation: Notation) -> Option<i64> {
    let number = Number::parse(text, notation)?;
    if notation.declared {
        number.to_whole()
    } else {
        number.to_integer()
    }
}

#[inline(always)]
fn float(text: &str, notation: Notation, fractions: &mut Fractions) -> Option<f64> {
    let Some(number) = Number::parse(text, notation) else {
        return value::non_finite(text);
    };
    if notation.refuses_whole && number.decimals == 0 {
        return None;
    }
    fractions.observe(number.decimals, text.as_bytes());
    number.to_float().or_else(|| {
        notation
            .declared
            .then(|| number.to_float_printed_in_full())?
    })
}
