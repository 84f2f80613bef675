//! The report of section 11.

use crate::pipeline::paper::clusters::AnisotropyVerdict;
use crate::pipeline::paper::seam::SeamResult;
use crate::report::{Findings, Report, get_protocol_suffixes};

/// The title of the report.
pub const TITLE: &str = "Do the modes dissolve where the core survives?";

/// Adds the verdict, figures and section of `results`, one for each protocol, to `report`.
pub fn render(results: &[SeamResult], report: &mut Report) {
    report.verdict.extend(results.iter().map(summarise_result));
    let mut findings = Findings::default();
    for SeamResult { protocol, source_name, clusters, similarity } in results {
        let (key_suffix, label_suffix) = get_protocol_suffixes(*protocol);
        let label = format!("silhouette within {source_name}{label_suffix}");
        findings
            .add_cluster_test(format!("silhouette{key_suffix}"), label, clusters)
            .with_paper_value("0.160 against 0.158, z = 0.4");
        let label = format!("RSA between the models{label_suffix}");
        findings
            .add_score(format!("rsa{key_suffix}"), label, &similarity.same_texts.rsa)
            .with_null("anisotropy", &similarity.anisotropy)
            .with_null("Gaussian", &similarity.gaussian)
            .with_null("meaning shuffle", &similarity.meaning_shuffle)
            .with_paper_value("0.93, z = 30 and 33");
    }
    let text = "Both figures use the mean-pooled stream at half depth: single sentences for the \
        clusters, and centroids for RSA.";
    findings.add_to_report(report, "What survives the strict null?", text, Vec::new());
}

fn summarise_result(result: &SeamResult) -> String {
    let SeamResult { protocol, clusters, similarity, .. } = result;
    let get_verb = |verdict| match verdict {
        AnisotropyVerdict::ExceedsNull => "survive",
        AnisotropyVerdict::ExplainedByCovariance => "dissolve",
    };
    format!(
        "Under the {protocol} protocol and the anisotropy null, the modes {} (z = {:.1}) and the \
         shared core {}s (z = {:.1}).{}",
        get_verb(clusters.judge()),
        clusters.anisotropy.z().unwrap_or(0.0),
        get_verb(result.judge_rsa()),
        similarity.anisotropy.z().unwrap_or(0.0),
        if similarity.is_length_confounded() { " That core is text length." } else { "" },
    )
}
