//! Dependence between the rows of paired data, which makes a permutation test invalid.

mod adjusted;
mod design;
mod repeats;
mod serial;
mod units;

pub use adjusted::AdjustedMeasures;
pub use units::{Dependence, RowMetadata, UnitStructure};
