//! Mean-difference vectors from pairs of texts.

use anyhow::Result;
use conceptology_residual::{ChatFormat, Encoded, Run};
use conceptology_steering::{Contrast, SteeringVector, TextPair};
use conceptology_store::{Provenance, ProvenanceFields};
use strum::{Display, VariantArray};

use crate::pipeline::inputs::encode_sides;
use crate::pipeline::progress;

const OPENING_TOKEN_COUNT: usize = 3;

/// The tokens of each side that are pooled. A vector's provenance records the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Span {
    /// The whole text or answer.
    Whole,
    /// Its first three tokens.
    Opening,
}

impl Span {
    fn restrict_pooling(self, text: &Encoded) -> Result<Encoded> {
        let pooled = text.pooled();
        let end = match self {
            Self::Whole => pooled.end,
            Self::Opening => pooled.end.min(pooled.start + OPENING_TOKEN_COUNT),
        };
        Ok(text.clone().pooling(pooled.start..end)?)
    }
}

/// The mean difference of `pairs` over whole answers, at `block`.
pub fn build_vector(run: &Run<'_>, pairs: &[TextPair], block: usize) -> Result<SteeringVector> {
    Ok(build_vectors(run, pairs, &[Span::Whole], &[block])?.remove(0).remove(0))
}

/// The mean differences of `pairs` from one pass, indexed by span and then by block.
pub fn build_vectors(
    run: &Run<'_>,
    pairs: &[TextPair],
    spans: &[Span],
    blocks: &[usize],
) -> Result<Vec<Vec<SteeringVector>>> {
    let sides = encode_sides(run, pairs)?;
    let texts = spans.iter().flat_map(|span| sides.iter().map(|side| span.restrict_pooling(side)));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let tracked_run = run.clone().progress(progress::track_task("Reading a contrast"));
    let activations = tracked_run.read(&texts, blocks)?;
    let is_chat =
        ChatFormat::for_models(&[run.model()]).use_template && pairs.iter().any(TextPair::is_chat);
    let fields = ProvenanceFields { chat: Some(is_chat), ..Default::default() };
    let compute_vector = |span_index: usize, block: usize| {
        let rows = activations.block(block)?.subrows(span_index * sides.len(), sides.len());
        let (positive, negative) = rows.split_at_row(pairs.len());
        Ok(Contrast::paired(positive, negative)?
            .mean_difference()?
            .with_provenance(run.provenance())
            .with_provenance(Provenance::new().with("span", spans[span_index]).with_fields(&fields))
            .at_block(block))
    };
    (0..spans.len())
        .map(|span_index| blocks.iter().map(|&block| compute_vector(span_index, block)).collect())
        .collect()
}
