use std::time::Duration;

/// What was measured over one stretch of time.
///
/// A figure that is left out, negative or not finite is unknown. It is never taken for zero.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Interval {
    pub(crate) length: Duration,
    pub(crate) empty_receives: Option<f64>,
    pub(crate) workers: Option<f64>,
    pub(crate) waiting: Option<f64>,
}

impl Interval {
    /// An interval of this length, about which nothing is known yet.
    pub const fn new(length: Duration) -> Self {
        Self {
            length,
            empty_receives: None,
            workers: None,
            waiting: None,
        }
    }

    /// Sets the sum of SQS's `NumberOfEmptyReceives`.
    #[must_use]
    pub fn empty_receives(self, sum: impl Into<Option<f64>>) -> Self {
        Self {
            empty_receives: measured(sum.into()),
            ..self
        }
    }

    /// Sets the mean number of workers in service. Leave out paused ones, which don't poll.
    #[must_use]
    pub fn workers(self, mean: impl Into<Option<f64>>) -> Self {
        Self {
            workers: measured(mean.into()),
            ..self
        }
    }

    /// Sets the number of messages waiting, which matters only when there are no workers.
    #[must_use]
    pub fn waiting(self, messages: impl Into<Option<f64>>) -> Self {
        Self {
            waiting: measured(messages.into()),
            ..self
        }
    }

    /// Empty receives per worker and second.
    pub(crate) fn polls_per_second(&self) -> Option<f64> {
        let worker_seconds = self.workers? * self.length.as_secs_f64();
        measured(Some(self.empty_receives? / worker_seconds))
    }
}

fn measured(figure: Option<f64>) -> Option<f64> {
    figure.filter(|value| value.is_finite() && *value >= 0.0)
}
