//! Fitting from more pairs than fit in memory.

use std::path::Path;

use conceptology_store::{Bundle, Precision};
use faer::{Mat, MatRef, Row, mat};

use super::file::BundleReader;
use super::problem::Problem;
use crate::linalg::{compute_column_means, compute_gram, map_entries, matmul, subtract_row};
use crate::pca::Axes;
use crate::{Alignment, Result, Standardiser, Translator, check};

const KIND: &str = "moments";

/// The means and second moments of paired rows, gathered in batches.
///
/// Its size is `(source width + target width)²` numbers however many pairs pass through. Moments
/// are kept about the mean, so a large offset costs no accuracy.
///
/// ```
/// use conceptology_geometry::{Alignment, Moments, faer::Mat};
///
/// let source = Mat::from_fn(100, 3, |i, j| ((i * i * (j + 1)) as f64).sin());
/// let target = Mat::from_fn(100, 4, |i, j| source[(i, j % 3)] + (i as f64).cos());
/// let (mut mine, mut theirs) = (Moments::new(3, 4), Moments::new(3, 4));
/// mine.add(source.subrows(0, 30), target.subrows(0, 30))?;
/// theirs.add(source.subrows(30, 70), target.subrows(30, 70))?;
/// mine.merge(&theirs)?;
///
/// let streamed = Alignment::default().fit_moments(&mine)?.map_points(source.as_ref())?;
/// let at_once = Alignment::default().fit(source.as_ref(), target.as_ref())?.map_points(source.as_ref())?;
/// assert!((streamed - at_once).norm_max() < 1e-9);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Moments {
    source_width: usize,
    pairs: usize,
    /// Of the source's columns and then the target's, as is `scatter`.
    mean: Row<f64>,
    scatter: Mat<f64>,
}

impl Moments {
    /// An accumulator with no pairs yet.
    pub fn new(source_width: usize, target_width: usize) -> Self {
        let width = source_width + target_width;
        Self { source_width, pairs: 0, mean: Row::zeros(width), scatter: Mat::zeros(width, width) }
    }

    /// The number of pairs so far.
    pub fn pairs(&self) -> usize {
        self.pairs
    }

    /// Adds a batch of paired rows. Batches of a few hundred or more are the fastest.
    ///
    /// # Errors
    /// If a width or the numbers of rows differ, or a value is not finite; nothing is added then.
    pub fn add(&mut self, source: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Result<()> {
        self.check_widths(source.ncols(), target.ncols())?;
        check::paired(source, target, 0)?;
        let (pairs, source_width) = source.shape();
        if pairs == 0 {
            return Ok(());
        }
        let joined = faer::concat![[source, target]];
        let mean = compute_column_means(joined.as_ref());
        let scatter = compute_gram(subtract_row(joined.as_ref(), mean.as_ref()).transpose());
        self.merge(&Self { source_width, pairs, mean, scatter })
    }

    /// Adds all the pairs of another accumulator, such as one from another thread or machine.
    ///
    /// # Errors
    /// If the widths differ.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.check_widths(other.source_width, other.target_width())?;
        let share = other.pairs as f64 / (self.pairs + other.pairs).max(1) as f64;
        let (shift, weight) = (&other.mean - &self.mean, self.pairs as f64 * share);
        for column in 0..shift.ncols() {
            let sums = self
                .scatter
                .col_as_slice_mut(column)
                .iter_mut()
                .zip(other.scatter.col_as_slice(column));
            for ((sum, added), row_shift) in sums.zip(shift.iter()) {
                *sum += added + weight * (row_shift * shift[column]);
            }
        }
        self.mean += shift * share;
        self.pairs += other.pairs;
        Ok(())
    }

    /// Writes a safetensors file, so that another process can [`Moments::load`] and merge it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut bundle = Bundle::new(KIND);
        bundle.insert("counts", mat![[self.pairs as f64, self.source_width as f64]]);
        bundle.insert("mean", self.mean.as_mat().to_owned());
        bundle.insert("scatter", self.scatter.clone());
        Ok(bundle.save(path, Precision::F64)?)
    }

    /// Reads a file from [`Moments::save`].
    ///
    /// # Errors
    /// If the file is missing or damaged, holds something else, or its parts do not fit together.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        BundleReader::read(path.as_ref(), KIND, |mut parts| {
            let (counts, scatter) = (parts.row("counts", 2)?, parts.any_matrix("scatter")?);
            let (pairs, source_width, width) =
                (counts[0] as usize, counts[1] as usize, scatter.nrows());
            check::same("the scatter's numbers of rows and columns", width, scatter.ncols())?;
            check::index("columns", source_width, width)?;
            check::in_range(
                "the number of pairs",
                counts[0],
                (0.0..1e15).contains(&counts[0]),
                "a count",
            )?;
            Ok(Self { source_width, pairs, mean: parts.row("mean", width)?, scatter })
        })
    }

    fn target_width(&self) -> usize {
        self.mean.ncols() - self.source_width
    }

    fn check_widths(&self, source: usize, target: usize) -> Result<()> {
        check::same("the expected and given source widths", self.source_width, source)?;
        check::same("the expected and given target widths", self.target_width(), target)
    }
}

impl Alignment {
    /// Fits on accumulated pairs. A rotation, or a ridge map with a given penalty, is the same as
    /// from [`Alignment::fit`] on all the rows.
    ///
    /// # Errors
    /// As [`Alignment::fit`].
    pub fn fit_moments(&self, moments: &Moments) -> Result<Translator> {
        let Moments { source_width, pairs, ref mean, ref scatter } = *moments;
        check::at_least("pairs", pairs, 2)?;
        let variance = |column| scatter[(column, column)] / pairs as f64;
        let joint = Standardiser::from_variances(mean.clone(), variance, self.standardise);
        let scatter =
            map_entries(scatter.as_ref(), |i, j, sum| sum / (joint.scale[i] * joint.scale[j]));
        let reduce = |first, width| {
            let part = |row: &Row<f64>| row.subcols(first, width).to_owned();
            let standardiser = Standardiser { mean: part(&joint.mean), scale: part(&joint.scale) };
            let axes = Axes::of_scatter(scatter.submatrix(first, first, width, width), pairs)?;
            self.truncate_axes(axes, standardiser, None)
        };
        let target_width = moments.target_width();
        let (source, target) =
            rayon::join(|| reduce(0, source_width), || reduce(source_width, target_width));
        let (source, target) = (&source?, &target?);
        let between = scatter.submatrix(0, source_width, source_width, target_width);
        let cross = matmul(
            source.frame.basis.transpose(),
            matmul(between, target.frame.basis.as_ref()).as_ref(),
        );
        self.solve(Problem { source, target, cross: cross.as_ref(), pairs, scores: None })
    }
}
