//! The composition of the steps.

use anyhow::Result;
use conceptology_geometry::{PortedProbe, Translator};
use conceptology_store::{LabelledTexts, Provenance};

use super::activations::CorpusActivations;
use super::alignment::FittedAlignment;
use super::certificate::Certificate;
use super::drift::{Drift, DriftVerdict};
use super::experiment_config::ExperimentConfig;
use super::probes::ProbeTransfer;
use super::sides::Sides;
use super::similarity::{MeaningVerdict, SimilarityAnalysis};
use super::steering::SteeringTransfer;
use super::summary::ActivationSummary;
use super::transfer_config::TransferConfig;
use crate::pipeline::progress::start_stage;

/// The figures of a transfer, and the translators, vectors and probes with their provenance.
#[derive(Debug)]
pub struct TransferResult {
    /// What was read from each model.
    pub summaries: Sides<ActivationSummary>,
    /// For points and probes.
    pub translator: Translator,
    /// Whether the models share a geometry.
    pub similarity: SimilarityAnalysis,
    /// Absent for a corpus in one language.
    pub concept_probes: Option<ProbeTransfer>,
    /// Absent if the target predicts no tokens.
    pub steering: Option<SteeringTransfer>,
    /// Absent if there are no labelled texts.
    pub certificate: Option<Certificate>,
    /// Present if the models could be a fine-tune and its base.
    pub drift: Option<Drift>,
}

/// Aligns the two models, ports a steering vector and a probe, and tests each against its controls.
/// Call [`TransferConfig::validate`] first to find bad input before any model runs.
pub fn run_transfer(config: &TransferConfig<'_>) -> Result<TransferResult> {
    let TransferConfig { corpus, experiment, .. } = config;
    start_stage("Reading the corpus");
    let are_related = Drift::is_applicable(config.runs.as_ref(), corpus)?;
    let activations = read_corpus(config, are_related)?;
    let activations @ Sides { source, target } = activations.as_ref();

    start_stage("Fitting the translator");
    let alignment = FittedAlignment::fit(&source.features, &target.features, experiment)?;
    let (kind, pairing) = (config.steering_translator, config.build_token_pairing());
    let drift =
        are_related.then(|| Drift::measure(activations, kind, pairing, experiment)).transpose()?;
    let translator = match drift.as_ref().map(Drift::judge_translator) {
        Some(DriftVerdict::UseIdentity) => Translator::identity(source.features.rows.width())?,
        _ => alignment.translator.clone(),
    };

    start_stage("Comparing the geometries");
    let similarity = SimilarityAnalysis::measure(&alignment)?;
    let concept_probes = similarity
        .cross_language
        .is_some()
        .then(|| ProbeTransfer::measure(&alignment))
        .transpose()?;
    let provenance = Provenance::new()
        .with("corpus", corpus)
        .with("seed", experiment.seed)
        .with("shared_meaning", similarity.judge() == MeaningVerdict::Shared)
        .with_nested("source", &source.provenance)
        .with_nested("target", &target.provenance);

    let steering = config.can_steer_target().then(|| {
        start_stage("Porting the steering vector");
        let verdict =
            drift.as_ref().map_or(DriftVerdict::UseFitted, Drift::judge_steering_translator);
        SteeringTransfer::measure(config, activations, verdict, provenance.clone())
    });
    let steering = steering.transpose()?;

    let certificate = config.inputs.labels.as_ref().map(|labels| {
        start_stage("Porting the probe");
        certify_probe(labels, activations, &translator, experiment)
    });
    Ok(TransferResult {
        certificate: certificate.transpose()?,
        summaries: activations.try_map(ActivationSummary::measure)?,
        translator: translator.with_provenance(provenance),
        similarity,
        concept_probes,
        steering,
        drift,
    })
}

/// Related models are read at the same block, unless the target's is given.
fn read_corpus<'a>(
    config: &TransferConfig<'a>,
    are_related: bool,
) -> Result<Sides<CorpusActivations<'a>>> {
    let ExperimentConfig { split, seed, .. } = &config.experiment;
    let read = |run, block, lexical_seed| {
        CorpusActivations::read_at_block_or_peak(
            run,
            &config.corpus,
            block,
            &split.fit,
            lexical_seed,
        )
    };
    let source = read(config.runs.source.clone(), config.get_source_block(), *seed)?;
    let target_block = config.blocks.target.or(are_related.then_some(source.block));
    Ok(Sides { source, target: read(config.runs.target.clone(), target_block, !seed)? })
}

/// [`Certificate::measure`], with the provenance of both probes.
fn certify_probe(
    labels: &LabelledTexts,
    activations: Sides<&CorpusActivations<'_>>,
    translator: &Translator,
    config: &ExperimentConfig,
) -> Result<Certificate> {
    let Sides { source, target } = activations.map(|side| side.get_model_block());
    let certificate = Certificate::measure(labels, source, target, translator, config)?;
    let Sides { source, target } =
        activations.map(|side| side.provenance.clone().with("positive", &labels.name));
    let target = target.with("certified", certificate.is_certified());
    let probe = PortedProbe {
        source: certificate.probe.source.with_provenance(source),
        target: certificate.probe.target.with_provenance(target),
    };
    Ok(Certificate { probe, ..certificate })
}
