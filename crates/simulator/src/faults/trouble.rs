//! The kinds of fault, how likely each is, and how often each has struck.

use std::ops::AddAssign;

macro_rules! troubles {
    ($($name:ident $odds:literal $text:literal,)*) => {
        /// A kind of fault.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Trouble {
            $(#[doc = $text] $name,)*
        }

        impl Trouble {
            /// Every kind.
            pub const ALL: [Self; [$($text),*].len()] = [$(Self::$name),*];

            /// What it is, in a few words.
            pub fn text(self) -> &'static str {
                [$($text),*][self as usize]
            }

            /// Its chance at each opportunity, in the worst storm.
            pub(super) fn worst_odds(self) -> f64 {
                [$($odds),*][self as usize]
            }
        }
    };
}

troubles! {
    // At each call.
    Throttled 0.05 "Call throttled",
    Failed 0.05 "Call fails",
    ReplyLost 0.1 "Write takes effect, and its reply is lost",
    LateWrite 0.1 "Write times out, and lands later",
    Stall 0.1 "Stall before or after a call",
    Crash 0.01 "Crash before or after a call",
    StaleGroup 0.5 "Group described as it was earlier",
    GroupUnlisted 0.05 "Group missing from a listing",
    // At each invocation or notification.
    TwoScalers 0.5 "Two scalers at once",
    TwoSweeps 0.5 "Two sweeps at once",
    InvocationMissed 0.2 "Scheduled invocation missed",
    FunctionSkew 0.5 "Function's clock is off",
    NotificationLost 0.6 "Notification lost",
    NotificationLate 0.6 "Notification late",
    NotificationRepeated 0.6 "Notification repeated",
    // At each step of a queue.
    CountsLag 0.02 "Queue counts lag",
    FalseZero 0.01 "Queue counts falsely read zero",
    DuplicateDelivery 0.05 "Message delivered twice",
    MetricLate 0.5 "Metric late",
    MetricPartial 0.5 "Metric first published in part",
    MetricGap 0.3 "Metric missing",
    MetricsAsleep 0.5 "Metrics asleep for the first 15 minutes",
    // At each step of an instance.
    HostError 0.1 "Agent cannot write the gate, or see, start or signal its worker",
    SignalLost 0.5 "Stop signal lost",
    WorkerLag 0.05 "Worker slow to read its gate or write its status",
    // At each launch.
    AgentNeverStarts 0.1 "Agent never starts",
    WorkerNeverStarts 0.1 "Worker never starts",
    SlowBoot 0.2 "Slow boot",
    // Every ten seconds.
    Outage 0.005 "A service is down for minutes",
    InstanceSkew 0.02 "Instance's clock jumps",
    AgentRestart 0.03 "Agent restarts",
    AgentDeath 0.003 "Agent stops for good",
    WorkerRestart 0.05 "Worker restarted by its supervisor",
    WorkerCrash 0.01 "Worker crashes",
    WorkerFreeze 0.01 "Worker freezes",
    Reboot 0.01 "Instance reboots",
    Eviction 0.02 "Failed health check or maximum lifetime",
    ZoneRebalance 0.02 "Zone rebalance",
    InstanceRefresh 0.002 "Instance refresh",
    SpotReclaim 0.01 "Spot reclaim",
    Ec2Termination 0.005 "Termination through EC2",
    CapacityByHand 0.01 "Desired capacity set by hand",
    BoundsChanged 0.005 "Minimum and maximum changed",
    ModeChanged 0.004 "Mode changed",
    BadTag 0.002 "Tag broken",
    Protection 0.02 "Protection set or removed",
    Standby 0.01 "Standby entered or left",
    Suspension 0.005 "Launch or Terminate suspended",
    LaunchesFail 0.005 "Launches fail",
    WarmPool 0.01 "Instance added to the warm pool",
    OtherHookAbandons 0.01 "Another hook abandons a termination",
    MemoryLost 0.003 "Fleet's memory lost",
}

/// How often each kind of fault has struck.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tally([u64; Trouble::ALL.len()]);

impl Tally {
    /// The count for one kind.
    pub fn of(&self, trouble: Trouble) -> u64 {
        self.0[trouble as usize]
    }

    pub(super) fn add_one(&mut self, trouble: Trouble) {
        self.0[trouble as usize] += 1;
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self([0; Trouble::ALL.len()])
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }
}
