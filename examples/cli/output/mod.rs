//! Output files. Without `--force`, a program replaces only the earlier result of the same job.

mod checks;
mod directory;
mod job;

pub use checks::{ensure_extension, ensure_not_input, ensure_replaceable, ensure_writable};
pub use directory::{OutputDirectory, OutputFlags, WrittenReport};
pub use job::Job;
