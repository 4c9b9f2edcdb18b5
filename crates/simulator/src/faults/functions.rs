//! Invokes the scaler and the hook, as their schedules and notifications do.

use super::executor::Executor;
use super::link::Link;
use super::referee::FUNCTION_SKEW;
use super::scene::Scene;
use super::{STACK, Trouble};
use fleet::ports::Access;
use fleet::{Drain, FleetLook, InstanceId, Origin, Scaler, Schedule, Sweeper};
use futures::future::AbortHandle;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

pub(super) fn invoke_scaler(
    scene: &Rc<Scene>,
    executor: &Executor,
    after: Duration,
) -> AbortHandle {
    invoke(scene, executor, after, async |link, seed| {
        let scaler = Scaler::new(&link, STACK, Access::Apply, seed);
        let schedule = Schedule::new(6, Duration::from_secs(90));
        scaler
            .run(schedule, |look| keep_look(&link.scene, look))
            .await;
    })
}

pub(super) fn invoke_sweep(scene: &Rc<Scene>, executor: &Executor, after: Duration) {
    invoke(scene, executor, after, async |link, seed| {
        let sweeper = Sweeper::new(&link, STACK, Access::Apply, seed);
        for drain in sweeper.sweep().await.unwrap_or_default() {
            keep_drain(&link.scene, drain);
        }
    });
}

pub(super) fn notify(
    scene: &Rc<Scene>,
    executor: &Executor,
    after: Duration,
    group: &str,
    instance: &InstanceId,
) {
    let (group, instance) = (group.to_owned(), instance.clone());
    invoke(scene, executor, after, async move |link, seed| {
        let sweeper = Sweeper::new(&link, STACK, Access::Apply, seed);
        match sweeper.notified(&group, &instance, Origin::Group).await {
            Ok(Some(drain)) => keep_drain(&link.scene, drain),
            Ok(None) => {}
            Err(error) => {
                let failed = Drain {
                    group,
                    steps: Vec::new(),
                    errors: vec![error.into()],
                };
                keep_drain(&link.scene, failed);
            }
        }
    });
}

fn invoke(
    scene: &Rc<Scene>,
    executor: &Executor,
    after: Duration,
    function: impl AsyncFnOnce(Link, u64) + 'static,
) -> AbortHandle {
    let most = FUNCTION_SKEW.as_secs().cast_signed();
    let skew =
        (scene.strikes(Trouble::FunctionSkew)).then(|| scene.draw(|rng| rng.i64(-most..=most)));
    let (scene, seed) = (scene.clone(), scene.draw(|rng| rng.u64(..)));
    executor.spawn(|life| async move {
        scene.alarms.sleep(after).await;
        let skew = Rc::new(Cell::new(skew.unwrap_or(0)));
        function(Link::new(scene, skew, life), seed).await;
    })
}

fn keep_look(scene: &Scene, look: FleetLook) {
    if let Some(plan) = look.plan()
        && (!plan.actions.is_empty() || plan.at.unix() % 300 == 0)
    {
        scene.tell(format_args!("{}: {plan}", look.group));
    }
    scene.keep(|history| history.looks.push(look));
}

fn keep_drain(scene: &Scene, drain: Drain) {
    for step in &drain.steps {
        scene.tell(format_args!("{}: {}", step.instance, step.verdict));
    }
    scene.keep(|history| history.drains.push(drain));
}
