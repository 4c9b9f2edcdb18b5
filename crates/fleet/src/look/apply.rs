//! Carries out a plan.

use super::{CALLS_AT_ONCE, release};
use crate::ports::{CallError, Cloud, ErrorKind};
use crate::{Change, InstanceId, Order, Plan, Snapshot, Token};
use futures::{StreamExt, stream};
use std::collections::HashMap;

/// The capacity that the plan sets, if it does.
pub(super) fn resize(plan: &Plan) -> Option<u32> {
    plan.actions.iter().find_map(|action| match action.change {
        Change::Resize { to, .. } => Some(to),
        _ => None,
    })
}

/// Returns the calls that failed. The next look plans afresh, so nothing is retried here.
pub(super) async fn apply(
    cloud: &impl Cloud,
    snapshot: &Snapshot,
    plan: &Plan,
    mut rng: fastrand::Rng,
) -> Vec<CallError> {
    let mut errors = Vec::new();
    if plan.actions.is_empty() {
        return errors;
    }
    let group = snapshot.group.name.as_str();
    // A resize is absolute and a release is relative, so the resize goes first.
    if let Some(capacity) = resize(plan) {
        errors.extend(cloud.set_desired(group, capacity).await.err());
    }

    let order_ids: HashMap<&InstanceId, Token> = snapshot
        .items
        .iter()
        .filter_map(|item| Some((&item.instance, item.order?.id)))
        .collect();
    let calls = plan.actions.iter().map(|action| {
        let (id, order_ids) = (Token::fresh(&mut rng), &order_ids);
        async move {
            match &action.change {
                Change::Order { instance, order } => {
                    // A refusal means a seal or a newer order, which the next look will see.
                    let order = Order::new(*order, id, cloud.now());
                    cloud
                        .order(group, instance, order, order_ids.get(instance).copied())
                        .await
                        .err()
                }
                Change::Complete { instance } => cloud
                    .complete(group, instance)
                    .await
                    .err()
                    .filter(|error| error.kind != ErrorKind::NotHeld),
                Change::Forget { instance } => cloud.forget(group, instance).await.err(),
                Change::Resize { .. } | Change::Release { .. } => None,
            }
        }
    });
    let failures: Vec<_> = stream::iter(calls)
        .buffer_unordered(CALLS_AT_ONCE)
        .collect()
        .await;
    errors.extend(failures.into_iter().flatten());
    errors.extend(release::release(cloud, group, plan).await);
    errors
}
