//! The accuracy of concept-pair probes.

use std::fmt::Display;

use super::nulls::render_nulls;
use crate::pipeline::transfer::{MeaningVerdict, ProbeTransfer, ProbeVerdict, TranslatorNulls};
use crate::report::{Findings, Report, Section, format_number, plot};
use crate::row;

impl Findings {
    /// Starts a row for the ported accuracy, with its nulls and baselines.
    pub fn add_probe_transfer(
        &mut self,
        key: impl Display,
        label: impl Display,
        probes: &ProbeTransfer,
    ) -> &mut Self {
        let TranslatorNulls { rotations, length } = &probes.ported;
        self.add_tested_value(key, label, "row-shuffled", &rotations.row_shuffled)
            .with_null("random rotation", &rotations.random)
            .with_null("length", length)
            .with_baseline("native", probes.native)
            .with_baseline("spelling", probes.lexical_ported)
    }
}

pub(super) fn render(probes: &ProbeTransfer, meaning: MeaningVerdict, report: &mut Report) {
    let ProbeTransfer { pair_count, native, lexical_native, lexical_ported, .. } = *probes;
    let (ported, null) = (probes.ported.get_observed(), probes.compute_null_accuracy());
    let verdict = match probes.judge(meaning) {
        ProbeVerdict::WithinNulls => "Ported probes do not beat every wrong translator",
        ProbeVerdict::ExplainedByLength => "Ported probes do little better than length alone would",
        ProbeVerdict::ExplainedBySpelling => {
            "Ported probes do little better than spelling alone would"
        }
        ProbeVerdict::NoSharedMeaning => {
            "Ported probes beat their nulls, but length and spelling together could explain it"
        }
        ProbeVerdict::TransfersWithLoss => "Probes carry across, with some loss",
        ProbeVerdict::Transfers => "Probes carry across",
    };
    report.verdict.push(format!(
        "{verdict}: accuracy {ported:.2} ported, {native:.2} native, {null:.2} through a wrong \
         rotation, {:.2} from length alone and {lexical_ported:.2} from spelling alone.",
        probes.ported.length.mean(),
    ));
    let mut table = vec![row!["", "accuracy"]];
    for (key, label, value) in [
        ("probe_native", "native", native),
        ("probe_ported", "ported", ported),
        ("probe_native_lexical", "native, random embeddings", lexical_native),
        ("probe_ported_lexical", "ported, random embeddings", lexical_ported),
    ] {
        report.add_figure(key, value);
        table.push(row![label, format_number(value)]);
    }
    report.add_figure("probe_null", null);
    let bars = [("native", [native, lexical_native]), ("ported", [ported, lexical_ported])];
    let plots = vec![
        plot::draw_bars("Probe accuracy", ["models", "spelling alone"], &bars),
        render_nulls(&probes.ported, "probe", "accuracy", &mut table, report),
    ];
    let text = format!(
        "Each of {pair_count} probes tells two held-out concepts apart. It is trained on the first \
         half of the languages, in the target (native) or in the source (ported), and tested in the \
         target on the other half, at its own threshold. Chance is 0.5."
    );
    report.add_section(Section { heading: "Do probes carry across?", text, table, plots });
}
