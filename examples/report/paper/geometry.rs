//! The report of section 5.

use crate::pipeline::paper::geometry::{GeometryResult, SweepPoint};
use crate::report::transfer::summarise_similarity;
use crate::report::{Findings, Report, get_protocol_suffixes, plot};

/// The title of the report.
pub const TITLE: &str = "Do two models share a concept geometry?";

/// Adds the verdict, figures and sections of `results`, one for each protocol, to `report`.
pub fn render(results: &[GeometryResult], report: &mut Report) {
    for GeometryResult { protocol, similarity, .. } in results {
        for finding in summarise_similarity(similarity) {
            report.verdict.push(format!("Under the {protocol} protocol: {finding}"));
        }
    }
    render_rsa(results, report);
    render_retrieval(results, report);
    render_probes(results, report);
}

fn render_rsa(results: &[GeometryResult], report: &mut Report) {
    let mut findings = Findings::default();
    for GeometryResult { protocol, similarity, .. } in results {
        let (key_suffix, label_suffix) = get_protocol_suffixes(*protocol);
        let (key, label) = (format!("rsa{key_suffix}"), format!("RSA, same texts{label_suffix}"));
        findings
            .add_score(key, label, &similarity.same_texts.rsa)
            .with_null("meaning shuffle", &similarity.meaning_shuffle)
            .with_paper_value("0.805, z = 36");
        if let Some(cross_language) = &similarity.cross_language {
            let key = format!("rsa_cross_language{key_suffix}");
            let label = format!("RSA, different languages{label_suffix}");
            findings
                .add_score(key, label, &cross_language.agreement.rsa)
                .with_baseline("ceiling", cross_language.compute_ceiling());
        }
    }
    let text = "Spearman's correlation of cosines between concept centroids, at half depth. The \
        split-half ceiling bounds only the figure for different languages.";
    findings.add_to_report(report, "Do the similarities agree?", text, Vec::new());
}

fn render_retrieval(results: &[GeometryResult], report: &mut Report) {
    let (mut findings, mut plots) = (Findings::default(), Vec::new());
    for GeometryResult { protocol, similarity, rank_sweep, pair_count_sweep, .. } in results {
        let (key_suffix, label_suffix) = get_protocol_suffixes(*protocol);
        let (key, label) =
            (format!("top1{key_suffix}"), format!("top-1, same texts{label_suffix}"));
        findings
            .add_score(key, label, &similarity.same_texts.top1)
            .with_paper_value("1.000; 0.994 across families");
        if let Some(cross_language) = &similarity.cross_language {
            let key = format!("top1_cross_language{key_suffix}");
            let label = format!("top-1, different languages{label_suffix}");
            findings.add_score(key, label, &cross_language.agreement.top1);
        }
        for (axis, sweep) in [("rank", rank_sweep), ("pairs", pair_count_sweep)] {
            let mut curve = Vec::new();
            for &SweepPoint { size, top1 } in sweep {
                let key = format!("top1_{axis}_{size}{key_suffix}");
                findings.add_interval(key, format!("{axis} {size}{label_suffix}"), top1);
                curve.push((size as f64, top1.estimate));
            }
            let title = format!("By {axis}{label_suffix}");
            plots.push(plot::draw_lines(&title, [axis, "held-out top-1"], vec![("top-1", curve)]));
        }
    }
    let text = "Retrieval of held-out centroids, and then the same with a lower rank or fewer pairs \
        to fit on.";
    findings.add_to_report(report, "Does a translator generalise?", text, plots);
}

fn render_probes(results: &[GeometryResult], report: &mut Report) {
    let mut findings = Findings::default();
    for result in results {
        let (key_suffix, label_suffix) = get_protocol_suffixes(result.protocol);
        let label = format!("concept-pair accuracy, ported{label_suffix}");
        findings
            .add_probe_transfer(format!("probe{key_suffix}"), label, &result.probes)
            .with_paper_value("0.947; native 0.911; null 0.495");
        let label = format!("familiarity AUROC, ported{label_suffix}");
        findings
            .add_certificate(format!("familiarity{key_suffix}"), label, &result.familiarity)
            .with_baseline("length and rarity", result.familiarity_covariate_auroc)
            .with_paper_value("1.000; null 0.500");
    }
    let text = "Concept-pair probes are trained on half the languages and tested on the rest. The \
        familiarity probe tells model-written questions about invented things from ones about real \
        things, matched in length and token rarity.";
    findings.add_to_report(report, "Do probes cross?", text, Vec::new());
}
