//! Contrast pairs as grouped and labelled texts, so that no side is on both sides of a split.

use conceptology_store::{
    LabelError, LabelledTexts, PromptedText, TextRecord, TrainingTexts, get_side_key,
    group_by_shared_keys,
};

use crate::TextPair;

impl TextPair {
    /// Whether either side, after the prompt, is in `training_texts`.
    pub fn overlaps(&self, training_texts: &TrainingTexts) -> bool {
        self.get_side_keys().iter().any(|key| training_texts.contains(key))
    }

    fn get_side_keys(&self) -> [String; 2] {
        [&self.positive, &self.negative].map(|side| get_side_key(self.prompt.as_ref(), side))
    }
}

/// All the positive sides of `pairs`, and then all the negative sides.
pub fn list_sides(pairs: &[TextPair]) -> Vec<PromptedText> {
    let build_text = |pair: &TextPair, side: &TextRecord| PromptedText {
        prompt: pair.prompt.clone(),
        record: side.clone(),
        location: Some(pair.location.clone()),
    };
    let positive_sides = pairs.iter().map(|pair| build_text(pair, &pair.positive));
    positive_sides.chain(pairs.iter().map(|pair| build_text(pair, &pair.negative))).collect()
}

/// A group id for each pair. Pairs that share a side, in either position, are in one group.
pub fn group_pairs(pairs: &[TextPair]) -> Vec<usize> {
    group_by_shared_keys(pairs.iter().map(TextPair::get_side_keys))
}

/// The set of both sides of every pair.
pub fn hash_pairs(pairs: &[TextPair]) -> TrainingTexts {
    TrainingTexts::from_keys(pairs.iter().flat_map(TextPair::get_side_keys))
}

/// [`list_sides`] as two classes, in the groups of [`group_pairs`]. `name` names the positive class.
///
/// # Errors
/// If `pairs` form too few groups for cross-validation.
pub fn label_pairs(name: &str, pairs: &[TextPair]) -> Result<LabelledTexts, LabelError> {
    let classes = (0..2 * pairs.len()).map(|index| index < pairs.len()).collect();
    LabelledTexts::from_groups(name, list_sides(pairs), classes, group_pairs(pairs).repeat(2))
}
