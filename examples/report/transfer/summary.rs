//! The block that each model was read at, and its spectrum there.

use conceptology_geometry::{ConceptScan, compute_relative_depth};

use crate::pipeline::transfer::{ActivationSummary, Sides};
use crate::report::{Report, Section, plot};
use crate::row;

pub(super) fn render(summaries: &Sides<ActivationSummary>, report: &mut Report) {
    let mut table = vec![row![
        "",
        "block",
        "participation ratio",
        "variance in the first component",
        "its correlation with 1 / length",
        "sinks left out"
    ]];
    let (mut curves, mut plots) = (Vec::new(), Vec::new());
    for (side, title, summary) in [
        ("source", "Source against length", &summaries.source),
        ("target", "Target against length", &summaries.target),
    ] {
        report.add_figure(format!("{side}_block"), summary.block as f64);
        report.add_figure(format!("{side}_participation_ratio"), summary.participation_ratio);
        report.add_figure(format!("{side}_first_component_share"), summary.first_component_share);
        report.add_figure(format!("{side}_length_correlation"), summary.length_correlation);
        report.add_figure(format!("{side}_sinks"), summary.sink_count as f64);
        table.push(row![
            side,
            summary.block,
            format!("{:.1}", summary.participation_ratio),
            format!("{:.1}%", 100.0 * summary.first_component_share),
            format!("{:.3}", summary.length_correlation),
            summary.sink_count
        ]);
        let points = summary.length_points.clone();
        plots.push(plot::draw_scatter(title, ["1 / tokens", "first component"], points));
        let scan = summary.scan.as_ref().filter(|scan| scan.blocks.len() > 1);
        curves.extend(scan.map(|scan| (side, list_scan_points(scan))));
    }
    if !curves.is_empty() {
        let axes = ["share of depth", "mean reciprocal rank"];
        plots.push(plot::draw_lines("Concept score over depth", axes, curves));
    }
    let text = "Unless a block is given, each model is read where fit concepts are easiest to match \
        across languages. A first component that holds nearly all the variance and follows \
        1 / length is the mark of an attention sink in the mean.";
    report.add_section(Section { heading: "What was read?", text: text.into(), table, plots });
}

/// `scan` covers every block of its model.
fn list_scan_points(scan: &ConceptScan) -> Vec<(f64, f64)> {
    let depths = scan.blocks.iter().map(|&block| compute_relative_depth(block, scan.blocks.len()));
    depths.zip(scan.scores.iter().copied()).collect()
}
