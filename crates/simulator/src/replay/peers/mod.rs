//! Other products' published scaling rules, applied to an SQS fleet.
//!
//! They are given every advantage: they see the queue's counts at once, act at once, and drain
//! perfectly.

mod demand;
mod turbine;

use super::Policy;
use super::pool::Pool;

/// One product's rule, applied once a period.
pub(super) trait Rule {
    fn act(&mut self, pool: &mut Pool);
}

/// The rule of any policy but penstock, which the world runs itself.
pub(super) fn rule_of(policy: Policy) -> Option<Box<dyn Rule>> {
    Some(match policy {
        Policy::Penstock => return None,
        Policy::Turbine => Box::<turbine::Turbine>::default(),
        Policy::Keda { hold } => Box::new(demand::Keda::new(hold)),
        Policy::Buildkite { hold } => Box::new(demand::Buildkite { hold }),
        Policy::Mwaa { hold } => Box::new(demand::Mwaa::new(hold)),
    })
}
