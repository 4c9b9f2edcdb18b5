//! Demand is work that a new worker could start now.

use crate::scenario::*;
use fleet::{Plan, Reason, Tasks};

fn blocked_queues(plan: &Plan) -> Vec<&str> {
    let names = plan.notes.iter().filter_map(|note| match note {
        Reason::Blocked { queue, .. } => Some(queue.as_str()),
        _ => None,
    });
    names.collect()
}

/// One-slot workers, of which the first runs the only message that a FIFO queue lets out.
fn one_fifo_group(workers: usize) -> Scenario {
    let mut scenario = Scenario::new(&[]);
    for n in 0..workers {
        scenario.add(holding((n == 0).into(), 1));
    }
    scenario.set_queues(&[("jobs", 39, 1)]);
    scenario
}

#[test]
fn tasks_that_are_not_due_keep_one_worker_and_teach_no_task_length() {
    let mut scenario = Scenario::new(&[]);
    let idle = scenario.add(holding(0, 2));
    for _ in 0..3 {
        scenario.add(Some(Tasks {
            slots: 2,
            held: 13,
            not_due: Some(13),
            ..Tasks::default()
        }));
    }
    scenario.set_queues(&[("jobs", 0, 39)]);
    let before = scenario.look_after(10).figures.task_s;
    let plan = scenario.look_for(3000);
    assert_eq!(closed(&plan).len(), 3);
    assert!(closed(&plan).contains(&idle));
    assert_eq!((plan.figures.running, plan.figures.task_s), (0, before));
}

#[test]
fn tasks_that_a_full_worker_hoards_keep_no_other_worker() {
    let mut scenario = Scenario::new(&[]);
    scenario.add(holding(20, 2));
    let idle = scenario.add(holding(0, 2));
    scenario.set_queues(&[("jobs", 0, 20)]);
    assert_eq!(closed(&scenario.look_for(120)), [idle]);
}

#[test]
fn a_blocked_backlog_keeps_one_slot_free_and_is_named() {
    let mut scenario = one_fifo_group(8);
    assert!(
        blocked_queues(&scenario.look_for(60)).is_empty(),
        "counts may only be lagging"
    );
    let plan = scenario.look_for(20);
    assert_eq!(blocked_queues(&plan), ["jobs"]);
    assert_eq!(
        (resized_to(&plan), closed(&plan).len(), plan.figures.blocked),
        (None, 6, 39)
    );
    assert!(plan.notes.iter().any(Reason::is_warning));
}

#[test]
fn a_fleet_grows_again_when_the_free_slot_fills() {
    let mut scenario = one_fifo_group(2);
    scenario.look_for(120);
    scenario.tasks_of(1).held = 1;
    // Reports of different ages can show the one task twice.
    assert_eq!(blocked_queues(&scenario.look_for(60)), ["jobs"]);
    scenario.set_queues(&[("jobs", 38, 2)]);
    let plan = scenario.look_for(10);
    assert!(
        blocked_queues(&plan).is_empty() && resized_to(&plan) > Some(20),
        "{plan}"
    );
}

#[test]
fn one_blocked_queue_neither_stops_nor_swells_growth_for_another() {
    let mut scenario = one_fifo_group(2);
    scenario.set_queues(&[("fifo", 5000, 1), ("jobs", 0, 0)]);
    scenario.look_for(120);
    scenario.tasks_of(1).held = 1;
    scenario.set_queues(&[("fifo", 5000, 1), ("jobs", 10, 1)]);
    for seconds in [10, 120] {
        let plan = scenario.look_for(seconds);
        assert_eq!(blocked_queues(&plan), ["fifo"]);
        assert!((10..=13).contains(&resized_to(&plan).unwrap()), "{plan}");
    }
}

#[test]
fn a_dead_consumer_s_messages_do_not_grow_a_blocked_fleet() {
    let mut scenario = one_fifo_group(2);
    scenario.set_queues(&[("jobs", 500, 80)]);
    assert_eq!(resized_to(&scenario.look_for(120)), None);
}

#[test]
fn slots_that_are_free_only_between_short_tasks_prove_nothing() {
    let mut scenario = Scenario::new(&[]);
    scenario.add(holding(1, 4));
    scenario.set_queues(&[("jobs", 90_000, 1)]);
    for _ in 0..30 {
        scenario.tasks_of(0).finished += 400;
        assert!(blocked_queues(&scenario.look_after(10)).is_empty());
    }
}

#[test]
fn a_worker_that_takes_nothing_from_a_backlog_is_replaced_to_probe_it() {
    let mut scenario = one_fifo_group(2);
    assert!(closed(&scenario.look_for(280)).is_empty());
    let plan = scenario.look_for(60);
    assert_eq!(
        (closed(&plan), resized_to(&plan)),
        (vec!["i-1".into()], Some(3))
    );
}

#[test]
fn an_idle_worker_that_stopped_polling_goes_before_one_that_polls() {
    for stopped in [0, 1] {
        let mut scenario = Scenario::new(&[]);
        scenario.snapshot.group.min = 1;
        let ids = [0, 1].map(|n| scenario.add(holding((n != stopped).into(), 1)));
        scenario.set_queues(&[("jobs", 3, 1)]);
        scenario.look_for(50);
        scenario.tasks_of(1 - stopped).held = 0;
        scenario.set_queues(&[("jobs", 0, 0)]);
        assert_eq!(closed(&scenario.look_for(600)), [ids[stopped].clone()]);
    }
}

/// Three workers that write no status, all polling, beside five messages in flight.
fn abandoned_messages(kind: &str, slots: &str) -> Scenario {
    let mut scenario = Scenario::new(&[("workers", kind), ("slots", slots), ("poll-rate", "0.1")]);
    for _ in 0..3 {
        scenario.add(None);
    }
    scenario.set_queues(&[("jobs", 0, 5)]);
    scenario.empty_receives = Some(18.0);
    scenario
}

#[test]
fn a_dead_consumer_s_messages_keep_no_idle_worker_under_the_agent() {
    for (slots, within_s) in [("1", 480), ("4", 900)] {
        let plan = abandoned_messages("agent", slots).look_for(within_s);
        assert_eq!(closed(&plan).len(), 3, "{plan}");
    }
}

#[test]
fn messages_in_flight_keep_workers_that_are_plain_or_busy_or_unmeasured() {
    for (kind, empty_receives) in [("plain", Some(18.0)), ("agent", Some(0.0)), ("agent", None)] {
        let mut scenario = abandoned_messages(kind, "1");
        scenario.empty_receives = empty_receives;
        assert_eq!(
            scenario.look_for(1800).actions,
            [],
            "{kind} {empty_receives:?}"
        );
    }
}

#[test]
fn a_failed_read_of_load_shrinks_no_plain_fleet() {
    for fails in [false, true] {
        let mut scenario = abandoned_messages("plain", "1");
        scenario.look_for(600);
        scenario.set_queues(&[("jobs", 0, 0)]);
        scenario.empty_receives.take_if(|_| fails);
        assert_eq!(resized_to(&scenario.look_for(300)), (!fails).then_some(0));
    }
}
