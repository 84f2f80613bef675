//! Standard error: a line for each stage, and a progress bar for each task if it is a terminal.

use std::fmt;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, Once, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};

use crate::pipeline::progress::{self, ProgressListener};

const TASK_TEMPLATE: &str = "{msg} {wide_bar} {percent:>3}%, {eta} left";
const DOWNLOAD_TEMPLATE: &str = "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left";

/// All tasks share one bar, which is in the finished state while there is nothing to show.
static BAR: LazyLock<Mutex<ProgressBar>> = LazyLock::new(|| {
    let bar = ProgressBar::no_length();
    bar.finish_and_clear();
    Mutex::new(bar)
});

/// Like `eprintln!`, but prints above the progress bar, and does not panic on a closed pipe.
#[macro_export]
macro_rules! log {
    ($($argument:tt)*) => { $crate::cli::write_log_line(format_args!($($argument)*)) };
}

/// The implementation of [`log!`].
pub fn write_log_line(message: fmt::Arguments<'_>) {
    let line = format!("{message}\n");
    // A failed write must not stop a run whose results are still to be saved.
    with_bar(|bar| bar.suspend(|| drop(io::stderr().write_all(line.as_bytes()))));
}

struct StderrListener;

impl ProgressListener for StderrListener {
    fn start_stage(&self, label: &str) {
        clear_bar();
        log!("{label}");
    }

    fn update_task(&self, label: &str, done: usize, total: usize) {
        update_bar(TASK_TEMPLATE, label, done as u64, total as u64);
    }
}

/// Shows the progress of every experiment in this process.
pub fn install_listener() {
    progress::set_listener(StderrListener);
}

/// Removes the bar until the next update, so that standard output starts on an empty line.
pub fn clear_bar() {
    with_bar(ProgressBar::finish_and_clear);
}

/// Returns a download callback for the files of `model`, which logs one line for all of them.
pub fn track_downloads(model: &str) -> impl Fn(&str, u64, u64) + Send + Sync + use<> {
    let (model, announcement) = (model.to_owned(), Once::new());
    move |file, done_bytes, total_bytes| {
        // A cached file is reported once, as complete.
        if done_bytes < total_bytes {
            announcement.call_once(|| log!("Downloading {model}"));
        }
        update_bar(DOWNLOAD_TEMPLATE, file, done_bytes, total_bytes);
    }
}

fn update_bar(template: &str, label: &str, done: u64, total: u64) {
    with_bar(|bar| {
        if bar.is_hidden() {
            return;
        }
        if done >= total {
            return bar.finish_and_clear();
        }
        if bar.is_finished() || bar.message() != label {
            bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
            bar.set_message(label.to_owned());
            bar.reset();
        }
        bar.set_length(total);
        bar.set_position(done);
    });
}

/// Worker threads report progress concurrently, and an update takes several calls.
fn with_bar(action: impl FnOnce(&ProgressBar)) {
    action(&BAR.lock().unwrap_or_else(PoisonError::into_inner));
}
