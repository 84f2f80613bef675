//! Checks at the crate's boundary. faer panics on bad shapes, and NaN spreads in silence.

use faer::{ColRef, MatRef};

use crate::{Error, Result};

/// Leaves room for the fourth powers in CKA.
const MAX_ABSOLUTE_VALUE: f64 = 1e60;
/// A full matrix over this many items takes 8 GiB.
const MAX_PAIRWISE_ITEM_COUNT: usize = 32_768;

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

pub(crate) fn positive(what: &'static str, value: f64) -> Result<()> {
    in_range(what, value, value > 0.0 && value <= MAX_ABSOLUTE_VALUE, "positive and finite")
}

pub(crate) fn index(what: &'static str, index: usize, count: usize) -> Result<()> {
    if index < count { Ok(()) } else { Err(Error::Index { what, index, count }) }
}

pub(crate) fn pairwise_item_count(items: usize) -> Result<()> {
    let limit = MAX_PAIRWISE_ITEM_COUNT;
    if items <= limit { Ok(()) } else { Err(Error::TooManyItems { items, limit }) }
}

pub(crate) fn values(values: &[f64]) -> Result<()> {
    matrix(ColRef::from_slice(values).as_mat(), 0)
}

/// At least one column and `min_row_count` rows, all finite.
pub(crate) fn matrix(rows: MatRef<'_, f64>, min_row_count: usize) -> Result<()> {
    at_least("rows", rows.nrows(), min_row_count)?;
    at_least("columns", rows.ncols(), 1)?;
    // One fast sum clears nearly every matrix.
    if rows.norm_l1() <= MAX_ABSOLUTE_VALUE {
        return Ok(());
    }
    for (column, values) in rows.col_iter().enumerate() {
        let mut values = values.iter().enumerate();
        if let Some((row, &value)) =
            values.find(|(_, x)| x.is_nan() || x.abs() > MAX_ABSOLUTE_VALUE)
        {
            return Err(Error::BadEntry { row, column, value });
        }
    }
    Ok(())
}

/// Finite rows of a known width.
pub(crate) fn of_width(rows: MatRef<'_, f64>, width: usize) -> Result<()> {
    same("the expected and given widths", width, rows.ncols())?;
    matrix(rows, 0)
}

pub(crate) fn paired(a: MatRef<'_, f64>, b: MatRef<'_, f64>, min_row_count: usize) -> Result<()> {
    same("the numbers of paired rows", a.nrows(), b.nrows())?;
    matrix(a, min_row_count)?;
    matrix(b, min_row_count)
}

/// Every number below `items`, once each.
pub(crate) fn permutation(order: &[usize], items: usize) -> Result<()> {
    same("the number of items and the order's length", items, order.len())?;
    let mut seen = vec![false; items];
    for &item in order {
        index("items", item, items)?;
        if std::mem::replace(&mut seen[item], true) {
            return Err(Error::RepeatedIndex { index: item });
        }
    }
    Ok(())
}
