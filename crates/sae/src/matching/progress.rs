//! Progress reports from parallel work.

use std::sync::Mutex;

/// Counts finished work. Reports are made under the lock, so that they never go backwards.
pub(super) struct ProgressCounter<'a> {
    done: Mutex<usize>,
    total: usize,
    report: ProgressCallback<'a>,
}

pub(super) type ProgressCallback<'a> = &'a (dyn Fn(usize, usize) + Sync);

impl<'a> ProgressCounter<'a> {
    pub fn new(total: usize, report: ProgressCallback<'a>) -> Self {
        Self { done: Mutex::new(0), total, report }
    }

    pub fn advance(&self, count: usize) {
        let mut done = self.done.lock().expect("no report has panicked");
        *done += count;
        (self.report)(*done, self.total);
    }
}
