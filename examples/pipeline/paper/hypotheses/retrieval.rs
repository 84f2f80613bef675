//! Hypothesis F: the residual stream retrieves across languages as well as a multilingual embedder.

use anyhow::Result;
use conceptology_nulls::{Interval, mcnemar};

use crate::pipeline::statistics::estimate_rate;
use crate::pipeline::transfer::{CorpusActivations, ExperimentConfig};

/// Top-1 retrieval of held-out concepts from one half of the languages to the other.
#[derive(Debug)]
pub struct RetrievalComparison {
    /// The short name of the language model.
    pub model_name: String,
    /// The accuracy of its residual stream.
    pub model_accuracy: Interval,
    /// The accuracy of the embedder.
    pub embedder_accuracy: Interval,
    /// McNemar's p-value for a difference.
    pub p_value: f64,
}

/// Retrieves the same concepts with both models.
pub fn compare_retrieval(
    model: &CorpusActivations<'_>,
    embedder: &CorpusActivations<'_>,
    config: &ExperimentConfig,
) -> Result<RetrievalComparison> {
    let list_hits = |activations: &CorpusActivations<'_>| {
        let rows = activations.features.rows.select(&config.split.held_out)?;
        anyhow::Ok(rows.retrieval_across_languages()?[0].hits(1))
    };
    let (model_hits, embedder_hits) = (list_hits(model)?, list_hits(embedder)?);
    Ok(RetrievalComparison {
        model_name: model.name.clone(),
        p_value: mcnemar(&model_hits, &embedder_hits)?.p,
        model_accuracy: estimate_rate(model_hits)?,
        embedder_accuracy: estimate_rate(embedder_hits)?,
    })
}
