//! The faults that come from outside: from AWS, from people, and from the machines.

use super::host::NEVER;
use super::{Disruption, Trouble, WorkerKind, World};
use crate::cloud::{Call, GroupSpec, HookResult, ScalingGroup, State};
use fleet::ports::{Desired, Table};
use fleet::{InstanceId, Memory, Notice};
use futures::FutureExt;
use std::time::Duration;

/// A hook that something other than penstock owns.
pub(super) const OTHER_HOOK: &str = "logs";

/// AWS refuses the requests of a machine whose clock is further off than this.
const INSTANCE_SKEW_S: i64 = 300;

/// Outages are kept apart, since one that outlasts the hook's timeout is beyond the guarantee.
const BETWEEN_OUTAGES: Duration = Duration::from_mins(10);

/// Rolls for every mishap.
pub(super) fn befall(world: &mut World, group: &'static str) {
    for trouble in (Trouble::ALL.into_iter()).skip_while(|trouble| *trouble != Trouble::Outage) {
        if !world.scene.threatens(trouble) {
            continue;
        }
        let machines = world.group(group, |group| {
            let listed = group.listed().map(|machine| machine.id.clone());
            listed.filter(|id| world.lives(id)).collect::<Vec<_>>()
        });
        let victim = world.scene.draw(|rng| rng.choice(machines));
        if strike_fleet(world, group, trouble) {
            world.scene.tell(format_args!("{}", trouble.text()));
        } else if let Some(id) = victim.filter(|id| strike_instance(world, group, id, trouble)) {
            world.scene.tell(format_args!("{id}: {}", trouble.text()));
        } else {
            continue;
        }
        world.scene.tally.borrow_mut().add_one(trouble);
    }
}

/// Whether this is a fault of a whole fleet, and it struck.
fn strike_fleet(world: &mut World, group: &'static str, trouble: Trouble) -> bool {
    let mut rng = world.scene.draw(fastrand::Rng::fork);
    match trouble {
        Trouble::Outage => return outage(world, &mut rng),
        Trouble::InstanceRefresh => refresh(world, group),
        Trouble::CapacityByHand => world.group(group, |group| {
            _ = group.set_desired(rng.u32(group.spec().min..=group.spec().max));
        }),
        Trouble::BoundsChanged => world.reconfigure(group, |spec| {
            spec.min = rng.u32(..4);
            spec.max = spec.min + rng.u32(..8);
        }),
        Trouble::ModeChanged => {
            let mode = if rng.bool() { "off" } else { "dry-run" };
            tag_for_a_while(world, group, "penstock:mode", mode);
        }
        Trouble::BadTag => tag_for_a_while(world, group, "penstock:wait-price", "dear"),
        Trouble::Suspension => {
            let process = if rng.bool() { "Launch" } else { "Terminate" };
            let suspend = |spec: &mut GroupSpec| spec.suspended.push(process.to_owned());
            for_a_while(world, group, suspend, |spec| spec.suspended.clear());
        }
        Trouble::LaunchesFail => {
            let reason = "We currently do not have sufficient capacity";
            let fail = |spec: &mut GroupSpec| spec.launches_fail = Some(reason.to_owned());
            for_a_while(world, group, fail, |spec| spec.launches_fail = None);
        }
        Trouble::WarmPool => return warm(world, group, &mut rng),
        Trouble::MemoryLost => {
            let blank = Memory::default();
            world.cloud().save_memory(group, &blank).now_or_never();
        }
        _ => return false,
    }
    true
}

/// Whether this is a fault of one instance, and it struck.
fn strike_instance(world: &mut World, group: &str, id: &InstanceId, trouble: Trouble) -> bool {
    let scene = world.scene.clone();
    let host = world.hosts[id].borrow();
    let (has_agent, has_worker) = (host.spec.kind != WorkerKind::Plain, host.process.is_some());
    drop(host);
    match trouble {
        Trouble::InstanceSkew => {
            let skew = scene.draw(|rng| rng.i64(-INSTANCE_SKEW_S..=INSTANCE_SKEW_S));
            world.hosts[id].borrow().skew.set(skew);
        }
        Trouble::AgentRestart if has_agent => world.stop_agent(id, scene.span(1..=900)),
        Trouble::AgentDeath if has_agent => world.stop_agent(id, NEVER.since(scene.now())),
        Trouble::WorkerRestart => world.restart_worker(id),
        Trouble::WorkerCrash if has_worker => world.crash_worker(id),
        Trouble::WorkerFreeze if has_worker => world.freeze_worker(id, scene.span(10..=5400)),
        Trouble::Reboot => world.reboot(id, scene.span(30..=300)),
        Trouble::SpotReclaim => world.reclaim(id),
        _ => {
            let struck = world.group(group, |group| strike_member(group, id, trouble));
            if struck && trouble == Trouble::OtherHookAbandons {
                scene.referee.borrow_mut().abandoned_by_another(id);
            }
            return struck;
        }
    }
    true
}

fn strike_member(group: &mut ScalingGroup, id: &InstanceId, trouble: Trouble) -> bool {
    let Some((state, protected)) = (group.machine(id)).map(|it| (it.state, it.protected)) else {
        return false;
    };
    let request = match trouble {
        Trouble::Eviction if state == State::InService => group.terminate(id, Desired::Keep),
        Trouble::ZoneRebalance => group.replace(id),
        Trouble::Ec2Termination => group.kill(id),
        Trouble::Protection => group.protect(id, !protected),
        Trouble::Standby if state == State::Standby => group.exit_standby(id),
        Trouble::Standby => (group.enter_standby(id, Desired::Decrement))
            .or_else(|_| group.enter_standby(id, Desired::Keep)),
        Trouble::OtherHookAbandons => group.complete(id, OTHER_HOOK, HookResult::Abandon),
        _ => return false,
    };
    request.is_ok()
}

fn outage(world: &World, rng: &mut fastrand::Rng) -> bool {
    if world.now() < world.scene.network.borrow().disrupted_until + BETWEEN_OUTAGES {
        return false;
    }
    let service = ["autoscaling", "dynamodb", "sqs", "cloudwatch"][rng.usize(..4)];
    let calls = Call::ALL.into_iter();
    let calls: Vec<_> = calls
        .filter(|it| it.action().starts_with(service))
        .collect();
    let lasts = Duration::from_secs(rng.u64(60..=600));
    world.disrupt(Disruption::of(&calls, Trouble::Failed, lasts));
    true
}

/// Replaces every instance, one each minute.
fn refresh(world: &mut World, group: &'static str) {
    let ids: Vec<_> = world.hosts.keys().cloned().collect();
    for (id, turn) in ids.into_iter().zip(0..) {
        world.after(Duration::from_mins(turn), move |world| {
            world.group(group, |group| strike_member(group, &id, Trouble::Eviction));
        });
    }
}

/// Adds an instance to the warm pool, which may stop it once it has booted.
fn warm(world: &mut World, group: &'static str, rng: &mut fastrand::Rng) -> bool {
    let pooled = world.hosts.values();
    let pooled = pooled.filter(|host| host.borrow().notice == Some(Notice::WarmPool));
    let plain = world.group(group, |group| {
        group.spec().tags["penstock:workers"] == "plain"
    });
    if plain || pooled.count() >= 3 {
        return false;
    }
    let id = world.group(group, ScalingGroup::warm);
    if rng.bool() {
        world.after(Duration::from_mins(5), move |world| {
            let state = world.group(group, |group| Some(group.machine(&id)?.state));
            if state == Some(State::Warmed) {
                world.reboot(&id, NEVER.since(world.now()));
            }
        });
    }
    true
}

fn tag_for_a_while(world: &mut World, group: &'static str, tag: &'static str, value: &str) {
    let set = |spec: &mut GroupSpec| _ = spec.tags.insert(tag.to_owned(), value.to_owned());
    for_a_while(world, group, set, move |spec| _ = spec.tags.remove(tag));
}

fn for_a_while(
    world: &mut World,
    group: &'static str,
    change: impl FnOnce(&mut GroupSpec),
    undo: impl FnOnce(&mut GroupSpec) + 'static,
) {
    world.reconfigure(group, change);
    world.after(world.scene.span(60..=1800), move |world| {
        world.reconfigure(group, undo);
    });
}
