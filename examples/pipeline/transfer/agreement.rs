//! RSA and retrieval between two models, each with its length null and lexical baseline.

use anyhow::Result;
use conceptology_geometry::{
    Correlation, Parallel, Retrieval, Rsa, Similarity, SplitHalf, Translator,
};
use conceptology_nulls::{Outcome, wilcoxon};
use faer::Mat;

use super::alignment::FittedAlignment;
use super::experiment_config::ExperimentConfig;
use super::features::CorpusFeatures;
use super::sides::Sides;
use crate::pipeline::statistics::compute_mean;

/// A score with its two controls.
#[derive(Debug)]
pub struct ControlledScore {
    /// The score, and the draws that preserve only length.
    pub length_null: Outcome,
    /// The score of random embeddings.
    pub lexical: f64,
}

impl ControlledScore {
    /// The score of the models.
    pub fn get_value(&self) -> f64 {
        self.length_null.observed()
    }

    fn average_with(&self, other: &Self) -> Result<Self> {
        let draws = average_elementwise(self.length_null.draws(), other.length_null.draws());
        Ok(Self {
            length_null: Outcome::new(self.get_value().midpoint(other.get_value()), draws)?,
            lexical: self.lexical.midpoint(other.lexical),
        })
    }
}

/// How well the two sides of an alignment agree.
#[derive(Debug)]
pub struct Agreement {
    /// Over the centroids of all concepts.
    pub rsa: ControlledScore,
    /// Retrieval of held-out centroids.
    pub top1: ControlledScore,
    /// Retrieval of held-out single sentences.
    pub instance_top1: ControlledScore,
    /// For each held-out concept, the models' top-1 hit minus that of random embeddings.
    hit_differences: Vec<f64>,
}

impl Agreement {
    /// `label` names the progress tasks.
    pub fn measure(alignment: &FittedAlignment<'_>, label: &str) -> Result<Self> {
        let FittedAlignment { source, target, config, translator, lexical_translator, .. } =
            alignment;
        let rsa = measure_rsa(source, target, config, label)?;
        let held_out = &config.split.held_out;
        let model_task = RetrievalTask::new(&source.rows, &target.rows, held_out)?;
        let lexical_task = RetrievalTask::new(&source.lexical, &target.lexical, held_out)?;
        let [centroid_null, sentence_null] =
            alignment.test_against_length(&format!("retrieval on {label}"), |translator| {
                let centroid_top1 = model_task.retrieve_centroids(translator)?.top(1);
                Ok([centroid_top1, model_task.compute_sentence_top1(translator)?])
            })?;
        let lexical_retrieval = lexical_task.retrieve_centroids(lexical_translator)?;
        let hits = model_task.retrieve_centroids(translator)?.hits(1);
        let hits = hits.into_iter().zip(lexical_retrieval.hits(1));
        Ok(Self {
            rsa,
            top1: ControlledScore { length_null: centroid_null, lexical: lexical_retrieval.top(1) },
            instance_top1: ControlledScore {
                length_null: sentence_null,
                lexical: lexical_task.compute_sentence_top1(lexical_translator)?,
            },
            hit_differences: hits
                .map(|(model, lexical)| f64::from(model) - f64::from(lexical))
                .collect(),
        })
    }

    /// `other` is measured on the same concepts.
    fn average_with(&self, other: &Self) -> Result<Self> {
        Ok(Self {
            rsa: self.rsa.average_with(&other.rsa)?,
            top1: self.top1.average_with(&other.top1)?,
            instance_top1: self.instance_top1.average_with(&other.instance_top1)?,
            hit_differences: average_elementwise(&self.hit_differences, &other.hit_differences),
        })
    }
}

/// The agreement when each model reads its own half of the languages.
#[derive(Debug)]
pub struct CrossLanguageAgreement {
    /// The mean over both assignments of the halves, so that it does not depend on their order.
    pub agreement: Agreement,
    /// Each model's RSA with itself across the halves.
    pub split_half: Sides<SplitHalf>,
    /// The paired p-value for the models retrieving more concepts than random embeddings do.
    pub lexical_p_value: f64,
    /// The languages of each half.
    pub language_halves: [Vec<String>; 2],
}

impl CrossLanguageAgreement {
    /// Fits a translator for each assignment of the halves.
    pub fn measure(alignment: &FittedAlignment<'_>) -> Result<Self> {
        let source = alignment.source.split_languages()?;
        let target = alignment.target.split_languages()?;
        let agreement = average_over_assignments(
            &source,
            &target,
            Agreement::average_with,
            |source, target, label| {
                Agreement::measure(&FittedAlignment::fit(source, target, alignment.config)?, label)
            },
        )?;
        let differences = &agreement.hit_differences;
        Ok(Self {
            split_half: Sides { source: &source, target: &target }.try_map(measure_split_half)?,
            lexical_p_value: wilcoxon(differences, &vec![0.0; differences.len()])?.p_greater,
            language_halves: [&source[0], &target[1]].map(|half| half.rows.languages().to_vec()),
            agreement,
        })
    }

    /// The highest RSA that the two models' reliabilities allow.
    pub fn compute_ceiling(&self) -> f64 {
        self.split_half.source.ceiling_between_halves(&self.split_half.target)
    }
}

/// The RSA of [`CrossLanguageAgreement`] alone, which needs no translator.
pub fn measure_cross_language_rsa(
    source: &CorpusFeatures,
    target: &CorpusFeatures,
    config: &ExperimentConfig,
) -> Result<ControlledScore> {
    let (source, target) = (source.split_languages()?, target.split_languages()?);
    average_over_assignments(
        &source,
        &target,
        ControlledScore::average_with,
        |source, target, label| measure_rsa(source, target, config, label),
    )
}

/// Cosines between centred rows, which is what RSA compares.
pub fn compute_similarity(centroids: &Mat<f64>) -> Result<Similarity> {
    Ok(Similarity::centred_cosine(centroids.as_ref())?)
}

/// Spearman's RSA between the centroids of `source` and `target`.
pub(super) fn compute_rsa(source: &Parallel, target: &Parallel) -> Result<Rsa> {
    let source = compute_similarity(&source.centroids())?;
    Ok(source.rsa(&compute_similarity(&target.centroids())?, Correlation::Spearman)?)
}

fn measure_rsa(
    source: &CorpusFeatures,
    target: &CorpusFeatures,
    config: &ExperimentConfig,
    label: &str,
) -> Result<ControlledScore> {
    let rsa = compute_rsa(&source.rows, &target.rows)?;
    let null = target.build_length_null(&Vec::from_iter(0..target.rows.concepts()))?;
    let label = format!("same-length shuffles for RSA on {label}");
    let trials = config.build_trials(config.draw_count, &label);
    Ok(ControlledScore {
        length_null: trials.run(&null, |order| rsa.reordered(order))?,
        lexical: compute_rsa(&source.lexical, &target.lexical)?.value(),
    })
}

fn measure_split_half([first, second]: &[CorpusFeatures; 2]) -> Result<SplitHalf> {
    let first = compute_similarity(&first.rows.centroids())?;
    let second = compute_similarity(&second.rows.centroids())?;
    Ok(SplitHalf::new(&first, &second, Correlation::Spearman)?)
}

/// Measures each half of the source's languages against the other half of the target's.
fn average_over_assignments<T>(
    [source_first, source_second]: &[CorpusFeatures; 2],
    [target_first, target_second]: &[CorpusFeatures; 2],
    average: fn(&T, &T) -> Result<T>,
    measure: impl Fn(&CorpusFeatures, &CorpusFeatures, &str) -> Result<T>,
) -> Result<T> {
    average(
        &measure(source_first, target_second, "different languages")?,
        &measure(source_second, target_first, "the languages swapped")?,
    )
}

fn average_elementwise(first: &[f64], second: &[f64]) -> Vec<f64> {
    first.iter().zip(second).map(|(a, b)| a.midpoint(*b)).collect()
}

/// The concepts to retrieve, in both models.
struct RetrievalTask {
    sentences: Sides<Parallel>,
    centroids: Sides<Mat<f64>>,
}

impl RetrievalTask {
    fn new(source: &Parallel, target: &Parallel, concepts: &[usize]) -> Result<Self> {
        let sentences = Sides { source, target }.try_map(|rows| rows.select(concepts))?;
        Ok(Self { centroids: sentences.as_ref().map(Parallel::centroids), sentences })
    }

    fn retrieve_centroids(&self, translator: &Translator) -> Result<Retrieval> {
        let Sides { source, target } = &self.centroids;
        Ok(translator.language_free().retrieval(source.as_ref(), target.as_ref())?)
    }

    /// Mean top-1 for raw single sentences, from the source's n-th language to the target's n-th.
    fn compute_sentence_top1(&self, translator: &Translator) -> Result<f64> {
        let Sides { source, target } = &self.sentences;
        let compute_top1 = |(source_language, target_language): (&String, &String)| {
            let translator = translator.between_languages(source_language, target_language)?;
            let (queries, keys) = (source.rows(source_language)?, target.rows(target_language)?);
            Ok(translator.retrieval(queries, keys)?.top(1))
        };
        let rates = source.languages().iter().zip(target.languages()).map(compute_top1);
        Ok(compute_mean(&rates.collect::<Result<Vec<_>>>()?))
    }
}
