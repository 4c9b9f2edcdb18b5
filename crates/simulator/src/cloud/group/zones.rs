//! How a group spreads over its Availability Zones, and how `AZRebalance` evens them out.

use super::ScalingGroup;
use std::time::Duration;

/// How long zones stay uneven before the group acts. AWS does not say.
const REBALANCE_AFTER: Duration = Duration::from_mins(1);

impl ScalingGroup {
    /// The capacity in each zone that counts towards the desired capacity.
    pub(super) fn zone_sizes(&self) -> Vec<u32> {
        let mut sizes = vec![0; self.spec.zones.max(1)];
        for machine in self
            .machines
            .iter()
            .filter(|machine| machine.state.is_counted())
        {
            // An instance that is launched ahead of the one it replaces is not a surplus.
            let old = machine.replaces.as_ref().and_then(|old| self.machine(old));
            if old.is_none_or(|old| !old.state.is_counted()) {
                sizes[machine.zone] += machine.weight;
            }
        }
        sizes
    }

    /// A random instance of at most this weight, from the fullest zone that has one.
    pub(super) fn pick_victim(&mut self, sizes: &[u32], most_weight: u32) -> Option<usize> {
        let mut places: Vec<_> = (0..self.machines.len())
            .filter(|&place| {
                self.may_be_chosen(place) && self.machines[place].weight <= most_weight
            })
            .collect();
        let zone_size = |place: &usize| sizes[self.machines[*place].zone];
        let fullest = places.iter().map(zone_size).max()?;
        places.retain(|place| zone_size(place) == fullest);
        self.victims.choice(places)
    }

    /// Replaces one instance at a time, in the emptiest zone, while that makes the zones more even.
    pub(super) fn rebalance(&mut self, sizes: &[u32]) {
        let is_replacing = || {
            self.machines
                .iter()
                .any(|machine| machine.replaces.is_some())
        };
        let to = emptiest(sizes);
        let is_uneven = sizes.iter().any(|size| *size > sizes[to] + 1);
        if !is_uneven || self.spec.suspends("AZRebalance") || is_replacing() {
            self.uneven_since = None;
            return;
        }
        let due = *self.uneven_since.get_or_insert(self.now) + REBALANCE_AFTER;
        if self.now < due {
            return self.reconcile_in(due.since(self.now));
        }
        let victim = self
            .pick_victim(sizes, u32::MAX)
            .map(|place| &self.machines[place]);
        if let Some(old) = victim.filter(|old| sizes[old.zone] > sizes[to] + old.weight) {
            self.launch_in_place_of(old.id.clone(), to);
        }
    }
}

/// The zone that a launch goes to.
pub(super) fn emptiest(sizes: &[u32]) -> usize {
    (0..sizes.len())
        .min_by_key(|zone| sizes[*zone])
        .unwrap_or(0)
}
