//! Section 3: whether a model's outputs form clusters.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use conceptology_nulls::{Outcome, Trials};
use conceptology_residual::{ChatFormat, Generation, Model, Protocol};
use conceptology_store::{TextRecord, Texts};
use faer::Mat;

use super::clusters::{AnisotropyVerdict, ClusterTest, plant_clusters, test_against_anisotropy};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::inputs::encode_texts;
use crate::pipeline::progress;
use crate::pipeline::statistics::compute_mean;

/// The fraction of the distinct generated texts that is kept, in order of likelihood.
const KEPT_FRACTION: f64 = 0.6;
const MIN_TEXTS_PER_CLUSTER: usize = 4;

/// The texts to cluster.
#[derive(Debug)]
pub enum TextSource {
    /// Read from a file.
    File(Texts),
    /// From [`generate_texts`].
    Generated(Vec<String>),
}

/// Texts and their sentence embeddings.
#[derive(Debug)]
pub struct EmbeddedTexts {
    /// A chat is represented by its last message.
    pub texts: Vec<String>,
    /// One row for each text.
    pub embeddings: Mat<f64>,
}

/// The cluster test on clusters that were planted.
#[derive(Debug)]
pub struct PlantedTest {
    /// The distance between centres, in standard deviations of the first component.
    pub separation: f64,
    /// The silhouette against the anisotropy null.
    pub outcome: Outcome,
}

/// The results of section 3.
#[derive(Debug)]
pub struct TopologyResult {
    /// The texts that were clustered.
    pub texts: Vec<String>,
    /// The k of k-means.
    pub cluster_count: usize,
    /// The test on the texts' embeddings.
    pub clusters: ClusterTest,
    /// In order of increasing separation.
    pub power_curve: Vec<PlantedTest>,
}

impl TopologyResult {
    /// The smallest separation at which planted clusters were detected.
    pub fn find_detection_threshold(&self) -> Option<f64> {
        let is_detected = |point: &&PlantedTest| {
            AnisotropyVerdict::from_outcome(&point.outcome) == AnisotropyVerdict::ExceedsNull
        };
        self.power_curve.iter().find(is_detected).map(|point| point.separation)
    }
}

/// Samples `sample_count` replies to `prompt`, and keeps the distinct ones with the highest mean
/// log-probability.
pub fn generate_texts(
    model: &Model,
    prompt: &str,
    sample_count: usize,
    context: &ExperimentContext,
) -> Result<Vec<String>> {
    let input = ChatFormat::for_models(&[model]).format_record(&TextRecord::from_user(prompt));
    let inputs = vec![input; context.select_size(sample_count, 48)];
    let generation = Generation::new(context.select_size(24, 8));
    let generation = generation.temperature(1.0).top_p(0.95).seed(context.seed);
    let run = context.create_run(model).progress(progress::track_task("Generating"));
    let mut completions = run.generate(&inputs, generation)?;

    let mut seen_texts = HashSet::new();
    completions.retain(|completion| {
        completion.text.contains(char::is_alphabetic)
            && seen_texts.insert(completion.text.trim().to_owned())
    });
    completions.sort_by(|a, b| compute_mean(&b.log_probs).total_cmp(&compute_mean(&a.log_probs)));
    completions.truncate((KEPT_FRACTION * completions.len() as f64) as usize);
    Ok(completions.iter().map(|completion| completion.text.trim().into()).collect())
}

/// Pools the last block of `embedder`. Fails if there are too few texts for `cluster_count`.
pub fn embed_texts(
    source: TextSource,
    embedder: &Model,
    cluster_count: usize,
    context: &ExperimentContext,
) -> Result<EmbeddedTexts> {
    let run = context.create_run(embedder).protocol(Protocol::Paper);
    let (encoded, texts) = match source {
        TextSource::File(file) => {
            let texts = file.records.iter().map(|record| record.get_last_text().into());
            (encode_texts(&run, &file)?, texts.collect())
        }
        TextSource::Generated(texts) => (run.encode(&texts)?, texts),
    };
    let min_text_count = MIN_TEXTS_PER_CLUSTER * cluster_count;
    ensure!(
        texts.len() >= min_text_count,
        "{cluster_count} clusters need {min_text_count} texts, but there are {}",
        texts.len()
    );
    let block = embedder.depth() - 1;
    Ok(EmbeddedTexts { texts, embeddings: run.read(&encoded, &[block])?.block(block)?.to_owned() })
}

/// Tests `embeddings` for `cluster_count` clusters.
pub fn test_clusters(
    embeddings: &Mat<f64>,
    cluster_count: usize,
    context: &ExperimentContext,
) -> Result<ClusterTest> {
    ClusterTest::measure(embeddings.as_ref(), cluster_count, &build_trials(context))
}

/// Repeats the test on samples with the covariance of `embeddings` and planted clusters.
pub fn measure_power(
    embeddings: &Mat<f64>,
    cluster_count: usize,
    context: &ExperimentContext,
) -> Result<Vec<PlantedTest>> {
    let separations = context.select_size(&[0.0, 1.0, 2.0, 3.0, 4.0, 6.0][..], &[0.0, 8.0]);
    let test_separation = |&separation: &f64| {
        let rows = plant_clusters(embeddings.as_ref(), cluster_count, separation, context.seed)?;
        let outcome =
            test_against_anisotropy(rows.as_ref(), cluster_count, &build_trials(context))?;
        Ok(PlantedTest { separation, outcome })
    };
    separations.iter().map(test_separation).collect()
}

fn build_trials(context: &ExperimentContext) -> Trials<'static> {
    Trials::new(context.get_draw_count(), context.seed)
        .progress(progress::track_task("Drawing null samples"))
}
