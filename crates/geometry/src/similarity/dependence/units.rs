//! Dividing paired rows into units, and detecting how the units depend on one another.

use faer::{Mat, MatRef};

use super::design::Design;
use super::repeats;
use super::serial::{self, MIN_BLOCK_COUNT};
use crate::similarity::representation::{Representation, average_rows};
use crate::split::group_indices_by_label;
use crate::{Result, Split, check};

/// What the caller knows about the rows. Each field has one entry for each row.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowMetadata<'a> {
    /// Rows with the same id may depend on one another.
    pub groups: Option<&'a [usize]>,
    /// Numbers, such as length, whose effect on both sides does not count as similarity.
    pub covariates: Option<MatRef<'a, f64>>,
    /// Each row's index in another order that could be a series, such as the second file's.
    pub alternative_order: Option<&'a [usize]>,
}

/// How the units of a [`Dependence`] depend on one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitStructure {
    /// No dependence was given or found.
    Independent,
    /// The units are in independent groups.
    Grouped {
        /// The number of groups, at least 8.
        group_count: usize,
    },
    /// The groups are too few to compare, so only the variation within them is tested.
    WithinGroups {
        /// The number of groups, under 8.
        group_count: usize,
    },
    /// Both sides are autocorrelated in the units' order.
    Serial,
}

/// The dependence between rows that two representations have in common.
///
/// Two unrelated representations beat shuffled pairs if both repeat the same rows, or both are
/// series. So rows that repeat are merged into one *unit*, and the units are tested for
/// autocorrelation. If the units are exchangeable, permute [`Dependence::merge_rows`]. Otherwise
/// flip the signs of [`Dependence::adjust_measures`].
///
/// Many rows in a few loose clusters are categories and not repeats: to share those is to be alike.
///
/// ```
/// use conceptology_geometry::{Dependence, Representation, RowMetadata, faer::Mat};
///
/// // 20 items, three times each.
/// let side = |seed: usize| Mat::from_fn(60, 8, |i, j| (((i % 20 + 3) * (i % 20 + j + seed)).pow(2) as f64).sin());
/// let (a, b) = (Representation::from_features(side(1))?, Representation::from_features(side(50))?);
/// let dependence = Dependence::detect(&a, &b, RowMetadata::default())?;
/// assert_eq!(dependence.get_units()[0], [0, 20, 40]);
/// assert_eq!(dependence.merge_rows(&a)?.count_items(), 20);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dependence {
    pub(super) row_count: usize,
    pub(super) units: Vec<Vec<usize>>,
    pub(super) structure: UnitStructure,
    /// One id for each unit, unless every unit is alone in its group.
    pub(super) unit_groups: Option<Vec<usize>>,
    pub(super) design: Design,
}

impl Dependence {
    /// Finds repeated rows and serial dependence, beyond what `metadata` gives.
    ///
    /// # Errors
    /// If the numbers of rows differ or exceed 32,768, a covariate is not finite, or there is only
    /// one group.
    pub fn detect(
        first: &Representation,
        second: &Representation,
        metadata: RowMetadata<'_>,
    ) -> Result<Self> {
        let row_count = first.count_items();
        check::same("the numbers of paired rows", row_count, second.count_items())?;
        check::pairwise_item_count(row_count)?;
        metadata.validate(row_count)?;

        let single_rows = Vec::from_iter((0..row_count).map(|row| vec![row]));
        let unmerged = Self::from_units(single_rows, metadata);
        let row_design = Design::new(row_count, metadata.covariates, unmerged.count_independent());
        let kernels = [first, second].map(|side| row_design.residualise(side.compute_kernel()));
        let dependence = Self::from_units(repeats::find_repeats(&kernels), metadata);

        // Given groups account for the dependence within them, but could form a series themselves.
        let mut sequence = match (dependence.structure, &dependence.unit_groups) {
            (UnitStructure::Grouped { .. }, Some(groups)) => {
                let list_rows = |units: Vec<usize>| {
                    units.into_iter().flat_map(|unit| dependence.units[unit].clone()).collect()
                };
                let group_rows = group_indices_by_label(groups).into_iter().map(list_rows);
                Self::from_units(group_rows.collect(), metadata)
            }
            _ => dependence.clone(),
        };
        let mut series_score = if sequence.units.len() == row_count && metadata.groups.is_none() {
            serial::score_series(&kernels, &sequence.design)
        } else {
            drop(kernels);
            sequence.score_unit_series(first, second)
        };
        // A series in strided order is autocorrelated too, but only its true order whitens it.
        if let Some(order) = metadata.alternative_order.filter(|order| !order.is_sorted()) {
            let mut units = sequence.units.clone();
            units.sort_by_key(|rows| rows.iter().map(|&row| order[row]).min());
            let alternative = Self::from_units(units, metadata);
            let alternative_score = alternative.score_unit_series(first, second);
            if alternative_score > series_score {
                (sequence, series_score) = (alternative, alternative_score);
            }
        }
        Ok(if series_score.is_some() {
            Self { structure: UnitStructure::Serial, ..sequence }
        } else {
            dependence
        })
    }

    /// The row indices of each unit. A unit is one row, a row and its repeats, or one group of a
    /// series of groups.
    pub fn get_units(&self) -> &[Vec<usize>] {
        &self.units
    }

    /// How the units depend on one another.
    pub fn get_structure(&self) -> UnitStructure {
        self.structure
    }

    /// Whether a permutation of the units is a valid null: they are independent, with no covariate.
    pub fn is_exchangeable(&self) -> bool {
        self.structure == UnitStructure::Independent && self.design.count_columns() == 1
    }

    /// The mean of each unit's rows.
    ///
    /// # Errors
    /// If `side` has another number of rows.
    pub fn merge_rows(&self, side: &Representation) -> Result<Representation> {
        check::same("the numbers of paired rows", self.row_count, side.count_items())?;
        Ok(side.average_items(&self.units))
    }

    /// Holds out `share` of the units, so that no held-out row depends on a fitted one. Each unit
    /// gives its first row that `is_eligible`. Groups stay whole. A series holds out its end, after
    /// a gap of 5%.
    ///
    /// # Errors
    /// If there are fewer than 2 such rows or groups, or `share` is not between 0 and 1.
    pub fn split_rows(
        &self,
        is_eligible: impl Fn(usize) -> bool,
        share: f64,
        seed: u64,
    ) -> Result<Split> {
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for (unit, members) in self.units.iter().enumerate() {
            if let Some(&row) = members.iter().find(|&&row| is_eligible(row)) {
                rows.push(row);
                groups.push(self.unit_groups.as_ref().map_or(unit, |groups| groups[unit]));
            }
        }
        let mut split = Split::by_group(&groups, share, seed)?;
        if self.structure == UnitStructure::Serial {
            let start = split.fit.len();
            let fit_count = start.saturating_sub(rows.len().div_ceil(20)).max(1);
            split =
                Split { fit: (0..fit_count).collect(), held_out: (start..rows.len()).collect() };
        }
        for indices in [&mut split.fit, &mut split.held_out] {
            indices.iter_mut().for_each(|index| *index = rows[*index]);
            indices.sort_unstable();
        }
        Ok(split)
    }

    fn from_units(units: Vec<Vec<usize>>, metadata: RowMetadata<'_>) -> Self {
        let get_group = |groups: &[usize]| Vec::from_iter(units.iter().map(|rows| groups[rows[0]]));
        let unit_groups = metadata.groups.map(get_group);
        let group_members = unit_groups.as_deref().map(group_indices_by_label).unwrap_or_default();
        let group_count = group_members.len();
        let structure = match group_count {
            count if count == 0 || count == units.len() => UnitStructure::Independent,
            count if count < MIN_BLOCK_COUNT => UnitStructure::WithinGroups { group_count },
            _ => UnitStructure::Grouped { group_count },
        };
        let covariates: Option<Mat<f64>> =
            metadata.covariates.map(|rows| average_rows(rows, &units));
        let sample_size = structure.count_independent(units.len());
        let mut design =
            Design::new(units.len(), covariates.as_ref().map(Mat::as_ref), sample_size);
        if matches!(structure, UnitStructure::WithinGroups { .. }) {
            design.add_indicators(&group_members);
        }
        Self {
            row_count: units.iter().map(Vec::len).sum(),
            unit_groups: unit_groups.filter(|_| structure != UnitStructure::Independent),
            units,
            structure,
            design,
        }
    }

    pub(super) fn count_independent(&self) -> usize {
        self.structure.count_independent(self.units.len())
    }

    pub(super) fn compute_residual_kernel(&self, side: &Representation) -> Mat<f64> {
        let kernel = side.average_items(&self.units).compute_kernel();
        let total = serial::compute_trace(&kernel).abs();
        let mut residual = self.design.residualise(kernel);
        // Where the design explains a side, only rounding error is left.
        if serial::compute_trace(&residual).abs() <= 1e-12 * total {
            residual.fill(0.0);
        }
        residual
    }

    fn score_unit_series(&self, first: &Representation, second: &Representation) -> Option<f64> {
        let kernels = [first, second].map(|side| self.compute_residual_kernel(side));
        serial::score_series(&kernels, &self.design)
    }
}

impl UnitStructure {
    /// The sample size that limits the degrees of freedom.
    fn count_independent(self, unit_count: usize) -> usize {
        match self {
            Self::Grouped { group_count } => group_count,
            _ => unit_count,
        }
    }
}

impl RowMetadata<'_> {
    fn validate(&self, row_count: usize) -> Result<()> {
        if let Some(groups) = self.groups {
            check::same("the numbers of rows and group ids", row_count, groups.len())?;
            check::at_least("groups", group_indices_by_label(groups).len(), 2)?;
        }
        if let Some(covariates) = self.covariates {
            check::same("the numbers of rows and covariate rows", row_count, covariates.nrows())?;
            check::matrix(covariates, 2)?;
        }
        self.alternative_order.map_or(Ok(()), |order| check::permutation(order, row_count))
    }
}
