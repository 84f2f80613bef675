//! Tests the similarity of two representations against a null that allows for dependent rows.

use anyhow::{Context, Result};
use conceptology_geometry::{
    Correlation, Dependence, Error, MutualKnn, Representation, RowMetadata, Rsa,
};
use conceptology_nulls::{Outcome, Permutation, SignFlips, Trials, holm};

use super::memory::MemoryEstimate;
use crate::pipeline::progress;

const SIGNIFICANCE_LEVEL: f64 = 0.05;
/// Four units have 24 orders, too few for a Holm-adjusted p-value under the significance level.
const MIN_UNIT_COUNT: usize = 5;
const MAX_NEIGHBOUR_COUNT: usize = 10;
/// The order of every array of three values in this module.
const MEASURE_KINDS: [MeasureKind; 3] =
    [MeasureKind::Rsa, MeasureKind::Cka, MeasureKind::MutualKnn];

/// The settings of a comparison.
#[derive(Clone, Copy, Debug)]
pub struct ComparisonConfig {
    /// The number of draws from the null.
    pub draw_count: usize,
    /// The seed of the draws and of the held-out split.
    pub seed: u64,
    /// The memory that the comparison may take, if it is known.
    pub available_bytes: Option<u64>,
}

/// What the p-values are computed against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NullModel {
    /// Shuffled pairs of units.
    Permutation,
    /// A random sign for each independent block of units.
    SignFlips {
        /// The number of blocks.
        block_count: usize,
    },
    /// Too few units are independent for any test.
    Unavailable,
}

/// A similarity measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MeasureKind {
    /// Spearman's correlation between the two sides' pairwise similarities.
    Rsa,
    /// Debiased linear centred kernel alignment.
    Cka,
    /// The fraction of nearest neighbours that the sides share.
    MutualKnn,
}

/// The value and test of one measure.
#[derive(Clone, Debug)]
pub struct Measure {
    /// Which measure this is.
    pub kind: MeasureKind,
    /// The value on all the rows, as they were given.
    pub value: f64,
    /// The value once dependence between rows is removed, against its null.
    pub outcome: Outcome,
    /// The outcome's p-value, adjusted for the three measures by Holm's method.
    pub adjusted_p: f64,
    /// The tested value on a scale from the null's significance threshold (0) to the maximum (1).
    pub calibrated: f64,
}

/// The result of [`compare_representations`].
#[derive(Debug)]
pub struct Comparison {
    /// RSA, CKA and mutual kNN.
    pub measures: Vec<Measure>,
    /// The dependence between rows that was given or found.
    pub dependence: Dependence,
    /// The null of every outcome.
    pub null_model: NullModel,
    /// The k of mutual kNN, on all the rows.
    pub neighbour_count: usize,
    /// The conclusion, at a family-wise significance level of 0.05.
    pub verdict: Verdict,
}

/// Whether two representations are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All three measures are significant.
    Alike,
    /// One or two are.
    AlikeBySomeMeasures,
    /// None is.
    NotAlike,
    /// No test is possible.
    Untestable,
}

impl Verdict {
    fn decide(measures: &[Measure], null_model: NullModel) -> Self {
        let significant =
            measures.iter().filter(|measure| measure.adjusted_p <= SIGNIFICANCE_LEVEL);
        match significant.count() {
            _ if null_model == NullModel::Unavailable => Self::Untestable,
            0 => Self::NotAlike,
            count if count == measures.len() => Self::Alike,
            _ => Self::AlikeBySomeMeasures,
        }
    }

    /// Whether any measure is significant.
    pub fn is_alike(self) -> bool {
        matches!(self, Self::Alike | Self::AlikeBySomeMeasures)
    }
}

impl ComparisonConfig {
    fn build_trials(&self, name: &str) -> Trials<'static> {
        Trials::new(self.draw_count, self.seed)
            .progress(progress::track_task(format!("Drawing the null of {name}")))
    }
}

/// Detects dependence between the paired rows, and tests each measure against a null that is valid
/// under it.
pub fn compare_representations(
    a: &Representation,
    b: &Representation,
    metadata: RowMetadata<'_>,
    config: &ComparisonConfig,
) -> Result<Comparison> {
    let row_count = a.count_items();
    let column_count = a.get_matrix().ncols() + b.get_matrix().ncols();
    MemoryEstimate::new(row_count, column_count, true).ensure_fits(config.available_bytes)?;
    let dependence = Dependence::detect(a, b, metadata)?;
    let unit_count = dependence.get_units().len();
    MemoryEstimate::new(unit_count, column_count, dependence.is_exchangeable())
        .ensure_fits(config.available_bytes)?;

    let (values, test) = if dependence.is_exchangeable() && unit_count == row_count {
        let outcomes = run_permutations(a, b, config)?;
        (outcomes.each_ref().map(Outcome::observed), Some((NullModel::Permutation, outcomes)))
    } else {
        (compute_values(a, b)?, test_dependent_rows(a, b, &dependence, config)?)
    };
    let (null_model, outcomes) = match test {
        Some((null_model, outcomes)) => (null_model, outcomes.to_vec()),
        // A null with no other draw than the data gives p = 1.
        None => {
            let outcomes = values.iter().map(|&value| Outcome::new(value, vec![value]));
            (NullModel::Unavailable, outcomes.collect::<Result<_, _>>()?)
        }
    };
    let adjusted = holm(&Vec::from_iter(outcomes.iter().map(Outcome::p)))?;
    let build_measure = |(index, outcome): (usize, Outcome)| {
        Ok(Measure {
            kind: MEASURE_KINDS[index],
            value: values[index],
            adjusted_p: adjusted[index],
            calibrated: outcome.calibrated(SIGNIFICANCE_LEVEL, 1.0)?,
            outcome,
        })
    };
    let measures =
        outcomes.into_iter().enumerate().map(build_measure).collect::<Result<Vec<_>>>()?;
    Ok(Comparison {
        verdict: Verdict::decide(&measures, null_model),
        measures,
        dependence,
        null_model,
        neighbour_count: choose_neighbour_count(row_count),
    })
}

/// `None` if the units are too few, or have no geometry once they are merged.
fn test_dependent_rows(
    a: &Representation,
    b: &Representation,
    dependence: &Dependence,
    config: &ComparisonConfig,
) -> Result<Option<(NullModel, [Outcome; 3])>> {
    if dependence.get_units().len() < MIN_UNIT_COUNT {
        return Ok(None);
    }
    if dependence.is_exchangeable() {
        let is_degenerate = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(Error::NoVariance { .. } | Error::ZeroRow { .. }))
        };
        return match run_permutations(
            &dependence.merge_rows(a)?,
            &dependence.merge_rows(b)?,
            config,
        ) {
            Err(error) if is_degenerate(&error) => Ok(None),
            outcomes => Ok(Some((NullModel::Permutation, outcomes?))),
        };
    }
    let measures = match dependence.adjust_measures(a, b, MAX_NEIGHBOUR_COUNT) {
        Err(Error::TooFew { .. }) => return Ok(None),
        measures => measures?,
    };
    let block_count = measures.count_blocks();
    let outcomes = config
        .build_trials("all measures")
        .run(&SignFlips::new(block_count), |signs| measures.flip_signs(signs))?;
    Ok(Some((NullModel::SignFlips { block_count }, outcomes)))
}

fn choose_neighbour_count(item_count: usize) -> usize {
    MAX_NEIGHBOUR_COUNT.min(item_count / 4)
}

fn prepare_rsa_and_knn(a: &Representation, b: &Representation) -> Result<(Rsa, MutualKnn)> {
    let (a, b) =
        (a.compute_similarity().context("matrix A")?, b.compute_similarity().context("matrix B")?);
    Ok((a.rsa(&b, Correlation::Spearman)?, a.mutual_knn(&b, choose_neighbour_count(a.items()))?))
}

fn compute_values(a: &Representation, b: &Representation) -> Result<[f64; 3]> {
    let (rsa, knn) = prepare_rsa_and_knn(a, b).map(|(rsa, knn)| (rsa.value(), knn.value()))?;
    Ok([rsa, a.compute_cka(b)?.value(), knn])
}

fn run_permutations(
    a: &Representation,
    b: &Representation,
    config: &ComparisonConfig,
) -> Result<[Outcome; 3]> {
    let shuffle = Permutation::all(a.count_items());
    // Each measure holds a number for every pair of rows, so each is dropped after its run.
    let (rsa, knn) = prepare_rsa_and_knn(a, b)?;
    let rsa = config.build_trials("RSA").run(&shuffle, move |order| rsa.reordered(order))?;
    let knn = config.build_trials("mutual kNN").run(&shuffle, move |order| knn.reordered(order))?;
    let cka = a.compute_cka(b)?;
    let cka = config.build_trials("CKA").run(&shuffle, move |order| cka.reordered(order))?;
    Ok([rsa, cka, knn])
}
