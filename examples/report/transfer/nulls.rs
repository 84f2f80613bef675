//! The figures, table rows and plot of a statistic's null translators.

use crate::pipeline::transfer::TranslatorNulls;
use crate::report::plot::{self, Plot};
use crate::report::{Report, format_null};
use crate::row;

/// Records the figures under `key_prefix`, appends a row for each null to `table`, and plots them.
pub(super) fn render_nulls(
    nulls: &TranslatorNulls,
    key_prefix: &str,
    axis_label: &str,
    table: &mut Vec<Vec<String>>,
    report: &mut Report,
) -> Plot {
    let labelled_nulls = [
        ("row_shuffled", "row-shuffled rotation", &nulls.rotations.row_shuffled),
        ("random_rotation", "random rotation", &nulls.rotations.random),
        ("length", "same-length refit", &nulls.length),
    ]
    .map(|(key, label, null)| {
        report.add_null(format!("{key_prefix}_{key}_null"), null);
        table.push(row![format!("null: {label}"), format_null(null)]);
        (label, null)
    });
    plot::draw_nulls("Ported, against wrong translators", axis_label, &labelled_nulls)
}
