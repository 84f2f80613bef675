//! A fitted translator, and what it maps.

use std::fmt;
use std::sync::Arc;

use conceptology_store::Provenance;
use faer::{Mat, MatRef, Row, RowRef};

use super::frame::{Frame, Side};
use super::link::Link;
use crate::linalg::{map_entries, matmul};
use crate::{Error, Probe, Result, Retrieval, Standardiser, check};

/// A fitted map from a source space to a target space, from [`Alignment`](crate::Alignment).
///
/// It keeps every mean and scale that it was fit with, so it takes and gives raw rows. Points,
/// directions and probes each transform in their own way, and each has its own method. Clones and
/// the views that methods return share the large matrices.
///
/// ```
/// use conceptology_geometry::{Alignment, faer::mat};
///
/// let source = mat![[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]];
/// let target = mat![[5.0, 5.0], [5.0, 6.0], [3.0, 5.0]]; // turned a quarter, and moved
/// let translator = Alignment::raw().fit(source.as_ref(), target.as_ref())?;
///
/// let east = mat![[1.0, 0.0]];
/// assert!((translator.map_points(east.as_ref())? - mat![[5.0, 6.0]]).norm_max() < 1e-12);
/// assert!((translator.map_directions(east.as_ref())? - mat![[0.0, 1.0]]).norm_max() < 1e-12);
/// assert!((translator.reverse().map_points(target.as_ref())? - source).norm_max() < 1e-12);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Translator {
    pub(super) source: Side,
    pub(super) target: Side,
    pub(super) link: Arc<Link>,
    pub(super) provenance: Provenance,
}

impl Translator {
    pub(super) fn new(source: Arc<Frame>, target: Arc<Frame>, link: Link) -> Self {
        let (source, target) = (Side::new(source), Side::new(target));
        Self { source, target, link: Arc::new(link), provenance: Provenance::new() }
    }

    /// The map that changes nothing, to set beside a fitted one when two models may share
    /// coordinates, as a fine-tune and its base do.
    ///
    /// ```
    /// use conceptology_geometry::{Translator, faer::mat};
    ///
    /// let rows = mat![[1.0, 2.0]];
    /// assert_eq!(Translator::identity(2)?.map_points(rows.as_ref())?, rows);
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `width` is 0.
    pub fn identity(width: usize) -> Result<Self> {
        check::at_least("columns", width, 1)?;
        let standardiser = Standardiser { mean: Row::zeros(width), scale: Row::ones(width) };
        let frame =
            Arc::new(Frame { standardiser, basis: Mat::identity(width, width), languages: None });
        let link = Link::Rotation { matrix: frame.basis.clone(), gain: 1.0, determined: None };
        Ok(Self::new(frame.clone(), frame, link))
    }

    /// Where source rows lie in the target's space.
    ///
    /// # Errors
    /// If the width differs or a value is not finite; [`Error::LanguageNeeded`] if the translator
    /// was fit on several languages and none is chosen.
    pub fn map_points(&self, rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mapped = self.map_coordinates(self.source.coordinates(rows)?.as_ref());
        let (offsets, mean) = (self.target.frame.lift(mapped.as_ref()), self.target.mean()?);
        Ok(map_entries(offsets.as_ref(), |_, column, offset| offset + mean[column]))
    }

    /// What a displacement in the source, such as a steering vector, becomes in the target.
    ///
    /// # Errors
    /// If the width differs, or a value is not finite.
    pub fn map_direction(&self, direction: RowRef<'_, f64>) -> Result<Row<f64>> {
        Ok(self.map_directions(direction.as_mat())?.row(0).to_owned())
    }

    /// [`Translator::map_direction`] for each row.
    pub fn map_directions(&self, directions: MatRef<'_, f64>) -> Result<Mat<f64>> {
        check::of_width(directions, self.source.frame.width())?;
        Ok(self
            .target
            .frame
            .lift(self.map_coordinates(self.source.frame.project(directions).as_ref()).as_ref()))
    }

    /// The probe on raw target rows that scores each as `probe` would score its translation back
    /// into the source. The threshold comes across too, not only the direction.
    ///
    /// # Errors
    /// As [`Translator::map_points`].
    pub fn map_probe(&self, probe: &Probe) -> Result<Probe> {
        Ok(self.map_probes(std::slice::from_ref(probe))?.remove(0))
    }

    /// [`Translator::map_probe`] for many probes, at the speed of a matrix product.
    pub fn map_probes(&self, probes: &[Probe]) -> Result<Vec<Probe>> {
        let (source, target) = (&self.source.frame, &self.target.frame);
        let (source_mean, target_mean) = (self.source.mean()?, self.target.mean()?);
        for probe in probes {
            check::same(
                "the widths of the source and the probe",
                source.width(),
                probe.weights().ncols(),
            )?;
        }
        let scaled = |column, probe: usize| {
            probes[probe].weights()[column] * source.standardiser.scale[column]
        };
        let weights = Mat::from_fn(source.width(), probes.len(), scaled);
        let (backward, factor) = self.link.backward();
        let weights =
            matmul(backward, matmul(source.basis.transpose(), weights.as_ref()).as_ref()) * factor;
        let weights = matmul(target.basis.as_ref(), weights.as_ref());
        let port = |(probe, weights): (&Probe, faer::ColRef<'_, f64>)| {
            let bias = probe.bias() + probe.compute_dot(source_mean);
            Probe::from_standardised(
                weights.transpose(),
                bias,
                target_mean,
                target.standardiser.scale(),
            )
        };
        probes.iter().zip(weights.col_iter()).map(port).collect()
    }

    /// Looks for each translated `source` row among the `target` rows, by cosine in the target's
    /// centred and scaled principal coordinates. Give it rows that it was not fit on.
    ///
    /// # Errors
    /// As [`Translator::map_points`] and [`Retrieval::cosine`].
    pub fn retrieval(&self, source: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Result<Retrieval> {
        let queries = self.map_coordinates(self.source.coordinates(source)?.as_ref());
        Retrieval::cosine(queries.as_ref(), self.target.coordinates(target)?.as_ref())
    }

    /// The translator from the target to the source. A rotation is inverted; a ridge map has its
    /// own regression for this way. In the provenance, `source.` and `target.` are swapped.
    #[must_use]
    pub fn reverse(&self) -> Self {
        let (source, target) = (self.target.clone(), self.source.clone());
        let provenance = Provenance::new()
            .with_nested("source", &self.provenance.nested("target"))
            .with_nested("target", &self.provenance.nested("source"));
        Self { source, target, link: Arc::new(self.link.reversed()), provenance }
    }

    /// This translator for raw rows of texts in `language`, on both sides.
    ///
    /// ```
    /// use conceptology_geometry::{Alignment, Parallel, faer::Mat};
    ///
    /// let rows = |shift: f64| Mat::from_fn(9, 2, |i, j| ((i * i * (j + 1)) as f64).sin() + shift);
    /// let source = Parallel::new([("eng", rows(10.0)), ("fra", rows(-10.0))])?;
    /// let target = Parallel::new([("eng", rows(3.0)), ("fra", rows(4.0))])?;
    /// let translator = Alignment::default().fit_parallel(&source, &target)?;
    ///
    /// let carried = translator.in_language("eng")?.map_points(source.rows("eng")?)?;
    /// assert!((carried - target.rows("eng")?).norm_max() < 1e-9);
    /// assert!(translator.map_points(source.rows("eng")?).is_err()); // which language?
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::UnknownLanguage`].
    pub fn in_language(&self, language: &str) -> Result<Self> {
        self.between_languages(language, language)
    }

    /// This translator for raw source rows in one language and raw target rows in another.
    ///
    /// # Errors
    /// [`Error::UnknownLanguage`].
    pub fn between_languages(&self, source: &str, target: &str) -> Result<Self> {
        Ok(Self {
            source: self.source.in_language(source)?,
            target: self.target.in_language(target)?,
            ..self.clone()
        })
    }

    /// This translator for centroids, and for rows whose language has been erased.
    #[must_use]
    pub fn language_free(&self) -> Self {
        Self {
            source: self.source.language_free(),
            target: self.target.language_free(),
            ..self.clone()
        }
    }

    /// The rotation from the source's principal coordinates to the target's.
    ///
    /// # Errors
    /// If this is a ridge map.
    pub fn rotation(&self) -> Result<MatRef<'_, f64>> {
        match &*self.link {
            Link::Rotation { matrix, .. } => Ok(matrix.as_ref()),
            Link::Ridge { .. } => {
                Err(Error::NotApplicable { reason: "a ridge map has no rotation" })
            }
        }
    }

    /// This translator with another rotation, such as a draw from a rotation null.
    ///
    /// # Errors
    /// If this is a ridge map, or `rotation` has another shape or is not finite.
    pub fn with_rotation(&self, rotation: MatRef<'_, f64>) -> Result<Self> {
        let (rows, columns) = self.rotation()?.shape();
        check::same("the rotations' numbers of rows", rows, rotation.nrows())?;
        check::of_width(rotation, columns)?;
        let link = Link::Rotation {
            matrix: rotation.to_owned(),
            gain: self.link.forward().1,
            determined: None,
        };
        Ok(Self { link: Arc::new(link), ..self.clone() })
    }

    /// The number of the source's principal coordinates, which is the size of a turn.
    pub fn source_rank(&self) -> usize {
        self.source.frame.basis.ncols()
    }

    /// This translator after the orthogonal matrix `turn` has mixed the source's principal
    /// coordinates. A permutation gives the row-shuffled null and a random rotation the other, for
    /// a ridge map as well as for a rotation.
    ///
    /// # Errors
    /// If `turn` is not square with [`Translator::source_rank`] rows, or is not finite.
    pub fn turned(&self, turn: MatRef<'_, f64>) -> Result<Self> {
        check::same("the source's rank and the turn's rows", self.source_rank(), turn.nrows())?;
        check::of_width(turn, self.source_rank())?;
        // Turning the basis turns the coordinates that it gives, in both directions.
        let basis = matmul(self.source.frame.basis.as_ref(), turn);
        let source = Side {
            frame: Arc::new(Frame { basis, ..Frame::clone(&self.source.frame) }),
            ..self.source.clone()
        };
        Ok(Self { source, ..self.clone() })
    }

    /// The penalty of a ridge map.
    pub fn penalty(&self) -> Option<f64> {
        match &*self.link {
            Link::Rotation { .. } => None,
            Link::Ridge { penalties, .. } => Some(penalties[0]),
        }
    }

    /// The most dimensions that can pass through the map.
    pub fn rank(&self) -> usize {
        self.source.frame.basis.ncols().min(self.target.frame.basis.ncols())
    }

    /// The source's mean and scales, as fit. The scales are 1 for a raw fit.
    pub fn source_scaling(&self) -> &Standardiser {
        &self.source.frame.standardiser
    }

    /// The target's mean and scales, as fit.
    pub fn target_scaling(&self) -> &Standardiser {
        &self.target.frame.standardiser
    }

    /// Records what the translator was fit between, such as the models and blocks.
    #[must_use]
    pub fn with_provenance(self, provenance: Provenance) -> Self {
        Self { provenance, ..self }
    }

    /// What was recorded with [`Translator::with_provenance`].
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// Checks that this translator was fit from `source` to `target`, in that direction. Each is a
    /// run's provenance with its `block`.
    ///
    /// # Errors
    /// As [`Provenance::check`], for either side.
    pub fn check_sides(&self, source: &Provenance, target: &Provenance) -> Result<()> {
        self.provenance.nested("source").check(source)?;
        Ok(self.provenance.nested("target").check(target)?)
    }

    fn map_coordinates(&self, coordinates: MatRef<'_, f64>) -> Mat<f64> {
        let (forward, factor) = self.link.forward();
        matmul(coordinates, forward) * factor
    }
}

impl fmt::Display for Translator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.penalty().is_some() { "ridge map" } else { "rotation" };
        let (from, to) = (self.source.frame.width(), self.target.frame.width());
        write!(f, "a {kind} of rank {} from width {from} to width {to}", self.rank())
    }
}
