//! Reads JSON Lines.

mod append;
mod cursor;
mod survey;

pub(super) use append::append;
pub(super) use survey::Surveyor;
