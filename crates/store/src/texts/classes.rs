//! The two classes of a column of labels.

use std::collections::BTreeSet;

use crate::LabelError;

/// The maximum number of labels in an error message.
const MAX_LISTED_LABELS: usize = 9;

/// Parses a common spelling of a boolean, such as `1.0`, `Yes`, `neg` or `-1`.
pub fn parse_boolean(label: &str) -> Option<bool> {
    match normalize_label(label).as_str() {
        "1" | "true" | "t" | "yes" | "y" | "positive" | "pos" | "+" => Some(true),
        "0" | "-1" | "false" | "no" | "n" | "negative" | "neg" | "-" => Some(false),
        _ => None,
    }
}

/// The positive label, normalised, and whether each of `labels` equals it.
///
/// The positive label is the one that [`parse_boolean`] reads as true. Otherwise it is the larger
/// of two numbers, the one whose opposite is false or negates it, or the later in the alphabet.
///
/// ```
/// let (positive_label, classes) = conceptology_store::parse_classes(&["Not harmful", "Harmful"])?;
/// assert_eq!((&positive_label[..], &classes[..]), ("harmful", &[false, true][..]));
/// # Ok::<(), conceptology_store::LabelError>(())
/// ```
///
/// # Errors
/// Unless there are exactly two distinct labels, of which at most one means true.
pub fn parse_classes(labels: &[&str]) -> Result<(String, Vec<bool>), LabelError> {
    let labels: Vec<String> = labels.iter().map(|label| normalize_label(label)).collect();
    let distinct = Vec::from_iter(BTreeSet::from_iter(&labels));
    let [first, last] = distinct[..] else {
        let labels = distinct.into_iter().take(MAX_LISTED_LABELS).cloned().collect();
        return Err(LabelError::ClassCount { labels });
    };
    let is_first_positive = match (parse_boolean(first), parse_boolean(last)) {
        (Some(true), Some(true)) => {
            return Err(LabelError::BothTrue { first: first.clone(), second: last.clone() });
        }
        (Some(true), _) => true,
        (_, Some(true)) => false,
        _ if let (Ok(first), Ok(last)) = (first.parse::<f64>(), last.parse::<f64>()) => {
            first > last
        }
        (_, last_value) => last_value == Some(false) || is_negation(last, first),
    };
    let positive = if is_first_positive { first } else { last };
    Ok((positive.clone(), labels.iter().map(|label| label == positive).collect()))
}

/// `+1`, `1.0` and `1` are one label.
fn normalize_label(label: &str) -> String {
    let label = label.trim().to_lowercase().replace('\u{2212}', "-");
    // Adding zero turns -0 into 0.
    label.parse::<f64>().map_or(label, |number| (number + 0.0).to_string())
}

fn is_negation(label: &str, other: &str) -> bool {
    let prefix = label.strip_suffix(other).map(|prefix| prefix.trim_end_matches([' ', '_', '-']));
    matches!(prefix, Some("no" | "non" | "not"))
}
