//! Collects lists and objects. A record is the outermost object.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;

use super::column::Column;
use crate::parquet::infer::Reading;
use crate::parquet::schema::{Fields, Tree, Type};

pub(in crate::parquet) enum Builder {
    Column(Column),
    List(Box<List>),
    Object(Object),
}

pub(in crate::parquet) struct List {
    pub(in crate::parquet) elements: Builder,
    /// How many columns each element adds a value to.
    pub(in crate::parquet) columns: usize,
    lengths: Vec<usize>,
    validity: NullBufferBuilder,
}

pub(in crate::parquet) struct Object {
    members: Vec<Member>,
    positions: HashMap<String, usize>,
    validity: NullBufferBuilder,
    /// How many objects are complete.
    length: usize,
}

struct Member {
    name: String,
    /// Its name in the output.
    stored_name: String,
    /// The name as JSON spells it, with its colon.
    key: String,
    builder: Builder,
    /// Lags while objects leave the member out, so that a sparse record costs only what it holds.
    length: usize,
}

impl Builder {
    fn new(plan: &Tree<Reading>, stored: &Tree<Type>) -> Self {
        match (plan, stored) {
            (Tree::Leaf(reading), _) => Self::Column(Column::new(*reading)),
            (Tree::List(element), Tree::List(stored)) => Self::List(Box::new(List {
                elements: Self::new(element, stored),
                columns: element.leaves(),
                lengths: Vec::new(),
                validity: NullBufferBuilder::new(0),
            })),
            (Tree::Object(fields), Tree::Object(stored)) => {
                Self::Object(Object::new(fields, stored))
            }
            _ => unreachable!("a plan is stored in its own shape"),
        }
    }

    pub(in crate::parquet) fn push_nulls(&mut self, count: usize) {
        match self {
            Self::Column(column) => column.push_nulls(count),
            Self::List(list) => {
                list.lengths.resize(list.lengths.len() + count, 0);
                list.validity.append_n_nulls(count);
            }
            Self::Object(object) => {
                object.length += count;
                object.validity.append_n_nulls(count);
            }
        }
    }

    fn take(&mut self) -> ArrayRef {
        match self {
            Self::Column(column) => column.take(),
            Self::List(list) => {
                let elements = list.elements.take();
                // The name that the Parquet specification gives to a list's elements.
                let field = Arc::new(Field::new("element", elements.data_type().clone(), true));
                let offsets = OffsetBuffer::from_lengths(list.lengths.drain(..));
                Arc::new(ListArray::new(
                    field,
                    offsets,
                    elements,
                    list.validity.finish(),
                ))
            }
            Self::Object(object) => Arc::new(object.take()),
        }
    }
}

impl List {
    /// Makes a list of the last `length` elements.
    pub(in crate::parquet) fn close(&mut self, length: usize) {
        self.lengths.push(length);
        self.validity.append_non_null();
    }
}

impl Object {
    pub(super) fn new(plan: &Fields<Reading>, stored: &Fields<Type>) -> Self {
        let members = plan
            .iter()
            .zip(stored)
            .map(|((name, field), (stored_name, stored))| Member {
                stored_name: stored_name.clone(),
                name: name.clone(),
                key: format!("{}:", serde_json::Value::from(name.as_str())),
                builder: Builder::new(field, stored),
                length: 0,
            });
        Self {
            members: members.collect(),
            positions: plan.iter().map(|(name, _)| name.clone()).zip(0..).collect(),
            validity: NullBufferBuilder::new(0),
            length: 0,
        }
    }

    pub(in crate::parquet) fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub(in crate::parquet) fn name(&self, position: usize) -> &str {
        &self.members[position].name
    }

    #[inline]
    pub(in crate::parquet) fn key(&self, position: usize) -> Option<&str> {
        self.members.get(position).map(|member| member.key.as_str())
    }

    /// Where to push the one value of a member, or none if the open object already has it.
    #[inline]
    pub(in crate::parquet) fn member(&mut self, position: usize) -> Option<&mut Builder> {
        let member = &mut self.members[position];
        if member.length != self.length {
            member
                .builder
                .push_nulls(self.length.checked_sub(member.length)?);
        }
        member.length = self.length + 1;
        Some(&mut member.builder)
    }

    /// Completes the open object. The members that it left out are null.
    #[inline]
    pub(in crate::parquet) fn close(&mut self) {
        self.length += 1;
        self.validity.append_non_null();
    }

    pub(super) fn take(&mut self) -> StructArray {
        let length = std::mem::take(&mut self.length);
        let members = self.members.iter_mut().map(|member| {
            let missing = length - std::mem::take(&mut member.length);
            if missing > 0 {
                member.builder.push_nulls(missing);
            }
            let values = member.builder.take();
            (
                Field::new(&member.stored_name, values.data_type().clone(), true),
                values,
            )
        });
        let (fields, values): (Vec<_>, _) = members.unzip();
        StructArray::new(fields.into(), values, self.validity.finish())
    }
}
