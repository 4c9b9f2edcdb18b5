//! Why one item was not saved.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// Why one item was not saved. Any error or string converts into it, so `?` works in a stage.
#[derive(Clone, Debug)]
pub struct Failure {
    kind: Kind,
    text: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Failed,
    Skipped,
}

impl Failure {
    /// Ends an item that needs no work. Its message is acknowledged.
    pub fn skip(reason: impl Into<Arc<str>>) -> Self {
        Self {
            kind: Kind::Skipped,
            text: reason.into(),
        }
    }

    /// Whether this came from [`Failure::skip`].
    pub fn is_skip(&self) -> bool {
        self.kind == Kind::Skipped
    }

    /// Says what was being done, as in `loading a.csv: not found`. A skip keeps its reason as it is.
    #[must_use]
    pub fn during(self, step: impl fmt::Display) -> Self {
        match self.kind {
            Kind::Skipped => self,
            Kind::Failed => Self {
                text: format!("{step}: {}", self.text).into(),
                ..self
            },
        }
    }

    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Self::from(text.unwrap_or("no message")).during("panicked")
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            // Many errors print their cause as well as returning it.
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self {
            kind: Kind::Failed,
            text: text.into(),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
