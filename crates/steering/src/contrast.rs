//! From two sets of activations to a direction, and how far to trust it.

use faer::{Mat, MatRef, Row};

use crate::error::check_width;
use crate::{Error, Reliability, Result, SteeringVector};

/// Activations of texts with a property and without it, one row each.
///
/// ```
/// use conceptology_steering::{Contrast, faer::mat};
///
/// let (formal, casual) = (mat![[3.0, 0.1], [5.0, -0.1], [4.0, 0.0]], mat![[-1.0, 0.0], [1.0, 0.0]]);
/// let contrast = Contrast::unpaired(formal.as_ref(), casual.as_ref())?;
/// assert!(contrast.mean_difference()?.cosine(&contrast.principal_component()?)? > 0.99);
/// # Ok::<(), conceptology_steering::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Contrast<'a> {
    sides: [MatRef<'a, f64>; 2],
    difference: Row<f64>,
    /// Each example's own estimate of the direction.
    differences: Mat<f64>,
    is_paired: bool,
}

impl<'a> Contrast<'a> {
    /// Row `i` of each side comes from the same pair of texts.
    ///
    /// # Errors
    /// If a side is empty, the shapes differ, or a value is not finite.
    pub fn paired(positive: MatRef<'a, f64>, negative: MatRef<'a, f64>) -> Result<Self> {
        let [positive_mean, negative_mean] = compute_means(positive, negative)?;
        if positive.nrows() != negative.nrows() {
            return Err(Error::Unpaired { positive: positive.nrows(), negative: negative.nrows() });
        }
        Ok(Self {
            sides: [positive, negative],
            difference: positive_mean - negative_mean,
            differences: positive - negative,
            is_paired: true,
        })
    }

    /// The sides may have any numbers of rows.
    ///
    /// # Errors
    /// If a side is empty, the widths differ, or a value is not finite.
    pub fn unpaired(positive: MatRef<'a, f64>, negative: MatRef<'a, f64>) -> Result<Self> {
        let [positive_mean, negative_mean] = compute_means(positive, negative)?;
        let differences =
            Mat::from_fn(positive.nrows() + negative.nrows(), positive.ncols(), |row, column| {
                match row.checked_sub(positive.nrows()) {
                    None => positive[(row, column)] - negative_mean[column],
                    Some(row) => positive_mean[column] - negative[(row, column)],
                }
            });
        Ok(Self {
            sides: [positive, negative],
            difference: positive_mean - negative_mean,
            differences,
            is_paired: false,
        })
    }

    /// The mean of the positive rows less the mean of the negative ones.
    ///
    /// # Errors
    /// If that is zero.
    pub fn mean_difference(&self) -> Result<SteeringVector> {
        self.build_vector(self.difference.clone())
    }

    /// The first principal component of the rows, each taken from the midpoint of its pair or,
    /// unpaired, of the two means. This is repeng's `pca_center`. The vector has the sign and length
    /// of the mean difference along it.
    ///
    /// # Errors
    /// If the sides do not differ along it.
    pub fn principal_component(&self) -> Result<SteeringVector> {
        let share = if self.is_paired { 0.0 } else { 0.5 };
        let (rows, columns) = self.differences.shape();
        let centred = Mat::from_fn(rows, columns, |row, column| {
            self.differences[(row, column)] - share * self.difference[column]
        });
        let svd = centred.thin_svd().map_err(|_| Error::NotFinite { what: "the decomposition" })?;
        let axis = svd.V().col(0);
        self.build_vector(axis.transpose() * (&self.difference * axis))
    }

    fn build_vector(&self, direction: Row<f64>) -> Result<SteeringVector> {
        let mut vector = SteeringVector::new(direction)?;
        let unit = vector.unit();
        let examples = self.differences.nrows();
        let (mut sum, mut nonzero) = (Row::<f64>::zeros(unit.ncols()), 0.0);
        for row in self.differences.row_iter().filter(|row| row.norm_l2() > 0.0) {
            sum += row * row.norm_l2().recip();
            nonzero += 1.0;
        }
        let agreement = match examples {
            1 => 1.0,
            _ => (sum.squared_norm_l2() - nonzero) / (examples * (examples - 1)) as f64,
        };
        let against =
            self.differences.row_iter().filter(|&row| row * unit.transpose() <= 0.0).count();
        let variance = |side: MatRef<'_, f64>| {
            let along = side * unit.transpose();
            let mean = along.sum() / along.nrows() as f64;
            along.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / along.nrows() as f64
        };
        let spread = variance(self.sides[0]).midpoint(variance(self.sides[1])).sqrt();
        let separation =
            Some(&self.difference * unit.transpose() / spread).filter(|value| value.is_finite());
        vector.reliability = Some(Reliability {
            examples,
            agreement,
            wrong_way: against as f64 / examples as f64,
            separation,
        });
        Ok(vector)
    }
}

impl SteeringVector {
    /// The mean of the `positive` rows less the mean of the `negative` ones. [`Contrast`] has
    /// the other ways.
    ///
    /// # Errors
    /// If a side is empty, the widths differ, or the difference is zero or not finite.
    pub fn from_contrast(positive: MatRef<'_, f64>, negative: MatRef<'_, f64>) -> Result<Self> {
        Contrast::unpaired(positive, negative)?.mean_difference()
    }
}

fn compute_means(positive: MatRef<'_, f64>, negative: MatRef<'_, f64>) -> Result<[Row<f64>; 2]> {
    if positive.nrows() == 0 || negative.nrows() == 0 {
        return Err(Error::EmptyContrast {
            positive: positive.nrows(),
            negative: negative.nrows(),
        });
    }
    check_width("the negative side", positive.ncols(), negative.ncols())?;
    if positive.ncols() == 0 {
        return Err(Error::ZeroVector);
    }
    if !positive.is_all_finite() || !negative.is_all_finite() {
        return Err(Error::NotFinite { what: "the contrast" });
    }
    Ok([positive, negative].map(|rows| {
        Row::from_fn(rows.ncols(), |column| rows.col(column).sum() / rows.nrows() as f64)
    }))
}
