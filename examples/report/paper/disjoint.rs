//! The report of section 7b.

use crate::pipeline::paper::disjoint::{
    DisjointResult, DisjointVerdict, GeometryComparison, ModelRole, TrainingConfig,
};
use crate::pipeline::statistics::compute_mean;
use crate::report::plot::{self, Plot};
use crate::report::{Findings, Report};

/// The title of the report.
pub const TITLE: &str = "Does the geometry survive disjoint symbols?";

/// The number of steps that each point of a loss curve averages.
const LOSS_WINDOW: usize = 20;

/// Adds the verdict, figures and sections of `result` to `report`.
pub fn render(result: &DisjointResult, report: &mut Report) {
    let TrainingConfig { depth, width, step_count, .. } = result.config;
    report.add_setting("models", format!("{depth} blocks of width {width}, {step_count} steps"));
    report.add_setting("Latin", result.audit.latin[..3].join("; "));
    report.add_setting("Greek", result.audit.greek[..3].join("; "));
    report.add_figure("shared_symbols", result.audit.shared_symbol_count as f64);

    let heading = "From a creature's name alone?";
    let text =
        "Each model reads a bare name, so all that its row holds of the creature was learnt.";
    report.verdict.push(summarise_comparison(heading, &result.names));
    let plots = vec![draw_losses(&result.losses)];
    tabulate_comparison("name", &result.names).add_to_report(report, heading, text, plots);

    let heading = "From sentences about it?";
    let text = "Rows are means over sentences. These spell out a creature's traits, so even \
        untrained models can agree.";
    report.verdict.push(summarise_comparison(heading, &result.sentences));
    tabulate_comparison("sentences", &result.sentences).add_to_report(
        report,
        heading,
        text,
        Vec::new(),
    );
}

fn summarise_comparison(heading: &str, comparison: &GeometryComparison) -> String {
    let finding = match comparison.judge() {
        DisjointVerdict::Shared => "survives",
        DisjointVerdict::NotAboveControls => "is not clear of its controls",
    };
    format!(
        "{heading} The geometry {finding}: RSA {:.2}, and {:.2} from fresh seeds, under a ceiling \
         of {:.2}. Untrained models reach {:.2}, and another world {:.2}.",
        comparison.disjoint.rsa,
        comparison.fresh_seeds.rsa,
        comparison.compute_ceiling(),
        comparison.untrained.rsa,
        comparison.other_world.rsa,
    )
}

fn tabulate_comparison(key_prefix: &str, comparison: &GeometryComparison) -> Findings {
    let mut findings = Findings::default();
    for (key, label, test, paper_value) in [
        ("disjoint", "Latin against Greek", &comparison.disjoint, "0.794, z = 35.1"),
        ("fresh_seeds", "the same, from fresh seeds", &comparison.fresh_seeds, "not run"),
        ("latin_ceiling", "Latin against Latin", &comparison.latin_ceiling, "0.8485"),
        ("greek_ceiling", "Greek against Greek", &comparison.greek_ceiling, "0.8485"),
        ("untrained", "untrained models", &comparison.untrained, "not run"),
        ("other_world", "Latin against Greek of another world", &comparison.other_world, "not run"),
    ] {
        findings
            .add_tested_value(format!("{key_prefix}_{key}"), label, "anisotropy", &test.anisotropy)
            .with_null("shuffle", &test.shuffle)
            .with_paper_value(paper_value);
    }
    let (key, label) =
        (format!("{key_prefix}_share_of_ceiling"), "share of the same-corpus ceiling");
    findings.add_value(key, label, comparison.compute_ceiling_fraction()).with_paper_value("94%");
    findings
}

fn draw_losses(losses: &[(ModelRole, Vec<f64>)]) -> Plot {
    let labels = Vec::from_iter(losses.iter().map(|(role, _)| role.to_string().replace('-', " ")));
    let curves = losses.iter().map(|(_, losses)| {
        let steps = (0..).step_by(LOSS_WINDOW).map(f64::from);
        steps.zip(losses.chunks(LOSS_WINDOW).map(compute_mean)).collect()
    });
    let series = labels.iter().map(String::as_str).zip(curves).collect();
    plot::draw_lines("Training", ["step", "loss"], series)
}
