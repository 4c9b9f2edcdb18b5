//! Each peer's rule, on traces small enough to work out on paper.

use simulator::replay::{Policy, Scenario};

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
