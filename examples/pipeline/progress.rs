//! Progress events. As with the `log` crate, the application installs one listener, and without one
//! the events are discarded.

use std::sync::OnceLock;

static LISTENER: OnceLock<Box<dyn ProgressListener>> = OnceLock::new();

/// Receives the progress of experiments.
pub trait ProgressListener: Send + Sync {
    /// A stage has started, and the previous one has ended. An experiment has a few stages.
    fn start_stage(&self, label: &str);

    /// The task `label` of the current stage has completed `done` of its `total` units.
    fn update_task(&self, label: &str, done: usize, total: usize);
}

/// Installs the listener of this process. Only the first call has an effect.
pub fn set_listener(listener: impl ProgressListener + 'static) {
    LISTENER.get_or_init(|| Box::new(listener));
}

/// Starts a stage of an experiment, such as "Fitting the translator".
pub fn start_stage(label: &str) {
    if let Some(listener) = LISTENER.get() {
        listener.start_stage(label);
    }
}

/// Returns the progress callback of one task, for a model pass or a set of trials.
pub fn track_task(label: impl Into<String>) -> impl Fn(usize, usize) + Send + Sync {
    let label = label.into();
    move |done, total| {
        if let Some(listener) = LISTENER.get() {
            listener.update_task(&label, done, total);
        }
    }
}
