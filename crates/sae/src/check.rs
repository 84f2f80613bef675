//! Checks at the crate's boundary. faer panics on bad shapes, and NaN spreads in silence.

use faer::MatRef;

use crate::{Error, Result};

/// Leaves room for sums of squares in f32.
const MAX_ABSOLUTE_VALUE: f64 = 1e12;
/// 64 GiB of f32: well above a million features of width 4608.
const MAX_ELEMENT_COUNT: f64 = (1_u64 << 34) as f64;

pub(crate) fn at_least(what: &'static str, found: usize, needed: usize) -> Result<()> {
    if found < needed { Err(Error::TooFew { what, found, needed }) } else { Ok(()) }
}

pub(crate) fn same(what: &'static str, left: usize, right: usize) -> Result<()> {
    if left == right { Ok(()) } else { Err(Error::Mismatch { what, left, right }) }
}

pub(crate) fn in_range(
    what: &'static str,
    value: f64,
    holds: bool,
    expected: &'static str,
) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::OutOfRange { what, value, expected }) }
}

pub(crate) fn is_usable(value: f64) -> bool {
    value.abs() <= MAX_ABSOLUTE_VALUE
}

pub(crate) fn features(indices: &[usize], count: usize) -> Result<()> {
    at_least("features", indices.len(), 1)?;
    let beyond = indices.iter().find(|&&index| index >= count);
    beyond.map_or(Ok(()), |&index| Err(Error::NoSuchFeature { index, count }))
}

/// A size that can be allocated, with features that `u32` can count.
pub(crate) fn dictionary_size(features: usize, width: usize) -> Result<()> {
    at_least("features", features, 1)?;
    at_least("columns", width, 1)?;
    let entries = features as f64 * width.max(8) as f64;
    in_range("features times width", entries, entries <= MAX_ELEMENT_COUNT, "at most 2^34")
}

pub(crate) fn active_count(k: usize, features: usize) -> Result<()> {
    in_range("k", k as f64, (1..=features).contains(&k), "from 1 to the number of features")
}

/// Usable values in rows of a known width.
pub(crate) fn of_width<T: Copy + Into<f64>>(rows: MatRef<'_, T>, width: usize) -> Result<()> {
    same("the expected and given widths", width, rows.ncols())?;
    let first_bad = |lines: MatRef<'_, T>| {
        lines.row_iter().enumerate().find_map(|(line, values)| {
            Some((line, values.iter().position(|&value| !is_usable(value.into()))?))
        })
    };
    // Walk in the order of memory.
    let found = match rows.col_stride() {
        1 => first_bad(rows),
        _ => first_bad(rows.transpose()).map(|(column, row)| (row, column)),
    };
    found.map_or(Ok(()), |(row, column)| {
        Err(Error::BadEntry { row, column, value: rows[(row, column)].into() })
    })
}
