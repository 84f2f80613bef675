//! How alike two representations of the same items are.

mod ceiling;
mod cka;
mod dependence;
mod neighbours;
mod pairwise;
mod reordering;
mod representation;
mod rsa;
mod subspace;
mod triangle;

pub use ceiling::{GroupCeiling, SplitHalf};
pub use cka::{Cka, Estimator, Kernel};
pub use dependence::{AdjustedMeasures, Dependence, RowMetadata, UnitStructure};
pub use neighbours::MutualKnn;
pub use pairwise::Similarity;
use reordering::Reordering;
pub use representation::{MatrixKind, Representation};
pub use rsa::{Correlation, Rsa};
pub use subspace::{procrustes_distance, svcca};
pub(crate) use triangle::Triangle;
