//! The report of section 4.

use crate::pipeline::paper::depth::{DepthResult, ModelScans};
use crate::report::{Findings, Report, plot};

/// The title of the report.
pub const TITLE: &str = "Where in a model are its concepts?";

const PAPER_PEAK: &str = "peak at 0.5 to 0.6 in Llama and Qwen";

/// Adds the verdict, figures and section of `result` to `report`.
pub fn render(result: &DepthResult, report: &mut Report) {
    let (mut findings, mut plots) = (Findings::default(), Vec::new());
    findings.add_interval("embedder", "sentence embedder", result.embedder_score);
    for (number, ModelScans { name, mean, last_token, paper_mean }) in (1..).zip(&result.models) {
        report.verdict.push(format!(
            "{name} peaks at {:.2} of its depth, where the mean scores {:.2}; the last token's \
             best is {:.2}.",
            mean.peak_depth, mean.held_out_score.estimate, last_token.held_out_score.estimate,
        ));
        let mut curves = Vec::new();
        for (key, pooling, scan, paper_value) in [
            ("mean", "mean", mean, PAPER_PEAK),
            ("last", "last token", last_token, ""),
            ("mean_paper_protocol", "mean, paper's protocol", paper_mean, PAPER_PEAK),
        ] {
            let (key, label) = (format!("model_{number}_{key}"), format!("{name}: {pooling}"));
            findings
                .add_interval(key, label, scan.held_out_score)
                .with_baseline("peak depth", scan.peak_depth)
                .with_paper_value(paper_value);
            curves.push((pooling, scan.curve.clone()));
        }
        plots.push(plot::draw_lines(name, ["share of depth", "concept score"], curves));
    }
    findings.add_value("chance", "chance", result.chance_score);
    let text = "The concept score is the mean reciprocal rank at which a concept, read in half the \
        languages, finds itself in the other half. Peaks are chosen on the fit split, which the \
        curves show, and scored on the held-out one.";
    findings.add_to_report(report, "How well does each instrument see concepts?", text, plots);
}
