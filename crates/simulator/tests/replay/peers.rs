//! Each peer's rule, on traces small enough to work out on paper.

use simulator::replay::{Policy, Scenario, smallest_fixed_fleet};

use crate::{lives, run, trace};

#[test]
fn mwaa_holds_an_idle_worker_for_300_s_after_it_was_last_wanted() {
    let outcome = run(
        &trace(&[(3, 1, 100), (2000, 1, 10)]),
        Scenario::default(),
        Policy::MWAA,
    );
    // Launched at the next period, up at 130, done at 230, and last wanted at 220.
    assert_eq!(lives(&outcome), [(10, 530), (2000, 2130)]);
}

#[test]
fn mwaa_passes_over_a_newer_worker_that_is_busy() {
    let outcome = run(
        &trace(&[(0, 1, 200), (100, 1, 2000)]),
        Scenario::default(),
        Policy::MWAA,
    );
    assert_eq!(lives(&outcome), [(0, 620), (100, 2220)]);
}

#[test]
fn buildkite_workers_end_after_600_s_idle() {
    let outcome = run(
        &trace(&[(0, 1, 100), (700, 1, 50), (5000, 1, 10)]),
        Scenario::default(),
        Policy::BUILDKITE,
    );
    assert_eq!(lives(&outcome), [(0, 1350), (5000, 5130)]);
}

#[test]
fn keda_wakes_with_one_worker_and_then_grows_by_four_or_doubles() {
    let outcome = run(&trace(&[(1, 30, 1000)]), Scenario::default(), Policy::KEDA);
    let size_at = |at| {
        outcome
            .workers
            .iter()
            .filter(|worker| worker.launch <= at)
            .count()
    };
    assert_eq!([20, 30, 40, 50, 60, 70].map(size_at), [0, 1, 5, 10, 20, 30]);
}

#[test]
fn keda_ignores_a_change_of_under_a_tenth() {
    let launches = |more| {
        run(
            &trace(&[(0, 20, 5000), (1000, more, 100)]),
            Scenario::default(),
            Policy::KEDA,
        )
        .workers
        .len()
    };
    assert_eq!([1, 2].map(launches), [20, 22]);
}

#[test]
fn keda_retires_the_newest_worker_and_lets_its_task_finish() {
    let outcome = run(
        &trace(&[(0, 1, 200), (100, 1, 2000), (3000, 1, 1)]),
        Scenario::default(),
        Policy::KEDA,
    );
    // The older worker stays while demand is 1, though the retired one runs that task.
    assert_eq!(lives(&outcome)[..2], [(0, 2520), (100, 2220)]);
    assert_eq!(outcome.killed, 0);
}

#[test]
fn turbine_acts_on_an_old_window_and_then_waits_600_s() {
    let outcome = run(
        &trace(&[(0, 2, 900), (9000, 1, 1)]),
        Scenario::default(),
        Policy::Turbine,
    );
    let launches: Vec<_> = outcome.workers.iter().map(|worker| worker.launch).collect();
    assert_eq!(launches[..3], [600, 1200, 1800]);
    // From 1,800 to 2,100 one worker was busy, one idle, and one idle for part of the time.
    assert_eq!(outcome.workers[2].terminate, 2400);
}

#[test]
fn a_fixed_fleet_is_up_from_the_start_and_stays() {
    let outcome = run(
        &trace(&[(0, 3, 100), (5000, 1, 10)]),
        Scenario::default(),
        Policy::Fixed { workers: 2 },
    );
    assert_eq!(lives(&outcome), [(0, 5010); 2]);
    assert_eq!(
        Vec::from_iter(outcome.tasks.iter().map(|task| task.start)),
        [0, 0, 100, 5000]
    );
    assert_eq!(outcome.summary().policy, "fixed:2");
}

#[test]
fn the_smallest_fixed_fleet_meets_the_wait_in_a_replay_and_one_fewer_does_not() {
    let rng = &mut fastrand::Rng::with_seed(0);
    let trace =
        trace(&Vec::from_iter((0..60).map(|_| {
            (rng.u32(..20_000), rng.usize(1..20), rng.u32(10..900))
        })));
    for (slots, wait) in [(1, 0), (1, 300), (4, 60)] {
        let p95 = |workers| {
            run(
                &trace,
                Scenario {
                    slots,
                    ..Scenario::default()
                },
                Policy::Fixed { workers },
            )
            .summary()
            .p95_wait_s
        };
        let workers = smallest_fixed_fleet(&trace, slots, wait);
        assert!(p95(workers) <= wait && p95(workers - 1) > wait, "{workers}");
    }
}

#[test]
fn target_tracking_grows_after_three_minutes_to_the_backlog_over_its_target() {
    // A worker does 5 tasks within the latency, so 20 waiting ask for 4.
    let outcome = run(
        &trace(&[(0, 20, 60), (9000, 1, 60)]),
        Scenario::default(),
        Policy::TARGET_TRACKING,
    );
    // They leave 16 waiting at 240 s, and 4 fewer each minute. Each worker goes 15 minutes after
    // the last minute that wanted it.
    let ends = [1320, 1260, 1200, 1140].map(|end| (120, end));
    assert_eq!(lives(&outcome)[..4], ends);
}

#[test]
fn in_a_rough_world_boots_vary_counts_lag_and_zones_are_rebalanced() {
    let rough = Scenario {
        rough: true,
        ..Scenario::default()
    };
    let batches = Vec::from_iter((0..30).map(|n| (0, 1, 600 + 400 * n)));
    for policy in [Policy::Penstock, Policy::MWAA] {
        let outcome = run(&trace(&batches), rough, policy);
        assert_eq!((outcome.workers[0].launch, outcome.killed), (30, 0));
        let starts = Vec::from_iter(outcome.tasks.iter().map(|task| task.start));
        assert!(
            (110..130).contains(&starts[0]) && starts[20] > starts[0] + 20,
            "{starts:?}"
        );
    }
    // Demand only falls, so any later launch is the group's own.
    let outcome = run(&trace(&batches), rough, Policy::MWAA);
    assert!(outcome.workers.len() > 30);
}
