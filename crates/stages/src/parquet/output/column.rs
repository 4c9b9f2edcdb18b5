//! Collects the values of one column, refusing any that its type would change.

use std::sync::Arc;

use arrow_array::builder::{
    BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder, StringBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, Int64Array};

use crate::parquet::infer::Reading;
use crate::parquet::schema::{Type, Unit, Zone};
use crate::parquet::value::{self, Moment, Notation, Number};

pub(in crate::parquet) struct Column {
    pub(in crate::parquet) reading: Reading,
    values: Values,
}

enum Values {
    Boolean(BooleanBuilder),
    Int64(Int64Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder, u8, u8),
    Date(Date32Builder),
    Timestamp(Int64Builder, Unit, Zone),
    Text(StringBuilder),
}

impl Column {
    pub(super) fn new(reading: Reading) -> Self {
        // The default capacities would add up to a lot in a table of thousands of columns.
        Self::with_capacity(reading, 0, 0)
    }

    fn with_capacity(reading: Reading, length: usize, text_bytes: usize) -> Self {
        let values = match reading.stored_as {
            Type::Boolean => Values::Boolean(BooleanBuilder::with_capacity(length)),
            Type::Int64 => Values::Int64(Int64Builder::with_capacity(length)),
            Type::Float64 => Values::Float64(Float64Builder::with_capacity(length)),
            Type::Decimal { precision, scale } => {
                let builder = Decimal128Builder::with_capacity(length)
                    .with_precision_and_scale(precision, scale as i8);
                Values::Decimal(
                    builder.expect("a schema holds only valid decimals"),
                    precision,
                    scale,
                )
            }
            Type::Date => Values::Date(Date32Builder::with_capacity(length)),
            Type::Timestamp(unit, zone) => {
                Values::Timestamp(Int64Builder::with_capacity(length), unit, zone)
            }
            Type::Text | Type::Json => {
                Values::Text(StringBuilder::with_capacity(length, text_bytes))
            }
        };
        Self { reading, values }
    }

    /// Adds the value that `text` spells, or nothing if it does not fit exactly.
    #[inline]
    pub(in crate::parquet) fn push(&mut self, text: &str) -> Option<()> {
        let notation = self.reading.notation;
        match &mut self.values {
            Values::Text(_) if self.reading.is_vacant => return None,
            Values::Text(values) => values.append_value(text),
            Values::Boolean(values) => values.append_value(value::boolean(text)?),
            Values::Int64(values) => {
                values
                    .append_value(value::short_integer(text).or_else(|| integer(text, notation))?);
            }
            Values::Float64(values) => values.append_value(float(text, notation)?),
            Values::Decimal(values, precision, scale) => {
                values.append_value(Number::parse(text, notation)?.to_decimal(*precision, *scale)?);
            }
            Values::Date(values) => {
                values.append_value(Moment::parse(text, notation.date_order)?.to_days()?)
            }
            Values::Timestamp(values, unit, zone) => {
                let moment = Moment::parse(text, notation.date_order)?;
                let moment = if notation.declared {
                    moment.or_midnight()
                } else {
                    moment
                };
                values.append_value(moment.to_timestamp(*unit, *zone)?);
            }
        }
        Some(())
    }

    /// Adds a field that is text in a column of text, and null in any other: `""`, for one.
    pub(in crate::parquet) fn push_blank(&mut self, text: &str) {
        match &mut self.values {
            Values::Text(values) => values.append_value(text),
            _ => self.push_nulls(1),
        }
    }

    #[inline]
    pub(in crate::parquet) fn push_nulls(&mut self, count: usize) {
        match &mut self.values {
            Values::Boolean(values) => values.append_nulls(count),
            Values::Int64(values) | Values::Timestamp(values, ..) => values.append_nulls(count),
            Values::Float64(values) => values.append_nulls(count),
            Values::Decimal(values, ..) => values.append_nulls(count),
            Values::Date(values) => values.append_nulls(count),
            Values::Text(values) => values.append_nulls(count),
        }
    }

    /// Takes the values, leaving room for about as many again.
    pub(super) fn take(&mut self) -> ArrayRef {
        let values = self.finish();
        let text_bytes = values
            .as_string_opt::<i32>()
            .map_or(0, |texts| texts.values().len());
        *self = Self::with_capacity(self.reading, values.len(), text_bytes + text_bytes / 8);
        values
    }

    fn finish(&mut self) -> ArrayRef {
        match &mut self.values {
            Values::Boolean(values) => Arc::new(values.finish()),
            Values::Int64(values) => Arc::new(values.finish()),
            Values::Float64(values) => Arc::new(values.finish()),
            Values::Decimal(values, ..) => Arc::new(values.finish()),
            Values::Date(values) => Arc::new(values.finish()),
            Values::Timestamp(values, unit, zone) => timestamps(&values.finish(), *unit, *zone),
            Values::Text(values) => Arc::new(values.finish()),
        }
    }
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
fn float(text: &str, notation: Notation) -> Option<f64> {
    let Some(number) = Number::parse(text, notation) else {
        return value::non_finite(text);
    };
    number.to_float().or_else(|| {
        notation
            .declared
            .then(|| number.to_float_printed_in_full())?
    })
}

fn timestamps(ticks: &Int64Array, unit: Unit, zone: Zone) -> ArrayRef {
    let zone = (zone == Zone::Utc).then_some("UTC");
    match unit {
        Unit::Micros => Arc::new(
            ticks
                .reinterpret_cast::<TimestampMicrosecondType>()
                .with_timezone_opt(zone),
        ),
        Unit::Nanos => Arc::new(
            ticks
                .reinterpret_cast::<TimestampNanosecondType>()
                .with_timezone_opt(zone),
        ),
    }
}
