//! What holds for every policy.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use simulator::replay::{Error, Policy, Scenario, WorkerKind, replay};
use simulator::trace::{DAY, Workload};

use crate::{run, trace};

#[test]
fn the_score_is_idle_hours_plus_priced_waiting() {
    let scenario = Scenario {
        slots: 4,
        wait_price: 10.0,
        ..Scenario::default()
    };
    let outcome = run(&trace(&[(0, 2, 3450)]), scenario, Policy::MWAA);
    let summary = outcome.summary();
    // A boot of 120 s, the tasks, and 30 s to shut down.
    assert_eq!(summary.paid_hours, 1.0);
    assert_eq!((summary.mean_wait_s, summary.p95_wait_s), (120.0, 120));
    let idle_s = 3600.0 - 2.0 * 3450.0 / 4.0;
    assert!((summary.score * 3600.0 - (idle_s + 10.0 * 240.0 / 4.0)).abs() < 1e-6);
    let parts = outcome.breakdown();
    let seconds = [parts.turnover, parts.empty, parts.part_full, parts.waiting]
        .map(|hours| (hours * 3600.0).round());
    assert_eq!(seconds, [150.0, 0.0, 1725.0, 600.0]);
}

#[test]
fn no_worker_is_billed_for_under_a_minute() {
    let outcome = run(
        &trace(&[(0, 1, 1)]),
        Scenario {
            boot: 5,
            ..Scenario::default()
        },
        Policy::MWAA,
    );
    assert_eq!(outcome.workers[0].paid(), 60);
}

#[test]
fn tasks_go_to_workers_at_random_by_the_seed() {
    let trace = trace(&Vec::from_iter((0..400).map(|n| (200 + 5 * n, 1, 1))));
    for policy in [Policy::Penstock, Policy::MWAA] {
        let dealt = |seed| {
            run(
                &trace,
                Scenario {
                    min: 4,
                    max: 4,
                    seed,
                    ..Scenario::default()
                },
                policy,
            )
            .tasks
        };
        assert_eq!(dealt(1), dealt(1));
        assert_ne!(dealt(1), dealt(2));
        let first_worker = dealt(1).iter().filter(|task| task.worker == 0).count();
        assert!((60..140).contains(&first_worker), "{first_worker} of 400");
    }
}

#[test]
fn work_that_would_take_years_is_refused_at_once() {
    let scenario = Scenario {
        max: 1,
        ..Scenario::default()
    };
    let result = replay(&trace(&[(0, 1000, DAY)]), &scenario, Policy::Penstock);
    assert!(matches!(result, Err(Error::TooMuchWork { days: 1000 })));
}

#[test]
fn a_generated_workload_depends_on_its_seed_alone() {
    for workload in Workload::ALL {
        let trace = workload.generate(1);
        assert!(
            trace == workload.generate(1) && trace != workload.generate(2),
            "{}",
            workload.name
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_task_runs_once_in_order_on_a_live_worker_with_a_free_slot(
        batches in prop::collection::vec((0..4000_u32, 1..12_usize, 1..900_u32), 1..12),
        (slots, min, room, boot) in (1..5_u32, 0..3_u32, 1..20_u32, 1..300_u32),
        worker_kind in prop::sample::select(&[WorkerKind::Reporting, WorkerKind::StopSignal][..]),
    ) {
        let trace = trace(&batches);
        let scenario = Scenario { slots, min, max: min + room, boot, worker_kind, ..Scenario::default() };
        for policy in Policy::ALL {
            let outcome = run(&trace, scenario, policy);
            prop_assert_eq!(outcome.killed, 0);
            prop_assert!(outcome.tasks.is_sorted_by_key(|task| task.start));
            prop_assert!(outcome.workers.iter().filter(|worker| worker.launch == 0).count() as u32 >= min);
            for (task, asked) in outcome.tasks.iter().zip(trace.tasks()) {
                let worker = outcome.workers[task.worker as usize];
                prop_assert!(task.start >= asked.arrival && task.end == task.start + asked.duration);
                prop_assert!(task.start >= worker.launch + boot && task.end <= worker.terminate);
                let beside = outcome.tasks.iter().filter(|other| other.worker == task.worker && (other.start..other.end).contains(&task.start));
                prop_assert!(beside.count() as u32 <= slots);
            }
        }
    }
}
