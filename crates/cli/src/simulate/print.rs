//! The results of `penstock simulate`, as text and as JSON.

use std::io::{self, Write};

use fleet::FORMAT_VERSION;
use serde::Serialize;
use simulator::replay::{Policy, Scenario, Summary};

use super::input::Input;

pub(super) fn json(
    out: &mut impl Write,
    summaries: &[Summary],
    hourly: Option<f64>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        version: u32,
        #[serde(flatten)]
        summary: &'a Summary,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost_usd: Option<f64>,
    }
    let row = |summary| Row {
        version: FORMAT_VERSION,
        summary,
        cost_usd: hourly.map(|hourly| hourly * summary.paid_hours),
    };
    serde_json::to_writer_pretty(&mut *out, &summaries.iter().map(row).collect::<Vec<_>>())?;
    writeln!(out)
}

pub(super) fn heading(
    out: &mut impl Write,
    answer: &[String],
    input: &Input,
    scenario: &Scenario,
) -> io::Result<()> {
    if !answer.is_empty() {
        // One sentence to a line.
        writeln!(out, "{}\n", answer.join("\n").replace(". ", ".\n"))?;
    }
    writeln!(out, "{}: {}\n{}", input.name, input.extent(), input.source)?;
    for remark in input.left_out.iter().chain(&input.remarks) {
        writeln!(out, "{remark}")?;
    }
    let Scenario {
        slots,
        min,
        max,
        boot,
        wait_price,
        worker_kind,
        ..
    } = scenario;
    writeln!(
        out,
        "Fleet: {min} to {max} {} workers; slots {slots}, boot {boot} s, price of waiting {wait_price}\n",
        worker_kind.name(),
    )
}

pub(super) fn table(
    out: &mut impl Write,
    summaries: &[Summary],
    hourly: Option<f64>,
) -> io::Result<()> {
    let column = |title: &str, cell: &dyn Fn(&Summary) -> String| {
        let cells: Vec<_> = [title.to_owned()]
            .into_iter()
            .chain(summaries.iter().map(cell))
            .collect();
        (cells.iter().map(String::len).max().unwrap_or(0), cells)
    };
    let (name_width, names) = column("policy", &|s| s.policy.clone());
    let mut columns = vec![column("paid hours", &|s| format!("{:.1}", s.paid_hours))];
    columns
        .extend(hourly.map(|hourly| column("cost", &|s| format!("${:.2}", s.paid_hours * hourly))));
    columns.extend([
        column("mean wait", &|s| format!("{:.0} s", s.mean_wait_s)),
        column("p95 wait", &|s| format!("{} s", s.p95_wait_s)),
        column("killed", &|s| s.killed.to_string()),
        column("score", &|s| format!("{:.1}", s.score)),
    ]);
    for (row, name) in names.iter().enumerate() {
        write!(out, "{name:name_width$}")?;
        for (width, cells) in &columns {
            write!(out, "   {:>width$}", cells[row])?;
        }
        writeln!(out)?;
    }
    Ok(())
}

pub(super) fn notes(
    out: &mut impl Write,
    summaries: &[Summary],
    hourly: Option<f64>,
    written: &[String],
) -> io::Result<()> {
    writeln!(out)?;
    let is_penstock = |summary: &&Summary| summary.policy == Policy::Penstock.name();
    let peers = summaries.iter().filter(|summary| !is_penstock(summary));
    if let Some(own) = summaries.iter().find(is_penstock)
        && let Some(peer) = peers.min_by(|a, b| a.score.total_cmp(&b.score))
    {
        let (hours, wait) = (
            own.paid_hours - peer.paid_hours,
            own.mean_wait_s - peer.mean_wait_s,
        );
        let way = |difference: f64, less, more| if difference <= 0.0 { less } else { more };
        let bill = match hourly {
            Some(hourly) => format!("${:.2}", hours.abs() * hourly),
            None => format!("{:.1} hours", hours.abs()),
        };
        writeln!(
            out,
            "Against {}, the other policy with the best score, penstock pays {bill} {}, and tasks wait {:.0} s {}.",
            peer.policy,
            way(hours, "less", "more"),
            wait.abs(),
            way(wait, "less", "longer"),
        )?;
    }
    for Summary { policy, killed, .. } in summaries.iter().filter(|summary| summary.killed > 0) {
        writeln!(
            out,
            "{policy} fails this run, whatever its score: it killed {killed}."
        )?;
    }
    writeln!(
        out,
        "Score = paid hours beyond the {:.1} that the work needs + price × hours waited ÷ slots. Lower is better.\n\
         This is a simulation, and each peer is a product's published rule, not the product.",
        summaries[0].floor_hours
    )?;
    written.iter().try_for_each(|line| writeln!(out, "{line}"))
}
