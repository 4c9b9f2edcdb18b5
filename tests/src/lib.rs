//! The built binaries, tested end to end.
