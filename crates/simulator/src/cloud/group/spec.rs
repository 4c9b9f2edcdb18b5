//! How a group is set up.

use fleet::{HOOK_NAME, STACK_TAG};
use std::collections::BTreeMap;
use std::time::Duration;

/// A group's settings, and how long Auto Scaling takes over each step. By default it takes no time.
#[derive(Debug, Clone, Default)]
pub struct GroupSpec {
    /// Its name.
    pub name: String,
    /// Its least capacity.
    pub min: u32,
    /// Its most capacity.
    pub max: u32,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// Its termination hooks.
    pub hooks: Vec<HookSpec>,
    /// The weights of the instances that it launches, in turn. Empty means 1.
    pub weights: Vec<u32>,
    /// How many Availability Zones it spans. 0 means 1.
    pub zones: usize,
    /// The names of its suspended processes. `Launch`, `Terminate` and `AZRebalance` have an effect.
    pub suspended: Vec<String>,
    /// Its `DesiredCapacityType`.
    pub capacity_type: Option<String>,
    /// Whether it protects each new instance from scale-in.
    pub protects_new_instances: bool,
    /// Whether an instance that is scaled in goes back to the warm pool.
    pub reuses_instances: bool,
    /// Whether an abandoned hook parks its instance in `Terminating:Retained`.
    pub retains_abandoned: bool,
    /// Why launches fail, while they do.
    pub launches_fail: Option<String>,
    /// What a second request to terminate an instance does.
    pub repeat: Repeat,
    /// From a change of capacity to the launches or terminations that follow.
    pub reaction: Duration,
    /// From a launch to `InService`.
    pub boot: Duration,
    /// From `Terminating` to `Terminating:Wait`.
    pub before_hooks: Duration,
    /// How long a terminated instance stays listed.
    pub shutdown: Duration,
}

impl GroupSpec {
    /// An `agent` fleet of 0 to 20 instances, with its hook.
    pub fn fleet(name: &str, stack: &str, queues: &str) -> Self {
        let group = Self {
            name: name.to_owned(),
            max: 20,
            hooks: vec![HookSpec::new(HOOK_NAME, Duration::from_mins(30))],
            ..Self::default()
        };
        group
            .tagged(STACK_TAG, stack)
            .tagged("penstock:queues", queues)
            .tagged("penstock:workers", "agent")
    }

    /// The same, with this tag set.
    #[must_use]
    pub fn tagged(mut self, key: &str, value: impl ToString) -> Self {
        self.tags.insert(key.to_owned(), value.to_string());
        self
    }

    /// The names of its zones.
    pub fn zone_names(&self) -> Vec<String> {
        let letters = ('a'..='z').take(self.zones.max(1));
        letters.map(|letter| format!("us-east-1{letter}")).collect()
    }

    pub(super) fn suspends(&self, process: &str) -> bool {
        self.suspended.iter().any(|name| name == process)
    }
}

/// A termination hook.
#[derive(Debug, Clone)]
pub struct HookSpec {
    /// Its name.
    pub name: String,
    /// How long one heartbeat holds an instance.
    pub heartbeat_timeout: Duration,
    /// What a timeout amounts to.
    pub default_result: HookResult,
}

impl HookSpec {
    /// A hook that continues when it times out.
    pub fn new(name: &str, heartbeat_timeout: Duration) -> Self {
        Self {
            name: name.to_owned(),
            heartbeat_timeout,
            default_result: HookResult::Continue,
        }
    }

    /// How long heartbeats can hold an instance in all.
    pub fn global_timeout(&self) -> Duration {
        (self.heartbeat_timeout * 100).min(Duration::from_hours(48))
    }
}

/// How a hook ends. The instance terminates either way, unless its group retains it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookResult {
    /// Other hooks may finish.
    Continue,
    /// Other hooks are cut short.
    Abandon,
}

/// What terminating an instance twice does. AWS does not say, so penstock must survive each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Repeat {
    /// It succeeds, and changes nothing.
    Ignored,
    /// It lowers the desired capacity again.
    #[default]
    Decrements,
    /// It fails.
    Refused,
}
