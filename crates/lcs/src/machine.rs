//! What the operating system says about cores, memory and CPU time.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const LAMBDA_MB_PER_CORE: u64 = 1769;
const ASSUMED_MEMORY: u64 = 2 << 30;

/// The cores that this process may use, after affinity and cgroup quotas.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Lambda shows at least two cores whatever share of them the function's memory buys.
pub(crate) fn compute_threads() -> usize {
    lambda_megabytes().map_or_else(cores, |megabytes| {
        (megabytes.div_ceil(LAMBDA_MB_PER_CORE) as usize).clamp(1, cores())
    })
}

/// The bytes of memory that this process may use.
pub(crate) fn memory() -> u64 {
    let lambda = lambda_megabytes().map(|megabytes| megabytes << 20);
    let limits = [lambda, installed_memory(), cgroup_memory()];
    limits.into_iter().flatten().min().unwrap_or(ASSUMED_MEMORY)
}

fn lambda_megabytes() -> Option<u64> {
    std::env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")
        .ok()?
        .parse()
        .ok()
}

fn installed_memory() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let total = text
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

/// The tightest limit on this process's cgroup or one above it, in either cgroup version.
fn cgroup_memory() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (root, file, group) = match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => ("/sys/fs/cgroup", "memory.max", group),
            ("memory", group) => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => return None,
        };
        let limit = |group| fs::read_to_string(Path::new(root).join(group).join(file)).ok();
        let limits = Path::new(group).ancestors().filter_map(limit);
        limits.filter_map(|text| text.trim().parse().ok()).min()
    });
    limits.min()
}

/// CPU time used by the calling thread.
pub(crate) fn thread_cpu() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// CPU time used by this process and by its children that have ended or are watched.
pub(crate) fn process_cpu() -> Duration {
    let own = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    own + crate::children::cpu()
}
