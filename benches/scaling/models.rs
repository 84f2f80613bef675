//! Passes of SmolLM2-135M over 24 sentences, and training from scratch.

use anyhow::Result;
use conceptology::pipeline::corpus::Corpus;
use conceptology::pipeline::models::SMOL_135M;
use conceptology_residual::{Model, Shard, Training, merge_shards};

use crate::Timing;

const BLOCK: usize = 14;

pub fn timings(scale: usize) -> Result<Vec<Timing>> {
    let (model, corpus) = (Model::load(SMOL_135M)?, Corpus::load_built_in(&[])?);
    let sentences = corpus.get_texts(&Vec::from_iter(0..6 * scale));
    let texts = Vec::from_iter(sentences.iter().map(ToString::to_string));
    let (run, folder, mut all) = (model.run(), tempfile::tempdir()?, Vec::new());
    // Weights are read on first use.
    run.generate(&["The sea"], 1)?;
    let cached = run.clone().cache(folder.path());
    cached.read(&["The sea"], &[BLOCK])?;

    time!(all, "pooled rows", run.read(&texts, &[BLOCK])?);
    time!(all, "every block's rows", run.read(&texts, &Vec::from_iter(0..model.depth()))?);
    time!(all, "rows into the cache", cached.read(&texts, &[BLOCK])?);
    time!(all, "rows from the cache", cached.read(&texts, &[BLOCK])?);
    let shard = |index| run.read_shard(Shard::new(index, 2)?, &texts, &texts, &[BLOCK]);
    time!(all, "shards", merge_shards(vec![shard(0)?, shard(1)?])?);
    time!(all, "token rows", run.read_tokens(&texts, &[BLOCK], |_| anyhow::Ok(()))?);
    time!(
        all,
        "token pairs",
        run.read_token_pairs(BLOCK, (&run, 0), &texts, |_, _| anyhow::Ok(()))?
    );
    time!(all, "next-token logits", run.next_token_logits(&texts)?);
    let choices = Vec::from_iter(texts.iter().map(|text| (text, [" Yes", " Not at all"])));
    time!(all, "scores", run.score(&choices)?);
    time!(all, "generation", run.generate(&texts, 8)?);
    time!(all, "training a decoder", Training::new(2, 64).steps(10 * scale).fit(&texts)?);
    Ok(all)
}
