//! Renders the comparison of two matrices.

use conceptology_geometry::{MatrixKind, Retrieval, UnitStructure};
use conceptology_nulls::Interval;
use conceptology_store::PairBy;

use super::document::{Report, Section};
use super::format::{format_null, format_number};
use super::plot;
use crate::pipeline::comparison::{
    Comparison, ComparisonConfig, ComparisonResult, Measure, MeasureKind, NullModel, PairedInput,
    Side, Translation, Verdict,
};
use crate::row;

/// Builds the report of `compare`.
pub fn render_comparison(
    input: &PairedInput,
    config: &ComparisonConfig,
    ComparisonResult { comparison, translation }: &ComparisonResult,
) -> Report {
    let mut report = Report::new("How alike are the two representations?");
    let (pairing, null) = (describe_pairing(input), describe_null(input, comparison));
    report.add_setting("A", describe_side(&input.a));
    report.add_setting("B", describe_side(&input.b));
    report.add_setting("pairing", pairing);
    report.add_setting("null", &null);
    report.add_setting("neighbours", comparison.neighbour_count);
    report.add_setting("draws", config.draw_count);
    report.add_setting("seed", config.seed);

    add_measures(&mut report, input, comparison);
    match translation {
        Translation::Tested { retrieval, top1 } => {
            add_retrieval(&mut report, input, retrieval, top1)
        }
        Translation::TooFewDistinctRows => {
            report.verdict.push("Too few rows are distinct to test a translator.".into())
        }
        Translation::NoFeatures => report
            .verdict
            .push("No translator is tested, as that needs features on both sides.".into()),
    }
    report.verdict.push(format!("Rows were paired {pairing}. Null: {null}."));
    for side in [&input.a, &input.b] {
        if !side.has_features() || !side.metadata_columns.is_empty() {
            report.verdict.push(format!("Read {}.", describe_side(side)));
        }
    }
    report
}

fn describe_side(side: &Side) -> String {
    let (row_count, column_count) = side.representation.get_matrix().shape();
    let kind = match side.representation.get_kind() {
        MatrixKind::Features => "",
        MatrixKind::Distances => " as a distance matrix",
        MatrixKind::Similarities => " as a similarity matrix",
    };
    let description = format!("{} ({row_count} × {column_count}){kind}", side.name);
    match side.metadata_columns.as_slice() {
        [] => description,
        columns => format!("{description}, with no feature from {}", columns.join(" or ")),
    }
}

fn describe_pairing(input: &PairedInput) -> &'static str {
    match input.pairing.method {
        PairBy::Position => "by position",
        PairBy::Label => "by label",
        PairBy::Text => "by text",
    }
}

fn describe_null(input: &PairedInput, comparison: &Comparison) -> String {
    let (row_count, unit_count) =
        (input.pairing.order.len(), comparison.dependence.get_units().len());
    let mut clauses = vec![match comparison.null_model {
        NullModel::Permutation => "shuffled pairs".to_owned(),
        NullModel::SignFlips { block_count } => {
            format!("sign flips of {block_count} independent blocks")
        }
        NullModel::Unavailable => "none".to_owned(),
    }];
    if unit_count < row_count {
        clauses.push(format!(
            "repeated or grouped rows were averaged, which left {unit_count} of {row_count}"
        ));
    }
    match comparison.dependence.get_structure() {
        UnitStructure::Independent if unit_count < row_count => {}
        UnitStructure::Independent => {
            clauses.push("no shared repeats or serial dependence were found".into())
        }
        UnitStructure::Grouped { group_count } => {
            clauses
                .push(format!("only pairs from different groups count, of {group_count} groups"));
        }
        UnitStructure::WithinGroups { group_count } => {
            clauses.push(format!(
                "{group_count} groups are too few to compare, so their means were removed"
            ));
        }
        UnitStructure::Serial => {
            clauses.push("both sides are serially dependent, and were prewhitened".into())
        }
    }
    if input.covariates.is_some() {
        clauses.push("the covariates were regressed out".into());
    }
    clauses.join("; ")
}

fn add_measures(report: &mut Report, input: &PairedInput, comparison: &Comparison) {
    let mut table =
        vec![row!["", "all rows", "as tested", "null", "Holm-adjusted p", "calibrated score"]];
    let (mut plots, mut summaries) = (Vec::new(), Vec::new());
    for Measure { kind, value, outcome, adjusted_p, calibrated } in &comparison.measures {
        let (key, name) = match kind {
            MeasureKind::Rsa => ("rsa", "RSA"),
            MeasureKind::Cka => ("cka", "CKA"),
            MeasureKind::MutualKnn => ("mutual_knn", "mutual kNN"),
        };
        let (tested, p_value) = (outcome.observed(), outcome.p());
        report.add_figure(key, *value);
        report.add_figure(format!("{key}_tested"), tested);
        report.add_figure(format!("{key}_p"), p_value);
        report.add_figure(format!("{key}_null"), outcome.mean());
        report.add_figure(format!("{key}_calibrated"), *calibrated);
        table.push(row![
            name,
            format_number(*value),
            format_number(tested),
            format_null(outcome),
            format!("{adjusted_p:.4}"),
            format_number(*calibrated)
        ]);
        if comparison.null_model != NullModel::Unavailable {
            plots.push(plot::draw_nulls(name, name, &[("null", outcome)]));
        }
        let adjustment = if tested == *value {
            String::new()
        } else {
            format!("tested as {}, ", format_number(tested))
        };
        summaries.push(format!("{name} {} ({adjustment}p = {p_value:.4})", format_number(*value)));
    }

    let verdict = comparison.verdict;
    report.add_figure("alike", f64::from(verdict.is_alike()));
    report.add_figure("tested_rows", comparison.dependence.get_units().len() as f64);
    let baseline = match comparison.null_model {
        NullModel::Permutation => "shuffled pairs",
        _ if input.covariates.is_some() => "the covariates explain",
        _ => "chance",
    };
    let finding = match verdict {
        Verdict::Alike => format!("The two are more alike than {baseline}, by all three measures"),
        Verdict::AlikeBySomeMeasures => {
            format!("The two are more alike than {baseline} by some measures only")
        }
        Verdict::NotAlike => format!("The two are no more alike than {baseline}"),
        Verdict::Untestable => {
            "Too few rows are independent to test whether the two are alike".into()
        }
    };
    report.verdict.push(format!("{finding}: {}.", summaries.join(", ")));
    let text = "RSA is Spearman's correlation of cosines between column-centred rows, or of a distance matrix's \
        upper triangle, and mutual kNN uses the same values. CKA is linear and debiased. Repeated rows, series and \
        covariates raise all three between unrelated sides, so each is tested with those removed. Beating the null \
        shows that the two share something, not what: length or spelling can be enough.";
    report.add_section(Section {
        heading: "Are they more alike than chance?",
        text: text.into(),
        table,
        plots,
    });
}

fn add_retrieval(report: &mut Report, input: &PairedInput, retrieval: &Retrieval, top1: &Interval) {
    let row_count = retrieval.candidates;
    let hit_count = retrieval.hits(1).into_iter().filter(|&hit| hit).count();
    report.add_figure("top1", top1.estimate);
    report.add_figure("top1_chance", retrieval.chance());
    report.add_figure("mean_reciprocal_rank", retrieval.mean_reciprocal_rank());
    let caveat =
        if input.covariates.is_some() { "; the translator may use the covariates" } else { "" };
    report.verdict.push(format!(
        "A translator finds {hit_count} of {row_count} held-out rows, where chance would find 1{caveat}."
    ));
    let table = vec![
        row!["", "held-out rows"],
        row!["top-1", top1],
        row!["mean reciprocal rank", format_number(retrieval.mean_reciprocal_rank())],
    ];
    let text = "A standardised rotation is fit on about 70% of the distinct rows: random rows, whole groups, or the \
        start of a series. Each held-out row of A is translated, and looked for among the held-out rows of B.";
    report.add_section(Section {
        heading: "Can one be translated into the other?",
        text: text.into(),
        table,
        plots: Vec::new(),
    });
}
