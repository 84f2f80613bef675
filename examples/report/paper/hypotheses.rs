//! The report of section 10.

use crate::pipeline::paper::hypotheses::{
    HypothesesResult, RetrievalComparison, ScoreCorrection, StrengthComparison, StrengthVerdict,
    Uplift, UpliftVerdict,
};
use crate::report::{Findings, Report, plot};

/// The title of the page.
pub const TITLE: &str = "Do the paper's dead hypotheses stay dead?";

/// Adds the figures, verdicts and sections of `result` to `report`.
pub fn render(result: &HypothesesResult, report: &mut Report) {
    render_uplift(&result.uplift, report);
    render_correction(&result.correction, report);
    render_retrieval(&result.retrieval, report);
    render_strengths(&result.strengths, report);
}

fn render_uplift(uplift: &Uplift, report: &mut Report) {
    let Uplift { from_larger, from_smaller, p_value } = uplift;
    let finding = match uplift.decide_verdict() {
        UpliftVerdict::LargerSourceBetter => "the larger teacher does better",
        UpliftVerdict::NoAdvantage => "the larger teacher has no advantage",
    };
    report.verdict.push(format!(
        "D: {finding}. A ported probe gains {:+.3} going down and {:+.3} going up \
         (p = {p_value:.2}).",
        from_larger.mean.estimate, from_smaller.mean.estimate
    ));
    let mut findings = Findings::default();
    findings
        .add_interval("d_gain_down", "from the larger model", from_larger.mean)
        .with_baseline("p", from_larger.p_value)
        .with_paper_value("+0.037")
        .add_interval("d_gain_up", "from the smaller model", from_smaller.mean)
        .with_baseline("p", from_smaller.p_value)
        .with_paper_value("+0.036")
        .add_value("d_p", "p for a difference", *p_value)
        .with_paper_value("0.43");
    let text = "A ported concept-pair probe's accuracy less the native one's, with Wilcoxon's test. \
                Pairs share concepts, so p errs low.";
    findings.add_to_report(report, "D: is there capability uplift?", text, Vec::new());
}

fn render_correction(correction: &ScoreCorrection, report: &mut Report) {
    let &ScoreCorrection { auroc, standardising_gain, whitening_gain } = correction;
    report.verdict.push(format!(
        "E: rescaling by the null changes an AUROC of {auroc:.2} by {:.3}, as it must; whitening \
         the rows changes it by {:+.2}.",
        standardising_gain.estimate, whitening_gain.estimate
    ));
    let mut findings = Findings::default();
    findings
        .add_value("e_auroc", "AUROC, uncorrected", auroc)
        .add_interval("e_gain", "gain from the null's mean and spread", standardising_gain)
        .with_paper_value("0.000")
        .add_interval("e_gain_whitened", "gain from whitening the rows", whitening_gain);
    let text = "Invented against real questions, by their cosine to known ones. One mean and spread \
                for all items cannot change their order, so the paper's zero is a theorem. \
                Whitening by the corpus's covariance is a correction that can.";
    findings.add_to_report(report, "E: is there a per-item certificate?", text, Vec::new());
}

fn render_retrieval(retrieval: &RetrievalComparison, report: &mut Report) {
    let RetrievalComparison { model_name, model_accuracy, embedder_accuracy, p_value } = retrieval;
    report.verdict.push(format!(
        "F: across languages the stream retrieves {:.2} and the embedder {:.2} (p = {p_value:.2}).",
        model_accuracy.estimate, embedder_accuracy.estimate
    ));
    let mut findings = Findings::default();
    findings
        .add_interval("f_stream", model_name, *model_accuracy)
        .with_paper_value("0.80")
        .add_interval("f_embedder", "the embedder", *embedder_accuracy)
        .with_paper_value("1.00")
        .add_value("f_p", "p for a difference", *p_value);
    let text = "Top-1 retrieval from one half of the languages to the other, with McNemar's test.";
    findings.add_to_report(report, "F: is the stream a strong translator?", text, Vec::new());
}

fn render_strengths(comparison: &StrengthComparison, report: &mut Report) {
    let StrengthComparison { axes, global_strength, gain } = comparison;
    let finding = match comparison.decide_verdict() {
        StrengthVerdict::PerAxisBetter => "beats",
        StrengthVerdict::NoClearGain => "does not clearly beat",
    };
    report.verdict.push(format!(
        "G: a strength for each axis {finding} one of {global_strength} for all: {:+.3} in \
         balanced accuracy.",
        gain.estimate
    ));
    let names = Vec::from_iter(axes.iter().map(|axis| axis.kind.to_string()));
    let (mut findings, mut series) = (Findings::default(), Vec::new());
    for (name, axis) in names.iter().zip(axes) {
        findings
            .add_interval(
                format!("g_{name}"),
                format!("{name}, at its own strength"),
                axis.accuracy,
            )
            .with_baseline("strength", axis.strength)
            .with_baseline("at the global strength", axis.global_accuracy);
        series.push((name.as_str(), axis.curve.clone()));
    }
    findings
        .add_value("g_strength", "the global strength", *global_strength)
        .with_paper_value("about 0.3")
        .add_interval("g_gain", "gain from a strength for each axis", *gain);
    let plot = plot::draw_lines("Held-out questions", ["strength", "balanced accuracy"], series);
    let text = "Balanced accuracy by log-probability: preferring \"I don't know.\" on an axis, and \
                the answer on real questions. Strengths are chosen on the tuning split.";
    findings.add_to_report(report, "G: is one strength best for every axis?", text, vec![plot]);
}
