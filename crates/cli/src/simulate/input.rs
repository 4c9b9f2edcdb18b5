//! The history to replay, and what there is to say about it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use fleet::Time;
use indicatif::HumanCount;
use simulator::replay::Waits;
use simulator::trace::{DAY, HOUR, History, MINUTE, Second, Trace, Workload};

use super::switch::spoken;

pub(super) struct Input {
    pub(super) name: String,
    pub(super) trace: Trace,
    pub(super) began: Option<Time>,
    /// Where the tasks came from.
    pub(super) source: String,
    /// Says how many rows were left out, if any were.
    pub(super) left_out: Option<String>,
    /// What else the file says of itself.
    pub(super) remarks: Vec<String>,
}

impl Input {
    pub(super) fn read(path: Option<&Path>, queues: &[String]) -> Result<Self> {
        let Some(path) = path else {
            let Workload { name, about, .. } = Workload::BUILT_IN;
            return Ok(Self {
                name: format!("{name} (built in)"),
                trace: Workload::BUILT_IN.generate(0),
                began: None,
                source: format!("It is generated: {about}"),
                left_out: None,
                remarks: Vec::new(),
            });
        };
        let (name, history) = if path == Path::new("-") {
            let history = History::of_queues(io::stdin(), queues);
            (
                "standard input".into(),
                history.context("cannot read standard input")?,
            )
        } else {
            let file = File::open(path).map_err(Into::into);
            let history = file.and_then(|file| History::of_queues(file, queues));
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into();
            (
                name,
                history.with_context(|| format!("cannot read {}", path.display()))?,
            )
        };
        Ok(Self::of(name, history, queues))
    }

    fn of(name: String, mut history: History, queues: &[String]) -> Self {
        let mut remarks = Vec::new();
        if queues.is_empty() && history.queues.len() > 1 {
            remarks.push(format!(
                "One fleet serves all of its queues here, {:?}: --queue picks among them.",
                history.queues
            ));
        }
        if let Some(Waits { mean_s, p95_s }) = Waits::of(&mut history.recorded_waits) {
            remarks.push(format!(
                "As recorded, 95% of tasks started within {}, and the mean wait was {} (of {} that say).",
                spoken(p95_s),
                spoken(mean_s.round() as Second),
                HumanCount(history.recorded_waits.len() as u64),
            ));
        }
        let never_ran = HumanCount(history.never_ran as u64);
        Self {
            name,
            trace: history.trace,
            began: history.began,
            source: format!("Columns: {}", history.columns),
            left_out: (never_ran.0 > 0).then(|| format!("Rows left out, with no arrival or no duration, as for a task that never ran: {never_ran}.")),
            remarks,
        }
    }

    /// How many tasks there are, and when.
    pub(super) fn extent(&self) -> String {
        let tasks = self.trace.tasks();
        let span = tasks
            .iter()
            .map(|task| task.arrival + task.duration)
            .max()
            .unwrap_or(0);
        let dates = self.began.map_or(String::new(), |began| {
            format!(
                ", from {} to {} UTC",
                minute(began),
                minute(began + Duration::from_secs(span.into()))
            )
        });
        format!(
            "{} tasks over {}{dates}",
            HumanCount(tasks.len() as u64),
            in_words(span)
        )
    }
}

fn minute(time: Time) -> String {
    // No later time can be formatted: the end of the year 9999.
    let time = UNIX_EPOCH + Duration::from_secs(time.unix().min(253_402_300_799));
    let text = humantime::format_rfc3339_seconds(time).to_string();
    text[.."2026-01-31T14:05".len()].replace('T', " ")
}

fn in_words(span: Second) -> String {
    let units = [(DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")];
    match units.into_iter().find(|(unit, _)| span >= 2 * unit) {
        Some((unit, name)) => format!("{:.1} {name}", f64::from(span) / f64::from(unit)),
        None => format!("{span} s"),
    }
}
