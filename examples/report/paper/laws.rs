//! The report of section 6, laws 1 and 2.

use crate::pipeline::paper::laws::{LawsResult, MatchedProbe, PairResult};
use crate::report::{Findings, Report, get_protocol_suffixes};

/// The title of the report.
pub const TITLE: &str = "What transfers, and what can be read?";

/// Adds the verdict, figures and sections of `result` to `report`.
pub fn render(result: &LawsResult, report: &mut Report) {
    report.verdict.extend(result.pairs.iter().map(summarise_pair));
    render_coordinates(&result.pairs, report);
    render_aggregates(&result.pairs, report);
    render_state(result, report);
}

fn summarise_pair(PairResult { protocol, coordinates, similarity, .. }: &PairResult) -> String {
    let cross_language = similarity.cross_language.as_ref().map(|cross_language| {
        let (centroid, instance) =
            (&cross_language.agreement.top1, &cross_language.agreement.instance_top1);
        format!("; across languages, {:.2} and {:.2}", centroid.get_value(), instance.get_value())
    });
    format!(
        "Under the {protocol} protocol, top-1 is {:.2} with no map and {:.2} with a pure rotation. \
         The translator finds {:.2} of centroids and {:.2} of single sentences{}.",
        coordinates.unmapped.estimate,
        coordinates.rotated.estimate,
        similarity.same_texts.top1.get_value(),
        similarity.same_texts.instance_top1.get_value(),
        cross_language.unwrap_or_default(),
    )
}

fn render_coordinates(pairs: &[PairResult], report: &mut Report) {
    let mut findings = Findings::default();
    for PairResult { protocol, coordinates, .. } in pairs {
        let (key_suffix, label_suffix) = get_protocol_suffixes(*protocol);
        let format_key = |map: &str| format!("top1_{map}{key_suffix}");
        let format_label = |map: &str| format!("{map}{label_suffix}");
        findings
            .add_interval(format_key("unmapped"), format_label("no map"), coordinates.unmapped)
            .with_baseline("chance", coordinates.chance);
        findings
            .add_interval(
                format_key("rotation"),
                format_label("a pure rotation"),
                coordinates.rotated,
            )
            .with_paper_value("1.000");
        let label = format_label("scale, rotate, scale");
        findings.add_interval(format_key("standardised"), label, coordinates.standardised);
    }
    let text = "Top-1 retrieval of held-out centroids, at full rank. With no map, the wider model's \
        first coordinates are used.";
    findings.add_to_report(report, "Law 1: are there shared coordinates?", text, Vec::new());
}

fn render_aggregates(pairs: &[PairResult], report: &mut Report) {
    let mut findings = Findings::default();
    for PairResult { protocol, similarity, probes, .. } in pairs {
        let (key_suffix, label_suffix) = get_protocol_suffixes(*protocol);
        let format_key = |name: &str| format!("{name}{key_suffix}");
        let format_label = |name: &str| format!("{name}{label_suffix}");
        let same_texts = &similarity.same_texts;
        let cross_language = similarity.cross_language.as_ref().map(|result| &result.agreement);

        findings
            .add_score(format_key("centroid"), format_label("centroids"), &same_texts.top1)
            .with_paper_value("1.000");
        if let Some(agreement) = cross_language {
            let label = format_label("centroids, different languages");
            findings.add_score(format_key("centroid_cross_language"), label, &agreement.top1);
        }
        findings
            .add_probe_transfer(format_key("direction"), format_label("directions"), probes)
            .with_paper_value("0.95");
        let label = format_label("single sentences");
        findings
            .add_score(format_key("instance"), label, &same_texts.instance_top1)
            .with_paper_value("0.139");
        if let Some(agreement) = cross_language {
            let label = format_label("single sentences, different languages");
            findings.add_score(
                format_key("instance_cross_language"),
                label,
                &agreement.instance_top1,
            );
        }
    }
    let heading = "Law 2: do aggregates cross where instances do not?";
    let text = "Held-out top-1 retrieval, and for directions the accuracy of ported probes.";
    findings.add_to_report(report, heading, text, Vec::new());
}

fn render_state(LawsResult { state, register, .. }: &LawsResult, report: &mut Report) {
    let mut findings = Findings::default();
    let known_label = "facts that it gets right against those it gets wrong";
    for (key, label, probe, paper_value) in [
        ("invented_auroc", "invented against real subjects", &state.familiarity, "1.000"),
        ("known_auroc", known_label, &state.known_facts, "0.71 to 0.73"),
        ("truth_auroc", "true against false", &state.truth, "0.587"),
    ] {
        report.verdict.push(match *probe {
            MatchedProbe::Skipped(ref error) => {
                format!("The probe for {label} was not run: {error}.")
            }
            MatchedProbe::Measured { auroc, covariate_auroc, text_count } => {
                findings
                    .add_value(key, label, auroc)
                    .with_baseline("length and rarity", covariate_auroc)
                    .with_baseline("texts", text_count as f64)
                    .with_paper_value(paper_value);
                format!(
                    "A probe reads {label} at AUROC {auroc:.2}; length and rarity alone give \
                     {covariate_auroc:.2}."
                )
            }
        });
    }
    for (key, texts, rate, paper_value) in [
        ("flagged_prose", "prose", register.prose, "0.00 to 0.09"),
        ("flagged_real_questions", "real questions", register.real_questions, "0.32 to 0.89"),
        (
            "flagged_invented_questions",
            "invented questions",
            register.invented_questions,
            "0.32 to 0.89",
        ),
    ] {
        let label = format!("flagged by a prose-trained probe: {texts}");
        findings.add_interval(key, label, rate).with_paper_value(paper_value);
    }
    let text = "AUROCs of logistic probes at half depth, in five folds, on classes matched in length \
        and token rarity. The last rows train a probe on prose against invented questions: if it \
        flags real questions too, it reads register.";
    findings.add_to_report(report, "Does the stream show state, or truth?", text, Vec::new());
}
