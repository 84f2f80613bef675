//! Comparison of two matrix files with paired rows.

mod experiment;
mod input;
mod measure;
mod memory;
mod translation;

pub use experiment::{ComparisonResult, compare_input};
pub use input::{InputFiles, PairedInput, Side};
pub use measure::{
    Comparison, ComparisonConfig, Measure, MeasureKind, NullModel, Verdict, compare_representations,
};
pub use memory::MemoryEstimate;
pub use translation::Translation;
