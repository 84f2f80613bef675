//! Formatting of table cells and labels.

use conceptology_nulls::Outcome;
use conceptology_residual::Protocol;

/// Builds a table row from values that implement `Display`.
#[macro_export]
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { vec![$($cell.to_string()),+] };
}

/// Formats `value` with three decimals.
pub fn format_number(value: f64) -> String {
    // Adding zero after rounding turns -0.000 into 0.000.
    format!("{:.3}", (value * 1e3).round() / 1e3 + 0.0)
}

/// Formats a null distribution's mean and standard deviation, with the z-score and p-value.
pub fn format_null(null: &Outcome) -> String {
    let z = null.z().map_or(String::new(), |z| format!("z = {z:.1}, "));
    format!(
        "{} ± {} ({z}p = {:.4})",
        format_number(null.mean()),
        format_number(null.sd()),
        null.p()
    )
}

/// The suffixes of a figure's key and of its label, which are empty under the default protocol.
pub fn get_protocol_suffixes(protocol: Protocol) -> (&'static str, &'static str) {
    if protocol == Protocol::Paper { ("_paper_protocol", ", paper's protocol") } else { ("", "") }
}
