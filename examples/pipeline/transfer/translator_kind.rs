//! The ways to fit a translator for steering vectors.

use anyhow::Result;
use conceptology_geometry::{Alignment, Moments, Translator};
use conceptology_residual::Protocol;
use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

use super::experiment_config::ExperimentConfig;
use super::features::CorpusFeatures;

/// What a translator is fit on, and how.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumMessage, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum TranslatorKind {
    /// A rotation between concept centroids, as in the paper
    CentroidRotation,
    /// Ridge regression between concept centroids
    CentroidRidge,
    /// A rotation between paired tokens
    TokenRotation,
    /// Ridge regression between paired tokens
    TokenRidge,
}

impl TranslatorKind {
    /// The default under `protocol`.
    pub fn for_protocol(protocol: Protocol) -> Self {
        if protocol == Protocol::Paper { Self::CentroidRotation } else { Self::TokenRotation }
    }

    /// Fits on the fit split. `get_token_moments` is called only by a kind that pairs tokens.
    pub fn fit(
        self,
        source: &CorpusFeatures,
        target: &CorpusFeatures,
        config: &ExperimentConfig,
        get_token_moments: impl FnOnce() -> Result<Moments>,
    ) -> Result<Translator> {
        let (alignment, concepts) = (self.get_alignment(config), &config.split.fit);
        Ok(match self.uses_tokens() {
            true => alignment.fit_moments(&get_token_moments()?)?,
            false => alignment
                .fit_parallel(&source.rows.select(concepts)?, &target.rows.select(concepts)?)?,
        })
    }

    pub(super) fn uses_tokens(self) -> bool {
        matches!(self, Self::TokenRotation | Self::TokenRidge)
    }

    pub(super) fn get_alignment(self, config: &ExperimentConfig) -> Alignment {
        match self {
            Self::CentroidRotation | Self::TokenRotation => config.alignment,
            Self::CentroidRidge | Self::TokenRidge => Alignment::ridge(),
        }
    }
}
