use crate::case::*;
use fleet::{OrderKind, Reason};
use simulator::cloud::{GroupSpec, State};
use simulator::world::{FaultKind, Image, WorkerKind, WorkerSpec};

#[test]
fn one_message_at_zero_launches_one_worker_at_any_price() {
    for price in ["0", "0.01", "4", "1000000"] {
        let workers = WorkerSpec {
            slots: 16,
            ..WorkerSpec::default()
        };
        let mut case = Case::of(group().tagged("penstock:wait-price", price), workers);
        case.set_odds(FaultKind::MetricGap, 1.0);
        case.run_for(mins(24 * 60));
        case.send(QUEUE, mins(5));
        case.within(LOOK, "one is launched", |case| case.desired() == 1);
        case.finishes_and_empties();
        assert_eq!(case.launches().len(), 1, "at a price of {price}");
    }
}

#[test]
fn a_leaving_worker_is_reopened_for_new_tasks() {
    let mut case = Case::new();
    let (_, worker) = case.run_task(mins(180));
    case.order(&worker, OrderKind::Leave);
    case.within(TICKS, "it closes", |case| !case.takes_work(&worker));

    let tasks = case.send_all(3, mins(10));
    case.within(LOOK * 2 + TICKS, "they start", |case| case.started(&tasks));
    assert_eq!(case.launches().len(), 1);
    case.finishes_and_empties();
}

#[test]
fn a_terminating_worker_is_not_capacity() {
    let mut case = Case::new();
    let (_, worker) = case.run_task(mins(180));
    case.asg(|group| group.set_desired(0)).unwrap();
    case.run_for(mins(2));
    assert_eq!(case.state(&worker), Some(State::TerminatingWait));

    let tasks = case.send_all(3, mins(10));
    case.within(BOOT + LOOK * 2, "they start", |case| case.started(&tasks));
    assert_eq!(case.held(&worker), 1);
    case.finishes_and_empties();
}

#[test]
fn a_worker_that_is_booting_counts() {
    for kind in [
        WorkerKind::Reporting,
        WorkerKind::StopSignal,
        WorkerKind::Plain,
    ] {
        let mut case = Case::of(group(), of_kind(kind));
        case.send(QUEUE, mins(5));
        case.finishes_and_empties();
        assert_eq!(case.launches().len(), 1, "{kind:?}");
    }
}

#[test]
fn a_worker_that_never_starts_is_named_and_replaced() {
    for image in [Image::NoAgent, Image::NoWorker] {
        let group = group().tagged("penstock:max-drain", "10m");
        let mut case = Case::of(group, WorkerSpec::default());
        case.set_image(GROUP, image);
        let task = case.send(QUEUE, mins(5));
        case.run_for(mins(2));
        let broken = case.in_state(State::InService).remove(0);
        case.set_image(GROUP, Image::Sound);

        case.within(mins(12), "a warning names it", |case| {
            case.notes(|note| note.is_warning() && note.to_string().contains(broken.as_str()))
        });
        case.within(BOOT + LOOK * 2, "another starts", |case| {
            case.started(&[task])
        });
        case.finishes_and_empties();
        assert_eq!(case.launches().len(), 2);
    }
}

#[test]
fn a_broken_image_does_not_race_to_the_maximum() {
    for (image, kind) in [
        (Image::NoAgent, WorkerKind::Reporting),
        (Image::NoWorker, WorkerKind::Reporting),
        (Image::NoWorker, WorkerKind::Plain),
    ] {
        let mut case = Case::of(group(), of_kind(kind));
        case.set_image(GROUP, image);
        case.send(QUEUE, mins(5));
        case.run_for(mins(6 * 60));
        let launches = case.launches().len();
        assert!((2..=10).contains(&launches), "{kind:?}: {launches}");
    }
}

#[test]
fn a_fleet_grows_again_once_its_image_is_mended() {
    let mut case = Case::new();
    case.set_image(GROUP, Image::NoWorker);
    let tasks = case.send_all(24, mins(100));
    case.run_for(mins(180));
    case.set_image(GROUP, Image::Sound);
    case.within(mins(90), "all start", |case| case.started(&tasks));
    case.finishes_and_empties();
}

#[test]
fn a_broken_instance_at_the_maximum_makes_room_for_another() {
    // With no agent to seal it, it cannot be known to be idle, and has to wait for max-drain.
    for (image, limit) in [(Image::NoWorker, mins(20)), (Image::NoAgent, mins(110))] {
        let group = GroupSpec { max: 1, ..group() }.tagged("penstock:max-drain", "1h");
        let mut case = Case::of(group, WorkerSpec::default());
        case.set_image(GROUP, image);
        let task = case.send(QUEUE, mins(5));
        case.run_for(mins(2));
        case.set_image(GROUP, Image::Sound);
        case.within(limit, "the task starts", |case| case.started(&[task]));
    }
}

#[test]
fn a_lasting_shortfall_gets_capacity_however_cheap_waiting_is() {
    let group = group().tagged("penstock:wait-price", "0.1");
    let mut case = Case::of(group, WorkerSpec::default());
    // Five slots' worth of short tasks: a little more than one worker can do.
    for _ in 0..120 * 30 {
        case.send(QUEUE, secs(10));
        case.run_for(secs(2));
    }
    let waits = case.tasks().iter().map(|task| {
        let started = task.starts.first().map_or(case.now(), |(at, _)| *at);
        started.since(task.sent)
    });
    assert!(waits.max().unwrap() < mins(10));
}

#[test]
fn launches_that_fail_are_reported_and_called_off_when_the_work_is_gone() {
    let mut case = Case::new();
    case.run_task(mins(3));
    case.reconfigure(GROUP, |spec| {
        spec.launches_fail = Some("no m7g.large".into())
    });
    case.send_all(12, mins(10));
    case.within(mins(8), "the failure is reported", |case| {
        case.notes(
            |note| matches!(note, Reason::LaunchFailed { message } if message == "no m7g.large"),
        )
    });
    case.throughout(mins(10), "it does not climb to the maximum", |case| {
        case.desired() < 20
    });
    case.finishes_and_empties();
}
