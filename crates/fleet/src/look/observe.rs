//! Reads one fleet into a snapshot.

use crate::ports::{CallError, Cloud, Queues};
use crate::{Group, Memory, QueueCounts, QueueMinute, Settings, Snapshot, Time};
use futures::future::join_all;

/// Fails only if the workers' items cannot be read. Other failures go to `errors`, and leave their
/// part of the snapshot unknown.
pub(super) async fn snapshot(
    cloud: &impl Cloud,
    group: Group,
    settings: &Settings,
    memory: &Memory,
    errors: &mut Vec<CallError>,
) -> Result<Snapshot, CallError> {
    let now = cloud.now();
    let mut minutes = Vec::new();
    if let Some((from, to)) = memory.minutes_wanted(now) {
        minutes = read_minutes(cloud, &settings.queues, from, to)
            .await
            .map_err(|error| errors.push(error))
            .unwrap_or_default();
    }
    let (mut launch_failure, mut hooked) = (None, false);
    if group.unfilled() > 0 && memory.launches_overdue(now) {
        launch_failure = cloud
            .launch_failure(&group.name)
            .await
            .map_err(|error| errors.push(error))
            .unwrap_or_default();
        hooked = cloud
            .hook(&group.name)
            .await
            .map_err(|error| errors.push(error))
            .is_ok_and(|hook| hook.is_some());
    }
    // The queue is read first: a task that starts in between is counted twice, not missed.
    let (counts, unread) = read_counts(cloud, &settings.queues).await;
    let counts_incomplete = !unread.is_empty();
    errors.extend(unread);
    let items = cloud.items(&group.name).await?;
    Ok(Snapshot {
        now,
        group,
        items,
        counts,
        counts_incomplete,
        minutes,
        launch_failure,
        hooked,
    })
}

/// The messages in the queues that can be read, and an error for each of the others.
pub(crate) async fn read_counts(
    cloud: &impl Queues,
    queues: &[String],
) -> (QueueCounts, Vec<CallError>) {
    let (mut total, mut errors) = (QueueCounts::default(), Vec::new());
    for counts in join_all(queues.iter().map(|queue| cloud.counts(queue))).await {
        match counts {
            Ok(counts) => {
                total.waiting += counts.waiting;
                total.in_flight += counts.in_flight;
            }
            Err(error) => errors.push(error),
        }
    }
    (total, errors)
}

async fn read_minutes(
    cloud: &impl Queues,
    queues: &[String],
    from: Time,
    to: Time,
) -> Result<Vec<QueueMinute>, CallError> {
    let each = join_all(queues.iter().map(|queue| cloud.minutes(queue, from, to))).await;
    let each: Vec<_> = each.into_iter().collect::<Result<_, _>>()?;
    Ok(each
        .into_iter()
        .reduce(|total, next| add_minutes(&total, &next))
        .unwrap_or_default())
}

/// A point that is missing for one queue is unknown for the fleet.
fn add_minutes(left: &[QueueMinute], right: &[QueueMinute]) -> Vec<QueueMinute> {
    let add = |a: &QueueMinute| {
        let b = right.iter().find(|minute| minute.start == a.start)?;
        Some(QueueMinute {
            start: a.start,
            empty_receives: a.empty_receives.zip(b.empty_receives).map(|(a, b)| a + b),
            deleted: a.deleted.zip(b.deleted).map(|(a, b)| a + b),
        })
    };
    left.iter().filter_map(add).collect()
}
