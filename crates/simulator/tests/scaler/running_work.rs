use crate::case::*;
use simulator::cloud::State;
use simulator::world::{WorkerKind, WorkerSpec};

#[test]
fn a_long_task_keeps_its_worker_though_load_is_near_zero() {
    for kind in [
        WorkerKind::Reporting,
        WorkerKind::StopSignal,
        WorkerKind::Plain,
    ] {
        let mut case = Case::of(group(), of_kind(kind));
        let (_, worker) = case.run_task(mins(40));
        case.throughout(mins(39), "it stays in service", |case| {
            case.state(&worker) == Some(State::InService)
        });
        let load = case
            .history()
            .looks
            .last()
            .unwrap()
            .plan()
            .unwrap()
            .figures
            .load;
        assert!(load.unwrap() < 0.05, "{kind:?}: load is {load:?}");
        case.finishes_and_empties();
        assert_eq!(case.launches().len(), 1);
    }
}

#[test]
fn a_task_that_slips_into_an_open_receive_runs_once() {
    let mut slipped_in = 0;
    // The worker's receives begin at a different moment each time, relative to the order.
    for offset in 0..20 {
        let workers = WorkerSpec {
            poll: secs(20),
            startup: BOOT + secs(offset),
            ..WorkerSpec::default()
        };
        let mut case = Case::of(group(), workers);
        let worker = case.start(1).remove(0);
        case.within(WINDS_DOWN, "it is told to leave", |case| {
            case.is_leaving(&worker)
        });
        case.run_for(secs(14));
        let closed = !case.takes_work(&worker);
        let task = case.send(QUEUE, mins(10));
        case.step();
        if case.started(&[task]) {
            slipped_in += u32::from(closed);
            case.throughout(mins(10), "it lives", |case| case.lives(&worker));
        }
        case.finishes_and_empties();
    }
    assert!(slipped_in > 0, "no run had a receive open after 15 s");
}

#[test]
fn an_early_acknowledgement_does_not_hide_a_task() {
    for kind in [WorkerKind::Reporting, WorkerKind::StopSignal] {
        let workers = WorkerSpec {
            acknowledges_early: true,
            ..of_kind(kind)
        };
        let mut case = Case::of(group(), workers);
        let both = case.start(2);
        let (task, busy) = case.run_task(mins(70));
        let idle = both.iter().find(|id| **id != busy).unwrap();
        case.within(WINDS_DOWN, "the idle one goes", |case| !case.lives(idle));
        assert!(case.lives(&busy) && !case.finished(task));
        case.finishes_and_empties();
    }
}

#[test]
fn a_plain_worker_that_is_full_of_acknowledged_tasks_stays() {
    let workers = WorkerSpec {
        acknowledges_early: true,
        ..of_kind(WorkerKind::Plain)
    };
    let mut case = Case::of(group(), workers);
    case.send_all(4, mins(90));
    case.finishes_and_empties();
}

#[test]
fn a_plain_fleet_holds_an_outside_termination_until_it_is_quiet() {
    let mut case = Case::of(group(), of_kind(WorkerKind::Plain));
    let (task, worker) = case.run_task(mins(45));
    case.evict(&worker);
    case.within(mins(45), "the task finishes", |case| case.finished(task));
    case.within(mins(15), "it goes", |case| !case.lives(&worker));
    case.finishes_and_empties();
}

#[test]
fn work_that_comes_and_goes_between_looks_is_still_work() {
    for kind in [
        WorkerKind::Reporting,
        WorkerKind::StopSignal,
        WorkerKind::Plain,
    ] {
        let mut case = Case::of(group(), of_kind(kind));
        // Looks are made at seconds 0, 10, 20 and so on, and see a task only if it has to wait.
        case.run_for(secs(2));
        for turn in 0..360 {
            let task = case.send(QUEUE, secs(2));
            case.run_for(LOOK);
            assert!(
                turn < 90 || case.finished(task),
                "{kind:?}: a task had to wait"
            );
        }
        case.finishes_and_empties();
    }
}
