//! A moving average that also knows how much its samples scatter.

/// About this many recent samples make up an average.
const MEMORY: u32 = 20;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Average {
    samples: u32,
    mean: f64,
    deviation: f64,
}

impl Average {
    pub(crate) fn add(&mut self, sample: f64) {
        if self.samples == 0 {
            self.mean = sample;
        }
        self.samples = (self.samples + 1).min(MEMORY);
        let (error, weight) = (sample - self.mean, f64::from(self.samples));
        self.mean += error / weight;
        self.deviation += (error.abs() - self.deviation) / weight;
    }

    pub(crate) fn known(&self) -> Option<f64> {
        (self.samples > 0).then_some(self.mean)
    }

    /// Zero before the first sample.
    pub(crate) fn mean(&self) -> f64 {
        self.mean
    }

    /// A value that few samples exceed. It leaps when they change, well before the mean has moved.
    pub(crate) fn high(&self) -> f64 {
        self.mean + 2.0 * self.deviation
    }
}
