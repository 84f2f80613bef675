//! The length and spelling controls of a steering translator.

use anyhow::Result;
use conceptology_geometry::{Pairs, Translator};
use conceptology_nulls::{Permutation, Trials};
use conceptology_steering::{Contrast, Error, SteeringVector, TextPair};

use super::activations::CorpusActivations;
use super::experiment_config::ExperimentConfig;
use super::features::{CorpusFeatures, pool_embeddings};
use super::sides::Sides;
use super::token_pairs::TokenPairs;
use super::translator_kind::TranslatorKind;
use super::vector::port_vector;
use crate::pipeline::inputs::encode_sides;

/// A permutation leaves about one pair of each stratum correctly matched.
const TOKEN_STRATUM_SIZE: usize = 32;

/// Control translators, of the same kind as the steering translator.
#[derive(Debug)]
pub(super) struct SteeringControls {
    pairs: Pairs,
    /// Permutes centroids of nearly equal length, or tokens at nearly equal positions.
    length_null: Permutation,
    /// From random embeddings of the source's tokens to the target.
    lexical_translator: Translator,
}

impl SteeringControls {
    /// `token_pairs` is given if and only if `kind` uses tokens.
    pub fn fit(
        kind: TranslatorKind,
        Sides { source, target }: Sides<&CorpusFeatures>,
        token_pairs: Option<&TokenPairs>,
        config: &ExperimentConfig,
    ) -> Result<Self> {
        let (alignment, concepts) = (kind.get_alignment(config), &config.split.fit);
        if let Some(TokenPairs { lexical_moments, sample, .. }) = token_pairs {
            let (source_rows, target_rows) = sample.get(.., 1..).split_at_col(source.rows.width());
            return Ok(Self {
                pairs: alignment.pair(source_rows, target_rows)?,
                length_null: Permutation::within_nearest(
                    sample.col_as_slice(0),
                    TOKEN_STRATUM_SIZE,
                )?,
                lexical_translator: alignment.fit_moments(lexical_moments)?,
            });
        }
        let target_rows = target.rows.select(concepts)?;
        Ok(Self {
            pairs: alignment.pair_parallel(&source.rows.select(concepts)?, &target_rows)?,
            length_null: target.build_length_null(concepts)?,
            lexical_translator: alignment
                .fit_parallel(&source.lexical.select(concepts)?, &target_rows)?,
        })
    }

    /// `vector`, ported through `trials` translators whose pairs match only in length.
    pub fn port_through_length_null(
        &self,
        vector: &SteeringVector,
        trials: &Trials<'_>,
    ) -> Result<Vec<SteeringVector>> {
        let ports =
            trials.map(&self.length_null, |order| port_vector(vector, &self.pairs.refit(order)?));
        ports.into_iter().collect()
    }

    /// The vector of `contrast` in random embeddings of the source's tokens, ported to the target.
    /// There is none if `contrast` is empty, or if its sides pool the same tokens.
    pub fn port_lexical_vector(
        &self,
        source: &CorpusActivations<'_>,
        contrast: &[TextPair],
    ) -> Result<Option<SteeringVector>> {
        let rows = pool_embeddings(source.embeddings, &encode_sides(&source.run, contrast)?)?;
        let (positive, negative) = rows.split_at_row(contrast.len());
        match Contrast::paired(positive, negative).and_then(|contrast| contrast.mean_difference()) {
            Err(Error::EmptyContrast { .. } | Error::ZeroVector) => Ok(None),
            vector => port_vector(&vector?, &self.lexical_translator).map(Some),
        }
    }
}
