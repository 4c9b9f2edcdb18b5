//! What the operating system says about cores, memory, disk and CPU time.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs_core::{FromRead, Meminfo, ProcessCGroups};
use rustix::fs::{Access, access};
use rustix::time::{ClockId, clock_gettime};

/// The memory, in MB, that buys a Lambda function one whole core.
pub const LAMBDA_MB_PER_CORE: u64 = 1769;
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

/// A folder on disk. `/tmp` is memory on Amazon Linux 2023, but in Lambda nothing else is writable.
pub(crate) fn scratch_folder() -> PathBuf {
    match std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()) {
        Some(chosen) => chosen.into(),
        None if access("/var/tmp", Access::WRITE_OK).is_ok() => "/var/tmp".into(),
        None => "/tmp".into(),
    }
}

fn lambda_megabytes() -> Option<u64> {
    std::env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")
        .ok()?
        .parse()
        .ok()
}

fn installed_memory() -> Option<u64> {
    Some(Meminfo::from_file("/proc/meminfo").ok()?.mem_total)
}

/// The tightest limit on this process's cgroup or one above it, in either cgroup version.
fn cgroup_memory() -> Option<u64> {
    let groups = ProcessCGroups::from_file("/proc/self/cgroup").ok()?;
    let limits = groups.0.iter().filter_map(|cgroup| {
        let (root, file) = match &cgroup.controllers[..] {
            [] => ("/sys/fs/cgroup", "memory.max"),
            [name] if name == "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let group = cgroup.pathname.trim_start_matches('/');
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn the_installed_memory_is_found_and_is_in_bytes() {
        assert!(super::installed_memory().unwrap() > 128 << 20);
    }
}
