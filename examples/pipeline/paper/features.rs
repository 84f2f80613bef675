//! Section 6, law 3: whether the map that aligns concepts also aligns SAE features.

use anyhow::Result;
use conceptology_geometry::{Alignment, Pca, Translator};
use conceptology_nulls::Interval;
use conceptology_sae::{Bin, Sae};
use faer::Mat;
use strum::Display;

use super::model_pair::ModelPair;
use super::sae_set::{SaeEvaluation, SaeSet};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::dictionaries::FeatureMatch;
use crate::pipeline::statistics::estimate_rate;
use crate::pipeline::transfer::{Sides, TokenPairing};

/// Dictionaries count as trained if two seeds match at this median cosine.
pub const MIN_SEED_COSINE: f64 = 0.5;
const MAX_COARSE_RANK: usize = 100;
const FINENESS_BIN_COUNT: usize = 8;

/// A map from the source model to the target. It displays as the prefix of its figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum MapKind {
    /// A rotation that is fit on sentence means.
    RawRotation,
    /// The same between standardised coordinates.
    StandardisedRotation,
    /// A standardised rotation that is fit on paired tokens.
    TokenRotation,
    /// Ridge regression on paired tokens.
    TokenRidgeMap,
}

/// Whether features fail to transfer through a map, as law 3 states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LawVerdict {
    /// The median cosine is nearer to the null's than to that of two seeds.
    Holds,
    /// The median cosine is nearer to that of two seeds.
    Refuted,
    /// The dictionaries were not shown to be trained, and untrained ones satisfy the law trivially.
    Untestable,
}

/// What transfers through one map.
#[derive(Debug)]
pub struct MapResult {
    /// Which map.
    pub kind: MapKind,
    /// Retrieval of held-out sentences.
    pub sentence_top1: Interval,
    /// Each mapped source feature's best cosine in the target's dictionary.
    pub features: FeatureMatch,
    /// The correlation of those cosines with fineness.
    pub fineness_correlation: f64,
    /// The same relation, in quantiles of fineness.
    pub fineness_bins: Vec<Bin>,
}

/// The results of law 3.
#[derive(Debug)]
pub struct FeaturesResult {
    /// The quality of each SAE.
    pub evaluations: Vec<SaeEvaluation>,
    /// From [`match_seeds`].
    pub seed_match: Option<FeatureMatch>,
    /// From [`select_coarse_rank`].
    pub coarse_rank: usize,
    /// From [`match_through_maps`].
    pub maps: Vec<MapResult>,
}

impl FeaturesResult {
    /// The median cosine of two seeds, if it shows that the dictionaries are trained.
    pub fn get_ceiling(&self) -> Option<f64> {
        let median = self.seed_match.as_ref()?.cosines.median();
        (median >= MIN_SEED_COSINE).then_some(median)
    }

    /// Whether law 3 holds for `map`.
    pub fn judge(&self, map: &MapResult) -> LawVerdict {
        let (median, null) = (map.features.cosines.median(), map.features.null_cosines.median());
        match self.get_ceiling() {
            Some(ceiling) if median < null.midpoint(ceiling) => LawVerdict::Holds,
            Some(_) => LawVerdict::Refuted,
            None => LawVerdict::Untestable,
        }
    }
}

/// Matches the source's SAE to its second seed, if there is one. No map can be expected to do better.
pub fn match_seeds(saes: &SaeSet, seed: u64) -> Result<Option<FeatureMatch>> {
    let match_sae = |second: &Sae| {
        FeatureMatch::measure(&saes.saes.source.dictionary(), &second.dictionary(), None, seed)
    };
    saes.second_seed.as_ref().map(match_sae).transpose()
}

/// The number of principal components of the source's centroids that count as coarse.
pub fn select_coarse_rank(pair: &ModelPair<'_>) -> usize {
    MAX_COARSE_RANK.min(pair.source.run.model().width() / 2)
}

/// Fits each [`MapKind`] on the fit split of `corpus`, which `pair` has read.
pub fn fit_maps(
    pair: &ModelPair<'_>,
    corpus: &Corpus,
    context: &ExperimentContext,
) -> Result<Vec<(MapKind, Translator)>> {
    let (concepts, cache) = (&pair.config.split.fit, &context.open_cache()?);
    let Sides { source, target } = stack_sentences(pair, concepts)?;
    let fit_sentences = |alignment: Alignment| alignment.fit(source.as_ref(), target.as_ref());
    let moments = TokenPairing { corpus, concepts, include_chats: false, cache }
        .compute_moments(pair.source.get_model_block(), pair.target.get_model_block())?;
    Ok(vec![
        (MapKind::RawRotation, fit_sentences(Alignment::raw())?),
        (MapKind::StandardisedRotation, fit_sentences(Alignment::default())?),
        (MapKind::TokenRotation, Alignment::default().fit_moments(&moments)?),
        (MapKind::TokenRidgeMap, Alignment::ridge().fit_moments(&moments)?),
    ])
}

/// Maps held-out sentences and the source's features through each of `maps`. A feature's fineness
/// is its fraction outside the first `coarse_rank` components of the source's centroids.
pub fn match_through_maps(
    pair: &ModelPair<'_>,
    saes: &SaeSet,
    maps: &[(MapKind, Translator)],
    coarse_rank: usize,
) -> Result<Vec<MapResult>> {
    let (split, seed) = (&pair.config.split, pair.config.seed);
    let Sides { source, target } = saes.saes.as_ref().map(Sae::dictionary);
    let centroids = pair.compute_centroids(&split.fit)?.source;
    let fineness =
        source.fineness(Pca::fit(centroids.as_ref(), Some(coarse_rank))?.axes().transpose())?;
    let held_out = stack_sentences(pair, &split.held_out)?;
    let measure_map = |(kind, translator): &(MapKind, Translator)| {
        let features = FeatureMatch::measure(&source, &target, Some(translator), seed)?;
        let retrieval = translator.retrieval(held_out.source.as_ref(), held_out.target.as_ref())?;
        Ok(MapResult {
            kind: *kind,
            sentence_top1: estimate_rate(retrieval.hits(1))?,
            fineness_correlation: fineness.correlation(&features.cosines)?,
            fineness_bins: fineness.bins(&features.cosines, FINENESS_BIN_COUNT)?,
            features,
        })
    };
    maps.iter().map(measure_map).collect()
}

/// The rows of `concepts` in the first language, then in the second, and so on.
fn stack_sentences(pair: &ModelPair<'_>, concepts: &[usize]) -> Result<Sides<Mat<f64>>> {
    pair.get_sides().try_map(|side| {
        let rows = &side.features.rows;
        let by_language = rows.languages().iter().map(|language| rows.rows(language));
        let by_language = by_language.collect::<Result<Vec<_>, _>>()?;
        Ok(Mat::from_fn(concepts.len() * by_language.len(), rows.width(), |row, column| {
            by_language[row / concepts.len()][(concepts[row % concepts.len()], column)]
        }))
    })
}
