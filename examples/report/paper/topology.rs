//! The report of section 3.

use crate::pipeline::paper::clusters::AnisotropyVerdict;
use crate::pipeline::paper::topology::{PlantedTest, TopologyResult};
use crate::report::{Findings, Report, Section, plot};
use crate::row;

/// The title of the report.
pub const TITLE: &str = "Do a model's outputs fall into basins?";

/// Adds the verdict, figures and sections of `result` to `report`.
pub fn render(result: &TopologyResult, report: &mut Report) {
    report.add_setting("texts", result.texts.len());
    render_clusters(result, report);
    render_power(result, report);
    let mut table = vec![row!["text"]];
    table.extend(result.texts.iter().take(8).map(|text| row![text]));
    report.add_section(Section {
        heading: "What are the texts like?",
        text: "The first eight.".into(),
        table,
        plots: Vec::new(),
    });
}

fn render_clusters(result: &TopologyResult, report: &mut Report) {
    let TopologyResult { clusters, cluster_count, .. } = result;
    let finding = match clusters.judge() {
        AnisotropyVerdict::ExceedsNull => {
            "The texts cluster beyond what their cloud's shape explains"
        }
        AnisotropyVerdict::ExplainedByCovariance => {
            "The clusters are no more than the cloud's shape explains"
        }
    };
    report.verdict.push(format!(
        "{finding}: z = {:.1} against the anisotropy null, and {:.1} against the column shuffle.",
        clusters.anisotropy.z().unwrap_or(0.0),
        clusters.column_shuffle.z().unwrap_or(0.0),
    ));

    let mut findings = Findings::default();
    findings
        .add_cluster_test("silhouette", "silhouette", clusters)
        .with_paper_value("z = 11 against the column shuffle, and about 0 against the Gaussian");
    let nulls = [
        ("column shuffle", &clusters.column_shuffle),
        ("anisotropy", &clusters.anisotropy),
        ("Gaussian", &clusters.gaussian),
    ];
    let text = format!(
        "The silhouette of {cluster_count} k-means clusters among the texts' sentence embeddings. \
         The anisotropy null keeps the cloud's covariance exactly. The paper's Gaussian is biased \
         when there are fewer texts than dimensions."
    );
    let plots = vec![plot::draw_nulls("Silhouette", "silhouette", &nulls)];
    findings.add_to_report(report, "Are there clusters?", text, plots);
}

fn render_power(result: &TopologyResult, report: &mut Report) {
    report.verdict.push(match result.find_detection_threshold() {
        Some(separation) => format!(
            "The test first finds planted modes at {separation} deviations apart; weaker ones \
             would be missed."
        ),
        None => "The test found none of the planted modes.".into(),
    });

    let (mut findings, mut curve) = (Findings::default(), Vec::new());
    for PlantedTest { separation, outcome } in &result.power_curve {
        let label = format!("modes {separation} deviations apart");
        findings.add_tested_value(format!("planted_{separation}"), label, "anisotropy", outcome);
        curve.push((*separation, outcome.z().unwrap_or(0.0)));
    }
    let text = "The power control plants modes in a cloud of the same shape. Their distance is in \
        deviations of its first component.";
    let plots =
        vec![plot::draw_lines("Power", ["separation", "z"], vec![("planted modes", curve)])];
    findings.add_to_report(report, "Would the test find modes that are there?", text, plots);
}
