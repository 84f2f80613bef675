//! Adjusting p-values for many tests at once.

use crate::{Error, Result};

/// Holm's adjusted p-values, in the order given. Rejecting those at or below a level keeps the
/// chance of any false rejection within it, whatever the dependence between the tests.
///
/// ```
/// assert_eq!(conceptology_nulls::holm(&[0.04, 0.01])?, [0.04, 0.02]);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
///
/// # Errors
/// If a value is not from 0 to 1.
pub fn holm(p_values: &[f64]) -> Result<Vec<f64>> {
    let (mut adjusted, mut largest) = (p_values.to_vec(), 0.0_f64);
    for (rank, test) in sort_indices_by_p_value(p_values)?.into_iter().enumerate() {
        largest = largest.max(p_values[test] * (p_values.len() - rank) as f64);
        adjusted[test] = largest.min(1.0);
    }
    Ok(adjusted)
}

/// Benjamini and Hochberg's adjusted p-values, in the order given. Rejecting those at or below a
/// level keeps the expected share of false rejections within it, if the tests are independent or
/// positively dependent.
///
/// ```
/// assert_eq!(conceptology_nulls::benjamini_hochberg(&[0.04, 0.03])?, [0.04, 0.04]);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
///
/// # Errors
/// If a value is not from 0 to 1.
pub fn benjamini_hochberg(p_values: &[f64]) -> Result<Vec<f64>> {
    let (mut adjusted, mut smallest) = (p_values.to_vec(), 1.0_f64);
    for (rank, test) in sort_indices_by_p_value(p_values)?.into_iter().enumerate().rev() {
        smallest = smallest.min(p_values[test] * p_values.len() as f64 / (rank + 1) as f64);
        adjusted[test] = smallest;
    }
    Ok(adjusted)
}

fn sort_indices_by_p_value(p_values: &[f64]) -> Result<Vec<usize>> {
    if let Some(&value) = p_values.iter().find(|p| !(0.0..=1.0).contains(*p)) {
        return Err(Error::OutOfRange { what: "a p-value", value, expected: "from 0 to 1" });
    }
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    Ok(order)
}
