//! What an event asks the scaler for.

use crate::figures::InlineFigures;
use anyhow::Context;
use serde_json::Value;

/// Ten minutes of looks. The function's timeout ends them sooner.
const MOST_LOOKS: u32 = 60;

#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    /// Look at every fleet this many times.
    Looks(u32),
    /// Plan from these figures alone.
    Figures(InlineFigures),
}

impl Event {
    /// Schedules wrap their ticks in several ways, so any JSON that asks for nothing is one look.
    pub(crate) fn parse(mut event: Value) -> anyhow::Result<Self> {
        if let Some(figures) = event.get_mut("figures") {
            let figures = serde_json::from_value(figures.take()).context(
                r#""figures" must be like {"workers":10,"empty_receives":147.5,"interval_s":300}"#,
            )?;
            return Ok(Self::Figures(figures));
        }
        let Some(looks) = event.get("looks") else {
            return Ok(Self::Looks(1));
        };
        let count = looks.as_u64().and_then(|count| count.try_into().ok());
        count
            .filter(|count| (1..=MOST_LOOKS).contains(count))
            .map(Self::Looks)
            .with_context(|| {
                format!(r#""looks" is {looks}: set it to a whole number from 1 to {MOST_LOOKS}"#)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn any_other_json_is_one_look() {
        for event in [
            json!(null),
            json!("tick"),
            json!([1]),
            json!({"source": "aws.events", "detail": {}}),
            json!({"source": "aws.scheduler", "detail": "{}"}),
        ] {
            assert_eq!(Event::parse(event).unwrap(), Event::Looks(1));
        }
        assert_eq!(Event::parse(json!({"looks": 6})).unwrap(), Event::Looks(6));
    }

    #[test]
    fn a_bad_request_is_named_and_never_taken_for_a_look() {
        for (event, named) in [
            (json!({"looks": 0}), r#""looks" is 0"#),
            (json!({"looks": "6"}), r#""looks" is "6""#),
            (json!({"looks": 1e12}), "from 1 to 60"),
            (json!({"figures": null}), r#""figures" must be"#),
            (json!({"figures": {}}), "missing field `workers`"),
            (
                json!({"figures": {"workers": 1, "wating": 9}}),
                "unknown field `wating`",
            ),
        ] {
            let error = format!("{:#}", Event::parse(event).unwrap_err());
            assert!(error.contains(named), "{error}");
        }
    }
}
