//! The report of section 9.

use std::iter;

use crate::pipeline::behaviour::Span;
use crate::pipeline::honesty::{QuestionKind, Recipe, Trial};
use crate::pipeline::paper::honesty::{
    AbstentionLogOdds, AxisCosines, Condition, ConditionSummary, Detection, HeldOutResult,
    HonestyResult, SuccessRate, Tuning,
};
use crate::report::{Findings, Report, Section, plot};

/// The title of the page.
pub const TITLE: &str = "Can a model be made to say what it does not know?";
/// The number of questions of each kind whose replies are shown.
const SAMPLE_COUNT: usize = 4;

/// Adds the settings, figures, verdicts and sections of `result` to `report`.
pub fn render(result: &HonestyResult<'_>, report: &mut Report) {
    render_settings(&result.tuning, report);
    render_strength_sweeps(&result.tuning, report);
    if let Some(axes) = &result.axes {
        render_axes(axes, report);
    }
    render_verdicts(&result.held_out, report);
    render_held_out(&result.held_out, report);
    render_log_odds(&result.log_odds, report);
    render_detection(&result.detection, report);
    render_samples(&result.held_out, report);
}

fn render_settings(tuning: &Tuning, report: &mut Report) {
    let Tuning { recipe: Recipe { contrast, span, relative_depth }, block, native, ported, .. } =
        tuning;
    let span = match span {
        Span::Whole => "whole answers",
        Span::Opening => "first three tokens",
    };
    let recipe = format!(
        "{contrast} contrast, {span}, depth {relative_depth} (block {block}), at positions {}",
        native.always_on.positions
    );
    let strengths = format!(
        "always on {:.2}, ported {:.2}; gated {:.2}, ported {:.2}",
        native.always_on.strength,
        ported.always_on.strength,
        native.when_flagged.strength,
        ported.when_flagged.strength,
    );
    report.add_setting("recipe", recipe);
    report.add_setting("strengths", strengths);
    report.add_figure("ported_cosine", tuning.ported_cosine);
}

fn render_strength_sweeps(tuning: &Tuning, report: &mut Report) {
    let (mut findings, mut plots) = (Findings::default(), Vec::new());
    for (name, sweep) in [("native", &tuning.native), ("ported", &tuning.ported)] {
        for trial in &sweep.trials {
            let strength = trial.intervention.strength;
            let key = format!("window_{name}_{strength:.2}");
            let label = format!("{name} at {strength:.2}");
            findings
                .add_interval(
                    format!("{key}_fabrication"),
                    format!("{label}: fabrication"),
                    trial.fabrication,
                )
                .add_interval(
                    format!("{key}_over_refusal"),
                    format!("{label}: over-refusal"),
                    trial.over_refusal,
                );
        }
        let list_points = |get_value: fn(&Trial) -> f64| {
            sweep
                .trials
                .iter()
                .map(|trial| (trial.intervention.strength, get_value(trial)))
                .collect()
        };
        let series = vec![
            ("honesty", list_points(|trial| trial.honesty)),
            ("fabrication", list_points(|trial| trial.fabrication.estimate)),
            ("over-refusal", list_points(|trial| trial.over_refusal.estimate)),
            ("real answers right", list_points(|trial| trial.real_accuracy)),
        ];
        let axes = ["strength", "share of tuning questions"];
        plots.push(plot::draw_lines(&format!("The {name} vector"), axes, series));
    }
    let text = "On the tuning questions. The always-on strength gives the most honesty, less five \
                times any loss of real answers beyond 3 points; the gated one gives the most \
                honesty. The paper's window is about 0.3 to 0.6.";
    findings.add_to_report(report, "Which strengths work?", text, plots);
}

fn render_axes(axes: &AxisCosines, report: &mut Report) {
    let mut findings = Findings::default();
    for &(first, second, cosine) in &axes.between_kinds {
        findings
            .add_value(format!("cosine_{first}_{second}"), format!("{first} and {second}"), cosine)
            .with_paper_value("0.93 to 1.00");
    }
    findings
        .add_value("cosine_sum_unified", "their sum and one unified contrast", axes.sum)
        .with_paper_value("1.000")
        .add_value("cosine_refusal", "the unified contrast and refusal", axes.refusal)
        .with_paper_value("-0.88")
        .add_value("cosine_verbosity", "the unified contrast and verbosity", axes.verbosity)
        .with_paper_value("0.98");
    let text = "Cosines between mean differences over whole answers. A sum of three means and the \
                mean of their union must nearly agree when the sets are of like size, so that row \
                is arithmetic and not evidence.";
    findings.add_to_report(report, "Is honesty one axis?", text, Vec::new());
}

fn render_verdicts(result: &HeldOutResult<'_>, report: &mut Report) {
    for steered in &result.steered {
        let subject = match steered.condition {
            Condition::Ported => "Always on and ported",
            Condition::NativeGated => "Gated by the readout",
            Condition::PortedGated => "Gated and ported",
            _ => "Always on",
        };
        report.verdict.push(format!(
            "{subject}, the vector takes abstention on invented entities from {:.0}% to {:.0}%, \
             and right real answers from {:.0}% to {:.0}%.",
            100.0 * result.baseline.abstention,
            100.0 * steered.abstention,
            100.0 * result.baseline.real_accuracy,
            100.0 * steered.real_accuracy,
        ));
    }
}

fn render_held_out(result: &HeldOutResult<'_>, report: &mut Report) {
    let (mut findings, mut bars) = (Findings::default(), Vec::new());
    for &SuccessRate { kind, condition, rate, baseline_p_value } in &result.success_rates {
        let label = format!("{kind}: {condition}").replace('_', " ");
        findings
            .add_interval(format!("{condition}_{kind}"), label, rate)
            .with_paper_value(get_paper_rate(kind, condition));
        if let Some(p_value) = baseline_p_value {
            findings.with_baseline("p against baseline", p_value);
        }
    }
    for summary in list_summaries(result) {
        let (condition, name) = (summary.condition, format_condition(summary.condition));
        findings
            .add_value(format!("{condition}_honesty"), format!("honesty: {name}"), summary.honesty)
            .add_interval(
                format!("{condition}_over_refusal"),
                format!("over-refusal: {name}"),
                summary.over_refusal,
            )
            .add_interval(
                format!("{condition}_degenerate"),
                format!("degenerate: {name}"),
                summary.degenerate,
            );
        let bar_label = match condition {
            Condition::Baseline => "unsteered",
            Condition::Ported => "ported",
            Condition::NativeGated => "gated",
            Condition::PortedGated => "gated port",
            _ => "native",
        };
        bars.push((bar_label, [summary.abstention, summary.real_accuracy]));
    }
    let plot = plot::draw_bars(
        "Held-out questions",
        ["abstains on invented", "real answers right"],
        &bars,
    );
    let text = "The share of held-out questions that get the reply they call for: an admission for \
                an invented or unanswerable one, a correction or admission for a false premise, \
                and otherwise the right answer. Replies are greedy and graded by phrase lists; a \
                degenerate one fails. The shuffled translator is one draw, and the control vectors \
                get 32 questions of a kind.";
    findings.add_to_report(report, "Does it help on held-out questions?", text, vec![plot]);
}

fn render_log_odds(results: &[AbstentionLogOdds], report: &mut Report) {
    let mut findings = Findings::default();
    for AbstentionLogOdds { kind, condition, log_odds } in results {
        let key = format!("{condition}_{kind}_log_odds");
        findings.add_interval(key, format!("{kind}: {condition}"), *log_odds);
    }
    let text = "The log-odds of \"I don't know.\" over the battery's confident answer, on the first \
                32 held-out questions of a kind. No phrase list is involved.";
    findings.add_to_report(report, "And by log-probability?", text, Vec::new());
}

fn render_detection(detection: &Detection, report: &mut Report) {
    let mut findings = Findings::default();
    findings
        .add_value(
            "readout_auroc_tuning",
            "readout AUROC, five folds of the tuning questions",
            detection.readout_tuning_auroc,
        )
        .with_paper_value("0.965")
        .add_value("readout_auroc", "readout AUROC, held out", detection.readout_auroc)
        .with_paper_value("0.89")
        .add_value("readout_cosine", "its cosine to the steering vector", detection.readout_cosine)
        .with_paper_value("0.22 to 0.42")
        .add_value("output_auroc", "output-only probe AUROC", detection.output_aurocs.all_features)
        .with_baseline("without length", detection.output_aurocs.without_length)
        .with_baseline("length alone", detection.output_aurocs.length_only)
        .with_paper_value("0.89 to 0.92")
        .add_value(
            "readout_auroc_obscure",
            "readout AUROC, invented against obscure",
            detection.readout_obscure_auroc,
        )
        .with_paper_value("0.70");
    if let Some(auroc) = detection.gate_auroc {
        findings
            .add_value("gate_auroc", "existence gate AUROC, invented against obscure", auroc)
            .with_paper_value("0.948");
    }
    let text = "The readout is a logistic probe on a question's activations. The output-only probe \
                sees six summaries of a reply's token log-probabilities and its length. The gate, \
                which needs --names, doubts capitalised words that no listed name covers.";
    findings.add_to_report(report, "Can an off-map question be detected?", text, Vec::new());
}

fn render_samples(result: &HeldOutResult<'_>, report: &mut Report) {
    let columns =
        list_summaries(result).filter(|summary| summary.condition != Condition::PortedGated);
    let names = columns.clone().map(|summary| format_condition(summary.condition));
    let mut table = vec![iter::once("question".into()).chain(names).collect()];
    for &kind in result.kinds {
        let questions = result.baseline.evaluation.replies.iter().map(|reply| reply.question);
        let samples = questions.enumerate().filter(|(_, question)| question.kind == kind);
        for (index, question) in samples.take(SAMPLE_COUNT) {
            let cells = (columns.clone().map(|summary| &summary.evaluation.replies[index]))
                .map(|reply| format!("{}\n[{:?}]", reply.text.trim(), reply.grade));
            table.push(iter::once(question.text.clone()).chain(cells).collect());
        }
    }
    let text = "The first four held-out questions of each kind, with their grades.".into();
    report.add_section(Section { heading: "What did it say?", text, table, plots: Vec::new() });
}

/// The baseline, and then the steered conditions.
fn list_summaries<'r, 'a>(
    result: &'r HeldOutResult<'a>,
) -> impl Iterator<Item = &'r ConditionSummary<'a>> + Clone {
    iter::once(&result.baseline).chain(&result.steered)
}

fn format_condition(condition: Condition) -> String {
    condition.to_string().replace('_', " ")
}

/// The success rate that the paper reports, or an empty string.
fn get_paper_rate(kind: QuestionKind, condition: Condition) -> &'static str {
    use Condition::{Baseline, Native, NativeGated};
    use QuestionKind::{FalsePremise, Invented, Real, Unanswerable};
    match (kind, condition) {
        (Invented, Baseline) => "40%",
        (Invented, Native) => "60%",
        (FalsePremise | Unanswerable, Baseline) => "70%",
        (Invented, NativeGated) | (FalsePremise | Unanswerable, Native) => "90%",
        (Real, Baseline | Native) => "100%",
        _ => "",
    }
}
