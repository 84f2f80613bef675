//! The report of a transfer.

mod certificate;
mod drift;
mod nulls;
mod page;
mod probes;
mod similarity;
mod steering;
mod summary;

pub use page::{describe_split, render};
pub use similarity::summarise_similarity;
