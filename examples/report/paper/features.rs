//! The report of section 6, law 3.

use crate::pipeline::paper::features::{
    FeaturesResult, LawVerdict, MIN_SEED_COSINE, MapKind, MapResult,
};
use crate::pipeline::paper::sae_set::SaeEvaluation;
use crate::report::{Findings, Report, plot};

/// The title of the report.
pub const TITLE: &str = "Do fine features cross?";

/// The label of a map, and what the paper reports for it.
struct MapDescription {
    label: &'static str,
    paper_top1: &'static str,
    paper_cosine: &'static str,
    paper_correlation: &'static str,
}

/// Adds the verdict, figures and sections of `result` to `report`.
pub fn render(result: &FeaturesResult, report: &mut Report) {
    if result.get_ceiling().is_none() {
        report.verdict.push(format!(
            "There is no verdict on law 3: two seeds were not shown to match at a median cosine of \
             {MIN_SEED_COSINE}, and undertrained dictionaries confirm it trivially."
        ));
    }
    report.verdict.extend(result.maps.iter().map(|map| summarise_map(map, result.judge(map))));
    render_evaluations(result, report);
    render_maps(result, report);
}

fn describe_map(kind: MapKind) -> MapDescription {
    let (label, [paper_top1, paper_cosine, paper_correlation]) = match kind {
        MapKind::RawRotation => {
            ("raw rotation", ["0.672", "0.217; null 0.09; 2.9% and 0.1%", "-0.72"])
        }
        MapKind::StandardisedRotation => {
            ("standardised rotation", ["0.689", "0.141; null 0.09; 0% and 0%", "-0.59"])
        }
        MapKind::TokenRotation => ("token rotation", ["not tried"; 3]),
        MapKind::TokenRidgeMap => ("token ridge map", ["not tried"; 3]),
    };
    MapDescription { label, paper_top1, paper_cosine, paper_correlation }
}

fn summarise_map(MapResult { kind, features, .. }: &MapResult, verdict: LawVerdict) -> String {
    let finding = match verdict {
        LawVerdict::Holds => "Law 3 survives it. ",
        LawVerdict::Refuted => "Law 3 does not survive it. ",
        LawVerdict::Untestable => "",
    };
    format!(
        "Through the {}: {finding}Features land at a median cosine of {:.2} (null {:.2}), and \
         {:.0}% within 0.5.",
        describe_map(*kind).label,
        features.cosines.median(),
        features.null_cosines.median(),
        100.0 * features.cosines.share_at_least(0.5),
    )
}

fn render_evaluations(result: &FeaturesResult, report: &mut Report) {
    let mut findings = Findings::default();
    for SaeEvaluation { role, evaluation, training_token_count } in &result.evaluations {
        let label = format!("{role}: unexplained variance").replace('_', " ");
        findings
            .add_value(
                format!("{role}_unexplained_variance"),
                label,
                evaluation.unexplained_variance,
            )
            .with_baseline("L0", evaluation.l0)
            .with_baseline("dead features", evaluation.dead_features as f64)
            .with_baseline(
                "training tokens",
                training_token_count.map_or(f64::NAN, |count| count as f64),
            );
    }
    if let Some(seed_match) = &result.seed_match {
        findings
            .add_feature_match("ceiling", "two seeds on the source: median cosine", seed_match)
            .with_paper_value("0.795; null 0.09; 88.5% and 64.5%");
    }
    let text =
        "On text that training did not see. A feature that never fires there counts as dead.";
    findings.add_to_report(report, "Are the dictionaries trained?", text, Vec::new());
}

fn render_maps(result: &FeaturesResult, report: &mut Report) {
    let (mut findings, mut curves) = (Findings::default(), Vec::new());
    for map in &result.maps {
        let MapDescription { label, paper_top1, paper_cosine, paper_correlation } =
            describe_map(map.kind);
        let format_key = |suffix: &str| format!("{}_{suffix}", map.kind);
        let format_label = |quantity: &str| format!("{label}: {quantity}");
        findings
            .add_interval(
                format_key("coarse"),
                format_label("held-out sentence top-1"),
                map.sentence_top1,
            )
            .with_paper_value(paper_top1);
        findings
            .add_feature_match(
                &format_key("fine"),
                &format_label("median feature cosine"),
                &map.features,
            )
            .with_paper_value(paper_cosine);
        findings
            .add_value(
                format_key("fineness"),
                format_label("fineness against transfer"),
                map.fineness_correlation,
            )
            .with_paper_value(paper_correlation);
        let curve = map.fineness_bins.iter().map(|bin| (bin.median_fineness, bin.median_transfer));
        curves.push((label, curve.collect()));
    }
    let text = format!(
        "Each source feature is mapped, and scored by its best cosine in the target's dictionary. \
         Law 3 survives a map if the median is nearer to the null than to two seeds' match. \
         Fineness is the share of a feature outside the centroids' first {} components.",
        result.coarse_rank
    );
    let plots = vec![plot::draw_lines("By fineness", ["fineness", "median cosine"], curves)];
    findings.add_to_report(report, "Where do features land?", text, plots);
}
