//! One scheduled invocation: its looks, its log and its reply.

use crate::tally::Tally;
use crate::turns::Turns;
use anyhow::bail;
use fleet::ports::{Access, Clock, Fault};
use fleet::{FORMAT_VERSION, FleetLook, Outcome, STACK_TAG, Scaler};
use fleet_aws::Aws;
use fleet_aws::function::{self, READ_ONLY_NOTE, Stack};
use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout_at};

#[derive(Debug, Serialize)]
pub(crate) struct Reply {
    version: u32,
    applied: bool,
    looks: u32,
    /// The latest look. The log has the actions of the earlier ones.
    fleets: Vec<FleetLook>,
    /// What failed at any look.
    errors: Vec<String>,
    notes: Vec<String>,
}

/// Fails only if no look could be made.
pub(crate) async fn run(stack: &Stack, turns: Turns) -> anyhow::Result<Reply> {
    let mut scaler = Scaler::new(&stack.aws, &stack.name, stack.access, function::seed());
    let mut tally = Tally::default();
    let fleets = look(&mut scaler, turns, &mut tally).await;
    for error in scaler.finish().await {
        tally.add_error(error);
    }
    for metrics in tally.metrics(&stack.name) {
        metrics.publish(stack.aws.now());
    }

    let mut errors = Vec::new();
    for (group, error) in tally.errors() {
        tracing::error!(group, "{error}");
        errors.push(group.map_or_else(|| error.into(), |group| format!("{group}: {error}")));
    }
    if tally.looks() == 0 {
        bail!(errors.join("; "));
    }
    fleets.iter().for_each(log_standing);
    let untagged = fleets.is_empty().then(|| how_to_tag(&stack.name));
    let held_back = (stack.access == Access::ReadOnly).then(|| READ_ONLY_NOTE.into());
    let notes: Vec<String> = untagged.into_iter().chain(held_back).collect();
    notes.iter().for_each(|note| tracing::info!("{note}"));
    Ok(Reply {
        version: FORMAT_VERSION,
        applied: stack.access == Access::Apply,
        looks: tally.looks(),
        fleets,
        errors,
        notes,
    })
}

/// Makes its looks, and returns the latest that succeeded.
async fn look(scaler: &mut Scaler<'_, Aws>, turns: Turns, tally: &mut Tally) -> Vec<FleetLook> {
    let start = Instant::now();
    let mut latest = Vec::new();
    loop {
        match timeout_at(start + turns.cut_off, scaler.look()).await {
            Ok(Ok(fleets)) => {
                tally.add_look(&fleets);
                fleets.iter().for_each(log_actions);
                latest = fleets;
            }
            Ok(Err(error)) => {
                tally.add_error(&error);
                // What has never worked is reported now, not after a minute of trying.
                if tally.looks() == 0 && error.fault != Fault::Throttled {
                    return latest;
                }
            }
            Err(_) => tally.add_error(
                "a look was dropped near the function's deadline: AWS is slow, or ScalerMemory is \
                 too low for this many workers",
            ),
        }
        // With no fleet there is nothing to stay up, and pay, for.
        let has_no_fleet = tally.looks() > 0 && latest.is_empty();
        match turns.next(start.elapsed()) {
            Some(next) if !has_no_fleet => sleep_until(start + next).await,
            _ => return latest,
        }
    }
}

/// A plan that changes something is logged as it is made.
fn log_actions(fleet: &FleetLook) {
    if let Some(plan) = fleet.plan().filter(|plan| !plan.actions.is_empty()) {
        tracing::info!(group = fleet.group, "{plan}");
    }
}

/// Plans that change nothing are alike, so only the invocation's last is logged.
fn log_standing(fleet: &FleetLook) {
    let group = &fleet.group;
    match &fleet.outcome {
        Outcome::Planned(plan) => {
            if plan.actions.is_empty() {
                tracing::info!(group, "{plan}");
            }
            for warning in plan.notes.iter().filter(|note| note.is_warning()) {
                tracing::warn!(group, "{warning}");
            }
        }
        Outcome::Leased => tracing::info!(group, "another invocation has this fleet's lease"),
        Outcome::Failed => {}
    }
}

fn how_to_tag(stack: &str) -> String {
    format!(
        "no Auto Scaling group has the tag {STACK_TAG}={stack}. To adopt one, give it that tag, \
         penstock:queues=QUEUE, penstock:workers=agent (or plain), penstock:mode=dry-run and a \
         termination hook named penstock. `penstock doctor GROUP --stack {stack}` prints the commands"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use fleet::{Action, Change, Figures, Mode, Plan, Reason, Time};
    use serde_json::{Value, json};

    #[test]
    fn the_reply_matches_its_sample() {
        let plan = Plan {
            at: Time::from_unix(1_767_225_600),
            mode: Mode::On,
            figures: Figures {
                waiting: 7,
                wanted_workers: 2,
                slots: 4,
                boot_s: 120,
                task_s: 300,
                poll_rate: 0.05,
                ..Figures::default()
            },
            actions: vec![Action {
                change: Change::Resize { from: 0, to: 2 },
                reason: Reason::Demand {
                    waiting: 7,
                    running: 0,
                },
            }],
            withheld: Vec::new(),
            notes: Vec::new(),
        };
        let look = |group: &str, outcome| FleetLook {
            group: group.into(),
            outcome,
            errors: Vec::new(),
        };
        let reply = Reply {
            version: FORMAT_VERSION,
            applied: true,
            looks: 6,
            fleets: vec![
                look("etl", Outcome::Planned(plan.into())),
                look("mail", Outcome::Leased),
            ],
            errors: Vec::new(),
            notes: Vec::new(),
        };
        let sample = include_str!("../../../docs/formats/scaler-reply.json");
        assert_eq!(json!(reply), serde_json::from_str::<Value>(sample).unwrap());
    }
}
