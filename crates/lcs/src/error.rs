//! Why a run could not start.

use std::io;
use std::path::PathBuf;

use crate::Failure;

/// Why a run could not start. What goes wrong with one item is a [`Failure`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("{setting} must be {expected}")]
    Setting {
        /// Which one.
        setting: &'static str,
        /// What it accepts.
        expected: &'static str,
    },
    /// A folder, prefix or queue cannot be used.
    #[error("cannot use {place}: {why}")]
    Unusable {
        /// Its path or URL.
        place: String,
        /// The cause.
        why: Failure,
    },
    /// Another process writes the status file.
    #[error("another worker already reports in {}: give each worker its own PENSTOCK_DIR", .0.display())]
    SecondWorker(PathBuf),
    /// The operating system refused a thread or a signal handler.
    #[error("cannot start the engine")]
    Start(#[source] io::Error),
    /// The Lambda runtime API failed.
    #[error("the Lambda runtime failed: {0}")]
    Lambda(Failure),
}

impl Error {
    pub(crate) fn unusable(place: impl ToString, why: impl Into<Failure>) -> Self {
        Self::Unusable {
            place: place.to_string(),
            why: why.into(),
        }
    }
}
