//! The report of section 7.

use crate::pipeline::paper::bounds::{
    BoundsResult, ModalityTransfer, OutputAgreement, PairTransfer, RsaMatrix, SourceQuality,
    TOP_LOG_PROB_COUNT,
};
use crate::pipeline::paper::word_ratings::{RatingAgreement, RatingCorrelation};
use crate::report::{Findings, Report, plot};

/// The title of the report.
pub const TITLE: &str = "How far does the shared geometry reach?";

/// A longer model name does not fit on the axis of the heat map.
const MAX_AXIS_LABEL_LENGTH: usize = 23;

/// What the paper reports for a [`PairTransfer`].
#[derive(Default)]
struct PaperValues {
    top1: &'static str,
    probes: &'static str,
    familiarity: &'static str,
}

/// Adds the verdict, figures and sections of `result` to `report`.
pub fn render(result: &BoundsResult, report: &mut Report) {
    let blocks = result.blocks.iter().map(|(name, block)| format!("{name} {block}"));
    report.add_setting("blocks", Vec::from_iter(blocks).join(", "));
    render_scale(&result.scale, report);
    render_tuning(result, report);
    render_all_pairs(&result.all_pairs, report);
    match &result.modality {
        Some(modality) => render_modality(modality, report),
        None => report
            .verdict
            .push("The modality edge was not run; --gemma names a model for it.".into()),
    }
    render_outputs(&result.outputs, report);
    match &result.ratings {
        Some(ratings) => render_ratings(ratings, report),
        None => report
            .verdict
            .push("No model was compared with people; --simlex names their ratings.".into()),
    }
}

/// Adds the rows of `transfer` to `findings`, and its summary to the verdict of `report`.
fn render_transfer(
    key: &str,
    transfer: &PairTransfer,
    paper_values: &PaperValues,
    findings: &mut Findings,
    report: &mut Report,
) {
    let PairTransfer { names, top1, cross_language_top1, probes, familiarity } = transfer;
    let pair = format!("{} to {}", names.source, names.target);
    findings
        .add_score(format!("{key}_top1"), format!("{pair}: top-1"), top1)
        .with_paper_value(paper_values.top1);
    let label = format!("{pair}: top-1, different languages");
    findings.add_score(format!("{key}_top1_cross_language"), label, cross_language_top1);
    findings
        .add_probe_transfer(format!("{key}_probe"), format!("{pair}: probe accuracy"), probes)
        .with_paper_value(paper_values.probes);
    let label = format!("{pair}: familiarity AUROC");
    findings
        .add_certificate(format!("{key}_familiarity"), label, familiarity)
        .with_paper_value(paper_values.familiarity);
    report.verdict.push(format!(
        "From {pair}, top-1 is {:.2} ({:.2} across languages), probes reach {:.2} (native {:.2}) \
         and familiarity {:.2} (native {:.2}).",
        top1.get_value(),
        cross_language_top1.get_value(),
        probes.ported.get_observed(),
        probes.native,
        familiarity.get_ported_auroc(),
        familiarity.native_auroc,
    ));
}

fn render_scale(transfers: &[PairTransfer], report: &mut Report) {
    let mut findings = Findings::default();
    let paper_values =
        PaperValues { top1: "0.94 to 0.98", probes: "native or better", familiarity: "1.000" };
    for (number, transfer) in (1..).zip(transfers) {
        render_transfer(
            &format!("ladder_{number}"),
            transfer,
            &paper_values,
            &mut findings,
            report,
        );
    }
    let text = "From the ladder's largest model to each of the others.";
    findings.add_to_report(report, "Across scale?", text, Vec::new());
}

fn render_tuning(result: &BoundsResult, report: &mut Report) {
    let mut findings = Findings::default();
    for (key, source, top1) in [("tuned", &result.tuned, "0.994"), ("base", &result.base, "lower")]
    {
        let SourceQuality { concept_score, transfer } = source;
        let label = format!("{}: concept score", transfer.names.source);
        findings.add_value(format!("{key}_concept_score"), label, *concept_score);
        let paper_values = PaperValues { top1, ..PaperValues::default() };
        render_transfer(key, transfer, &paper_values, &mut findings, report);
    }
    let text = "A tuned model and its base, each as the source for one model of another family.";
    findings.add_to_report(report, "Does instruction tuning sharpen it?", text, Vec::new());
}

fn render_all_pairs(matrix: &RsaMatrix, report: &mut Report) {
    let (mean_rsa, above_count) = (matrix.compute_mean_rsa(), matrix.count_pairs_above_controls());
    report.add_figure("all_pairs_rsa", mean_rsa);
    report.add_figure("all_pairs_ahead", above_count as f64);
    report.verdict.push(format!(
        "Of {} pairs of models, {above_count} beat both length and spelling on different languages; \
         the mean RSA is {mean_rsa:.2}.",
        matrix.list_distinct_pairs().count(),
    ));

    let (mut findings, names) = (Findings::default(), &matrix.names);
    for (&(row, column), rsa) in matrix.list_distinct_pairs() {
        let label = format!("{} and {}", names[row], names[column]);
        findings.add_score(format!("rsa_{}_{}", row + 1, column + 1), label, rsa);
    }
    let mut cells = vec![vec![0.0; names.len()]; names.len()];
    for (&(row, column), rsa) in &matrix.scores {
        (cells[row][column], cells[column][row]) = (rsa.get_value(), rsa.get_value());
    }
    let labels = names.iter().map(|name| name.chars().take(MAX_AXIS_LABEL_LENGTH).collect());
    let plots =
        vec![plot::draw_heat_map("RSA on different languages", &Vec::from_iter(labels), cells)];
    let text = "RSA with each model reading its own half of the languages, averaged over both ways \
        round. The diagonal is a model against itself.";
    findings.add_to_report(report, "Across families?", text, plots);
}

fn render_modality(
    ModalityTransfer { peak_depth, transfer }: &ModalityTransfer,
    report: &mut Report,
) {
    let mut findings = Findings::default();
    findings.add_value("modality_peak_depth", "peak depth", *peak_depth).with_paper_value("0.21");
    let paper_values =
        PaperValues { top1: "0.35", probes: "91% to 97% of native", familiarity: "0.99 to 1.00" };
    render_transfer("modality", transfer, &paper_values, &mut findings, report);
    let text = "To the text stream of a multimodal model, at its own peak.";
    findings.add_to_report(report, "Across modality?", text, Vec::new());
}

fn render_outputs(outputs: &OutputAgreement, report: &mut Report) {
    let OutputAgreement { names, same_texts, cross_language } = outputs;
    report.verdict.push(format!(
        "From its outputs alone, {} agrees with {} at RSA {:.2} (length alone: {:.2}).",
        names.target,
        names.source,
        same_texts.rsa.get_value(),
        same_texts.rsa.length_null.mean(),
    ));
    let mut findings = Findings::default();
    findings.add_score("outputs_rsa", "RSA", &same_texts.rsa).with_paper_value("0.02");
    findings.add_score("outputs_top1", "top-1", &same_texts.top1).with_paper_value("chance");
    findings.add_score(
        "outputs_rsa_cross_language",
        "RSA, different languages",
        &cross_language.rsa,
    );
    let text = format!(
        "The top {TOP_LOG_PROB_COUNT} next-token log-probabilities after each sentence, against \
         another model's stream."
    );
    findings.add_to_report(report, "From outputs alone?", text, Vec::new());
}

fn render_ratings(
    RatingAgreement { pair_count, correlations }: &RatingAgreement,
    report: &mut Report,
) {
    let estimates = correlations.iter().map(|model| model.correlation.estimate);
    report.verdict.push(format!(
        "The models' cosines follow people's ratings of {pair_count} word pairs at Spearman {:.2} \
         to {:.2}.",
        estimates.clone().fold(1.0, f64::min),
        estimates.fold(-1.0, f64::max),
    ));
    let mut findings = Findings::default();
    for (number, RatingCorrelation { name, correlation, shuffle }) in (1..).zip(correlations) {
        findings
            .add_interval(format!("simlex_{number}"), name, *correlation)
            .with_null("shuffle", shuffle)
            .with_paper_value("not measured");
    }
    let text = "Spearman's correlation between people's similarity ratings and the cosines of \
        standardised word rows, at each model's block.";
    findings.add_to_report(report, "And to people?", text, Vec::new());
}
