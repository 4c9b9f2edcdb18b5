//! The scaler's schedule and deadline, while services are slow or never answer.

use crate::case::*;
use fleet::FleetError;
use simulator::cloud::{Call, GroupSpec};
use simulator::world::{Disruption, FaultKind, Record, STACK, WorkerSpec, World};

#[test]
fn eighty_fleets_grow_and_keep_their_turns_while_cloudwatch_never_answers() {
    let mut world = World::new(1, Record::Everything);
    let names = Vec::from_iter((0..80).map(|n| format!("fleet-{n}")));
    for name in &names {
        world.add_fleet(GroupSpec::fleet(name, STACK, name), WorkerSpec::default());
        world.send(name, mins(10));
    }
    world.disrupt(Disruption::of(&[Call::Minutes], FaultKind::Hang, mins(60)));
    // The first invocation begins in the last of these seconds.
    world.run_for(mins(1));
    assert!(
        names
            .iter()
            .all(|name| world.group(name, |group| group.desired()) == 1)
    );

    world.run_for(secs(119));
    let history = world.history();
    let plans = history.looks.iter().filter_map(|look| look.plan());
    assert_eq!(plans.count(), 80 * 12);
    let errors = history.looks.iter().flat_map(|look| &look.errors);
    assert_eq!(
        errors
            .filter(|it| it.to_string().contains("GetMetricData"))
            .count(),
        80
    );
}

#[test]
fn a_fleet_whose_queue_hangs_costs_no_other_a_turn() {
    let mut case = Case::new();
    case.add_fleet(
        GroupSpec::fleet("others", STACK, "theirs"),
        WorkerSpec::default(),
    );
    case.disrupt(Disruption {
        only: Some(QUEUE.to_owned()),
        ..Disruption::of(&[Call::Counts], FaultKind::Stall, mins(60))
    });
    case.run_for(secs(239));
    let history = case.history();
    let theirs = history.looks.iter().filter(|look| look.group == "others");
    assert_eq!(theirs.filter_map(|look| look.plan()).count(), 3 * 6);
}

#[test]
fn a_look_that_is_cut_off_loses_nothing_that_was_learned() {
    let mut case = Case::new();
    case.run_for(secs(105));
    case.set_odds(FaultKind::InvocationMissed, 1.0);
    // The last look begins at 110 s, and the cut-off is at 135 s.
    case.disrupt(Disruption::of(
        &[Call::Counts, Call::Items],
        FaultKind::Stall,
        mins(1),
    ));
    let last_plan = case
        .history()
        .looks
        .last()
        .and_then(|look| Some(look.plan()?.at));
    case.run_for(secs(31));
    assert_eq!(
        case.history().looks.last().unwrap().errors,
        [FleetError::CutOff]
    );
    let saved = case.cloud().peek_memory(GROUP);
    assert_eq!(saved.map(|memory| memory.journal.looked_at), last_plan);
}
