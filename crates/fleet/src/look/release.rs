//! Terminates instances, lowering the desired capacity once for each.

use super::CALLS_AT_ONCE;
use crate::ports::{CallError, Cloud, Desired, ErrorKind, Write};
use crate::{Change, Group, InstanceId, Lifecycle, Mode, Plan, Time};
use futures::{StreamExt, stream};
use std::time::Duration;

/// Outlasts the invocation that makes it (90 s at most), and any lag in describing the group.
/// Waiting for it to lapse is also the backoff after a failed call.
const CLAIM_TERM: Duration = Duration::from_secs(150);

/// No call starts later than this into a claim, so that it has landed before the claim lapses.
const CALL_WITHIN: Duration = Duration::from_secs(30);

/// Claims each instance that the plan releases, looks again, and then terminates it.
pub(super) async fn release(cloud: &impl Cloud, group: &str, plan: &Plan) -> Vec<CallError> {
    let mut errors = Vec::new();
    let now = cloud.now();
    let released = plan
        .actions
        .iter()
        .filter_map(|action| match &action.change {
            Change::Release { instance } => Some(instance),
            _ => None,
        });
    let claims = released.map(|instance| async move {
        (
            instance,
            cloud.claim(group, instance, now, now + CLAIM_TERM).await,
        )
    });
    let mut claimed = Vec::new();
    for (instance, claim) in stream::iter(claims)
        .buffered(CALLS_AT_ONCE)
        .collect::<Vec<_>>()
        .await
    {
        match claim {
            Ok(Write::Made) => claimed.push(instance),
            Ok(Write::Refused) => {}
            Err(error) => errors.push(error),
        }
    }
    if claimed.is_empty() {
        return errors;
    }

    let Some(group) = cloud
        .group(group)
        .await
        .map_err(|error| errors.push(error))
        .unwrap_or_default()
    else {
        return errors;
    };
    let terminations = terminations(&group, &claimed, plan.mode);
    let calls = terminations
        .each
        .iter()
        .map(|(instance, desired)| terminate(cloud, instance, *desired, now + CALL_WITHIN));
    let results: Vec<_> = stream::iter(calls)
        .buffer_unordered(CALLS_AT_ONCE)
        .collect()
        .await;
    let all_made = results.iter().all(|result| *result == Ok(true));
    errors.extend(results.into_iter().filter_map(Result::err));
    if let Some(capacity) = terminations.then_resize.filter(|_| all_made) {
        errors.extend(cloud.set_desired(&group.name, capacity).await.err());
    }
    errors
}

/// False if it is too late to call.
async fn terminate(
    cloud: &impl Cloud,
    instance: &InstanceId,
    desired: Desired,
    deadline: Time,
) -> Result<bool, CallError> {
    if cloud.now() > deadline {
        return Ok(false);
    }
    match cloud.terminate(instance, desired).await {
        // The minimum has been raised since the group was read, and nothing has happened.
        Err(error) if error.kind == ErrorKind::AtMinimum => {
            cloud.terminate(instance, Desired::Keep).await
        }
        result => result,
    }
    .map(|()| true)
}

#[derive(Debug, PartialEq)]
struct Terminations<'a> {
    each: Vec<(&'a InstanceId, Desired)>,
    /// Set when an instance outweighs what the desired capacity can give up. Left alone, the
    /// group would replace it for ever.
    then_resize: Option<u32>,
}

fn terminations<'a>(group: &Group, claimed: &[&'a InstanceId], mode: Mode) -> Terminations<'a> {
    let (mut desired, mut counted) = (group.desired, group.counted());
    let mut planned = Terminations {
        each: Vec::new(),
        then_resize: None,
    };
    for id in claimed {
        let Some(instance) = group
            .instance(id)
            .filter(|instance| instance.state == Lifecycle::InService)
        else {
            continue;
        };
        counted -= instance.weight;
        // A group that is over its desired capacity owes a termination already.
        let would_be_replaced = mode == Mode::On && counted < desired;
        if would_be_replaced && desired >= group.min + instance.weight {
            desired -= instance.weight;
            planned.each.push((id, Desired::Decrement));
        } else {
            planned.each.push((id, Desired::Keep));
            if would_be_replaced && desired > group.min {
                desired = counted.max(group.min);
                planned.then_resize = Some(desired);
            }
        }
    }
    planned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Instance;
    use Desired::{Decrement, Keep};

    /// Releases the first two instances of a group with these weights.
    fn release_two(
        min: u32,
        desired: u32,
        weights: &[u32],
        mode: Mode,
    ) -> (Vec<Desired>, Option<u32>) {
        let instance = |(n, weight): (usize, &u32)| Instance {
            id: n.to_string().as_str().into(),
            state: Lifecycle::InService,
            weight: *weight,
            zone: 0,
            protected: false,
        };
        let instances = weights.iter().enumerate().map(instance).collect();
        let group = Group {
            min,
            desired,
            instances,
            ..Group::default()
        };
        let ids = ["0".into(), "1".into()];
        let planned = terminations(&group, &[&ids[0], &ids[1]], mode);
        (
            planned.each.iter().map(|(_, desired)| *desired).collect(),
            planned.then_resize,
        )
    }

    #[test]
    fn each_release_decrements_down_to_the_minimum() {
        assert_eq!(
            release_two(0, 3, &[1, 1, 1], Mode::On),
            (vec![Decrement, Decrement], None)
        );
        assert_eq!(
            release_two(2, 3, &[1, 1, 1], Mode::On),
            (vec![Decrement, Keep], None)
        );
    }

    #[test]
    fn a_termination_that_the_group_owes_is_not_counted_again() {
        assert_eq!(
            release_two(0, 2, &[1, 1, 1], Mode::On),
            (vec![Keep, Decrement], None)
        );
    }

    #[test]
    fn an_overshoot_of_weights_still_reaches_zero() {
        assert_eq!(
            release_two(0, 3, &[2, 2], Mode::On),
            (vec![Decrement, Keep], Some(0))
        );
    }

    #[test]
    fn outside_mode_on_capacity_is_left_alone() {
        assert_eq!(
            release_two(0, 2, &[1, 1], Mode::DryRun),
            (vec![Keep, Keep], None)
        );
    }
}
