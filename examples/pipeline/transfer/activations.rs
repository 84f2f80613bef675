//! Reading a corpus with one model, at a given block or its concept peak (sections 4 and 5).

use anyhow::{Result, anyhow};
use conceptology_geometry::{ConceptScan, find_block_at_depth};
use conceptology_nulls::RandomEmbeddings;
use conceptology_residual::{Activations, Run};
use conceptology_store::Provenance;
use faer::Mat;

use super::features::{CorpusFeatures, group_by_language, pool_embeddings};
use super::sides::ModelBlock;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::models::get_short_name;
use crate::pipeline::progress;

/// A scan of every block is slow, so it uses at most this many fit concepts.
const MAX_SCANNED_CONCEPT_COUNT: usize = 200;

/// One model's activations for a whole corpus, at one block.
pub struct CorpusActivations<'a> {
    /// The last part of the model's name.
    pub name: String,
    /// The model and its protocol.
    pub run: Run<'a>,
    /// The block that was read.
    pub block: usize,
    /// The activations and their controls.
    pub features: CorpusFeatures,
    /// The model, block and protocol, for the files that are saved.
    pub provenance: Provenance,
    /// What the lexical control was pooled from.
    pub embeddings: RandomEmbeddings,
    /// The scan that selected `block`, if there was one.
    pub(super) scan: Option<ConceptScan>,
    /// Attention sinks that were excluded from pooling.
    pub(super) sink_count: usize,
}

impl<'a> CorpusActivations<'a> {
    /// Reads `corpus` at `block`.
    pub fn read(run: Run<'a>, corpus: &Corpus, block: usize, seed: u64) -> Result<Self> {
        let activations = read_concepts(&run, corpus, &corpus.list_concepts(), &[block])?;
        let lexical_seed = derive_lexical_seed(&run, seed);
        Self::from_activations(run, corpus, &activations, block, lexical_seed)
    }

    /// Reads `corpus` at all of `blocks` in one pass, and keeps the block with the highest concept
    /// score on `fit_concepts`.
    pub fn read_at_peak(
        run: Run<'a>,
        corpus: &Corpus,
        blocks: &[usize],
        fit_concepts: &[usize],
        seed: u64,
    ) -> Result<Self> {
        if let &[block] = blocks {
            return Self::read(run, corpus, block, seed);
        }
        let activations = read_concepts(&run, corpus, &corpus.list_concepts(), blocks)?;
        let scan = ConceptScan::measure(blocks.iter().copied(), |block| {
            anyhow::Ok(group_by_language(corpus, activations.block(block)?)?.select(fit_concepts)?)
        })?;
        let lexical_seed = derive_lexical_seed(&run, seed);
        let peak =
            Self::from_activations(run, corpus, &activations, scan.peak_block, lexical_seed)?;
        Ok(Self { scan: Some(scan), ..peak })
    }

    /// Reads `corpus` at `block`. The default is the concept peak on a sample of `fit_concepts`, or
    /// half depth for a corpus in one language. Two models need different `lexical_seed`s.
    pub(super) fn read_at_block_or_peak(
        run: Run<'a>,
        corpus: &Corpus,
        block: Option<usize>,
        fit_concepts: &[usize],
        lexical_seed: u64,
    ) -> Result<Self> {
        let (block, scan) = match (block, corpus.get_languages()) {
            (Some(block), _) => (block, None),
            (None, [_]) => (find_block_at_depth(0.5, run.model().depth()), None),
            (None, _) => {
                let scan = scan_all_blocks(&run, corpus, fit_concepts)?;
                (scan.peak_block, Some(scan))
            }
        };
        let activations = read_concepts(&run, corpus, &corpus.list_concepts(), &[block])?;
        Ok(Self { scan, ..Self::from_activations(run, corpus, &activations, block, lexical_seed)? })
    }

    fn from_activations(
        run: Run<'a>,
        corpus: &Corpus,
        activations: &Activations,
        block: usize,
        lexical_seed: u64,
    ) -> Result<Self> {
        let embeddings = RandomEmbeddings::new(run.model().width(), lexical_seed);
        let texts = corpus.encode_sentences(&run)?;
        let inverse_lengths =
            Mat::from_fn(texts.len(), 1, |text, _| 1.0 / texts[text].pooled_ids().len() as f64);
        Ok(Self {
            name: get_short_name(run.model()),
            block,
            features: CorpusFeatures {
                rows: group_by_language(corpus, activations.block(block)?)?,
                lexical: group_by_language(corpus, pool_embeddings(embeddings, &texts)?.as_ref())?,
                inverse_lengths: group_by_language(corpus, inverse_lengths.as_ref())?,
            },
            provenance: run.provenance().with_block(block),
            embeddings,
            scan: None,
            sink_count: activations.sinks(block)?,
            run,
        })
    }

    /// The run and block that were read.
    pub fn get_model_block(&self) -> ModelBlock<'_> {
        ModelBlock { run: &self.run, block: self.block }
    }
}

/// Models that share a tokenizer must not share their random embeddings too.
fn derive_lexical_seed(run: &Run<'_>, seed: u64) -> u64 {
    let weights_id =
        run.provenance().get_fields().weights.and_then(|id| u64::from_str_radix(id, 16).ok());
    seed ^ weights_id.unwrap_or(0)
}

/// Scores every block on concepts that are evenly spaced in `fit_concepts`.
fn scan_all_blocks(run: &Run<'_>, corpus: &Corpus, fit_concepts: &[usize]) -> Result<ConceptScan> {
    let count = fit_concepts.len().min(MAX_SCANNED_CONCEPT_COUNT);
    let concepts =
        Vec::from_iter((0..count).map(|index| fit_concepts[index * fit_concepts.len() / count]));
    let blocks = Vec::from_iter(0..run.model().depth());
    let activations = read_concepts(run, corpus, &concepts, &blocks)?;
    ConceptScan::measure(blocks, |block| group_by_language(corpus, activations.block(block)?))
}

/// Pools the sentences of `concepts` at each of `blocks`. An error quotes the sentence at fault.
pub fn read_concepts(
    run: &Run<'_>,
    corpus: &Corpus,
    concepts: &[usize],
    blocks: &[usize],
) -> Result<Activations> {
    let label = format!("Reading {} concepts with {}", concepts.len(), run.model().name());
    let run = run.clone().progress(progress::track_task(label));
    run.read(&corpus.format_inputs(concepts), blocks).map_err(|error| match error.text() {
        Some(index) => anyhow!("cannot read {:?}: {error}", corpus.get_texts(concepts)[index]),
        None => error.into(),
    })
}
