//! Section 4: the concept score of each block and each way of pooling.

use anyhow::Result;
use conceptology_geometry::{ConceptScan, Parallel, Split, compute_relative_depth};
use conceptology_nulls::Interval;
use conceptology_residual::{Model, Pooling, Protocol, Run};

use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::models::get_short_name;
use crate::pipeline::statistics::{compute_mean, estimate_mean};
use crate::pipeline::transfer::{group_by_language, read_concepts};

/// The concept score over depth, for one way of pooling.
#[derive(Debug)]
pub struct DepthScan {
    /// Each block's relative depth, and its score on the fit split.
    pub curve: Vec<(f64, f64)>,
    /// The relative depth of the best block.
    pub peak_depth: f64,
    /// That block's score on the held-out split.
    pub held_out_score: Interval,
}

/// The scans of one model.
#[derive(Debug)]
pub struct ModelScans {
    /// The model's short name.
    pub name: String,
    /// The mean over tokens.
    pub mean: DepthScan,
    /// The last token.
    pub last_token: DepthScan,
    /// The mean over tokens under the paper's protocol.
    pub paper_mean: DepthScan,
}

/// The results of section 4.
#[derive(Debug)]
pub struct DepthResult {
    /// The held-out score of the sentence embedder.
    pub embedder_score: Interval,
    /// In the order in which the models were given.
    pub models: Vec<ModelScans>,
    /// The expected held-out score of random ranks.
    pub chance_score: f64,
}

/// The held-out concept score of the last block of `embedder`.
pub fn score_embedder(
    embedder: &Model,
    corpus: &Corpus,
    split: &Split,
    context: &ExperimentContext,
) -> Result<Interval> {
    let (run, block) =
        (context.create_run(embedder).protocol(Protocol::Paper), embedder.depth() - 1);
    let activations = read_concepts(&run, corpus, &corpus.list_concepts(), &[block])?;
    score_held_out(&group_by_language(corpus, activations.block(block)?)?, split, context.seed)
}

/// Scans every block of `model` with each way of pooling.
pub fn scan_model(
    model: &Model,
    corpus: &Corpus,
    split: &Split,
    context: &ExperimentContext,
) -> Result<ModelScans> {
    let scan = |run: Run<'_>| scan_blocks(&run, corpus, split, context.seed);
    Ok(ModelScans {
        name: get_short_name(model),
        mean: scan(context.create_run(model))?,
        last_token: scan(context.create_run(model).pooling(Pooling::Last))?,
        paper_mean: scan(context.create_run(model).protocol(Protocol::Paper))?,
    })
}

/// The mean reciprocal rank of a uniformly random rank among the held-out concepts.
pub fn compute_chance_score(split: &Split) -> f64 {
    compute_mean(&Vec::from_iter((1..=split.held_out.len()).map(|rank| 1.0 / rank as f64)))
}

fn scan_blocks(run: &Run<'_>, corpus: &Corpus, split: &Split, seed: u64) -> Result<DepthScan> {
    let blocks = Vec::from_iter(0..run.model().depth());
    let activations = read_concepts(run, corpus, &corpus.list_concepts(), &blocks)?;
    let get_rows = |block| group_by_language(corpus, activations.block(block)?);
    let scan =
        ConceptScan::measure(blocks, |block| anyhow::Ok(get_rows(block)?.select(&split.fit)?))?;
    let get_depth = |block| compute_relative_depth(block, run.model().depth());
    Ok(DepthScan {
        curve: scan.blocks.into_iter().map(get_depth).zip(scan.scores).collect(),
        peak_depth: get_depth(scan.peak_block),
        held_out_score: score_held_out(&get_rows(scan.peak_block)?, split, seed)?,
    })
}

fn score_held_out(rows: &Parallel, split: &Split, seed: u64) -> Result<Interval> {
    let [forward, backward] = rows.select(&split.held_out)?.retrieval_across_languages()?;
    let ranks = forward.ranks.iter().zip(&backward.ranks);
    let scores = ranks.map(|(&a, &b)| (a as f64).recip().midpoint((b as f64).recip()));
    estimate_mean(&Vec::from_iter(scores), seed)
}
