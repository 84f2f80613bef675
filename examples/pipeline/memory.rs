//! How much memory is available, for refusing a job that would not fit.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that this process can still allocate, within its cgroup's limit.
pub fn get_available_memory() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    let process_limits = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid)?.cgroup_limits()
    });
    // A cgroup's own free count excludes page cache, which the kernel would reclaim.
    let cgroup_limits = process_limits.into_iter().chain(system.cgroup_limits());
    let cgroup_bytes = cgroup_limits.map(|limits| limits.total_memory.saturating_sub(limits.rss));
    cgroup_bytes.chain([system.available_memory()]).filter(|&bytes| bytes > 0).min()
}
