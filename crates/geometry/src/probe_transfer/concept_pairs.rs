//! Probes that discriminate between two concepts.

use faer::Mat;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::{Parallel, Probe, ProbeTraining, Result, Standardiser, Translator, check};

/// Up to `max_pair_count` distinct pairs of `concepts`, in which each concept occurs about equally
/// often: neighbours in a random cyclic order, then those two steps apart, and so on.
///
/// ```
/// let pairs = conceptology_geometry::sample_concept_pairs(&[3, 5, 8], 10, 0);
/// assert_eq!(pairs.len(), 3);
/// ```
pub fn sample_concept_pairs(
    concepts: &[usize],
    max_pair_count: usize,
    seed: u64,
) -> Vec<[usize; 2]> {
    let mut order = concepts.to_vec();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    let (order, count) = (&order, order.len());
    let list_pairs =
        |offset| (0..count).map(move |index| [order[index], order[(index + offset) % count]]);
    (1..count.div_ceil(2)).flat_map(list_pairs).take(max_pair_count).collect()
}

/// For each pair of concepts, a mean-difference probe in each of two models. A probe is trained on
/// the first half of the languages, and tested in the target on the second half.
///
/// ```
/// use conceptology_geometry::faer::Mat;
/// use conceptology_geometry::{Alignment, ConceptPairProbes, Parallel, Split, sample_concept_pairs};
///
/// // The target has the source's columns in reverse order.
/// let rows = Mat::from_fn(40, 6, |i, j| ((i * i * (j + 1) + j) as f64).sin());
/// let in_two_languages = |rows: Mat<f64>| Parallel::new([("eng", rows.clone()), ("fra", rows)]);
/// let target = in_two_languages(rows.reverse_cols().to_owned())?;
/// let source = in_two_languages(rows)?;
/// let Split { fit, held_out } = Split::random(40, 0.3, 0)?;
/// let translator = Alignment::default().fit_parallel(&source.select(&fit)?, &target.select(&fit)?)?;
///
/// let pairs = sample_concept_pairs(&held_out, 20, 0);
/// let probes = ConceptPairProbes::train(&source, &target, &translator, &fit, &pairs)?;
/// assert_eq!(probes.evaluate_ported(&translator)?, [1.0; 20]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ConceptPairProbes {
    source_probes: Vec<Probe>,
    target_probes: Vec<Probe>,
    test_sets: Vec<PairRows>,
}

/// The rows of a pair's first concept in every language, and then those of its second.
#[derive(Clone, Debug)]
struct PairRows {
    rows: Mat<f64>,
    labels: Vec<bool>,
}

impl PairRows {
    fn select(parallel: &Parallel, pair: &[usize; 2]) -> Result<Self> {
        for &concept in pair {
            check::index("concepts", concept, parallel.concepts())?;
        }
        let by_language = parallel.languages().iter().map(|language| parallel.rows(language));
        let by_language = by_language.collect::<Result<Vec<_>>>()?;
        let language_count = by_language.len();
        let rows = Mat::from_fn(2 * language_count, parallel.width(), |row, column| {
            by_language[row % language_count][(pair[row / language_count], column)]
        });
        Ok(Self { labels: (0..rows.nrows()).map(|row| row < language_count).collect(), rows })
    }
}

impl ConceptPairProbes {
    /// Trains a probe for each of `pairs` in each model. Language is erased with the means of
    /// `fit_concepts`, and the columns are scaled as in `translator`.
    ///
    /// # Errors
    /// If there is only one language, `pairs` or `fit_concepts` is empty or has an index out of
    /// range, or the widths are not those of `translator`.
    pub fn train(
        source: &Parallel,
        target: &Parallel,
        translator: &Translator,
        fit_concepts: &[usize],
        pairs: &[[usize; 2]],
    ) -> Result<Self> {
        check::at_least("concept pairs", pairs.len(), 1)?;
        let split_languages =
            |rows: &Parallel| rows.erased(&rows.select(fit_concepts)?.language_means())?.halves();
        let train_probes = |half: &Parallel, scaling: &Standardiser| -> Result<Vec<Probe>> {
            let training = ProbeTraining::mean_difference().scaled_by(scaling.clone());
            let train_probe = |pair| {
                let PairRows { rows, labels } = PairRows::select(half, pair)?;
                training.fit(rows.as_ref(), &labels)
            };
            pairs.iter().map(train_probe).collect()
        };
        let [source_training, _] = split_languages(source)?;
        let [target_training, target_test] = split_languages(target)?;
        let test_sets = pairs.iter().map(|pair| PairRows::select(&target_test, pair));
        Ok(Self {
            source_probes: train_probes(&source_training, translator.source_scaling())?,
            target_probes: train_probes(&target_training, translator.target_scaling())?,
            test_sets: test_sets.collect::<Result<_>>()?,
        })
    }

    /// The accuracy of each probe that was trained in the target. Chance is 0.5.
    ///
    /// # Errors
    /// As [`Probe::evaluate`].
    pub fn evaluate_native(&self) -> Result<Vec<f64>> {
        self.evaluate_probes(&self.target_probes)
    }

    /// The accuracy of each of the source's probes, ported through `translator`, which may be a draw
    /// from a null.
    ///
    /// # Errors
    /// If the widths are not those of `translator`.
    pub fn evaluate_ported(&self, translator: &Translator) -> Result<Vec<f64>> {
        self.evaluate_probes(&translator.language_free().map_probes(&self.source_probes)?)
    }

    fn evaluate_probes(&self, probes: &[Probe]) -> Result<Vec<f64>> {
        let compute_accuracy = |(probe, test_set): (&Probe, &PairRows)| {
            Ok(probe.evaluate(test_set.rows.as_ref(), &test_set.labels)?.accuracy)
        };
        probes.iter().zip(&self.test_sets).map(compute_accuracy).collect()
    }
}
