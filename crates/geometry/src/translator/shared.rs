//! One space for many models.

use std::fmt;

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::fitted::Translator;
use super::frame::Side;
use super::link::Link;
use super::problem::ReducedSide;
use super::procrustes::{compute_determined_rotation, gain};
use crate::linalg::matmul;
use crate::{Alignment, Error, Result, check};

const MAX_SWEEP_COUNT: usize = 1000;

/// Several models' clouds, each scaled to one size and rotated to agree with the others
/// (generalised Procrustes analysis). From [`Alignment::fit_shared`].
///
/// ```
/// use conceptology_geometry::{Alignment, faer::Mat};
///
/// let a = Mat::from_fn(30, 3, |i, j| ((i * i * (j + 1)) as f64).sin());
/// let view = |turn: usize| Mat::from_fn(30, 3, |i, j| a[(i, (j + turn) % 3)] + turn as f64);
/// let (b, c) = (view(1), view(2));
/// let space = Alignment::default().fit_shared(&[a.as_ref(), b.as_ref(), c.as_ref()])?;
/// assert!((space.embed(0, a.as_ref())? - space.embed(2, c.as_ref())?).norm_max() < 1e-9);
/// assert!((space.translator(1, 2)?.map_points(b.as_ref())? - c).norm_max() < 1e-9);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SharedSpace {
    members: Vec<Member>,
    agreement: f64,
}

#[derive(Clone, Debug)]
struct Member {
    side: ReducedSide,
    /// The root mean square length of the rows' coordinates.
    size: f64,
    /// From the model's principal coordinates into the shared space.
    rotation: Mat<f64>,
}

impl Alignment {
    /// Fits one space for all `models`, whose rows are the same items. It is as wide as the
    /// largest rank among them.
    ///
    /// # Errors
    /// As [`Alignment::fit`]; if there are fewer than 2 models; or for a ridge or completed alignment.
    pub fn fit_shared(&self, models: &[MatRef<'_, f64>]) -> Result<SharedSpace> {
        if !self.is_plain_rotation() {
            return Err(Error::NotApplicable {
                reason: "a shared space is made of uncompleted rotations",
            });
        }
        check::at_least("models", models.len(), 2)?;
        models.iter().try_for_each(|&rows| check::paired(models[0], rows, 2))?;
        let reduced: Vec<_> =
            models.par_iter().map(|&rows| self.reduce(rows, None)).collect::<Result<_>>()?;
        let items = models[0].nrows() as f64;
        let (mut members, mut point_sets) = (Vec::new(), Vec::new());
        for (side, scores) in reduced {
            let size = (side.total() / items).sqrt();
            point_sets.push(scores / size);
            members.push(Member { side, size, rotation: Mat::new() });
        }

        // Each model in turn is fit to the sum of the others, which can only raise the agreement.
        let widest = point_sets
            .iter()
            .max_by_key(|points| points.ncols())
            .expect("the model count is at least 2");
        let mut rotated = vec![widest.clone(); point_sets.len()];
        let mut sum = widest * point_sets.len() as f64;
        let (mut agreement, mut change) = (f64::INFINITY, 0.0);
        for _ in 0..MAX_SWEEP_COUNT {
            for ((member, points), rotated) in members.iter_mut().zip(&point_sets).zip(&mut rotated)
            {
                sum -= &*rotated;
                let cross = matmul(points.transpose(), sum.as_ref());
                member.rotation = compute_determined_rotation(cross.as_ref(), items)?;
                *rotated = matmul(points.as_ref(), member.rotation.as_ref());
                sum += &*rotated;
            }
            let now = sum.squared_norm_l2() / items / (point_sets.len() as f64).powi(2);
            change = (now - std::mem::replace(&mut agreement, now)).abs();
            if change < 1e-12 {
                break;
            }
        }
        if change > 1e-7 {
            return Err(Error::NoConvergence { what: "the shared space" });
        }
        Ok(SharedSpace { members, agreement: agreement.min(1.0) })
    }
}

impl SharedSpace {
    /// The share of variance in the mean of the aligned clouds, on the rows that were fit: 1 if
    /// they coincide. With few rows and many columns it is high for any clouds, so test on others.
    pub fn agreement(&self) -> f64 {
        self.agreement
    }

    /// Where raw rows of one model, counted from 0, lie in the shared space.
    ///
    /// # Errors
    /// If there is no such model, the width differs, or a value is not finite.
    pub fn embed(&self, model: usize, rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let Member { side, size, rotation } = self.member(model)?;
        Ok(matmul(Side::new(side.frame.clone()).coordinates(rows)?.as_ref(), rotation.as_ref())
            / *size)
    }

    /// The translator from one model to another, through the shared space.
    ///
    /// # Errors
    /// If there is no such model.
    pub fn translator(&self, source: usize, target: usize) -> Result<Translator> {
        let (source, target) = (self.member(source)?, self.member(target)?);
        let matrix = matmul(source.rotation.as_ref(), target.rotation.transpose());
        if matrix.norm_max() < 1e-12 {
            return Err(Error::NoVariance { what: "the two sides together" });
        }
        let gain = gain(matrix.as_ref(), &source.side, &target.side);
        let link = Link::Rotation { matrix, gain, determined: None };
        Ok(Translator::new(source.side.frame.clone(), target.side.frame.clone(), link))
    }

    fn member(&self, model: usize) -> Result<&Member> {
        check::index("models", model, self.members.len())?;
        Ok(&self.members[model])
    }
}

impl fmt::Display for SharedSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a space shared by {} models, with agreement {:.3}",
            self.members.len(),
            self.agreement
        )
    }
}
