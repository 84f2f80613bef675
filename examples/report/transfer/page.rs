//! The settings of the report, and the order of its parts.

use super::{certificate, drift, probes, similarity, steering, summary};
use crate::pipeline::transfer::{Sides, TransferConfig, TransferResult};
use crate::report::Report;

/// The report of `result`, which `config` gave.
pub fn render(config: &TransferConfig<'_>, result: &TransferResult) -> Report {
    let mut report = Report::new("Does meaning carry from one model to the other?");
    let (runs, Sides { source, target }) = (&config.runs, &result.summaries);
    report.add_setting("source", format!("{}, block {}", runs.source.model(), source.block));
    report.add_setting("target", format!("{}, block {}", runs.target.model(), target.block));
    report.add_setting("corpus", &config.corpus);
    report.add_setting("split", describe_split(config));
    report.add_setting("translator", &result.translator);
    report.add_setting("protocol", config.protocol);
    report.add_setting("seed", config.experiment.seed);

    similarity::render(&result.similarity, &mut report);
    if let Some(concept_probes) = &result.concept_probes {
        probes::render(concept_probes, result.similarity.judge(), &mut report);
    }
    match &result.steering {
        Some(transfer) => steering::render(transfer, &mut report),
        None => {
            report.verdict.push("The target predicts no tokens, so steering was skipped.".into())
        }
    }
    if let Some(certificate) = &result.certificate {
        certificate::render(certificate, &mut report);
    }
    if let Some(error) = &config.inputs.labels_error {
        report.verdict.push(format!("No probe was tested: {error}."));
    }
    if let count @ 1.. = config.inputs.excluded_pair_count {
        report.verdict.push(format!(
            "{count} pairs were left out, so that no text is both trained on and tested on."
        ));
    }
    if let Some(drift) = &result.drift {
        drift::render(drift, &mut report);
    }
    summary::render(&result.summaries, &mut report);
    report
}

/// The sizes of the fit and held-out splits, and the unit that was assigned to them.
pub fn describe_split(config: &TransferConfig<'_>) -> String {
    let split = &config.experiment.split;
    let unit =
        if config.corpus.has_documents() { "document" } else { "sentence (no document ids)" };
    format!("{} to fit and {} held out, by {unit}", split.fit.len(), split.held_out.len())
}
