use super::*;

/// Runs the world, with nobody sizing it, up to and including `second`.
fn run_to(world: &mut World, second: Second) {
    while world.now() < second {
        world.advance(second);
        world.deal();
    }
}

fn task(arrival: Second, duration: Second) -> Task {
    Task { arrival, duration }
}

#[test]
fn a_task_on_a_terminated_worker_is_killed_and_runs_again_in_its_turn() {
    let tasks = [task(1, 500), task(2, 10)];
    let mut world = World::new(&tasks, &Scenario::default());
    let first = world.launch();
    run_to(&mut world, 200);
    world.terminate(first);
    world.launch();
    run_to(&mut world, 1000);

    let (tasks, _, killed) = world.into_records();
    let runs: Vec<_> = tasks.iter().map(|task| (task.start, task.worker)).collect();
    assert_eq!((killed, runs), (1, vec![(320, 1), (820, 1)]));
}

#[test]
fn a_free_slot_makes_an_empty_receive_for_each_10_s_without_a_task() {
    let tasks = [task(145, 100), task(154, 100)];
    let scenario = Scenario {
        slots: 2,
        ..Scenario::default()
    };
    let mut world = World::new(&tasks, &scenario);
    let worker = world.launch();
    let mut empty_by = |second| {
        run_to(&mut world, second);
        world.take_empty_receives()
    };
    // Booting; idle; a poll cut short by each task; full; and with a slot free from 245.
    assert_eq!(
        [120, 135, 160, 240, 300].map(&mut empty_by),
        [0, 1, 1, 0, 5]
    );
    world.close(worker);
    run_to(&mut world, 400);
    assert_eq!(world.take_empty_receives(), 0);
}
