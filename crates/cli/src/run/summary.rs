//! What a run over a folder or a prefix came to.

use std::fmt;

use penstock_lcs::{Figures, LoopFigures};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Unsaved {
    pub(super) name: String,
    pub(super) why: String,
}

#[derive(Debug)]
pub(super) struct Summary {
    figures: Figures,
    skips: Vec<Unsaved>,
    failures: Vec<Unsaved>,
    was_stopped: bool,
}

impl Summary {
    /// Each of `unsaved` comes with whether it was a skip.
    pub(super) fn new(
        figures: Figures,
        unsaved: impl Iterator<Item = (bool, Unsaved)>,
        was_stopped: bool,
    ) -> Self {
        let (mut skips, mut failures) = (Vec::new(), Vec::new());
        for (is_skip, unsaved) in unsaved {
            if is_skip { &mut skips } else { &mut failures }.push(unsaved);
        }
        skips.sort();
        failures.sort();
        Self {
            figures,
            skips,
            failures,
            was_stopped,
        }
    }

    pub(super) fn is_success(&self) -> bool {
        self.failures.is_empty() && !self.was_stopped
    }

    pub(super) fn to_json(&self) -> Value {
        let figures = &self.figures;
        let of_loop = |figures: LoopFigures| {
            json!({
                "items": figures.items,
                "seconds": figures.time.as_secs_f64(),
                "cpu_seconds": figures.cpu.as_secs_f64(),
                "peak_depth": figures.peak_depth,
            })
        };
        json!({
            "version": 1,
            "saved": figures.saved,
            "skipped": figures.skipped,
            "failed": figures.failed,
            "stopped": self.was_stopped,
            "skips": self.skips,
            "failures": self.failures,
            "seconds": figures.elapsed.as_secs_f64(),
            "cpu_percent": figures.cpu_share * 100.0,
            "peak_bytes": figures.peak_bytes,
            "limited_by": figures.limit(),
            "loops": {
                "load": of_loop(figures.load),
                "wait": of_loop(figures.wait),
                "compute": of_loop(figures.compute),
                "save": of_loop(figures.save),
            },
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Figures {
            saved,
            skipped,
            failed,
            elapsed,
            ..
        } = self.figures;
        if saved > 0 {
            writeln!(f, "{}\n", self.figures)?;
        }
        for (verb, unsaved) in [("skipped", &self.skips), ("failed", &self.failures)] {
            for Unsaved { name, why } in unsaved {
                writeln!(f, "{verb} {}: {}", on_one_line(name), on_one_line(why))?;
            }
        }
        write!(
            f,
            "{saved} saved, {skipped} skipped, {failed} failed in {elapsed:.1?}"
        )?;
        if self.was_stopped {
            write!(
                f,
                "\nStopped early. Run it again with --skip-existing to do the rest."
            )?;
        }
        Ok(())
    }
}

/// A file's name or a command's output must not be able to steer the terminal.
pub(crate) fn on_one_line(text: &str) -> String {
    let shown = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(shown).collect()
}
