//! Progress reporting from concurrent batches.

use std::sync::{Arc, Mutex};

/// Receives the completed and the total units of work.
pub(super) type ProgressCallback<'a> = Arc<dyn Fn(usize, usize) + Send + Sync + 'a>;

/// The default reports nothing.
#[derive(Default)]
pub(super) struct ProgressCounter<'a> {
    callback: Option<&'a ProgressCallback<'a>>,
    /// Locked during the callback, so that reported counts never decrease.
    completed: Mutex<usize>,
    total: usize,
}

impl<'a> ProgressCounter<'a> {
    pub fn new(callback: Option<&'a ProgressCallback<'a>>, total: usize) -> Self {
        Self { callback, completed: Mutex::new(0), total }
    }

    pub fn add_completed(&self, unit_count: usize) {
        if let (Some(callback), Ok(mut completed)) = (self.callback, self.completed.lock()) {
            *completed += unit_count;
            callback(*completed, self.total);
        }
    }
}
