//! Measures that line two clouds up before comparing them.

use faer::{Mat, MatRef};

use crate::linalg::{Svd, map_entries, matmul};
use crate::{Pca, Result, check};

/// SVCCA: the mean canonical correlation between the leading principal components that hold
/// `variance_kept` (usually 0.99) of each side's variance.
///
/// It needs many more rows than components. With fewer, any two clouds score near 1.
///
/// ```
/// use conceptology_geometry::{faer::Mat, svcca};
///
/// let a = Mat::from_fn(50, 2, |i, j| ((i * i * (j + 1)) as f64).sin());
/// let sheared = Mat::from_fn(50, 2, |i, j| a[(i, j)] + 0.5 * a[(i, 0)]);
/// assert!(svcca(a.as_ref(), sheared.as_ref(), 0.99)? > 0.999);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// If the numbers of rows differ or are under 2, a side does not vary, a value is not finite, or
/// `variance_kept` is not above 0 and at most 1.
pub fn svcca(a: MatRef<'_, f64>, b: MatRef<'_, f64>, variance_kept: f64) -> Result<f64> {
    let valid = variance_kept > 0.0 && variance_kept <= 1.0;
    check::in_range("the variance to keep", variance_kept, valid, "above 0 and at most 1")?;
    let whitened = |rows: MatRef<'_, f64>| {
        let pca = Pca::fit(rows, None)?;
        let kept = (1..pca.rank()).find(|&kept| pca.spectrum.share(kept) >= variance_kept);
        let scores = pca.scores(rows)?;
        let leading = scores.subcols(0, kept.unwrap_or(pca.rank()));
        Ok(map_entries(leading, |_, axis, score| score / pca.axes.scatter[axis].sqrt()))
    };
    let correlations = singular_values_between(a, b, whitened)?;
    Ok((correlations.iter().sum::<f64>() / correlations.len() as f64).min(1.0))
}

/// The distance between two clouds once each is centred and scaled to unit Frobenius norm, and one
/// is rotated to fit the other best. It is a metric, from 0 to √2, accurate near 0 to about 1e-7.
/// The narrower cloud is padded with zeros.
///
/// ```
/// use conceptology_geometry::{faer::mat, procrustes_distance};
///
/// let a = mat![[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]];
/// let turned = mat![[5.0, 5.0], [5.0, 8.0], [-1.0, 5.0]];
/// assert!(procrustes_distance(a.as_ref(), turned.as_ref())? < 1e-7);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// If the numbers of rows differ or are under 2, a side does not vary, or a value is not finite.
pub fn procrustes_distance(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<f64> {
    let unit = |rows: MatRef<'_, f64>| {
        let pca = Pca::fit(rows, None)?;
        Ok(pca.scores(rows)? / pca.axes.total().sqrt())
    };
    let agreement: f64 = singular_values_between(a, b, unit)?.iter().sum();
    Ok((2.0 - 2.0 * agreement).max(0.0).sqrt())
}

fn singular_values_between(
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    coordinates: impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>> + Sync,
) -> Result<Vec<f64>> {
    check::paired(a, b, 2)?;
    let (a, b) = rayon::join(|| coordinates(a), || coordinates(b));
    Ok(Svd::of(matmul(a?.transpose(), b?.as_ref()).as_ref())?.values)
}
