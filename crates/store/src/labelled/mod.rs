//! One matrix from a file in any common format, and pairing its rows with another's.

mod matrix;
mod pairing;
mod read;
mod sheet;

pub use matrix::{LabelKind, Labelled, RowGroups};
pub use pairing::{PairBy, Pairing};
