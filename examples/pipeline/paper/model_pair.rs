//! A source and a target model that have read one corpus under one protocol.

use anyhow::Result;
use conceptology_geometry::{Alignment, Retrieval};
use conceptology_residual::{Model, Protocol};
use faer::Mat;

use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::transfer::{CorpusActivations, ExperimentConfig, FittedAlignment, Sides};

/// The activations of two models, and the settings for comparing them.
pub struct ModelPair<'a> {
    /// The model that is ported from.
    pub source: CorpusActivations<'a>,
    /// The model that is ported to.
    pub target: CorpusActivations<'a>,
    /// The split, translator settings and nulls.
    pub config: ExperimentConfig,
}

impl<'a> ModelPair<'a> {
    /// Reads `corpus` at half the depth of each model.
    pub fn read(
        models: Sides<&'a Model>,
        corpus: &Corpus,
        protocol: Protocol,
        context: &ExperimentContext,
    ) -> Result<Self> {
        Ok(Self {
            config: context.build_config(corpus, protocol)?,
            source: context.read_activations(models.source, corpus, protocol)?,
            target: context.read_activations(models.target, corpus, protocol)?,
        })
    }

    /// Reads `corpus` at `blocks`, under the context's protocol.
    pub fn read_at_blocks(
        models: Sides<&'a Model>,
        blocks: Sides<usize>,
        corpus: &Corpus,
        context: &ExperimentContext,
    ) -> Result<Self> {
        let read = |model: &'a Model, block| {
            CorpusActivations::read(context.create_run(model), corpus, block, context.seed)
        };
        Ok(Self {
            config: context.build_config(corpus, context.protocol)?,
            source: read(models.source, blocks.source)?,
            target: read(models.target, blocks.target)?,
        })
    }

    /// Fits the translator from the source to the target.
    pub fn fit_alignment(&self) -> Result<FittedAlignment<'_>> {
        FittedAlignment::fit(&self.source.features, &self.target.features, &self.config)
    }

    pub(super) fn get_sides(&self) -> Sides<&CorpusActivations<'a>> {
        Sides { source: &self.source, target: &self.target }
    }

    pub(super) fn compute_centroids(&self, concepts: &[usize]) -> Result<Sides<Mat<f64>>> {
        self.get_sides().try_map(|side| Ok(side.features.rows.select(concepts)?.centroids()))
    }
}

/// Fits `alignment` on the rows `fit`, and retrieves the rows `held_out` through it.
pub(super) fn fit_and_retrieve(
    alignment: Alignment,
    fit: &Sides<Mat<f64>>,
    held_out: &Sides<Mat<f64>>,
) -> Result<Retrieval> {
    let translator = alignment.fit(fit.source.as_ref(), fit.target.as_ref())?;
    Ok(translator.retrieval(held_out.source.as_ref(), held_out.target.as_ref())?)
}
