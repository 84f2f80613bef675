//! Running a model over texts.
//!
//! `settings` defines [`Run`]. `pass` takes one batch through the blocks, `plan` and `schedule`
//! distribute batches, and each remaining module adds one kind of result to [`Run`].

mod cache;
mod generate;
mod hook;
mod logits;
mod pairs;
mod pass;
mod plan;
mod pool;
mod processors;
mod progress;
mod read;
mod sampling;
mod schedule;
mod settings;
mod shard;
mod sinks;
mod text;
mod tokens;
mod workers;

pub use generate::{Completion, Finish};
pub use hook::{HookOutput, TokenPosition};
pub use logits::Score;
pub use sampling::Generation;
pub use settings::Run;
pub use shard::{Shard, merge_shards, remove_parts};
pub use tokens::Tokens;
