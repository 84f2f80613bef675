//! The certificate of a ported probe.

use std::fmt::Display;

use strum::VariantArray;

use crate::pipeline::transfer::{Certificate, Gate, SIGNIFICANCE_LEVEL};
use crate::report::{Findings, Report, plot};

impl Findings {
    /// Starts a row for the ported AUROC, with its nulls and the native AUROC.
    pub fn add_certificate(
        &mut self,
        key: impl Display,
        label: impl Display,
        certificate: &Certificate,
    ) -> &mut Self {
        self.add_tested_value(key, label, "row-shuffled", &certificate.ported.row_shuffled)
            .with_null("random rotation", &certificate.ported.random)
            .with_null("length", &certificate.length_null)
            .with_baseline("native", certificate.native_auroc)
    }
}

pub(super) fn render(certificate: &Certificate, report: &mut Report) {
    report.verdict.push(summarise_certificate(certificate));
    report.add_figure("certified", certificate.is_certified().into());
    let mut findings = Findings::default();
    findings
        .add_certificate("instrument_auroc", "AUROC, ported", certificate)
        .add_value("instrument_accuracy", "accuracy, ported", certificate.ported_accuracy)
        .with_baseline("source", certificate.source_accuracy);
    for &gate in Gate::VARIANTS {
        let (number, is_passed) = (gate as u8, certificate.passes_gate(gate));
        findings.add_value(
            format!("gate_{number}"),
            format!("gate {number} passed"),
            is_passed.into(),
        );
    }
    let text = format!(
        "A mean-difference probe is trained in the source and tested in the target, in five folds. \
         Gate 1: the native AUROC is at least {min_auroc}, the ported one is within {max_loss} of \
         it, and the ported accuracy is within {max_loss} of the source's. Gates 2 and 3: with a \
         row-shuffled or a random rotation, the mean AUROC is within {margin} of 0.5, and the real \
         one has p at most {SIGNIFICANCE_LEVEL}. Gate 4: the AUROC is {margin} above its mean with \
         labels shuffled among texts of nearly the same length, at the same p.",
        min_auroc = Gate::MIN_NATIVE_AUROC,
        max_loss = Gate::MAX_LOSS,
        margin = Gate::AUROC_MARGIN,
    );
    let nulls = [
        ("row-shuffled", &certificate.ported.row_shuffled),
        ("random", &certificate.ported.random),
    ];
    let plots = vec![plot::draw_nulls("Ported, against wrong rotations", "AUROC", &nulls)];
    findings.add_to_report(report, "Is the ported probe certified?", text, plots);
}

fn summarise_certificate(certificate: &Certificate) -> String {
    let Certificate { name, native_auroc, source_accuracy, ported_accuracy, .. } = certificate;
    let failed_gates = certificate.list_failed_gates().into_iter();
    let failed_gates = Vec::from_iter(failed_gates.map(|gate| (gate as u8).to_string()));
    let verdict = match certificate.is_certified() {
        true => "is certified".into(),
        false => format!("is not certified, as it fails gate {}", failed_gates.join(" and ")),
    };
    format!(
        "The ported probe for {name} {verdict}: AUROC {:.2} ported, {native_auroc:.2} native and \
         {:.2} from length alone; accuracy {ported_accuracy:.2} ported and {source_accuracy:.2} in \
         the source.",
        certificate.get_ported_auroc(),
        certificate.length_null.mean(),
    )
}
