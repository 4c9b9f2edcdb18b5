//! What `status --since` and `report` share: reading a fleet's history.

use std::time::{Duration, SystemTime};

use fleet::ports::CallError;
use fleet::{Decision, Record, Time};
use fleet_aws::Aws;

const EXAMPLES: &str = "give a time such as 90m, 12h or 7d";

/// Parses how far back to look.
pub(crate) fn span(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let span = humantime::parse_duration(text.trim_end_matches(" ago"));
    match span.map_err(|_| EXAMPLES)? {
        Duration::ZERO => Err(EXAMPLES.into()),
        span if span > Record::KEPT_FOR => Err(format!(
            "history is kept for {} days",
            Record::KEPT_FOR.as_secs() / 86_400
        )),
        span => Ok(span),
    }
}

/// Every decision about a fleet from `since` on, oldest first.
pub(crate) async fn decisions(
    table: &Aws,
    group: &str,
    since: Time,
) -> Result<Vec<Decision>, CallError> {
    let records = table.records(group, since - Record::SPAN).await?;
    let all = records.into_iter().flat_map(|record| record.decisions);
    let mut decisions = Vec::from_iter(all.filter(|made| made.at >= since));
    decisions.sort_by_key(|made| made.at);
    Ok(decisions)
}

/// A moment as a clock shows it, such as `2026-01-05 14:03:20 UTC`.
pub(crate) fn clock_time(at: Time) -> String {
    let at = SystemTime::UNIX_EPOCH + Duration::from_secs(at.unix());
    let stamp = humantime::format_rfc3339_seconds(at).to_string();
    stamp.replace('T', " ").replace('Z', " UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_read_as_people_type_it() {
        for text in ["12h", "12H", " 12 hours ago", "11h 60m"] {
            assert_eq!(span(text), Ok(Duration::from_hours(12)), "{text}");
        }
        for text in ["12", "0s", "-1h", "yesterday", ""] {
            assert_eq!(span(text), Err(EXAMPLES.into()), "{text}");
        }
        assert_eq!(span("6w"), Err("history is kept for 35 days".into()));
    }
}
