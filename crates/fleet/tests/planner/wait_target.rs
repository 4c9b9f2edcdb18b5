//! A wait target finds its own price.

use crate::scene::*;
use fleet::Reason;

fn price(scene: &Scene) -> f64 {
    let memory = serde_json::to_value(&scene.memory).unwrap();
    memory["wait_target"]["price"].as_f64().unwrap()
}

/// After a quiet morning, one full worker beside twenty tasks that wait five minutes and are then taken.
fn late_tasks(max: u32, tags: &[(&str, &str)]) -> (Scene, Vec<Reason>) {
    let mut scene = Scene::new(&[&[("wait-target", "1m")], tags].concat());
    scene.snapshot.group.max = max;
    scene.look_for(3 * 3600);
    scene.add(holding(4, 4));
    scene.set_queues(&[("jobs", 20, 4)]);
    let notes = scene.look_for(300).notes;
    scene.set_queues(&[("jobs", 0, 4)]);
    scene.look_for(60);
    (scene, notes)
}

#[test]
fn late_tasks_raise_the_price_unless_penstock_is_not_in_charge() {
    assert!(price(&late_tasks(100, &[]).0) > 8.0);
    assert_eq!(price(&late_tasks(100, &[("mode", "dry-run")]).0), 4.0);
}

#[test]
fn a_maximum_that_puts_the_target_out_of_reach_is_named_until_it_is_raised() {
    let named = Reason::TargetOutOfReach {
        target_s: 60,
        max: 1,
    };
    let (mut scene, notes) = late_tasks(1, &[]);
    assert!(named.is_warning() && notes.contains(&named), "{notes:?}");
    assert!(price(&scene) < 8.0);
    assert!(scene.look_for(3600).notes.contains(&named));
    scene.snapshot.group.max = 10;
    assert!(!scene.look_for(10).notes.iter().any(Reason::is_warning));
}
