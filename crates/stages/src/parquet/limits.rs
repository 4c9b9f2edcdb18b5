//! What one file may ask of the converter. The limit on expanded size is a setting.

/// The most columns, counting every field of nested objects. A spreadsheet holds as many.
pub(super) const COLUMNS: usize = 16_384;

/// The most levels of objects and lists, the record itself included.
pub(super) const NESTING: usize = 32;
