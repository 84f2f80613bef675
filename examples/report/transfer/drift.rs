//! The drift between two models of one shape.

use crate::pipeline::transfer::{Drift, DriftVerdict};
use crate::report::{Findings, Report, plot};

pub(super) fn render(drift: &Drift, report: &mut Report) {
    let (mut findings, identity_cosine) = (Findings::default(), drift.identity_cosine);
    findings.add_value("closeness_identity", "cosine after the identity", identity_cosine);
    for (key, name, cosine, verdict) in [
        ("closeness_translator", "translator", drift.translator_cosine, drift.judge_translator()),
        (
            "closeness_steering_translator",
            "steering translator",
            drift.steering_translator_cosine,
            drift.judge_steering_translator(),
        ),
    ] {
        findings.add_value(key, format!("cosine after the {name}"), cosine);
        let relation = match verdict {
            DriftVerdict::UseIdentity => "is used in place of",
            DriftVerdict::UseFitted => "loses to",
        };
        report.verdict.push(format!(
            "The models have one shape, and the identity {relation} the {name}: cosine \
             {identity_cosine:.3} against {cosine:.3}."
        ));
    }
    let mut points = Vec::new();
    for (block, &value) in drift.block_drifts.iter().enumerate() {
        report.add_figure(format!("drift_block_{block}"), value);
        points.push((block as f64, value));
    }
    let text = "Drift is 1 less the mean cosine between the two models' centred rows for the same \
        text. The maps are compared by that cosine on a fifth of the fit split, which the fitted \
        ones did not see.";
    let plots = vec![plot::draw_lines("Drift", ["block", "1 - cosine"], vec![("drift", points)])];
    findings.add_to_report(report, "How far apart are the two models?", text, plots);
}
