use crate::case::*;
use fleet::{Change, Reason};
use simulator::cloud::{Call, GroupSpec, Happening, State};
use simulator::world::{Disruption, FaultKind, Record, STACK, WorkerKind, WorkerSpec, World};

#[test]
fn a_hundred_fleets_are_each_sized_to_their_own_work() {
    let mut world = World::new(1, Record::Nothing);
    let name = |n: usize| format!("fleet-{n}");
    for n in 0..100 {
        let group = GroupSpec::fleet(&name(n), STACK, &name(n));
        let slots = if n == 41 { "many" } else { "4" };
        world.add_fleet(group.tagged("penstock:slots", slots), WorkerSpec::default());
        for _ in 0..n % 3 * 4 {
            world.send(&name(n), mins(10));
        }
    }
    world.set_odds(FaultKind::Throttled, 0.05);
    let desired = |world: &World, n| world.group(&name(n), |group| group.desired() as usize);
    world.run_for(mins(3));
    for n in 0..100 {
        assert_eq!(
            desired(&world, n),
            if n == 41 { 0 } else { n % 3 },
            "fleet {n}"
        );
    }
    let deadline = world.now() + mins(10) + WINDS_DOWN;
    while (0..100).any(|n| desired(&world, n) > 0) {
        assert!(world.now() < deadline);
        world.run_for(mins(1));
    }
    let unfinished = world.tasks().iter().filter(|task| task.finished.is_none());
    assert_eq!((unfinished.count(), world.violations()), (8, Vec::new()));
}

#[test]
fn a_fleet_serves_the_sum_of_its_queues() {
    for kind in [
        WorkerKind::Reporting,
        WorkerKind::StopSignal,
        WorkerKind::Plain,
    ] {
        let mut case = Case::of(group().tagged("penstock:queues", "a b c"), of_kind(kind));
        for queue in ["a", "b", "b", "c"].repeat(2) {
            case.send(queue, mins(30));
        }
        case.run_for(mins(10));
        assert_eq!(case.desired(), 2, "{kind:?}");
        case.finishes_and_empties();
    }
}

#[test]
fn one_unreadable_queue_does_not_starve_the_others() {
    let mut case = Case::of(
        group().tagged("penstock:queues", "jobs lost"),
        WorkerSpec::default(),
    );
    case.disrupt(Disruption {
        only: Some("lost".to_owned()),
        ..Disruption::of(&[Call::Counts], FaultKind::Failed, mins(60))
    });
    case.run_task(mins(1));
    assert!(case.notes(|note| *note == Reason::QueueUnread));
}

#[test]
fn a_dry_run_says_what_it_would_do_and_off_does_not() {
    for mode in ["dry-run", "off"] {
        let mut case = Case::new();
        case.start(2);
        case.tag("penstock:mode", mode);
        case.send_all(40, mins(10));
        case.throughout(mins(50) + WINDS_DOWN, "nothing changes", |case| {
            case.desired() == 2 && case.taking_work() == 2
        });
        let history = case.history();
        let plans = || history.looks.iter().filter_map(|look| look.plan());
        let withheld = || plans().flat_map(|plan| &plan.withheld).map(|it| &it.change);
        let would_grow = withheld().any(|change| matches!(change, Change::Resize { .. }));
        let would_shrink = withheld().any(|change| matches!(change, Change::Order { .. }));
        assert_eq!([would_grow, would_shrink], [mode == "dry-run"; 2]);
    }
}

#[test]
fn turning_a_fleet_off_reopens_the_workers_that_were_leaving() {
    let mut case = Case::new();
    let (_, worker) = case.run_task(mins(60));
    case.tag("penstock:mode", "off");
    case.order(&worker, fleet::OrderKind::Leave);
    case.run_for(LOOK + TICKS);
    assert!(case.takes_work(&worker) && !case.is_leaving(&worker));
}

#[test]
fn capacity_that_a_person_adds_stays_for_a_while() {
    for kind in [WorkerKind::Reporting, WorkerKind::Plain] {
        let mut case = Case::of(group(), of_kind(kind));
        case.run_for(mins(5));
        case.asg(|group| group.set_desired(3)).unwrap();
        case.run_for(BOOT + TICKS);
        case.throughout(mins(12), "three take work", |case| case.taking_work() == 3);
        assert!(case.notes(|note| matches!(note, Reason::AddedByHand { capacity: 3, .. })));
        case.empties();
    }
}

#[test]
fn a_protected_instance_is_never_chosen() {
    for kind in [
        WorkerKind::Reporting,
        WorkerKind::StopSignal,
        WorkerKind::Plain,
    ] {
        let mut case = Case::of(group(), of_kind(kind));
        let kept = case.start(3).remove(2);
        case.asg(|group| group.protect(&kept, true)).unwrap();
        case.throughout(WINDS_DOWN, "it takes work", |case| case.takes_work(&kept));
        assert_eq!(case.in_state(State::InService), std::slice::from_ref(&kept));
        case.asg(|group| group.protect(&kept, false)).unwrap();
        case.empties();
    }
}

#[test]
fn suspended_processes_are_reported_and_respected() {
    let mut case = Case::new();
    case.start(2);
    case.reconfigure(GROUP, |spec| spec.suspended = vec!["Terminate".into()]);
    case.throughout(WINDS_DOWN, "both take work", |case| case.taking_work() == 2);
    assert!(case.notes(|note| *note
        == Reason::Suspended {
            process: "Terminate"
        }));

    case.reconfigure(GROUP, |spec| spec.suspended = vec!["Launch".into()]);
    case.send_all(16, mins(20));
    case.throughout(mins(15), "it asks for no more than it needs", |case| {
        case.desired() <= 4
    });
    assert!(case.notes(|note| *note == Reason::Suspended { process: "Launch" }));
    case.reconfigure(GROUP, |spec| spec.suspended.clear());
    case.finishes_and_empties();
}

#[test]
fn a_bad_tag_leaves_no_worker_closed_and_paid_for() {
    let mut case = Case::new();
    let both = case.start(2);
    let (_, busy) = case.run_task(mins(60));
    let idle = both.iter().find(|id| **id != busy).unwrap();
    case.within(WINDS_DOWN, "it seals", |case| {
        case.item(idle).seal.is_some()
    });
    case.tag("penstock:slots", "many");
    case.order(&busy, fleet::OrderKind::Leave);
    case.run_for(BOOT + mins(1));
    assert_eq!((case.desired(), case.taking_work()), (2, 2));
    assert!(case.errors(GROUP).contains("penstock:slots"));
}

#[test]
fn a_scaler_that_was_held_up_does_not_act_on_its_old_listing() {
    let mut case = Case::new();
    case.set_odds(FaultKind::InvocationMissed, 1.0);
    case.send(QUEUE, mins(1));
    case.disrupt(Disruption::of(
        &[Call::TakeLease],
        FaultKind::Stall,
        secs(5),
    ));
    case.invoke_scaler(secs(0));
    case.step();
    case.tag("penstock:mode", "off");
    case.run_for(mins(10));
    assert!(!case.history().looks.is_empty());
    assert_eq!(case.desired(), 0);
}

#[test]
fn an_instance_refresh_replaces_every_busy_worker_and_kills_nothing() {
    let mut case = Case::new();
    let old = case.start(4);
    case.send_all(48, mins(15));
    for id in &old {
        case.run_for(mins(1));
        case.evict(id);
    }
    case.within(mins(15), "all are replaced", |case| {
        !old.iter().any(|id| case.lives(id))
    });
    case.finishes_and_empties();
}

#[test]
fn settings_that_cannot_be_served_are_refused_by_name() {
    let reuse = GroupSpec {
        reuses_instances: true,
        ..group()
    };
    let vcpus = GroupSpec {
        capacity_type: Some("vcpu".into()),
        ..group()
    };
    for (group, named) in [(reuse, "ReuseOnScaleIn"), (vcpus, "DesiredCapacityType")] {
        let mut case = Case::of(group, WorkerSpec::default());
        case.send(QUEUE, mins(1));
        case.throughout(mins(5), "nothing changes", |case| case.desired() == 0);
        assert!(case.errors(GROUP).contains(named));
    }
}

#[test]
fn an_instance_that_comes_back_from_the_warm_pool_is_not_sealed() {
    let group = GroupSpec {
        reuses_instances: true,
        ..group()
    };
    let mut case = Case::of(group, WorkerSpec::default());
    let worker = case.start(1).remove(0);
    case.asg(|group| group.set_desired(0)).unwrap();
    case.within(mins(31), "it is pooled", |case| {
        !case.times_of(|what| *what == Happening::Warmed).is_empty()
    });
    case.asg(|group| group.set_desired(1)).unwrap();
    assert_eq!(case.run_task(mins(1)).1, worker);
}
