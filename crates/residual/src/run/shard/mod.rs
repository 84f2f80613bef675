//! Splitting one extraction job among processes, and merging the results bit for bit.

mod format;
mod merge;
mod read;

pub use format::Shard;
pub use merge::merge_shards;
pub use read::remove_parts;
