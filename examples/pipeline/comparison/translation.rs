//! Retrieval of held-out rows through a translator from A to B.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

use anyhow::Result;
use conceptology_geometry::{Alignment, Dependence, Error, Retrieval, Split, select_rows};
use conceptology_nulls::Interval;
use faer::MatRef;

use super::input::MIN_ROW_COUNT;
use crate::pipeline::statistics::estimate_rate;

const HELD_OUT_FRACTION: f64 = 0.3;

/// The outcome of the translator test.
#[derive(Debug)]
pub enum Translation {
    /// A translator was fit, and tested on rows that are independent of its training rows.
    Tested {
        /// The rank of each held-out row's partner.
        retrieval: Retrieval,
        /// The fraction of partners at rank 1.
        top1: Interval,
    },
    /// Too few rows are distinct, as with one row for each category.
    TooFewDistinctRows,
    /// A side is a distance or similarity matrix.
    NoFeatures,
}

pub(super) fn translate_held_out(
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    dependence: &Dependence,
    seed: u64,
) -> Result<Translation> {
    // Retrieval cannot tell a row from its duplicate, even if only one side has the duplicate.
    let (is_first_in_a, is_first_in_b) = (mark_first_occurrences(a), mark_first_occurrences(b));
    let is_distinct = |row: usize| is_first_in_a[row] && is_first_in_b[row];
    let has_distinct_row = |rows: &&Vec<usize>| rows.iter().copied().any(is_distinct);
    if dependence.get_units().iter().filter(has_distinct_row).count() < MIN_ROW_COUNT {
        return Ok(Translation::TooFewDistinctRows);
    }
    let Split { fit, held_out } = match dependence.split_rows(is_distinct, HELD_OUT_FRACTION, seed)
    {
        Ok(split) if split.fit.len().min(split.held_out.len()) >= 2 => split,
        Ok(_) | Err(Error::TooFew { .. }) => return Ok(Translation::TooFewDistinctRows),
        Err(error) => return Err(error.into()),
    };
    let translator =
        Alignment::default().fit(select_rows(a, &fit)?.as_ref(), select_rows(b, &fit)?.as_ref())?;
    let retrieval = translator
        .retrieval(select_rows(a, &held_out)?.as_ref(), select_rows(b, &held_out)?.as_ref())?;
    Ok(Translation::Tested { top1: estimate_rate(retrieval.hits(1))?, retrieval })
}

/// Whether each row differs from all earlier rows.
fn mark_first_occurrences(matrix: MatRef<'_, f64>) -> Vec<bool> {
    let mut seen_hashes = HashSet::new();
    let hashes = matrix.row_iter().map(|row| {
        let mut hasher = DefaultHasher::new();
        // Adding zero turns -0.0 into 0.0.
        row.iter().for_each(|value| hasher.write_u64((value + 0.0).to_bits()));
        hasher.finish()
    });
    hashes.map(|hash| seen_hashes.insert(hash)).collect()
}
