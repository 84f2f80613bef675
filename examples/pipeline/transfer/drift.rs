//! Two models of one shape, such as a fine-tune and its base: how far apart are they, and is a
//! translator needed at all?

use anyhow::Result;
use conceptology_geometry::{Standardiser, Translator};
use conceptology_residual::Run;
use faer::{Mat, MatRef};

use super::activations::{CorpusActivations, read_concepts};
use super::experiment_config::ExperimentConfig;
use super::sides::Sides;
use super::token_pairs::TokenPairing;
use super::translator_kind::TranslatorKind;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::statistics::compute_mean;

/// Drift is measured at every block, so on at most this many fit concepts.
const MAX_CONCEPT_COUNT: usize = 60;
/// A fitted translator must exceed the identity's cosine by more than rounding error.
const COSINE_TOLERANCE: f64 = 1e-9;

/// A comparison in shared coordinates. Each cosine is a mean over validation concepts, between the
/// source's mapped centroid and the target's.
#[derive(Debug)]
pub struct Drift {
    /// At each block, 1 minus the mean cosine between the models' centred rows for the same text.
    pub block_drifts: Vec<f64>,
    /// After the identity.
    pub identity_cosine: f64,
    /// After the translator for points and probes.
    pub translator_cosine: f64,
    /// After the translator for steering vectors.
    pub steering_translator_cosine: f64,
}

/// Which map to use between two models of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftVerdict {
    /// The identity is at least as accurate as the fitted translator.
    UseIdentity,
    /// The fitted translator is more accurate.
    UseFitted,
}

impl Drift {
    /// Whether the models could be a fine-tune and its base: one family, shape and tokenization.
    pub(super) fn is_applicable(runs: Sides<&Run<'_>>, corpus: &Corpus) -> Result<bool> {
        let models = runs.map(|run| run.model());
        let shapes = models.map(|model| (model.family(), model.depth(), model.width()));
        if shapes.source != shapes.target {
            return Ok(false);
        }
        let text = corpus.get_texts(&[0, 1, 2]).concat();
        Ok(models.source.tokenize(&text)? == models.target.tokenize(&text)?)
    }

    /// Uses only the fit split: translators are fit on four fifths of it and validated on the rest.
    pub(super) fn measure(
        activations: Sides<&CorpusActivations<'_>>,
        steering_translator: TranslatorKind,
        pairing: TokenPairing<'_>,
        config: &ExperimentConfig,
    ) -> Result<Self> {
        let Sides { source, target } = activations;
        let mut inner = config.clone();
        inner.split.held_out = inner.split.fit.split_off(config.split.fit.len() * 4 / 5);
        let centroids = activations.try_map(|side| {
            centre_rows(side.features.rows.select(&inner.split.held_out)?.centroids().as_ref())
        })?;
        let compute_cosine = |translator: Translator| {
            let mapped = translator.map_directions(centroids.source.as_ref())?;
            anyhow::Ok(compute_mean_cosine(&mapped, &centroids.target))
        };
        let fit_translator = |kind: TranslatorKind| {
            kind.fit(&source.features, &target.features, &inner, || {
                TokenPairing { concepts: &inner.split.fit, ..pairing }
                    .compute_moments(source.get_model_block(), target.get_model_block())
            })
        };
        Ok(Self {
            block_drifts: measure_block_drifts(activations, pairing.corpus, &config.split.fit)?,
            identity_cosine: compute_cosine(Translator::identity(centroids.source.ncols())?)?,
            translator_cosine: compute_cosine(fit_translator(TranslatorKind::CentroidRotation)?)?,
            steering_translator_cosine: compute_cosine(fit_translator(steering_translator)?)?,
        })
    }

    /// The map for points and probes.
    pub fn judge_translator(&self) -> DriftVerdict {
        self.compare_with_identity(self.translator_cosine)
    }

    /// The map for steering vectors.
    pub fn judge_steering_translator(&self) -> DriftVerdict {
        self.compare_with_identity(self.steering_translator_cosine)
    }

    fn compare_with_identity(&self, fitted_cosine: f64) -> DriftVerdict {
        match self.identity_cosine >= fitted_cosine - COSINE_TOLERANCE {
            true => DriftVerdict::UseIdentity,
            false => DriftVerdict::UseFitted,
        }
    }
}

fn measure_block_drifts(
    activations: Sides<&CorpusActivations<'_>>,
    corpus: &Corpus,
    fit_concepts: &[usize],
) -> Result<Vec<f64>> {
    let concepts = &fit_concepts[..fit_concepts.len().min(MAX_CONCEPT_COUNT)];
    let blocks = Vec::from_iter(0..activations.source.run.model().depth());
    let all_blocks =
        activations.try_map(|side| read_concepts(&side.run, corpus, concepts, &blocks))?;
    let compute_drift = |&block: &usize| {
        let rows = all_blocks.as_ref().try_map(|side| centre_rows(side.block(block)?))?;
        Ok(1.0 - compute_mean_cosine(&rows.source, &rows.target))
    };
    blocks.iter().map(compute_drift).collect()
}

fn centre_rows(rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let standardiser = Standardiser::fit(rows)?;
    let mean = standardiser.mean();
    Ok(Mat::from_fn(rows.nrows(), rows.ncols(), |row, column| rows[(row, column)] - mean[column]))
}

fn compute_mean_cosine(first: &Mat<f64>, second: &Mat<f64>) -> f64 {
    let cosines = first
        .row_iter()
        .zip(second.row_iter())
        .map(|(a, b)| a * b.transpose() / (a.norm_l2() * b.norm_l2()).max(f64::MIN_POSITIVE));
    compute_mean(&Vec::from_iter(cosines))
}
