//! Distributing jobs over worker threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Model, Result};

/// Calls `run_job` with each index below `job_count`, and stops at the first error. On a CPU, jobs
/// run concurrently, which uses the cores better than parallel matmuls alone.
pub(super) fn run_jobs(
    model: &Model,
    job_count: usize,
    run_job: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    let next_index = AtomicUsize::new(0);
    let drain_queue = || loop {
        let index = next_index.fetch_add(1, Relaxed);
        if index >= job_count {
            return Ok(());
        }
        run_job(index).inspect_err(|_| next_index.store(job_count, Relaxed))?;
    };
    if !model.device.is_cpu() {
        return drain_queue();
    }
    // Within a pool, an idle thread steals work from the other threads' matmuls.
    let thread_count = rayon::current_num_threads();
    let worker_count = thread_count.min(job_count);
    let pool_count =
        if model.kernels.needs_pool_per_batch() { worker_count } else { worker_count.min(1) };
    let run_pool = || {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count / pool_count).build();
        let pool = pool.map_err(|e| Error::Threads { reason: e.to_string() })?;
        // A broadcast is used because a spawned job could be stolen by a thread that is waiting
        // inside a matmul, which would stall that thread's own batch.
        let run_worker = |thread: rayon::BroadcastContext<'_>| {
            if thread.index() < worker_count / pool_count { drain_queue() } else { Ok(()) }
        };
        pool.install(|| model.device.run_without_intra_op_threads(|| rayon::broadcast(run_worker)))
            .into_iter()
            .collect()
    };
    std::thread::scope(|scope| {
        let handles: Vec<_> = (0..pool_count).map(|_| scope.spawn(run_pool)).collect();
        let mut results = handles.into_iter().map(|handle| handle.join());
        results.try_for_each(|result| result.unwrap_or_else(|e| std::panic::resume_unwind(e)))
    })
}
