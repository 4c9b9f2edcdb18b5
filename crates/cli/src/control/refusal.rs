//! Why a control would not do what its operator expects.

use anyhow::{Result, bail, ensure};
use fleet::{Control, ControlKind, Lifecycle, STACK_TAG, Settings, Workers};

use crate::fleets::{Fleet, MODE_TAG, stack_of};

pub(super) fn check(fleet: &Fleet, control: &Control) -> Result<()> {
    let (group, name) = (&fleet.group, &fleet.group.name);
    ensure!(
        stack_of(group).is_some(),
        "{name} is not a fleet: it has no tag {STACK_TAG}"
    );
    fleet.refusal().map_or(Ok(()), Err)?;
    let Settings { workers, mode, .. } = fleet.settings;
    match &control.kind {
        ControlKind::Hold { workers: 0 } => {
            bail!("a hold of 0 keeps nothing: `penstock resume {name} --only hold` ends a hold")
        }
        ControlKind::Hold { workers } => ensure!(
            *workers <= group.max,
            "the maximum size of {name} is {}: raise that first, or hold fewer",
            group.max
        ),
        _ if workers == Workers::Plain => bail!(
            "{name} is a plain fleet, and only `penstock agent` can stop a worker from taking tasks"
        ),
        ControlKind::Pause => {}
        ControlKind::Drain { instance } => {
            let stays = group.instance(instance).is_some_and(|listed| {
                (listed.state.is_counted() || listed.state == Lifecycle::Aside)
                    && fleet.item(listed).is_none_or(|item| item.seal.is_none())
            });
            ensure!(
                stays,
                "it is too late to keep {instance}: it has sealed, or is terminating"
            );
        }
    }
    ensure!(
        control.applies_to(workers, mode),
        "penstock is not sizing {name}: set the tag {MODE_TAG} to on first"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use fleet::Group;

    use super::*;
    use crate::fleets::sample::{self, NOW};

    fn refusal(kind: ControlKind, change: impl FnOnce(&mut Group)) -> Option<String> {
        let fleet = sample::fleet(|group, _| change(group));
        let refused = check(&fleet, &Control::new(kind, NOW, NOW, "ops")).err();
        refused.map(|error| error.to_string())
    }

    fn tag(key: &str, value: &str) -> impl FnOnce(&mut Group) {
        |group| _ = group.tags.insert(key.into(), value.into())
    }

    fn drain() -> ControlKind {
        let instance = "i-1".into();
        ControlKind::Drain { instance }
    }

    #[test]
    fn a_pause_or_a_drain_needs_an_agent_fleet_that_is_on() {
        for kind in [ControlKind::Pause, drain()] {
            assert_eq!(refusal(kind.clone(), |_| {}), None);
            for (key, value, cause) in [
                ("penstock:workers", "plain", "plain fleet"),
                (MODE_TAG, "dry-run", MODE_TAG),
                (MODE_TAG, "off", MODE_TAG),
                (STACK_TAG, "", STACK_TAG),
            ] {
                let said = refusal(kind.clone(), tag(key, value)).unwrap();
                assert!(said.contains(cause), "{said}");
            }
        }
        let terminating = |group: &mut Group| group.instances[0].state = Lifecycle::TerminatingWait;
        assert!(refusal(drain(), terminating).unwrap().contains("too late"));
    }

    #[test]
    fn a_hold_suits_any_fleet_within_its_maximum() {
        let hold = |workers| ControlKind::Hold { workers };
        assert_eq!(refusal(hold(20), tag("penstock:workers", "plain")), None);
        assert!(refusal(hold(21), |_| {}).unwrap().contains("is 20"));
        assert!(refusal(hold(0), |_| {}).unwrap().contains("resume"));
    }
}
