//! Renders the match between two SAEs.

use conceptology_sae::Scores;

use super::document::Report;
use super::findings::Findings;
use super::plot;
use crate::pipeline::dictionaries::{DRAW_COUNT, FeatureMatch, SAMPLE_SIZE};
use crate::pipeline::sae_pair::{DictionaryFile, SaePair};

const CURVE_STEP_COUNT: u8 = 50;

/// Builds the report of `sae-match`.
pub fn render_sae_match(pair: &SaePair, result: &FeatureMatch) -> Report {
    let mut report = Report::new("Do two SAEs have the same features?");
    report.add_setting("A", describe_dictionary(&pair.source));
    report.add_setting("B", describe_dictionary(&pair.target));
    if let Some(translator) = &pair.translator {
        report.add_setting("translator", translator);
    }

    let FeatureMatch { cosines, null_cosines, median_test } = result;
    let (median, null_median, p_value) = (cosines.median(), null_cosines.median(), median_test.p());
    let fraction_above_half = cosines.share_at_least(0.5);
    report.verdict.push(format!(
        "A's features find their nearest in B at a median cosine of {median:.2}, where the null \
         reaches {null_median:.2} (p = {p_value:.3}); {:.0}% reach 0.5.",
        100.0 * fraction_above_half,
    ));

    let mut findings = Findings::default();
    findings
        .add_value("median_cosine", "median best cosine", median)
        .add_value("null_median_cosine", "the same for the null", null_median)
        .add_value("median_cosine_p", "p against the null", p_value)
        .add_value("share_above_half", "share at 0.5 or more", fraction_above_half)
        .with_baseline("null", null_cosines.share_at_least(0.5));
    let curves = plot::draw_lines(
        "Features with at least this cosine",
        ["cosine", "share"],
        vec![("A", list_curve_points(cosines)), ("null", list_curve_points(null_cosines))],
    );
    let text = format!(
        "Each of the null's {DRAW_COUNT} draws rotates {SAMPLE_SIZE} of A's features at random, \
         before any translator. Few features recur even between two seeds on one model, so match \
         those too for a ceiling."
    );
    findings.add_to_report(&mut report, "How close are A's features to B's?", text, vec![curves]);
    report
}

impl Findings {
    /// Adds a row for the median cosine, with its null and the fractions above two thresholds.
    pub fn add_feature_match(
        &mut self,
        key: &str,
        label: &str,
        result: &FeatureMatch,
    ) -> &mut Self {
        self.add_value(key, label, result.cosines.median())
            .with_baseline("null", result.null_cosines.median())
            .with_baseline("p", result.median_test.p())
            .with_baseline("share within 0.5", result.cosines.share_at_least(0.5))
            .with_baseline("share within 0.7", result.cosines.share_at_least(0.7))
    }
}

fn describe_dictionary(DictionaryFile { path, dictionary, .. }: &DictionaryFile) -> String {
    format!(
        "{} ({} features of width {})",
        path.display(),
        dictionary.features(),
        dictionary.width()
    )
}

/// The fraction of `cosines` at or above each threshold from 0 to 1.
fn list_curve_points(cosines: &Scores) -> Vec<(f64, f64)> {
    (0..=CURVE_STEP_COUNT)
        .map(|step| f64::from(step) / f64::from(CURVE_STEP_COUNT))
        .map(|threshold| (threshold, cosines.share_at_least(threshold)))
        .collect()
}
