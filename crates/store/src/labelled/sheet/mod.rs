//! Columns of numbers from any file, before it is known which of them are features.

mod columns;
mod parquet;
mod roles;
mod text;

pub(super) use columns::Sheet;
pub(super) use roles::Purpose;
